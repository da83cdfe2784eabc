#include "conformance/abi/abi.h"
#include "cli/cli.h"

#include <stdlib.h>
#include <string.h>

static const char *save, *against;

static const struct cli_option options[] = {
    {"save", "FILE", "write what the versions do now as a baseline", .output = &save,
     .may_replace = "against"},
    {"against", "FILE", "fail if a version in this baseline changed or is gone", .text = &against},
    {0},
};

static const char *field(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}

static json_t *report_unchecked(FILE *out, json_t *survey)
{
    const char *version;
    json_t *answers, *unchecked = json_array();
    json_object_foreach (survey, version, answers)
        if (json_is_null(answers)) {
            fprintf(out, "v%s unchecked: this railyard knows v%d to v%d\n", version, PLUGIN_OLDEST,
                    PLUGIN_NEWEST);
            json_array_append_new(unchecked, json_integer(strtol(version, NULL, 10)));
        }
    return unchecked;
}

static void report_findings(FILE *out, json_t *findings)
{
    size_t index;
    json_t *finding;
    json_array_foreach (findings, index, finding)
        fprintf(out, "! %s: %s\n", field(finding, "row"), field(finding, "text"));
    if (json_array_size(findings) == 0)
        fputs("The ABI explains every difference between the checked versions.\n", out);
    else
        fprintf(out, "%zu flagged: broken, or a difference that the ABI does not explain.\n",
                index);
}

/* Gives the number of changes that fail the comparison. */
static int report_changes(FILE *out, json_t *changes, json_t *survey)
{
    int failures = 0;
    size_t index;
    json_t *change;
    fprintf(out, "\nAgainst %s:\n", against);
    json_array_foreach (changes, index, change) {
        const char *kind = field(change, "kind"), *row = field(change, "row");
        char version[16];
        snprintf(version, sizeof version, "%d",
                 (int)json_integer_value(json_object_get(change, "abi")));
        fprintf(out, "  v%s %s%s%s\n", version, kind, row ? ": " : "", row ?: "");
        failures += strcmp(kind, "changed") == 0 || strcmp(kind, "removed") == 0;
        if (strcmp(kind, "changed") != 0)
            continue;
        const char *now = field(change, "now"), *exact = abi_value(survey, version, row);
        fprintf(out, "    - %s\n    + %s", field(change, "was"), now);
        fprintf(out, strcmp(now, exact) == 0 ? "\n" : " (%s)\n", exact);
    }
    if (failures == 0)
        fputs("No version in the baseline has changed.\n", out);
    else
        fprintf(out, "%d changed or removed. If that is meant, save the baseline again.\n",
                failures);
    return failures;
}

static bool any_version_works(json_t *survey)
{
    const char *version;
    json_t *answers;
    json_object_foreach (survey, version, answers)
        if (strcmp(field(answers, "getProperties") ?: "", "ok") == 0)
            return true;
    return false;
}

static int conclude(const struct cli_call *call, json_t *document, json_t *survey, json_t *baseline)
{
    json_t *findings = abi_findings(survey);
    abi_print_table(call->out, survey, findings);
    fputc('\n', call->out);
    json_object_set_new(document, "unchecked", report_unchecked(call->out, survey));
    json_object_set_new(document, "findings", findings);
    report_findings(call->out, findings);
    if (baseline) {
        json_t *changes = abi_baseline_compare(baseline, survey);
        json_object_set_new(document, "changes", changes);
        if (report_changes(call->out, changes, survey) > 0)
            return save ? cli_failed("%s is not written, as the comparison failed", save)
                        : CLI_FAILED;
    }
    if (!any_version_works(survey))
        return cli_failed("no version found a device%s; --verbose shows the plugin's log",
                          save ? ", so there is nothing to save" : "");
    struct error error;
    if (save && world_is_leader() && !abi_baseline_save(save, survey, &error))
        return cli_bad_input("%s", error.text);
    if (save)
        fprintf(call->out, "Saved %s.\n", save);
    return save || baseline || json_array_size(findings) == 0 ? CLI_OK : CLI_FAILED;
}

static int examine(const struct cli_call *call, struct plugin_file *file, json_t *baseline)
{
    struct world_options world = call->world;
    if (world.on == WORLD_SIM && !file->uses_libfabric) {
        if (call->given & (CLI_ON | CLI_PLATFORM | CLI_LIBFABRIC))
            return cli_bad_input("%s uses no libfabric, so it can only run live", file->path);
        world.on = WORLD_LIVE;
    }
    world.ranks = 2;
    const char *on = world.on == WORLD_SIM ? "sim" : "live";
    struct error error;
    if (world.on != WORLD_SIM && !plugin_prepare_live(file, &error))
        return cli_bad_input("%s", error.text);
    json_t *survey = abi_survey(file, &world, &error);
    if (!survey)
        return cli_bad_input("%s", error.text);
    fprintf(call->out, "%s, device 0, %s\n\n", file->path,
            world.on == WORLD_SIM ? "on the simulator" : "live");
    json_t *document =
        json_pack("{so ss so}", "plugin", cli_json_text(file->path), "on", on, "versions", survey);
    return cli_finish(call, document, conclude(call, document, survey, baseline));
}

static int run(const struct cli_call *call)
{
    struct error error;
    struct plugin_file file;
    json_t *baseline = NULL;
    if (save && strcmp(save, "-") == 0)
        return cli_bad_input("--save needs a file; --json - writes to standard output");
    if (!plugin_inspect(call->arguments[0], &file, &error) ||
        (against && !(baseline = abi_baseline_load(against, &error))))
        return cli_bad_input("%s", error.text);
    int status = examine(call, &file, baseline);
    json_decref(baseline);
    return status;
}

static const struct cli_example examples[] = {
    {"railyard abi libnccl-net.so", "show its versions side by side"},
    {"railyard abi libnccl-net.so --save abi.json", "keep that as a baseline"},
    {"railyard abi libnccl-net.so --against abi.json", "in CI: fail if an old version changed"},
    {0},
};

CLI_COMMAND(.name = "abi", .summary = "Show what each exported ABI version does, side by side",
            .arguments = "[PLUGIN.so]",
            .description =
                "Runs one script of calls through every version that the plugin exports, "
                "and flags each difference that the ABI does not explain. Without a "
                "plugin it takes Railyard's.\n"
                "A flagged row gives status 1, unless there is a baseline: then only a "
                "changed or removed version does.",
            .max_arguments = 1, .options = options, .examples = examples,
            .shared = CLI_ON | CLI_PROVIDER | CLI_PLATFORM | CLI_LIBFABRIC | CLI_SEED |
                      CLI_VERBOSE | CLI_JSON,
            .default_world = WORLD_SIM, .run = run);
