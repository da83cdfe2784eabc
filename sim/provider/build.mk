# sim/build.mk links the provider into the simulator. Its tests drive it through the harness.
PROVIDER_ENTRY := $(BUILD)/lib/railyard/test/provider-entry.so
TEST_PRODUCTS += $(PROVIDER_ENTRY)
$(PROVIDER_ENTRY): $(call objects,sim/provider/tests/entry.c)
	@mkdir -p $(@D)
	$(CC) -shared $(LINK) -o $@ $^ -lfabric

$(eval $(call unit_tests,sim/provider/tests,$(call objects,sim/provider/tests/rig.c) \
	$(HARNESS_OBJECTS) $(COMMON_OBJECTS),$(HARNESS_LIBS)))
