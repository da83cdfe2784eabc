TRACE_IMPORT_SOURCES := $(call sources,traces/import)

TOOL_SOURCES += $(TRACE_IMPORT_SOURCES)
