TRACE_FORMAT_SOURCES := $(call sources,traces/format traces/text)
TRACE_FORMAT_OBJECTS := $(call objects,$(TRACE_FORMAT_SOURCES))
TRACE_FORMAT_LIBS := -lyajl -ljansson -lz

TOOL_SOURCES += $(TRACE_FORMAT_SOURCES)
TOOL_LIBS += $(TRACE_FORMAT_LIBS)
