PRODUCTS += $(BUILD)/lib/railyard/railyard-bench-mpi

$(BUILD)/lib/railyard/railyard-bench-mpi: $(call objects,bench/mpi/rank.c bench/messenger.c)
	@mkdir -p $(@D)
	$(CC) $(LINK) -o $@ $^ -ldl
