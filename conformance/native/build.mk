TOOL_SOURCES += $(call sources,conformance/native)

# The library with defects. Only `make tests` builds it, and nothing installs it.
NATIVE_MUTANT_SOURCES := $(call sources,conformance/native/mutants)
NATIVE_WRAPPED := $(shell sed -n 's/^WRAP(\(.*\));$$/\1/p' $(NATIVE_MUTANT_SOURCES))
TEST_PRODUCTS += $(BUILD)/test/librailyard-mutant.so

# core/native/build.mk is read after this file.
$(BUILD)/test/librailyard-mutant.so: $(CORE_OBJECTS) \
		$(call objects,$(NATIVE_MUTANT_SOURCES) $(call sources,core/native $(wildcard core/native/*)))
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared $(NATIVE_WRAPPED:%=-Wl,--wrap=%) -o $@ $^ $(CORE_LIBS)
