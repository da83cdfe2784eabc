SIM_LIBRARY := $(BUILD)/lib/railyard/librailyard-sim.so
PRODUCTS += $(SIM_LIBRARY)

$(SIM_LIBRARY): $(SIM_OBJECTS) $(call objects,$(call sources,harness/sim))
	@mkdir -p $(@D)
	$(CXX) $(LINK) -shared -Wl,-z,now $(if $(SANITIZE),,-Wl,-z,defs) -o $@ $^ $(SIM_LIBS)
