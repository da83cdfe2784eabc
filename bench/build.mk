TOOL_SOURCES += $(call sources,bench)
PRODUCTS += $(BUILD)/lib/railyard/librailyard-bare.so

$(BUILD)/lib/railyard/librailyard-bare.so: $(call objects,$(call sources,bench/bare))
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -o $@ $^ -lfabric
