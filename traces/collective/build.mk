COLLECTIVE_SOURCES := $(call sources,traces/job traces/collective)
TOOL_SOURCES += $(COLLECTIVE_SOURCES)

$(eval $(call unit_tests,traces/collective,\
	$(call objects,$(COLLECTIVE_SOURCES) $(call sources,traces/format traces/text) $(PLATFORM_SOURCES)) \
	$(call objects,$(FAULT_LIST_SOURCES)) \
	$(COMMON_OBJECTS),\
	$$(TRACE_FORMAT_LIBS) -lexpat -lm))
