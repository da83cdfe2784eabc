TOOL_SOURCES += $(call sources,traces/job traces/collective traces/replay traces/calibrate traces/generate)
