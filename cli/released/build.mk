$(eval $(call unit_tests,cli/released,$(call objects,$(PLATFORM_SOURCES)) $(COMMON_OBJECTS),-lexpat -lm))
