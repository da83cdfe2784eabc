TOOL_SOURCES += $(call sources,traces/replay traces/calibrate traces/generate)
