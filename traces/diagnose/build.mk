TOOL_SOURCES += $(call sources,traces/diagnose)
