# Each example sees only the built headers and library. The shared object runs on the simulator too.
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))
EXAMPLE_BUILD = $(CC) -std=c11 -I$(BUILD)/include $(WARNINGS) $(CFLAGS) $(LINK) -o $@ $< \
	-L$(BUILD)/lib -lrailyard
EXAMPLE_NEEDS := $(addprefix $(BUILD)/,lib/librailyard.so include/railyard.h)
TEST_PRODUCTS += $(EXAMPLES) $(addsuffix .so,$(EXAMPLES))

$(EXAMPLES): $(BUILD)/%: %.c $(EXAMPLE_NEEDS)
	@mkdir -p $(@D)
	$(EXAMPLE_BUILD)

$(addsuffix .so,$(EXAMPLES)): $(BUILD)/%.so: %.c $(EXAMPLE_NEEDS)
	@mkdir -p $(@D)
	$(EXAMPLE_BUILD) -shared -fPIC
