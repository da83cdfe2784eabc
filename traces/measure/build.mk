TEST_PRODUCTS += $(BUILD)/test/traces/measure/slow_job.so

$(BUILD)/test/traces/measure/slow_job.so: $(BUILD)/obj/traces/measure/slow_job.o $(BUILD)/lib/librailyard.so
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -o $@ $< -L$(BUILD)/lib -lrailyard -lm
