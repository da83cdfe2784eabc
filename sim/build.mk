# Platforms are plain data, which the command reads and writes without the simulator.
PLATFORM_SOURCES := $(addprefix sim/platform/,platform.c builtin.c pci.c nccl_xml.c switches.c)
TOOL_SOURCES += $(PLATFORM_SOURCES)
TOOL_LIBS += -lexpat
$(call objects,sim/platform/builtin.c): $(wildcard sim/platform/builtin/*.platform)

FLOWS_OBJECT := $(call objects,sim/net/flows.cpp)
SIM_OBJECTS := $(filter-out $(FLOWS_OBJECT),$(call objects,common/spelling.c common/units.c $(call sources,sim \
	$(addprefix sim/,engine faults gpu guest guest/libc guest/loader net nic platform provider sockets) \
	$(addprefix sim/provider/,carriers discovery objects transfers))))
# hwloc and the C++ library are for the guests: loaded once here, and not again in every run.
SIM_LIBS := -lboost_context -lexpat -lm -Wl,--no-as-needed -lhwloc -lstdc++ -Wl,--as-needed

# A guest's exception unwinds through pthread_once.
$(call objects,sim/guest/libc/locks.c): COMPILE += -fexceptions

$(eval $(call unit_tests,sim/platform,$(call objects,$(PLATFORM_SOURCES) common/spelling.c),-lexpat))
$(eval $(call unit_tests,sim/net,$(SIM_OBJECTS) $(FLOWS_OBJECT),-lsimgrid $(SIM_LIBS)))
