#include "cli/cli.h"
#include "common/units.h"
#include "conformance/abi/report.h"

#include <stdlib.h>
#include <string.h>

static const char *save, *against, *only_table;
static bool fail_fast;
static struct cli_list abis;
static struct cli_reports reports = {"abi"};

static const struct cli_option options[] = {
    {"save", "FILE", "write what the versions do now as a baseline", .output = &save,
     .may_replace = "against"},
    {"against", "FILE", "fail if a version in this baseline changed or is gone", .text = &against},
    {"table", "KIND", "only the net, gin or tuner tables", .text = &only_table},
    {"abi", "N", "only this version, of the net tables unless --table is given; may be repeated",
     .list = &abis},
    {"fail-fast", NULL, "with --against, stop each version soon after its first change",
     .flag = &fail_fast},
    {"junit", "FILE", "write the results as JUnit XML", .output = &reports.junit},
    {"html", "FILE", "write the changes and the table as one page", .output = &reports.html},
    {0},
};

static json_t *describe_table(const struct abi_report *report)
{
    const char *version;
    json_t *rows, *unchecked = json_array();
    json_object_foreach (report->survey, version, rows)
        if (json_is_null(rows))
            json_array_append_new(unchecked, json_integer(strtol(version, NULL, 10)));
    return json_pack("{sO so sO sO*}", "versions", report->survey, "unchecked", unchecked,
                     "findings", report->findings, "changes", report->changes);
}

static json_t *describe(const struct abi_report *report, const struct world_options *world)
{
    bool simulated = world->on == WORLD_SIM;
    json_t *document =
        json_pack("{so ss ss so*}", "plugin", cli_json_text(report->plugin), "verdict",
                  abi_report_passes(report) ? "passed" : "failed", "on", simulated ? "sim" : "live",
                  "hosts", simulated ? NULL : cli_json_hosts(world->on, 2));
    for (; report; report = report->next)
        if (report->table == INTERFACE_NET)
            json_object_update_new(document, describe_table(report));
        else
            json_object_set_new(document, plugin_interfaces[report->table].key,
                                describe_table(report));
    return document;
}

static int conclude(const struct cli_call *call, const struct abi_report *report,
                    const struct world_options *world)
{
    FILE *out = cli_text_beside(call, &reports);
    struct error error;
    int status = abi_report_passes(report) ? CLI_OK : CLI_FAILED;
    bool net_is_dead = report->table == INTERFACE_NET && !abi_any_version_works(report->survey);
    json_t *surveys[INTERFACES] = {0};
    for (const struct abi_report *each = report; each; each = each->next)
        surveys[each->table] = json_object_size(each->survey) ? each->survey : NULL;
    abi_report_text(out, report);
    if (net_is_dead)
        cli_failed("no version found a device%s; --verbose shows the plugin's log",
                   save ? ", so there is nothing to save" : "");
    else if (save && status != CLI_OK)
        cli_failed("%s is not written, as the comparison failed", save);
    else if (save && world_is_leader() &&
             !abi_baseline_save(save, surveys, world, report->baseline, &error))
        status = cli_bad_input("%s", error.text);
    else if (save)
        fprintf(out, "Saved %s.\n", save);
    status = cli_write_report(reports.junit, abi_report_junit, report, status);
    status = cli_write_report(reports.html, abi_report_html, report, status);
    return cli_finish(call, describe(report, world), status);
}

