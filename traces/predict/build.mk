TOOL_SOURCES += $(call sources,traces/predict traces/calibrate)
TOOL_LIBS += -lcminpack
