PRODUCTS += $(BUILD)/lib/railyard/railyard-ctf

$(BUILD)/lib/railyard/railyard-ctf $(BUILD)/obj/traces/ctf/%.o: SANITIZER :=
$(BUILD)/lib/railyard/railyard-ctf: $(call objects,traces/ctf/main.c)
	@mkdir -p $(@D)
	$(CC) $(LINK) -o $@ $^ -lbabeltrace2
