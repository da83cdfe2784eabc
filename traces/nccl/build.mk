TOOL_SOURCES += $(call sources,traces/nccl)

TEST_PRODUCTS += $(BUILD)/test/traces/nccl/libspecimen.so
$(BUILD)/test/traces/nccl/libspecimen.so: $(call objects,traces/nccl/fixtures/specimen.c)
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -o $@ $^