/* Leaves `table` at INTERFACES for all of them. */
static bool choose_versions(const struct plugin_file *file, struct abi_options *chosen,
                            struct error *error)
{
    chosen->table = only_table || *abis.items ? INTERFACE_NET : INTERFACES;
    while (only_table && strcasecmp(only_table, plugin_interfaces[chosen->table].key) != 0)
        if (++chosen->table == INTERFACES)
            return error_set(error, "--table takes net, gin or tuner; not '%.40s'", only_table);
    if (only_table && !plugin_file_versions(file, chosen->table))
        return error_set(error, "%.800s exports no %s table", file->path,
                         plugin_interfaces[chosen->table].name);
    for (const char *const *word = abis.items; *word; word++) {
        uint64_t version;
        if (!count_parse(*word + (**word == 'v' || **word == 'V'), &version, error) ||
            version > INTERFACE_NEWEST ||
            !(plugin_file_versions(file, chosen->table) >> version & 1))
            return error_set(error, "--abi: %s exports no version '%.40s'", file->path, *word);
        chosen->versions |= (uint64_t)1 << version;
    }
    return chosen->table == INTERFACES || !save ||
           error_set(error, "a baseline holds every version: leave out --abi and --table");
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

/* `report` comes with what all tables share, and its baseline is of this table. */
static bool survey_table(struct abi_report *report, const struct plugin_file *file,
                         struct abi_options chosen, struct error *error)
{
    const struct abi_baseline *baseline = report->baseline;
    chosen.table = report->table;
    chosen.expected = baseline && baseline->exact && !save ? baseline->survey : NULL;
    json_t *failures = json_object();
    report->survey = abi_survey(file, &chosen, failures, error);
    report->findings = abi_findings(report->survey);
    if (baseline && report->survey)
        report->changes = abi_compare(baseline, report->survey, failures, chosen.versions);
    json_decref(failures);
    return report->survey;
}

static int examine(const struct cli_call *call, struct abi_baseline *baseline)
{
    struct error error;
    struct plugin_file file;
    struct world_library library = {""};
    struct abi_options chosen = {.fail_fast = fail_fast, .library = &library};
    if (!plugin_inspect_any(call->arguments[0], &file, &error) ||
        !choose_versions(&file, &chosen, &error) ||
        !choose_world(call, &file, baseline, &chosen.world, &error))
        return cli_no_verdict(&reports, error.text);
    struct phrase world =
        chosen.world.on != WORLD_SIM ? phrase("live on %s", world_host_of(chosen.world.on, 2, 0))
        : baseline && baseline->exact
            ? phrase("simulated on the baseline's platform")
            : phrase("simulated on %s", chosen.world.platform ?: WORLD_DEFAULT_PLATFORM);
    struct abi_report tables[INTERFACES] = {{0}};
    struct abi_baseline saved[INTERFACES] = {{0}};
    int count = 0;
    bool surveyed = true;
    for (enum plugin_interface table = 0; surveyed && table < INTERFACES; table++) {
        if (baseline)
            saved[table] = abi_baseline_of(baseline, table);
        if ((chosen.table != INTERFACES && chosen.table != table) ||
            !(plugin_file_versions(&file, table) || saved[table].survey))
            continue;
        tables[count] = (struct abi_report){
            file.path,     world.text, .saving = save, against, baseline ? &saved[table] : NULL,
            .table = table};
        if (count)
            tables[count - 1].next = &tables[count];
        surveyed = survey_table(&tables[count++], &file, chosen, &error);
    }
    strncat(world.text, library.text, sizeof world.text - strlen(world.text) - 1);
    int status =
        surveyed ? conclude(call, tables, &chosen.world) : cli_no_verdict(&reports, error.text);
    for (int i = 0; i < count; i++) {
        json_decref(tables[i].changes);
        json_decref(tables[i].findings);
        json_decref(tables[i].survey);
    }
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
                "Runs one script of calls through every version of the net, GIN and tuner tables "
                "that the plugin exports, "
                "and flags each difference that the ABI does not explain: in what the calls "
                "return and, on the simulator, in what they do to the fabric. Without a "
                "plugin it takes Railyard's.\n"
                "A flagged row gives status 1, unless there is a baseline: then only a "
                "changed or removed version does. A plugin that does not load gives status 2.",
            .max_arguments = 1, .options = options, .examples = examples,
            .shared = CLI_NET | CLI_ON | CLI_PROVIDER | CLI_PLATFORM | CLI_LIBFABRIC | CLI_SEED |
                      CLI_VERBOSE | CLI_JSON,
            .default_world = WORLD_SIM, .run = run);
