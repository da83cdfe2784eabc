TOOL_SOURCES += $(call sources,traces/predict traces/predict/sketch traces/calibrate)
TOOL_LIBS += -lcminpack
