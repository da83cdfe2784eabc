TEST_PRODUCTS += $(BUILD)/test/core/ip/two-hosts
$(BUILD)/test/core/ip/two-hosts: $(call objects,core/ip/testing/two_hosts.c) \
		$(addprefix $(BUILD)/lib/,librailyard.so libnccl-net-railyard.so)
	@mkdir -p $(@D)
	$(CC) $(LINK) -o $@ $< -L$(BUILD)/lib -lrailyard -lnccl-net-railyard
