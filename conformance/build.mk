CHECK_SOURCES := $(call sources,conformance $(addprefix conformance/,cases driver report runner))
TOOL_SOURCES += $(CHECK_SOURCES)
