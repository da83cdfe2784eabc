/* A survey against a baseline. */
#include "conformance/abi/baseline.h"

#include <stdlib.h>
#include <string.h>

static bool is_reading(const char *value)
{
    return strcmp(value, ABI_UNWRITTEN) != 0 && strcmp(value, ABI_NOT_REACHED) != 0 &&
           !abi_value_is(value, ABI_BROKEN) && !abi_value_is(value, ABI_UNSTABLE);
}

/* The value that most of these versions give; the oldest's in a tie. */
static const char *usual_value(json_t *survey, json_t *voters, const char *id)
{
    const char *version, *other, *usual = NULL;
    json_t *unused;
    int most = 0;
    json_object_foreach (voters, version, unused) {
        const char *value = abi_value(survey, version, id);
        if (!value || !is_reading(value) || !abi_value(voters, version, id))
            continue;
        int votes = 0;
        json_object_foreach (voters, other, unused)
            votes += abi_value(voters, other, id) &&
                     strcmp(abi_value(survey, other, id) ?: "", value) == 0;
        if (votes > most) {
            most = votes;
            usual = value;
        }
    }
    return usual;
}

const char *abi_portable_value(json_t *survey, json_t *voters, const char *version, const char *id)
{
    const char *value = abi_value(survey, version, id);
    if (!value || !(abi_row_find(id)->flags & ROW_OF_HOST) || !is_reading(value))
        return value;
    bool usual = strcmp(value, usual_value(survey, voters, id) ?: value) == 0;
    return usual ? "the host's value" : "unlike other versions";
}

static json_t *note(json_t *changes, const char *version, const char *kind)
{
    json_t *change = json_pack("{si ss}", "abi", (int)strtol(version, NULL, 10), "kind", kind);
    json_array_append_new(changes, change);
    return change;
}

/* A call that failed or crashed is a surer cause than the one that the row was written for. */
static void explain(json_t *change, const struct abi_row *row, const json_t *failure)
{
    const char *call = json_string_value(json_object_get(failure, "call")) ?: "";
    const char *text = json_string_value(json_object_get(failure, "text")) ?: "";
    const char *argument = strstr(text, "its argument ");
    struct phrase cause = phrase("%s", row->cause);
    if (argument) {
        argument += strlen("its argument ");
        cause = phrase("%s, %.*s", call, (int)strcspn(argument, ","), argument);
    } else if (*call && !strstr(row->cause, call) && strstr(text, "in the plugin's")) {
        cause = phrase("%s, while trying %s", call, row->cause);
    } else if (*call && strstr(row->cause, call) && !strchr(row->cause, ',')) {
        cause = phrase("%s", call);
    }
    json_object_set_new(change, "cause", json_string(cause.text));
    if (*text)
        json_object_set_new(change, "detail", json_string(text));
}

struct comparison {
    const struct abi_baseline *baseline;
    json_t *survey, *failures, *changes;
};

static void compare_row(const struct comparison *sides, const char *version,
                        const struct abi_row *row, int device)
{
    const struct abi_baseline *baseline = sides->baseline;
    struct phrase id = abi_device_row(row->id, device);
    const char *was = abi_value(baseline->survey, version, id.text);
    const char *now = abi_value(sides->survey, version, id.text);
    if (!was || !now || strcmp(was, ABI_NOT_REACHED) == 0 ||
        (!baseline->same_world && (device || row->flags & ROW_SINCE_FORMAT_2)))
        return;
    if (!baseline->exact) {
        /* Only the saved versions have a say in what is usual, so a new one changes nothing. */
        now = abi_portable_value(sides->survey, baseline->survey, version, id.text);
        if (json_object_get(baseline->document, "platform"))
            was = abi_portable_value(baseline->survey, baseline->survey, version, id.text);
    }
    if (strcmp(was, now) == 0)
        return;
    json_t *change = note(sides->changes, version, "changed");
    json_object_update_new(change, json_pack("{ss ss ss}", "row", id.text, "was", was, "now", now));
    explain(change, row, json_object_get(json_object_get(sides->failures, version), id.text));
}

static void compare_version(json_t *changes, const char *version, json_t *saved, json_t *now)
{
    const char *id;
    json_t *value;
    if (!now)
        note(changes, version, "removed");
    else if (json_is_null(now) || json_is_null(saved))
        note(changes, version, "unchecked");
    else /* A row that only the baseline has comes from a later railyard. */
        json_object_foreach (saved, id, value)
            if (!abi_row_find(id))
                json_object_update_new(note(changes, version, "unchecked"),
                                       json_pack("{ss sO}", "row", id, "was", value));
}

json_t *abi_compare(const struct abi_baseline *baseline, json_t *survey, json_t *failures,
                    uint64_t versions)
{
    struct comparison sides = {baseline, survey, failures, json_array()};
    const char *version;
    json_t *rows;
    for (const struct abi_row *row = abi_rows; row->id; row++)
        json_object_foreach (survey, version, rows)
            for (int device = 0; device < (row->flags & ROW_EACH_DEVICE ? ABI_MOST_DEVICES : 1);
                 device++)
                compare_row(&sides, version, row, device);
    json_object_foreach (baseline->survey, version, rows) {
        long number = strtol(version, NULL, 10);
        if (!versions || (number < 64 && versions >> number & 1))
            compare_version(sides.changes, version, rows, json_object_get(survey, version));
    }
    json_object_foreach (survey, version, rows)
        if (!json_object_get(baseline->survey, version))
            note(sides.changes, version, "added");
    return sides.changes;
}
