NATIVE_FOLDERS := core/native \
	$(addprefix core/native/,base collectives driving gpu memory messages onesided pipeline startup)
NATIVE_OBJECTS := $(call objects,$(call sources,$(NATIVE_FOLDERS)))
NATIVE_SONAME := librailyard.so.0
NATIVE_LIBRARY := $(BUILD)/lib/librailyard.so
NATIVE_LINK = -shared -Wl,-soname,$(NATIVE_SONAME) -Wl,--version-script,core/native/exports.map
NATIVE_HEADERS := $(addprefix $(BUILD)/include/,railyard.h railyard_device.h)
PRODUCTS += $(NATIVE_LIBRARY) $(NATIVE_HEADERS)

$(NATIVE_HEADERS): $(BUILD)/include/%: core/include/%
	@mkdir -p $(@D)
	cp $< $@

$(BUILD)/lib/librailyard.so.$(VERSION): $(NATIVE_OBJECTS) $(CORE_OBJECTS) core/native/exports.map
	@mkdir -p $(@D)
	$(CC) $(LINK) $(NATIVE_LINK) -o $@ $(filter %.o,$^) $(CORE_LIBS)

$(NATIVE_LIBRARY): $(BUILD)/lib/librailyard.so.$(VERSION)
	ln -sf $(<F) $(@D)/$(NATIVE_SONAME)
	ln -sf $(NATIVE_SONAME) $@

$(eval $(call unit_tests,$(NATIVE_FOLDERS),$(NATIVE_OBJECTS) $(CORE_OBJECTS),$(CORE_LIBS)))

# For the library, when it runs on the simulator: see harness/program_simulated.c.
TOOL_LIBS += -Wl,--export-dynamic-symbol=railyard_launcher_v1
