TRACE_IMPORT_SOURCES := $(call sources,traces/import)

TOOL_SOURCES += $(TRACE_IMPORT_SOURCES)

$(eval $(call unit_tests,traces/import,$(call objects,$(TRACE_IMPORT_SOURCES) \
	$(call sources,traces/show)) $(TRACE_FORMAT_OBJECTS) $(COMMON_OBJECTS),$(TRACE_FORMAT_LIBS) -lm))
