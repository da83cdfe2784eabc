TOOL_SOURCES += $(call sources,conformance/gin)

# Our plugin with defects in its GIN tables, and a tuner. Only `make tests` builds them.
TEST_PRODUCTS += $(BUILD)/test/libnccl-gin-mutant.so $(BUILD)/test/libnccl-tuner-mutant.so

# core's build.mk files that make the lists of these objects are read after this one.
$(BUILD)/test/libnccl-gin-mutant.so: $(CORE_OBJECTS) $(call objects,conformance/gin/mutants/gin.c \
		$(call sources,core/nccl core/nccl/gin core/nccl/shims core/native $(wildcard core/native/*)))
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -Wl,--version-script=core/nccl/exports.map -o $@ $^ $(CORE_LIBS)

$(BUILD)/test/libnccl-tuner-mutant.so: $(call objects,conformance/gin/mutants/tuner.c)
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -o $@ $^
