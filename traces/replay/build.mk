TOOL_SOURCES += $(call sources,traces/replay traces/generate)

TEST_PRODUCTS += $(BUILD)/test/traces/replay/liblost-put.so
$(BUILD)/test/traces/replay/liblost-put.so: $(call objects,traces/replay/fixtures/lost_put.c) \
		$(BUILD)/lib/librailyard.so
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -o $@ $< -L$(BUILD)/lib -Wl,--no-as-needed,-rpath,'$$ORIGIN/../../../lib' \
		-lrailyard
