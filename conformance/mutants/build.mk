# The specimen plugin and its defects. Only `make tests` builds it, and nothing installs it.
MUTANT_OBJECTS := $(call objects,$(call sources,conformance/mutants conformance/mutants/specimen))
TEST_PRODUCTS += $(BUILD)/test/libnccl-net-mutant.so

$(BUILD)/test/libnccl-net-mutant.so: $(MUTANT_OBJECTS)
	@mkdir -p $(@D)
	$(CC) -shared $(LINK) -o $@ $^ -lfabric
