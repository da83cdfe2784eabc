/* Runs the script at every exported version, and gathers the answers. */
#include "common/terminal.h"
#include "conformance/abi/abi.h"

#include <stdlib.h>
#include <string.h>

static void put(json_t *answers, const char *row, const char *prefix, const char *text)
{
    char value[320];
    snprintf(value, sizeof value, "%s%s", prefix, text);
    for (char *c = value; *c; c++)
        if (*c < ' ' || *c > '~')
            *c = '?';
    json_object_set_new(answers, row, json_string(value));
}

static void put_layout(json_t *answers, const struct plugin_abi *abi)
{
    json_object_set_new(answers, "handle limit", json_sprintf("%zu", abi->handle_bytes));
    json_object_set_new(answers, "table bytes", json_sprintf("%zu", abi->table_bytes));
    json_object_set_new(answers, "properties bytes", json_sprintf("%zu", abi->properties_bytes));
    put(answers, "message size bits", "", abi->max_message_bytes > INT_MAX ? "64" : "32");
    put(answers, "regMr size bits", "", abi->max_register_bytes > INT_MAX ? "64" : "32");
}

static void put_results(json_t *answers, const struct world_result *result)
{
    const char *at = result->data, *end = at + result->size;
    while (at < end) {
        const char *value = at + strnlen(at, end - at) + 1;
        if (value >= end || !memchr(value, 0, end - value))
            return;
        put(answers, at, "", value);
        at = value + strlen(value) + 1;
    }
}

/* Addresses and times stay out of the value, which a baseline may keep. */
static void put_failure(json_t *answers, enum abi_stage stage, const struct world_outcome *outcome)
{
    const struct abi_row *row = abi_row_find(outcome->label);
    if (!row || row->stage != stage)
        for (row = abi_rows; row->stage != stage || json_object_get(answers, row->id); row++)
            if (!row[1].id || row[1].stage > stage)
                break;
    const char *what =
        outcome->verdict == WORLD_FAILED ? outcome->observed : world_verdict_name(outcome->verdict);
    /* A host may be unable to pin so much, and NCCL never posts a receive so large. */
    bool excused = stage == ABI_RECEIVE_4G || (stage > ABI_TRANSFER && strstr(what, "regMr gives"));
    put(answers, row->id, excused ? "" : ABI_BROKEN, what);
}

static bool has_stage(int version, enum abi_stage stage)
{
    for (const struct abi_row *row = abi_rows; row->id; row++)
        if (row->stage == stage && row->since <= version)
            return true;
    return false;
}

/* Gives the verdict, or WORLD_UNSUPPORTED with the cause. */
static enum world_verdict run_stage(struct abi_probe *probe, const struct world_options *world,
                                    json_t *answers, struct error *error)
{
    struct world_outcome outcome;
    if (!world_run(world, abi_probe_run, probe, &outcome, error))
        return WORLD_UNSUPPORTED;
    enum world_verdict verdict = outcome.verdict;
    for (int rank = 0; rank < outcome.ranks; rank++)
        put_results(answers, &outcome.results[rank]);
    if (verdict == WORLD_UNSUPPORTED)
        error_set(error, "%s; try --on live", outcome.observed);
    else if (verdict != WORLD_PASSED)
        put_failure(answers, probe->stage, &outcome);
    world_outcome_free(&outcome);
    return verdict;
}

static bool can_listen(const json_t *answers)
{
    return json_object_get(answers, "closeListen");
}

static json_t *survey_version(const char *path, int version, const struct world_options *world,
                              struct error *error)
{
    json_t *answers = json_object();
    put_layout(answers, plugin_abi(version));
    struct abi_probe probe = {path, version, ABI_DESCRIBE};
    for (; probe.stage < ABI_STAGES; probe.stage++) {
        if (!has_stage(version, probe.stage))
            continue;
        enum world_verdict verdict = run_stage(&probe, world, answers, error);
        if (verdict == WORLD_UNSUPPORTED) {
            json_decref(answers);
            return NULL;
        }
        if (!can_listen(answers) || (probe.stage == ABI_TRANSFER && verdict != WORLD_PASSED))
            break;
    }
    json_t *ordered = json_object();
    for (const struct abi_row *row = abi_rows; row->id; row++)
        if (row->since <= version)
            json_object_set_new(ordered, row->id,
                                json_incref(json_object_get(answers, row->id))
                                    ?: json_string(ABI_NOT_REACHED));
    json_decref(answers);
    return ordered;
}

json_t *abi_survey(const struct plugin_file *file, const struct world_options *world,
                   struct error *error)
{
    json_t *survey = json_object();
    for (int i = 0; i < file->version_count; i++) {
        int version = file->versions[i];
        char key[16];
        snprintf(key, sizeof key, "%d", version);
        progress_show(i, file->version_count, "v%d", version);
        json_t *answers =
            plugin_abi(version) ? survey_version(file->path, version, world, error) : json_null();
        progress_clear();
        if (json_object_set_new(survey, key, answers) != 0) {
            json_decref(survey);
            return NULL;
        }
    }
    return survey;
}

const char *abi_value(const json_t *survey, const char *version, const char *row)
{
    return json_string_value(json_object_get(json_object_get(survey, version), row));
}
