TOOL_SOURCES += $(call sources,conformance/abi)
