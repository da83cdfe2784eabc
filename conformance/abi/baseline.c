#include "conformance/abi/baseline.h"

#include "common/output.h"
#include "common/secret.h"
#include "conformance/json_file.h"
#include "sim/platform/platform.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define FORMAT "railyard-abi-baseline"

enum {
    FORMAT_VERSION = 2,
    MOST_BYTES = 4 << 20
};

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static int by_text(const void *left, const void *right)
{
    return strcmp(*(char *const *)left, *(char *const *)right);
}

json_t *abi_settings(void)
{
    char *read[256];
    size_t count = 0;
    for (char **setting = environ; *setting && count < sizeof read / sizeof *read; setting++)
        if (world_variable_was_read(*setting) && !may_be_secret(*setting))
            read[count++] = *setting;
    qsort(read, count, sizeof *read, by_text);
    json_t *settings = json_array();
    for (size_t i = 0; i < count; i++)
        json_array_append_new(settings, json_string(read[i]));
    return settings;
}

/* On the simulator, a device's row is left out where it is the same as device 0's. */
static json_t *rows_to_keep(json_t *survey, const char *version, bool simulated)
{
    const char *id;
    json_t *value, *rows = json_object_get(survey, version), *kept = json_object();
    json_object_foreach (rows, id, value) {
        const struct abi_row *row = abi_row_find(id);
        bool implied =
            strcmp(id, row->id) != 0 && json_equal(value, json_object_get(rows, row->id));
        if (row->flags & ROW_LAYOUT || (simulated && implied))
            continue;
        if (abi_value_is(json_string_value(value), ABI_UNSTABLE))
            json_object_set_new(kept, id, json_null());
        else if (simulated)
            json_object_set(kept, id, value);
        else
            json_object_set_new(kept, id,
                                json_string(abi_portable_value(survey, survey, version, id)));
    }
    return kept;
}

static void restore_implied_rows(json_t *rows)
{
    long devices = strtol(text_of(rows, "devices") ?: "", NULL, 10);
    for (const struct abi_row *row = abi_rows; row->id; row++)
        for (int device = 1;
             row->flags & ROW_EACH_DEVICE && device < devices && device < ABI_MOST_DEVICES;
             device++)
            if (!json_object_get(rows, abi_device_row(row->id, device).text))
                json_object_set(rows, abi_device_row(row->id, device).text,
                                json_object_get(rows, row->id));
}

static json_t *describe_platform(const struct world_options *world, struct error *error)
{
    struct platform platform;
    char *text = NULL, *rest;
    size_t size;
    const char *name = world->platform ?: WORLD_DEFAULT_PLATFORM;
    if (!platform_load(&platform, name, error->text, sizeof error->text))
        return NULL;
    FILE *out = open_memstream(&text, &size);
    if (!out) {
        error_set(error, "out of memory");
        return NULL;
    }
    platform_write(&platform, out);
    fclose(out);
    json_t *lines = json_array();
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        if (*line != '#')
            json_array_append_new(lines, json_string(line));
    free(text);
    return json_pack("{ss ss sb so}", "name", basename(name), "profile",
                     world->provider ?: platform.profile, "real libfabric",
                     world->libfabric != NULL, "file", lines);
}

static const char *key_of(enum plugin_interface table)
{
    return table == INTERFACE_NET ? "abi" : plugin_interfaces[table].key;
}

static json_t *versions_to_keep(json_t *survey, bool simulated)
{
    const char *version;
    json_t *rows, *versions = json_object();
    json_object_foreach (survey, version, rows)
        json_object_set_new(versions, version,
                            json_is_null(rows) ? json_null()
                                               : rows_to_keep(survey, version, simulated));
    return versions;
}

bool abi_baseline_save(const char *path, json_t *const surveys[INTERFACES],
                       const struct world_options *world, const struct abi_baseline *former,
                       struct error *error)
{
    bool simulated = world->on == WORLD_SIM;
    json_t *platform = former && former->exact
                           ? json_incref(json_object_get(former->document, "platform"))
                       : simulated ? describe_platform(world, error)
                                   : NULL;
    FILE *out = platform || !simulated ? output_open(path, error) : NULL;
    if (!out) {
        json_decref(platform);
        return false;
    }
    json_t *document = json_pack("{ss si so* so}", "format", FORMAT, "version", FORMAT_VERSION,
                                 "platform", platform, "settings", abi_settings());
    for (int table = 0; table < INTERFACES; table++)
        if (surveys[table])
            json_object_set_new(document, key_of(table),
                                versions_to_keep(surveys[table], simulated));
    json_dumpf(document, out, JSON_INDENT(2));
    fputc('\n', out);
    json_decref(document);
    return output_commit(out, error);
}

