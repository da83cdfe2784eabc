PRODUCTS += $(BUILD)/bin/railyard

$(BUILD)/bin/railyard: $(sort $(call objects,$(call sources,cli cli/frame) $(TOOL_SOURCES)) \
		$(HARNESS_OBJECTS) $(COMMON_OBJECTS))
	@mkdir -p $(@D)
	$(CC) $(LINK) -o $@ $(filter %.o,$^) $(TOOL_LIBS) $(HARNESS_LIBS) -ljansson -lm
