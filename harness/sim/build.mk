SIM_LIBRARY := $(BUILD)/lib/railyard/librailyard-sim.so
FLOWS_LIBRARY := $(BUILD)/lib/railyard/librailyard-flows.so
PRODUCTS += $(SIM_LIBRARY) $(FLOWS_LIBRARY)

$(FLOWS_LIBRARY): $(call objects,sim/net/flows.cpp)
	@mkdir -p $(@D)
	$(CXX) $(LINK) -shared -o $@ $^ -lsimgrid

$(SIM_LIBRARY): $(SIM_OBJECTS) $(call objects,$(call sources,harness/sim))
	@mkdir -p $(@D)
	$(CXX) $(LINK) -shared -Wl,-z,now $(if $(SANITIZE),,-Wl,-z,defs) -o $@ $^ $(SIM_LIBS)

$(eval $(call unit_tests,harness/sim,$(HARNESS_OBJECTS) $(COMMON_OBJECTS),$(HARNESS_LIBS)))

SIM_FIXTURE := $(BUILD)/test/harness/sim/libfixture
TEST_PRODUCTS += $(patsubst %,$(SIM_FIXTURE)-%.so,cuda cxx initial_exec needed posix sockets static_cuda)

$(SIM_FIXTURE)-%.so: $(BUILD)/obj/harness/sim/fixtures/%.o
	@mkdir -p $(@D)
	$(CXX) $(LINK) -shared -Wl,-soname,$(@F),-rpath,'$$ORIGIN' -o $@ $^ -lhwloc

$(SIM_FIXTURE)-posix.so: $(SIM_FIXTURE)-needed.so
.SECONDARY: $(call objects,$(call sources,harness/sim/fixtures))
