# The specimen plugin and its defects. Only `make tests` builds it, and nothing installs it.
MUTANT_OBJECTS := $(call objects,$(call sources,conformance/mutants conformance/mutants/specimen))
TEST_PRODUCTS += $(BUILD)/test/libnccl-net-mutant.so

$(BUILD)/test/libnccl-net-mutant.so: $(MUTANT_OBJECTS)
	@mkdir -p $(@D)
	$(CC) -shared $(LINK) -o $@ $^ -lfabric

# Any plugin behind shims with one generated slip, and the list of those slips.
SLIP_OBJECTS := $(call objects,conformance/mutants/slips/slips.c harness/versions.c)
TEST_PRODUCTS += $(BUILD)/test/libnccl-net-slips.so $(BUILD)/test/list-slips

$(BUILD)/test/libnccl-net-slips.so: $(SLIP_OBJECTS) $(call objects,conformance/mutants/slips/shim.c)
	@mkdir -p $(@D)
	$(CC) -shared $(LINK) -Wl,-rpath,'$$ORIGIN/../lib' -o $@ $^ -ldl

$(BUILD)/test/list-slips: $(SLIP_OBJECTS) $(call objects,conformance/mutants/slips/list.c)
	@mkdir -p $(@D)
	$(CC) $(LINK) -o $@ $^

# The verbs specimen, and the same dressed as a release of NCCL.
VERBS_SPECIMENS := $(BUILD)/test/libnccl-net-verbs.so $(BUILD)/test/libnccl.so.2
TEST_PRODUCTS += $(VERBS_SPECIMENS)
$(BUILD)/test/libnccl.so.2: $(call objects,conformance/fixtures/nccl.c)
$(VERBS_SPECIMENS): $(call objects,$(call sources,conformance/mutants/verbs))
	@mkdir -p $(@D)
	$(CC) -shared $(LINK) -o $@ $^ -libverbs
