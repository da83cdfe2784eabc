#include "harness/plugin.h"

#include "common/random.h"
#include "common/unit/unit.h"
#include "common/units.h"
#include "harness/exports.h"
#include "harness/world.h"

#include <libgen.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition) ((condition) ? (void)0 : rank_fail(rank, "true", "not " #condition))
#define HEARD(plugin, text) REQUIRE(strcmp(plugin_last_warning(plugin), text) == 0)

static char comm[] = "comm", data[] = "data", mhandle[] = "mhandle", poison[] = "poison";

static const char *fixture(void)
{
    static char program[PATH_MAX], path[PATH_MAX + 16];
    CU_ASSERT_FATAL(realpath("/proc/self/exe", program) != NULL);
    snprintf(path, sizeof path, "%s/libecho.so", dirname(program));
    return path;
}

static struct plugin *start(struct rank *rank, const char *path, int version)
{
    struct error error;
    void *context;
    struct plugin *plugin = plugin_open(rank, path, version, &error);
    REQUIRE(plugin && plugin_init(plugin, &context, 7, 3) == ncclSuccess);
    return plugin;
}

static void expect(world_function *function, enum world_verdict verdict, const char *observed)
{
    struct world_options options = {.on = WORLD_LIVE, .ranks = 1};
    struct world_outcome outcome;
    struct error error;
    CU_ASSERT_FATAL(world_run(&options, function, (void *)fixture(), &outcome, &error));
    if (strcmp(outcome.observed, observed) != 0)
        printf("\n%s\n", outcome.observed);
    CU_ASSERT(outcome.verdict == verdict && strcmp(outcome.observed, observed) == 0);
    world_outcome_free(&outcome);
}

static void send_at_each_width(struct rank *rank, void *path)
{
    void *request = poison;
    struct plugin *plugin = start(rank, path, 0);
    HEARD(plugin, "init 7 3 1");
    plugin_isend(plugin, comm, data, 5 * GIB, 9, mhandle, &request);
    HEARD(plugin, "isend comm data 5368709120 9 mhandle 0 poison");

    plugin = start(rank, path, 4);
    REQUIRE(plugin_isend(plugin, comm, data, 2 * GIB, 9, mhandle, &request) == ncclInternalError);
    HEARD(plugin, "init");
    plugin_isend(plugin, comm, data, INT_MAX, 9, mhandle, &request);
    HEARD(plugin, "isend comm data 2147483647 mhandle poison");
    REQUIRE(!plugin_has(plugin, "test") && plugin_test(plugin, NULL, NULL, NULL) != ncclSuccess);

    plugin = start(rank, path, 8);
    plugin_irecv(plugin, comm, 2, NULL, (size_t[]){1, 20}, (int[]){3, 4}, NULL, &request);
    HEARD(plugin, "irecv 2 20 4");
}

static void arguments_arrive_in_each_version_s_own_shape(void)
{
    expect(send_at_each_width, WORLD_PASSED, "");
}

static void ask_for_properties(struct rank *rank, void *path)
{
    struct plugin_properties properties;
    plugin_properties(start(rank, path, 8), 5, 0x11, &properties);
    REQUIRE(properties.speed == 5 && properties.port == 0x11111111);
    REQUIRE(properties.max_p2p_bytes == GIB && properties.members.devices[0] == 5);
    plugin_properties(start(rank, path, 7), 5, 0x11, &properties);
}

static void properties_show_what_was_left_out_or_overrun(void)
{
    expect(ask_for_properties, WORLD_CRASHED,
           "rank 0 crashed with SIGSEGV in the plugin's getProperties, touching byte 56 of a "
           "buffer of 56 bytes");
}

static void every_slot_of_every_table_has_a_name(void)
{
    for (int version = PLUGIN_OLDEST; version <= PLUGIN_NEWEST; version++) {
        size_t slots = 0;
        while (plugin_slot_name(version, slots))
            slots++;
        CU_ASSERT_EQUAL((1 + slots) * sizeof(void *), plugin_abi(version)->table_bytes);
    }
}

static void read_bytes(char *bytes, size_t size, struct plugin_file *file)
{
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory(bytes, size);
    exports_needs(elf, "listen");
    exports_read(elf, file);
    elf_end(elf);
}

static void reading_a_file_agrees_with_loading_it_and_survives_damage(void)
{
    static char bytes[MIB];
    struct plugin_file loaded, read = {0};
    struct error error;
    FILE *stream = fopen(fixture(), "rb");
    CU_ASSERT_FATAL(stream != NULL);
    size_t size = fread(bytes, 1, sizeof bytes, stream);
    fclose(stream);
    read_bytes(bytes, size, &read);
    CU_ASSERT(plugin_inspect(fixture(), &loaded, &error));
    CU_ASSERT(loaded.version_count == 5 && loaded.versions[4] == 40 && loaded.newest == 12);
    CU_ASSERT(memcmp(read.versions, loaded.versions, sizeof read.versions) == 0);
    CU_ASSERT_STRING_EQUAL(read.name, "newest echo");

    /* The headers are at both ends. The sanitised build watches the bounds. */
    struct random random = random_seeded(1, 0);
    for (int round = 0; round < 200; round++) {
        size_t kept = round % 4 ? size : random_between(&random, 1, size);
        char *copy = memcpy(malloc(kept), bytes, kept);
        for (int i = 0; i < 40; i++) {
            size_t depth = random_below(&random, kept < 2500 ? kept : 2500);
            copy[i % 2 ? depth : kept - 1 - depth] = (char)random_next(&random);
        }
        read = (struct plugin_file){0};
        read_bytes(copy, kept, &read);
        CU_ASSERT(read.version_count <= 5);
        free(copy);
    }
}

UNIT_TESTS(UNIT(arguments_arrive_in_each_version_s_own_shape),
           UNIT(properties_show_what_was_left_out_or_overrun),
           UNIT(every_slot_of_every_table_has_a_name),
           UNIT(reading_a_file_agrees_with_loading_it_and_survives_damage));
