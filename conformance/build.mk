CHECK_SOURCES := $(call sources,conformance $(addprefix conformance/,cases driver report runner))
TOOL_SOURCES += $(CHECK_SOURCES)

$(eval $(call unit_tests,conformance/driver,$(call objects,conformance/driver/model.c)))

# A plugin that misbehaves on request; the same with an undefined symbol; and with a sanitiser.
WRAPPERS := $(addprefix $(BUILD)/test/libnccl-net-,wrapper.so unloadable.so sanitized.so)
TEST_PRODUCTS += $(WRAPPERS)
$(BUILD)/test/libnccl-net-unloadable.so: WRAPPER_FLAGS := -DHALF_RENAMED
$(BUILD)/test/libnccl-net-sanitized.so: WRAPPER_FLAGS := -fsanitize=address
$(WRAPPERS): conformance/fixtures/wrapper.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(PREPROCESS) $(WARNINGS) -O1 -g -fPIC -shared $(WRAPPER_FLAGS) -o $@ $< \
		$(LDFLAGS) -Wl,-rpath,'$$ORIGIN' -lfabric -ldl
