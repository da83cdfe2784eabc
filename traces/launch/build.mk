TOOL_SOURCES += $(call sources,traces/launch)