static bool is_printable(const char *text)
{
    while (text && isprint((unsigned char)*text))
        text++;
    return text && !*text;
}

static bool validate_version(const char *version, json_t *answers, struct error *error)
{
    size_t digits = strspn(version, "0123456789");
    if (digits == 0 || digits > 4 || version[digits] || *version == '0')
        return error_set(error, "the keys of \"abi\" must be version numbers, such as \"8\"");
    if (!json_is_null(answers) && json_object_size(answers) == 0)
        return error_set(error, "v%s has no rows", version);
    const char *row;
    json_t *value;
    json_object_foreach (answers, row, value)
        if (!is_printable(row) || !(json_is_null(value) || is_printable(json_string_value(value))))
            return error_set(error, "a row of v%s is not a string of printable ASCII", version);
    return true;
}

static bool validate(json_t *document, struct error *error)
{
    const char *version, *format = json_string_value(json_object_get(document, "format"));
    json_t *answers;
    if (!format || strcmp(format, FORMAT) != 0)
        return error_set(error, "no ABI baseline: write one with `railyard abi --save`");
    json_int_t number = json_integer_value(json_object_get(document, "version"));
    if (number < 1 || number > FORMAT_VERSION)
        return error_set(error, "this railyard reads only versions 1 to %d of the baseline format",
                         FORMAT_VERSION);
    json_t *platform = json_object_get(document, "platform");
    if (platform && (!text_of(platform, "name") || !text_of(platform, "profile")))
        return error_set(error, "\"platform\" needs a name and a profile");
    bool has_others = json_object_get(document, key_of(INTERFACE_GIN)) ||
                      json_object_get(document, key_of(INTERFACE_TUNER));
    for (int table = 0; table < INTERFACES; table++) {
        json_t *versions = json_object_get(document, key_of(table));
        size_t count = json_object_size(versions);
        bool is_needed = table == INTERFACE_NET && !has_others;
        if ((versions || is_needed) && (count == 0 || count > PLUGIN_MAX_VERSIONS))
            return error_set(error, "\"%s\" must hold 1 to %d versions", key_of(table),
                             PLUGIN_MAX_VERSIONS);
        json_object_foreach (versions, version, answers)
            if (!validate_version(version, answers, error))
                return false;
    }
    return true;
}

bool abi_baseline_load(struct abi_baseline *baseline, const char *path, struct error *error)
{
    json_t *document = json_file_read(path, MOST_BYTES, "ABI baseline", error), *rows;
    if (!document)
        return false;
    if (!validate(document, error)) {
        json_decref(document);
        return error_set(error, "%s: %s", path, error->text);
    }
    *baseline =
        (struct abi_baseline){document, json_object_get(document, "abi"),
                              (int)json_integer_value(json_object_get(document, "version"))};
    const char *version;
    if (json_object_get(document, "platform"))
        json_object_foreach (baseline->survey, version, rows)
            restore_implied_rows(rows);
    return true;
}

struct abi_baseline abi_baseline_of(const struct abi_baseline *baseline,
                                    enum plugin_interface table)
{
    struct abi_baseline other = *baseline;
    other.survey = json_object_get(baseline->document, key_of(table));
    return other;
}

void abi_baseline_release(struct abi_baseline *baseline)
{
    json_decref(baseline->document);
}

bool abi_baseline_adopt_world(struct abi_baseline *baseline, struct world_options *world,
                              struct error *error)
{
    json_t *platform = json_object_get(baseline->document, "platform"), *line;
    baseline->same_world = baseline->format > 1 && !platform && world->on != WORLD_SIM;
    if (!platform || world->on != WORLD_SIM ||
        (world->platform && strcmp(basename(world->platform), text_of(platform, "name")) != 0) ||
        (world->provider && strcmp(world->provider, text_of(platform, "profile")) != 0) ||
        json_is_true(json_object_get(platform, "real libfabric")) != (world->libfabric != NULL))
        return true;
    int file = memfd_create("platform", MFD_CLOEXEC); /* open for as long as worlds are run */
    size_t index;
    json_array_foreach (json_object_get(platform, "file"), index, line)
        if (dprintf(file, "%s\n", json_string_value(line) ?: "") < 0)
            return error_set(error, "cannot hold the baseline's platform: %m");
    snprintf(baseline->platform, sizeof baseline->platform, "/proc/self/fd/%d", file);
    struct platform parsed;
    if (!platform_load(&parsed, baseline->platform, error->text, sizeof error->text))
        return error_set(error, "the baseline's platform is damaged: %s", error->text);
    world->platform = baseline->platform;
    world->provider = text_of(platform, "profile");
    baseline->same_world = baseline->exact = true;
    return true;
}
