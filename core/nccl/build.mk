PLUGIN := $(BUILD)/lib/libnccl-net-railyard.so
PLUGIN_OBJECTS := $(call objects,$(call sources,core/nccl core/nccl/gin core/nccl/shims)) $(NATIVE_OBJECTS)
PRODUCTS += $(PLUGIN)

.PHONY: plugin
plugin: $(PLUGIN)

$(PLUGIN): $(PLUGIN_OBJECTS) $(CORE_OBJECTS) core/nccl/exports.map
	@mkdir -p $(@D)
	$(CC) -shared $(LINK) -Wl,--version-script=core/nccl/exports.map -o $@ $(filter %.o,$^) $(CORE_LIBS)

$(eval $(call unit_tests,core/nccl,$(PLUGIN_OBJECTS) $(CORE_OBJECTS),$(CORE_LIBS)))
