/* Mutated inputs are refused by name or give a trace that reads back; none crashes. FUZZ_SEED and
 * FUZZ_ROUNDS make a longer run. A crash leaves its input in /tmp/railyard-fuzz-*. */
#include "common/random.h"
#include "common/unit/unit.h"
#include "common/units.h"
#include "traces/import/import.h"
#include "traces/record/record.h"
#include "traces/show/show.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_INPUT = 16384
};

struct bytes {
    char data[MAX_INPUT];
    size_t length;
};

static char folder[] = "/tmp/railyard-fuzz-XXXXXX", input[64], trace[64];

static uint64_t setting(const char *name, uint64_t otherwise)
{
    const char *text = getenv(name);
    return text ? strtoull(text, NULL, 10) : otherwise;
}

static void load(const char *path, struct bytes *bytes)
{
    FILE *file = fopen(path, "r");
    bytes->length = file ? fread(bytes->data, 1, MAX_INPUT, file) : 0;
    CU_ASSERT(file && fclose(file) == 0);
}

static void save(const struct bytes *bytes)
{
    unlink(input);
    FILE *file = fopen(input, "w");
    CU_ASSERT(file && fwrite(bytes->data, 1, bytes->length, file) == bytes->length &&
              fclose(file) == 0);
}

static void splice_in(struct bytes *bytes, size_t at, size_t removed, const char *added,
                      size_t length)
{
    if (at + removed > bytes->length || bytes->length + length > MAX_INPUT)
        return;
    memmove(bytes->data + at + length, bytes->data + at + removed, bytes->length - at - removed);
    memcpy(bytes->data + at, added, length);
    bytes->length += length - removed;
}

static void mutate(struct bytes *bytes, const struct bytes *seed, struct random *random)
{
    static const char *const numbers[] = {
        "0",     "-1",   "1",  "3",   "4294967296", "9223372036854775807", "99999999999999999999",
        "1e308", "null", "[]", "\"\""};
    size_t at = random_below(random, bytes->length), span = random_below(random, 200);
    size_t from = random_below(random, seed->length - span);
    const char *number = numbers[random_below(random, COUNT_OF(numbers))];
    switch (random_below(random, 8)) {
    case 0:
        splice_in(bytes, at, span, "", 0);
        break;
    case 1:
        splice_in(bytes, at, 0, seed->data + from, span);
        break;
    case 2:
        bytes->length = at;
        break;
    case 3:
    case 4:
        bytes->data[at] = (char)random_below(random, span % 2 ? 256 : 16);
        break;
    default:
        while (at < bytes->length && (bytes->data[at] < '0' || bytes->data[at] > '9'))
            at++;
        splice_in(bytes, at, 1, number, strlen(number));
    }
}

static bool shows(const char *path, struct error *error)
{
    struct diagnosis diagnosis;
    bool read = diagnose(&diagnosis, &path, 1, &(struct import_options){0}, error);
    FILE *sink = fopen("/dev/null", "w");
    if (read && sink) {
        show_print_findings(sink, &diagnosis, path);
        show_print_contents(sink, diagnosis.main);
        json_decref(show_json(&diagnosis));
        show_write_timeline(path, "/dev/null", &(struct error){0});
    }
    CU_ASSERT(sink && fclose(sink) == 0);
    diagnosis_free(&diagnosis);
    return read;
}

static bool imports(const char *path, struct error *error)
{
    struct import_report report;
    unlink(trace);
    bool done = import_paths(&path, 1, trace, &(struct import_options){0}, &report, error);
    CU_ASSERT_EQUAL(access(trace, F_OK) == 0, done);
    shows(path, &(struct error){0});
    if (done && !shows(trace, error)) {
        fprintf(stderr, "%s\n", error->text);
        CU_FAIL("an imported trace does not read back");
    }
    return done;
}

static void fuzz(const struct bytes *seed, bool (*take)(const char *, struct error *))
{
    struct random random = random_seeded(setting("FUZZ_SEED", 1), seed->length);
    struct error error;
    for (uint64_t round = setting("FUZZ_ROUNDS", getenv("SANITIZED") ? 40 : 120); round; round--) {
        struct bytes bytes = *seed;
        for (uint64_t changes = random_between(&random, 1, 4); changes; changes--)
            mutate(&bytes, seed, &random);
        save(&bytes);
        *error.text = '\0';
        CU_ASSERT(take(input, &error) || *error.text);
    }
}

static void fuzz_importer_then_reader(const struct bytes *seed)
{
    struct error error;
    struct bytes imported;
    memcpy(strrchr(folder, '-') + 1, "XXXXXX", sizeof "XXXXXX");
    CU_ASSERT_PTR_NOT_NULL_FATAL(mkdtemp(folder));
    snprintf(input, sizeof input, "%s/rank0", folder);
    snprintf(trace, sizeof trace, "%s/trace", folder);
    save(seed);
    CU_ASSERT_FATAL(imports(input, &error));
    load(trace, &imported);
    fuzz(seed, imports);
    fuzz(&imported, shows);
    unlink(input);
    unlink(trace);
    CU_ASSERT_EQUAL(rmdir(folder), 0);
}

static void other_tools_files(void)
{
    static const char *const names[] = {"nccl.log",
                                        "nccl-tests.txt",
                                        "profile.json",
                                        "dump_0.json",
                                        "protocol2_rank0.pickle",
                                        "protocol5_rank0.pickle",
                                        "failure.log",
                                        "ras.json",
                                        "inspector.log",
                                        "nccl-tests.json",
                                        "execution.json"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char path[128];
        struct bytes seed;
        snprintf(path, sizeof path, "traces/import/fixtures/%s", names[i]);
        load(path, &seed);
        fuzz_importer_then_reader(&seed);
    }
}

static void the_recorders_files(void)
{
    static const struct {
        struct part_header header;
        struct record records[16];
    } file = {
        {RECORD_MAGIC, RECORD_VERSION, .host = "gpu-a"},
        {
            {RECORD_COMM, .comm = {7, 2}},
            {RECORD_COLLECTIVE,
             .collective = {100, .comm = RECORD_FIRST, .function = 1, .open = 1}},
            {RECORD_NAME, 1, .name = "AllReduce"},
            {RECORD_WORK, .peer = 1, .work = {RECORD_FIRST + 1}},
            {RECORD_LISTEN, .link = {1, 0, 9}},
            {RECORD_ACCEPT, .link = {2, 1}},
            {RECORD_CONNECT, .link = {3, 0, 9}},
            {RECORD_CALL, TRACE_RECV, .call = {2, 5, 64, 0, RECORD_FIRST + 3}},
            {RECORD_DONE, .call = {0, 5, 64}},
            {RECORD_CALL, TRACE_SEND, .call = {3, 5, 64, 0, RECORD_FIRST + 3}},
            {RECORD_NATIVE_COMM, .link = {4, 7}},
            {RECORD_GROUP_START, .link = {4}},
            {RECORD_CALL, TRACE_RECV, RECORD_NATIVE, .call = {4, 6, 64}},
            {RECORD_CANCEL, TRACE_CANCELLED, .call = {0, 6}},
            {RECORD_DONE, TRACE_CANCELLED, RECORD_NATIVE, .call.other = RECORD_FIRST + 12},
            {RECORD_MARK, .mark = {3, 64, "write"}},
        },
    };
    struct bytes seed = {.length = sizeof file};
    memcpy(seed.data, &file, sizeof file);
    fuzz_importer_then_reader(&seed);
}

UNIT_TESTS(UNIT(other_tools_files), UNIT(the_recorders_files));
