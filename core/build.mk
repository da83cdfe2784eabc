# What the plugin and the native library are both made of.
CORE_FOLDERS := core/base core/ip core/fabric core/endpoint core/endpoint/bulk core/endpoint/control \
	core/endpoint/liveness transports transports/rdma transports/sendrecv
CORE_OBJECTS := $(call objects,$(call sources,$(CORE_FOLDERS)))
CORE_LIBS := -lhwloc -ldl

$(eval $(call unit_tests,$(CORE_FOLDERS),$(CORE_OBJECTS) $(call objects,core/endpoint/testing/pair.c),$(CORE_LIBS)))

# TRACEPOINTS=no is for a node that lacks LTTng's headers.
ifeq ($(TRACEPOINTS),no)
INCLUDES += -DRAILYARD_NO_TRACEPOINTS
else
PRODUCTS += $(BUILD)/lib/librailyard-lttng.so
endif
$(BUILD)/lib/librailyard-lttng.so: $(call objects,core/base/lttng/probes.c)
	@mkdir -p $(@D)
	$(CC) -shared $(LINK) -o $@ $^ -llttng-ust -ldl
