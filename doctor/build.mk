TOOL_SOURCES += $(call sources,doctor) core/base/settings.c
