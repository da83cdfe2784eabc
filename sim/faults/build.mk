# Lists of faults are plain data, which the command parses and shrinks without the simulator.
FAULT_LIST_SOURCES := $(addprefix sim/faults/,choose.c kinds.c spec.c)
TOOL_SOURCES += $(FAULT_LIST_SOURCES) sim/faults/switching.c

$(eval $(call unit_tests,sim/faults,$(call objects,$(FAULT_LIST_SOURCES) common/units.c)))
$(eval $(call unit_tests,sim/faults/tests,$(call objects,sim/faults/tests/workload.c \
	conformance/audit.c $(FAULT_LIST_SOURCES)) $(HARNESS_OBJECTS) $(COMMON_OBJECTS),$(HARNESS_LIBS)))
