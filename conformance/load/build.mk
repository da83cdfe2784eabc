# The ranks of the live load test. Only `make tests` builds them.
TEST_PRODUCTS += $(BUILD)/test/conformance/load/all_to_all

$(BUILD)/test/conformance/load/all_to_all: $(call objects,conformance/load/all_to_all.c \
		conformance/runner/story.c $(call sources,conformance conformance/driver) \
		$(addprefix sim/faults/,choose.c kinds.c spec.c)) $(HARNESS_OBJECTS) $(COMMON_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(LINK) -o $@ $^ $(HARNESS_LIBS) -ljansson
