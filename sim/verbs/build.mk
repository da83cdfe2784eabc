# The faces for verbs and for a real libfabric join whatever links the simulator.
VERBS_OBJECTS := $(call objects,$(call sources,sim/verbs $(addprefix sim/verbs/,device ib libfabric library)))
$(SIM_LIBRARY) $(BUILD)/test/sim/net/net_test: $(VERBS_OBJECTS)
