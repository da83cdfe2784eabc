/* A survey without what is particular to the host, kept in a file. docs/abi.md has the format. */
#include "common/output.h"
#include "conformance/abi/abi.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define FORMAT "railyard-abi-baseline"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    FORMAT_VERSION = 1,
    MAX_BYTES = 1 << 20
};

static bool is_reading(const char *value)
{
    return strcmp(value, ABI_UNWRITTEN) != 0 && strcmp(value, ABI_NOT_REACHED) != 0 &&
           strncmp(value, ABI_BROKEN, strlen(ABI_BROKEN)) != 0;
}

/* The value that most of these versions give; the oldest's in a tie. */
static const char *usual_value(json_t *survey, json_t *versions, const char *row)
{
    const char *version, *other, *usual = NULL;
    json_t *unused;
    int most = 0;
    json_object_foreach (versions, version, unused) {
        const char *value = abi_value(survey, version, row);
        if (!value || !is_reading(value) || !abi_value(versions, version, row))
            continue;
        int votes = 0;
        json_object_foreach (versions, other, unused)
            votes += abi_value(versions, other, row) &&
                     strcmp(abi_value(survey, other, row) ?: "", value) == 0;
        if (votes > most) {
            most = votes;
            usual = value;
        }
    }
    return usual;
}

/* Only `versions` have a say in what is usual, so that adding one changes nothing for the rest. */
static const char *portable_value(json_t *survey, json_t *versions, const char *version,
                                  const struct abi_row *row)
{
    const char *value = abi_value(survey, version, row->id);
    if (!value || !row->of_host || !is_reading(value))
        return value;
    bool usual = strcmp(value, usual_value(survey, versions, row->id) ?: value) == 0;
    return usual ? "the host's value" : "unlike other versions";
}

bool abi_baseline_save(const char *path, json_t *survey, struct error *error)
{
    FILE *out = output_open(path, error);
    if (!out)
        return false;
    const char *version;
    json_t *answers, *versions = json_object();
    json_object_foreach (survey, version, answers) {
        json_t *kept = json_is_null(answers) ? json_null() : json_object();
        for (const struct abi_row *row = abi_rows; row->id; row++)
            if (row->stage != ABI_LAYOUT && json_object_get(answers, row->id))
                json_object_set_new(kept, row->id,
                                    json_string(portable_value(survey, survey, version, row)));
        json_object_set_new(versions, version, kept);
    }
    json_t *document =
        json_pack("{ss si so}", "format", FORMAT, "version", FORMAT_VERSION, "abi", versions);
    json_dumpf(document, out, JSON_INDENT(2));
    fputc('\n', out);
    json_decref(document);
    return output_commit(out, error);
}

static json_t *parse(const char *path, struct error *error)
{
    FILE *in = fopen(path, "re");
    if (!in) {
        error_set(error, "%s: %m", path);
        return NULL;
    }
    char *text = calloc(1, MAX_BYTES + 1);
    size_t size = fread(text, 1, MAX_BYTES + 1, in);
    size_t skip = strncmp(text, BYTE_ORDER_MARK, 3) == 0 ? 3 : 0;
    json_t *document = NULL;
    json_error_t fault;
    if (ferror(in))
        error_set(error, "%s: %m", path);
    else if (size > MAX_BYTES)
        error_set(error, "%s: over 1 MiB, so no ABI baseline", path);
    else if (strncmp(text, "\xff\xfe", 2) == 0 || strncmp(text, "\xfe\xff", 2) == 0)
        error_set(error, "%s: saved as UTF-16; save it as UTF-8", path);
    else if (!(document = json_loadb(text + skip, size - skip, JSON_REJECT_DUPLICATES, &fault)))
        error_set(error, "%s:%d: no ABI baseline: %s", path, fault.line, fault.text);
    free(text);
    fclose(in);
    return document;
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
        if (!is_printable(row) || !is_printable(json_string_value(value)))
            return error_set(error, "a row of v%s is not a string of printable ASCII", version);
    return true;
}

static bool validate(json_t *document, struct error *error)
{
    const char *version, *format = json_string_value(json_object_get(document, "format"));
    json_t *answers, *versions = json_object_get(document, "abi");
    if (!format || strcmp(format, FORMAT) != 0)
        return error_set(error, "no ABI baseline: write one with `railyard abi --save`");
    if (json_integer_value(json_object_get(document, "version")) != FORMAT_VERSION)
        return error_set(error, "this railyard reads only version %d of the baseline format",
                         FORMAT_VERSION);
    if (json_object_size(versions) == 0 || json_object_size(versions) > PLUGIN_MAX_VERSIONS)
        return error_set(error, "\"abi\" must hold 1 to %d versions", PLUGIN_MAX_VERSIONS);
    json_object_foreach (versions, version, answers)
        if (!validate_version(version, answers, error))
            return false;
    return true;
}

json_t *abi_baseline_load(const char *path, struct error *error)
{
    json_t *document = parse(path, error), *versions = NULL;
    if (document && validate(document, error))
        versions = json_incref(json_object_get(document, "abi"));
    else if (document)
        error_set(error, "%s: %s", path, error->text);
    json_decref(document);
    return versions;
}

static void note(json_t *changes, const char *version, const char *kind, const char *row,
                 const char *was, const char *now)
{
    json_array_append_new(changes,
                          json_pack("{si ss ss* ss* ss*}", "abi", (int)strtol(version, NULL, 10),
                                    "kind", kind, "row", row, "was", was, "now", now));
}

/* Rows that only one side has come from an older or a newer railyard. */
static void compare_version(json_t *changes, json_t *baseline, json_t *survey, const char *version)
{
    const char *id;
    json_t *value, *saved = json_object_get(baseline, version);
    json_object_foreach (saved, id, value) {
        const struct abi_row *row = abi_row_find(id);
        const char *was = json_string_value(value);
        const char *now = row ? portable_value(survey, baseline, version, row) : NULL;
        if (!now)
            note(changes, version, "unchecked", id, was, NULL);
        else if (strcmp(was, now) != 0)
            note(changes, version, "changed", id, was, now);
    }
}

json_t *abi_baseline_compare(json_t *baseline, json_t *survey)
{
    const char *version;
    json_t *answers, *changes = json_array();
    json_object_foreach (baseline, version, answers) {
        json_t *now = json_object_get(survey, version);
        if (!now)
            note(changes, version, "removed", NULL, NULL, NULL);
        else if (json_is_null(now) || json_is_null(answers))
            note(changes, version, "unchecked", NULL, NULL, NULL);
        else
            compare_version(changes, baseline, survey, version);
    }
    json_object_foreach (survey, version, answers)
        if (!json_object_get(baseline, version))
            note(changes, version, "added", NULL, NULL, NULL);
    return changes;
}
