# Builds everything under $(BUILD) and installs nothing. Each folder's build.mk says what it adds.
#
#   make                                                the command, the plugin and the libraries
#   make plugin                                         the NCCL plugin alone, for cluster nodes
#   make tests                                          also the unit tests and their fixtures
#   make BUILD=build/asan SANITIZE=address,undefined    a sanitised tree beside the plain one
#   make WERROR=-Werror                                 warnings are errors, as in scripts/test

MAKEFLAGS += --no-builtin-rules

VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
CXXFLAGS ?= -O2 -g
WERROR ?=

WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wpointer-arith \
	-Wno-missing-field-initializers $(WERROR)
C_WARNINGS := -Wstrict-prototypes -Wmissing-prototypes -Wwrite-strings
SANITIZER := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all -fno-omit-frame-pointer)
PREPROCESS = -I. -Icore/include -D_GNU_SOURCE -DRAILYARD_VERSION='"$(VERSION)"' $(INCLUDES) $(CPPFLAGS)
COMPILE = $(PREPROCESS) -fPIC -fvisibility=hidden -pthread $(WARNINGS) $(SANITIZER)
LINK = -pthread -Wl,--as-needed $(SANITIZER) $(LDFLAGS)

# The sources of the given folders, without their tests; and the objects of the given sources.
sources = $(filter-out %_test.c,$(wildcard $(addsuffix /*.c,$1) $(addsuffix /*.cpp,$1)))
objects = $(patsubst %,$(BUILD)/obj/%.o,$(basename $1))

# $(eval $(call unit_tests,FOLDERS,OBJECTS,LIBRARIES)): a program for each *_test.c in FOLDERS.
define unit_tests
TEST_PRODUCTS += $(patsubst %.c,$(BUILD)/test/%,$(wildcard $(addsuffix /*_test.c,$1)))
$(patsubst %.c,$(BUILD)/test/%,$(wildcard $(addsuffix /*_test.c,$1))): \
		$(BUILD)/test/%: $(BUILD)/obj/%.o $(BUILD)/obj/common/unit/main.o $2
	@mkdir -p $$(@D)
	$$(CC) $$(LINK) -o $$@ $$^ $3 -lcunit
endef

# The simulator needs x86-64 and SimGrid. Everything else is built without them.
MACHINE := $(shell $(CC) -dumpmachine)
ifndef SIMULATOR
SIMULATOR := $(if $(filter x86_64-%,$(MACHINE)),$(shell \
	$(CC) $(CPPFLAGS) -E -include simgrid/version.h -x c /dev/null >/dev/null 2>&1 && echo yes))
endif

.DEFAULT_GOAL := all

# cli/build.mk comes last: it links what the others added to TOOL_SOURCES and TOOL_LIBS.
include $(filter-out cli/build.mk,$(wildcard */build.mk */*/build.mk)) $(wildcard cli/build.mk)

ifneq ($(SIMULATOR),yes)
PRODUCTS := $(filter-out $(SIM_LIBRARY) $(FLOWS_LIBRARY),$(PRODUCTS))
TEST_PRODUCTS := $(filter-out $(BUILD)/test/sim/% $(BUILD)/test/harness/sim/%,$(TEST_PRODUCTS))
endif

.PHONY: all tests clean lint-flags
all: $(PRODUCTS)
tests: all $(TEST_PRODUCTS)

clean:
	rm -rf $(BUILD)

lint-flags:
	@echo $(PREPROCESS)

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) -std=gnu11 $(COMPILE) $(C_WARNINGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(BUILD)/obj/%.o: %.cpp
	@mkdir -p $(@D)
	$(CXX) -std=c++17 $(COMPILE) $(CXXFLAGS) -MMD -MP -c -o $@ $<

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
