TOOL_SOURCES += $(call sources,traces/summary)
