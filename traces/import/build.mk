TRACE_IMPORT_SOURCES := $(call sources,traces/import)

TOOL_SOURCES += $(TRACE_IMPORT_SOURCES)

$(eval $(call unit_tests,traces/import,$(call objects,$(TRACE_IMPORT_SOURCES) \
	$(call sources,traces/summary traces/diagnose) $(addprefix traces/show/,draw.c print.c report.c)) \
	$(TRACE_FORMAT_OBJECTS) $(COMMON_OBJECTS),$(TRACE_FORMAT_LIBS) -lm))
