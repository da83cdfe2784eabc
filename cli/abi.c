#include "cli/cli.h"
#include "common/units.h"
#include "conformance/abi/report.h"

#include <stdlib.h>
#include <string.h>

static const char *save, *against;
static bool fail_fast;
static struct cli_list abis;
static struct cli_reports reports = {"abi"};

static const struct cli_option options[] = {
    {"save", "FILE", "write what the versions do now as a baseline", .output = &save,
     .may_replace = "against"},
    {"against", "FILE", "fail if a version in this baseline changed or is gone", .text = &against},
    {"abi", "N", "only this version; may be repeated", .list = &abis},
    {"fail-fast", NULL, "with --against, stop each version soon after its first change",
     .flag = &fail_fast},
    {"junit", "FILE", "write the results as JUnit XML", .output = &reports.junit},
    {"html", "FILE", "write the changes and the table as one page", .output = &reports.html},
    {0},
};

static json_t *describe(const struct abi_report *report, const struct world_options *world)
{
    const char *version;
    json_t *rows, *unchecked = json_array();
    json_object_foreach (report->survey, version, rows)
        if (json_is_null(rows))
            json_array_append_new(unchecked, json_integer(strtol(version, NULL, 10)));
    bool simulated = world->on == WORLD_SIM;
    return json_pack(
        "{so ss ss so* sO so sO sO*}", "plugin", cli_json_text(report->plugin), "verdict",
        abi_report_passes(report) ? "passed" : "failed", "on", simulated ? "sim" : "live", "hosts",
        simulated ? NULL : cli_json_hosts(world->on, 2), "versions", report->survey, "unchecked",
        unchecked, "findings", report->findings, "changes", report->changes);
}

static int conclude(const struct cli_call *call, const struct abi_report *report,
                    const struct world_options *world)
{
    FILE *out = cli_text_beside(call, &reports);
    struct error error;
    int status = abi_report_passes(report) ? CLI_OK : CLI_FAILED;
    abi_report_text(out, report);
    if (!abi_any_version_works(report->survey))
        cli_failed("no version found a device%s; --verbose shows the plugin's log",
                   save ? ", so there is nothing to save" : "");
    else if (save && status != CLI_OK)
        cli_failed("%s is not written, as the comparison failed", save);
    else if (save && world_is_leader() &&
             !abi_baseline_save(save, report->survey, world, report->baseline, &error))
        status = cli_bad_input("%s", error.text);
    else if (save)
        fprintf(out, "Saved %s.\n", save);
    status = cli_write_report(reports.junit, abi_report_junit, report, status);
    status = cli_write_report(reports.html, abi_report_html, report, status);
    return cli_finish(call, describe(report, world), status);
}

static bool choose_versions(const struct plugin_file *file, uint64_t *versions, struct error *error)
{
    for (const char *const *word = abis.items; *word; word++) {
        uint64_t version;
        if (!count_parse(*word + (**word == 'v' || **word == 'V'), &version, error) ||
            version > PLUGIN_NEWEST || !plugin_file_exports(file, (int)version))
            return error_set(error, "--abi: %s exports no version '%.40s'", file->path, *word);
        *versions |= (uint64_t)1 << version;
    }
    return !(*versions && save) ||
           error_set(error, "a baseline holds every version: leave out --abi");
}

static bool choose_world(const struct cli_call *call, struct plugin_file *file,
                         struct abi_baseline *baseline, struct world_options *world,
                         struct error *error)
{
    *world = call->world;
    plugin_suit_world(file, world);
    if (world->on == WORLD_SIM && !plugin_can_be_simulated(file)) {
        if (call->given & (CLI_ON | CLI_PLATFORM))
            return error_set(error,
                             "%s uses no libfabric, verbs or sockets, so it can only run live",
                             file->path);
        world->on = WORLD_LIVE;
    }
    if (baseline && !abi_baseline_adopt_world(baseline, world, error))
        return false;
    return world->on == WORLD_SIM ? plugin_loads_in(file, world, error)
                                  : plugin_prepare_live(file, error);
}

static int examine(const struct cli_call *call, struct abi_baseline *baseline)
{
    struct error error;
    struct plugin_file file;
    struct abi_options chosen = {.fail_fast = fail_fast};
    if (!plugin_inspect(call->arguments[0], &file, &error) ||
        !choose_versions(&file, &chosen.versions, &error) ||
        !choose_world(call, &file, baseline, &chosen.world, &error))
        return cli_no_verdict(&reports, error.text);
    chosen.expected = baseline && baseline->exact && !save ? baseline->survey : NULL;
    json_t *failures = json_object(), *survey = abi_survey(&file, &chosen, failures, &error);
    struct phrase world =
        chosen.world.on != WORLD_SIM ? phrase("live on %s", world_host_of(chosen.world.on, 2, 0))
        : baseline && baseline->exact
            ? phrase("simulated on the baseline's platform")
            : phrase("simulated on %s", chosen.world.platform ?: WORLD_DEFAULT_PLATFORM);
    struct abi_report report = {file.path, world.text, survey,  abi_findings(survey),
                                save,      against,    baseline};
    if (baseline && survey)
        report.changes = abi_compare(baseline, survey, failures, chosen.versions);
    int status =
        survey ? conclude(call, &report, &chosen.world) : cli_no_verdict(&reports, error.text);
    json_decref(report.changes);
    json_decref(report.findings);
    json_decref(survey);
    json_decref(failures);
    return status;
}

static int run(const struct cli_call *call)
{
    struct error error;
    struct abi_baseline baseline = {0};
    reports.json = call->json;
    cli_withdraw_reports(&reports);
    if (save && strcmp(save, "-") == 0)
        return cli_no_verdict(&reports, "--save needs a file; --json - writes to standard output");
    if (against && !abi_baseline_load(&baseline, against, &error))
        return cli_no_verdict(&reports, error.text);
    int status = examine(call, against ? &baseline : NULL);
    abi_baseline_release(&baseline);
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
                "and flags each difference that the ABI does not explain: in what the calls "
                "return and, on the simulator, in what they do to the fabric. Without a "
                "plugin it takes Railyard's.\n"
                "A flagged row gives status 1, unless there is a baseline: then only a "
                "changed or removed version does. A plugin that does not load gives status 2.",
            .max_arguments = 1, .options = options, .examples = examples,
            .shared = CLI_NET | CLI_ON | CLI_PROVIDER | CLI_PLATFORM | CLI_LIBFABRIC | CLI_SEED |
                      CLI_VERBOSE | CLI_JSON,
            .default_world = WORLD_SIM, .run = run);
