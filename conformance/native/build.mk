TOOL_SOURCES += $(call sources,conformance/native)
