TOOL_SOURCES += $(call sources,bench)
PRODUCTS += $(BUILD)/lib/railyard/librailyard-bare.so

$(BUILD)/lib/railyard/librailyard-bare.so: $(call objects,bench/bare/bare.c core/base/cause.c \
		core/base/first_line.c $(call sources,core/ip))
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -o $@ $^ -lfabric
