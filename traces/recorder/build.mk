TOOL_SOURCES += $(call sources,traces/recorder)
