TOOL_SOURCES += $(call sources,traces/show)
