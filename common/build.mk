COMMON_OBJECTS := $(call objects,$(call sources,common))

$(eval $(call unit_tests,common,$(COMMON_OBJECTS),))
