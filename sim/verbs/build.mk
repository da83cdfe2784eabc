# The face for a real libfabric joins whatever links the simulator.
VERBS_OBJECTS := $(call objects,$(call sources,sim/verbs $(addprefix sim/verbs/,device libfabric library)))
$(SIM_LIBRARY) $(BUILD)/test/sim/net/net_test: $(VERBS_OBJECTS)
