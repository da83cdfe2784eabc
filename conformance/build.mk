CHECK_SOURCES := $(call sources,conformance $(addprefix conformance/,cases driver report runner))
TOOL_SOURCES += $(CHECK_SOURCES)

$(eval $(call unit_tests,conformance/driver,$(call objects,conformance/driver/model.c)))
