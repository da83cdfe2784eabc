# PMIx and CUDA are opened at run time, so only PMIx's header is needed.
INCLUDES += $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags-only-I pmix))

HARNESS_OBJECTS := $(call objects,core/base/cause.c core/base/first_line.c $(call sources,harness harness/runtime core/ip))
HARNESS_LIBS := -ldl -ldw -lelf

$(eval $(call unit_tests,harness,$(HARNESS_OBJECTS) $(COMMON_OBJECTS),$(HARNESS_LIBS)))

TEST_PRODUCTS += $(BUILD)/test/harness/libecho.so
$(BUILD)/test/harness/libecho.so: $(call objects,harness/fixtures/echo.c)
	@mkdir -p $(@D)
	$(CC) $(LINK) -shared -o $@ $^

# It is carried inside the program, so there is nothing more to install.
NO_GPU_LIBRARY := $(BUILD)/obj/harness/no_gpu/library.so
$(call objects,harness/no_gpu.c): $(NO_GPU_LIBRARY)
$(call objects,harness/no_gpu.c): COMPILE += -Wa,-I$(dir $(NO_GPU_LIBRARY))
$(NO_GPU_LIBRARY): harness/no_gpu/library.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(WARNINGS) -Os -s -fPIC -shared -Wl,-soname,libcudart.so.standing-in -o $@ $<
