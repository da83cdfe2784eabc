TOOL_SOURCES += $(call sources,conformance/abi)

# The specimen as a later release might be: without v4, and with a version that nobody knows yet.
TEST_PRODUCTS += $(BUILD)/test/libnccl-net-later.so
$(BUILD)/test/libnccl-net-later.so: conformance/abi/later.map \
		$(call objects,$(call sources,conformance/mutants conformance/mutants/specimen))
	@mkdir -p $(@D)
	$(CC) -shared $(LINK) -o $@ -Wl,--defsym=ncclNetPlugin_v19=ncclNetPlugin_v12,--version-script=$^ \
		-lfabric
