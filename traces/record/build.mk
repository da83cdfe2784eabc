# The recorder has a folder to itself, since that folder goes on the job's LD_LIBRARY_PATH. It is
# loaded into other people's programs, so it is never sanitised, and it stays loaded because NCCL
# holds addresses in it.
RECORDER_FOLDER := $(BUILD)/lib/railyard/record
PRODUCTS += $(RECORDER_FOLDER)/libnccl-net-railyard-record.so \
	$(RECORDER_FOLDER)/librailyard-record-native.so

$(RECORDER_FOLDER)/libnccl-net-railyard-record.so: \
	$(call objects,$(addprefix traces/record/,journal.c net.c net_calls.c profiler.c))
$(RECORDER_FOLDER)/librailyard-record-native.so: \
	$(call objects,$(addprefix traces/record/,journal.c native.c))
$(RECORDER_FOLDER)/%.so $(BUILD)/obj/traces/record/%.o: SANITIZER :=

$(RECORDER_FOLDER)/%.so:
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -Wl,-z,nodelete,-z,defs -o $@ $^ -ldl

TEST_PRODUCTS += $(BUILD)/test/traces/record/ring-job
$(BUILD)/test/traces/record/ring-job: $(call objects,traces/record/fixtures/ring_job.c)
	@mkdir -p $(@D)
	$(CC) $(LINK) -o $@ $^ -ldl

TEST_PRODUCTS += $(BUILD)/test/traces/record/native-job
$(BUILD)/test/traces/record/native-job: $(call objects,traces/record/fixtures/native_job.c) \
		$(BUILD)/lib/librailyard.so
	@mkdir -p $(@D)
	$(CC) $(LINK) -o $@ $< -L$(BUILD)/lib -lrailyard
