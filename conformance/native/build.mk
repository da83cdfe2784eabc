TOOL_SOURCES += $(call sources,conformance/native)

# The library with defects. Only `make tests` builds it, and nothing installs it.
NATIVE_MUTANT_SOURCES := $(call sources,conformance/native/mutants)
NATIVE_WRAPPED := $(shell sed -n 's/^WRAP(\(.*\));$$/\1/p' $(NATIVE_MUTANT_SOURCES))
TEST_PRODUCTS += $(BUILD)/test/librailyard-mutant.so

# core/native/build.mk is read after this file.
$(BUILD)/test/librailyard-mutant.so: $(CORE_OBJECTS) \
		$(call objects,$(NATIVE_MUTANT_SOURCES) $(call sources,core/native $(wildcard core/native/*)))
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared $(NATIVE_WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(CORE_LIBS)

# The plugin, with the defects of the transport that the two share.
TEST_PRODUCTS += $(BUILD)/test/libnccl-net-railyard-mutant.so
$(BUILD)/test/libnccl-net-railyard-mutant.so: $(CORE_OBJECTS) \
		$(call objects,conformance/native/mutants/transport.c $(call sources,core/nccl core/nccl/shims))
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared $(NATIVE_WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(CORE_LIBS)

# The unit test of the order of stores, on a copy that runs backwards. It has to fail.
TEST_PRODUCTS += $(BUILD)/test/backwards-copy-mutant
$(BUILD)/test/backwards-copy-mutant: $(call objects,core/nccl/ordered_copy_test.c \
		conformance/native/mutants/backwards/ordered_copy.c common/unit/main.c)
	@mkdir -p $(@D)
	$(CC) $(LINK) -o $@ $^ -lcunit
