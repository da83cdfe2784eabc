#include "cli/cli.h"
#include "cli/scenarios.h"
#include "common/units.h"
#include "conformance/report/report.h"
#include "conformance/runner/crew.h"
#include "conformance/runner/earlier.h"
#include "conformance/runner/shrink.h"
#include "conformance/runner/waivers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct check_options check;
static struct cli_list abis, rules, cases, vary;
static struct cli_reports reports = {"check"};
static const char *waiver_path, *accepted_path, *earlier_path, *coverage_path, *trace_folder,
    *without;
static uint64_t stall_ns;
static bool list, rule_book, no_shrink;

static const struct cli_option options[] = {
    {"abi", "N", "check this version, or all; may be repeated", .list = &abis},
    {"rule", "PREFIX", "only this rule, or the rules that start so; may be repeated",
     .list = &rules},
    {"case", "NAME", "only this case; may be repeated", .list = &cases},
    {"own-cases", NULL, "with --rule, leave out the other rules' cases that can break it too",
     .flag = &check.own_cases},
    {"list", NULL, "list the rules and their cases, and run nothing", .flag = &list},
    {"rule-book", NULL, "print all rules in full, as Markdown", .flag = &rule_book},
    {"seeds", "COUNT", "also run so many seeds, from --seed on, each under its own random faults",
     .count = &check.seeds, .min = 1, .max = 100000000},
    {"explore", "TIME",
     "go on until so much time has passed, with runs bred from those that reach new code",
     .duration = &check.explore_ns, .min = 1000000},
    {"cpu-time", NULL, "count that time on the processors, so that a busy machine searches as far",
     .flag = &check.counts_cpu},
    {"vary", "NAME=A,B",
     "also check with each value of a variable, of platform or of provider; may be repeated",
     .list = &vary},
    {"coverage", "FILE", "write which of the plugin's lines were reached, as an LCOV tracefile",
     .output = &coverage_path},
    {"fail-fast", NULL, "stop at the first failure", .flag = &check.fail_fast},
    {"waive", "FILE", "accept the failures that this file lists", .text = &waiver_path},
    {"write-waivers", "FILE", "accept today's failures, by adding their signatures to this file",
     .output = &accepted_path, .may_replace = "waive"},
    {"against", "FILE", "fail what passed in this earlier --json and is skipped now",
     .text = &earlier_path},
    {"junit", "FILE", "write the results as JUnit XML", .output = &reports.junit},
    {"html", "FILE", "write one page with all results and a diagram of each failure",
     .output = &reports.html},
    {"traces", "FOLDER", "save each failure there, as a scenario for `railyard replay`",
     .text = &trace_folder},
    {"long", NULL, "full effort at every version, and messages of 1 GiB", .flag = &check.long_run},
    {"brief", NULL, "the lesser effort that older versions get, at every version",
     .flag = &check.brief},
    {"ranks", "N", "ranks, in the cases that take any number", .count = &check.ranks, .min = 2,
     .max = 64},
    {"messages", "N", "messages, in the cases that take any number", .count = &check.messages,
     .min = 1, .max = 10000000},
    {"without", "LIST",
     "leave these out of random traffic: groups, gpu, hints, small, large, devices, reconnects, "
     "refusals",
     .text = &without},
    {"round", "N", "start a sweep at this round", .count = &check.first_round},
    {"no-shrink", NULL, "report failures as they were found", .flag = &no_shrink},
    {"stall", "TIME", "real time without progress that makes a hang; 8s by default",
     .duration = &stall_ns, .min = 1000000},
    {"jobs", "N", "cases to run at once; by default one for each core", .letter = 'j',
     .count = &check.workers, .min = 1, .max = 64},
    {0},
};

static void print_arguments(FILE *out, const struct check_plan *plan, const struct attempt *attempt)
{
    const struct case_run *job = &attempt->job;
    cli_print_word(out, program_invocation_name);
    fputs(" check", out);
    if (plan->options.plugin) {
        fputc(' ', out);
        cli_print_word(out, plan->options.plugin);
    }
    fprintf(out, " --rule %s --case %s", job->check->rule, job->check->name);
    if (job->abi)
        fprintf(out, " --abi %d", job->abi);
    fputs(plan->options.long_run ? " --long" : "", out);
    fputs(job->thorough ? "" : " --brief", out);
    if (job->check->flags & CASE_ANY_RANKS)
        fprintf(out, " --ranks %d", job->ranks);
    if (job->messages != job_default_messages(job))
        fprintf(out, " --messages %lu", job->messages);
    if (job->first_round)
        fprintf(out, " --round %lu", job->first_round);
    for (int i = 0; i < FEATURES; i++)
        if (job->without >> i & 1)
            fprintf(out, "%s%s", job->without % (1U << i) ? "," : " --without ", feature_names[i]);
    if (stall_ns)
        fprintf(out, " --stall %luus", stall_ns / 1000);

    char faults[FAULT_TEXT_MAX];
    fault_list_print(&attempt->faults, faults);
    bool spelt =
        attempt_is_simulated(plan, attempt) && (attempt->faults.count || job->check->faults);
    struct world_options world = plan->options.world;
    setup_apply(&job->setup, &world, (const char *[MOST_AT_ONCE]){NULL});
    world.seed = job->seed;
    world.faults = (const char *[]){spelt ? faults : NULL, NULL};
    cli_print_world_options(out, &world);
}

static char *command_for(const struct check_plan *plan, const struct case_score *record,
                         bool debugged)
{
    struct attempt shown = record->attempt, *attempt = &shown;
    /* Such a signature names the setting, so the check has to know which one it is. */
    const struct variation *named = strncmp(record->finding.id.signature, "hang-with-", 10) == 0
                                        ? shown.job.setup.each[1]
                                        : NULL;
    shown.job.setup.each[1] = named ? NULL : shown.job.setup.each[1];
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    const char *transport = plan->transports[attempt->job.transport];
    struct phrase setting = phrase("RAILYARD_TRANSPORT=%s", transport ? transport : "");
    struct world_options world = plan->options.world;
    const char *environment[1 + MOST_AT_ONCE] = {setting.text};
    setup_apply(&attempt->job.setup, &world, environment + (transport != NULL));
    world.environment = environment;
    cli_print_world_environment(out, &world);
    if (debugged)
        fputs("gdb -q -ex run --args ", out);
    print_arguments(out, plan, attempt);
    if (named) {
        fputs(" --vary ", out);
        cli_print_word(out, named->text);
    }
    fputs(debugged ? " --debug" : "", out);
    fclose(out);
    return text;
}

static void add_commands(struct scorecard *scorecard)
{
    for (struct case_score *record = NULL; (record = scorecard_next(scorecard, record));) {
        if (!*record->finding.id.signature || !record->attempt.job.ranks)
            continue;
        record->repeat = command_for(scorecard->plan, record, false);
        if (record->shown && record->finding.verdict != WORLD_SKIPPED &&
            attempt_is_simulated(scorecard->plan, &record->attempt))
            record->debug = command_for(scorecard->plan, record, true);
    }
}

static void write_junit(FILE *out, const void *scorecard)
{
    report_junit(out, scorecard);
}

static void write_html(FILE *out, const void *scorecard)
{
    report_html(out, scorecard);
}

static void write_lcov(FILE *out, const void *scorecard)
{
    report_lcov(out, scorecard);
}

static int conclude(const struct cli_call *call, struct scorecard *scorecard)
{
    if (!no_shrink && !call->world.debug && !call->world.verbose)
        shrink_failures(scorecard);
    if ((reports.html || trace_folder) && !world_cluster_failure())
        narrate_failures(scorecard);
    struct error error;
    bool saved = !trace_folder || cli_save_scenarios(scorecard, trace_folder, !no_shrink, &error);
    add_commands(scorecard);
    report_text(cli_text_beside(call, &reports), scorecard);

    int status = (int)scorecard_verdict(scorecard);
    if (scorecard_obstacle(scorecard) && world_is_leader())
        cli_bad_input("no verdict: %s", scorecard_obstacle(scorecard));
    if (!saved)
        status = cli_bad_input("%s", error.text);
    status = cli_write_report(reports.junit, write_junit, scorecard, status);
    status = cli_write_report(reports.html, write_html, scorecard, status);
    status = cli_write_report(coverage_path, write_lcov, scorecard, status);
    json_t *document = report_json(scorecard);
    if (!plan_is_simulated(scorecard->plan))
        json_object_set_new(document, "hosts",
                            cli_json_hosts(scorecard->plan->options.world.on, 2));
    return cli_finish(call, document, status);
}

static int run_plan(const struct cli_call *call, struct scorecard *scorecard, const json_t *earlier)
{
    struct error error;
    FILE *out = cli_text_beside(call, &reports);
    report_heading(out, scorecard->plan);
    if (!crew_run(scorecard, &error))
        scorecard->stopped = error.text;
    if (earlier && !scorecard->stopped)
        earlier_compare(earlier, scorecard);
    size_t added = 0;
    if (accepted_path &&
        !waivers_accept(scorecard->waivers, scorecard, accepted_path, &added, &error))
        return cli_no_verdict(&reports, error.text);
    if (accepted_path)
        fprintf(out, "Added %zu waiver%s to %s.\n", added, added == 1 ? "" : "s", accepted_path);
    scorecard_close(scorecard);
    return conclude(call, scorecard);
}

static int run_check(const struct cli_call *call, struct waivers *waivers)
{
    static struct check_plan plan;
    struct error error;
    if (!plan_make(&plan, &check, &error))
        return cli_no_verdict(&reports, error.text);
    json_t *earlier = earlier_path ? earlier_read(earlier_path, &plan, &error) : NULL;
    struct scorecard *scorecard = scorecard_new(&plan);
    scorecard->waivers = waivers;
    int status = earlier || !earlier_path ? run_plan(call, scorecard, earlier)
                                          : cli_no_verdict(&reports, error.text);
    json_decref(earlier);
    scorecard_free(scorecard);
    plan_release(&plan);
    return status;
}

static bool read_features(const char *words, struct error *error)
{
    for (size_t length; words && *(words += strspn(words, ", ")); words += length) {
        length = strcspn(words, ", ");
        int i = 0;
        while (i < FEATURES &&
               strcasecmp(feature_names[i], phrase("%.*s", (int)length, words).text) != 0)
            i++;
        if (i == FEATURES)
            return error_set(error, "--without: there is no feature '%.*s'; --help lists them",
                             (int)length, words);
        check.without |= 1U << i;
    }
    return true;
}

/* A file that is to get more waivers keeps those that it has. */
static struct waivers *read_waivers(struct error *error)
{
    bool extends = accepted_path && access(accepted_path, F_OK) == 0;
    char one[PATH_MAX] = "", other[PATH_MAX] = "";
    if (extends && waiver_path &&
        (!realpath(accepted_path, one) || !realpath(waiver_path, other) ||
         strcmp(one, other) != 0)) {
        error_set(error, "%s exists, and is not the file of --waive; name one file, or a new one",
                  accepted_path);
        return NULL;
    }
    if (waiver_path)
        world_note_input(waiver_path);
    return waivers_read(extends ? accepted_path : waiver_path, error);
}

static int run(const struct cli_call *call)
{
    check.plugin = call->arguments[0];
    check.world = call->world;
    check.world.stall_ns = stall_ns;
    check.abis = abis.items;
    check.rules = rules.items;
    check.cases = cases.items;
    check.vary = vary.items;
    check.covering = check.explore_ns || coverage_path;
    check.accepting = accepted_path;
    reports.json = call->json;

    struct error error;
    if (!selection_check(&check, &error) || !read_features(without, &error))
        return cli_no_verdict(&reports, error.text);
    if (rule_book)
        report_rule_book(call->out);
    else if (list)
        report_list(call->out, &check);
    if (rule_book || list)
        return cli_finish(call, report_list_json(&check), CLI_OK);

    cli_withdraw_reports(&reports);
    if (trace_folder && check.world.on != WORLD_SIM)
        return cli_no_verdict(&reports, "--traces needs the simulator");
    if (trace_folder && mkdir(trace_folder, 0777) != 0 && errno != EEXIST)
        return cli_no_verdict(&reports, phrase("cannot make %s: %m", trace_folder).text);
    struct waivers *waivers = read_waivers(&error);
    int status = waivers ? run_check(call, waivers) : cli_no_verdict(&reports, error.text);
    waivers_free(waivers);
    return status;
}

static const struct cli_example examples[] = {
    {"railyard check", "our plugin and native API, on the simulator"},
    {"railyard check libnccl-net-ofi.so --junit check.xml", "every version of any plugin"},
    {"railyard check --on live --provider tcp --abi 12", "one version, on real sockets"},
    {"railyard check --rule ORD --seeds 500", "the ordering rules under 500 mixes of faults"},
    {0},
};

CLI_COMMAND(
        .name = "check", .summary = "Check a plugin against the rules that NCCL relies on",
        .arguments = "[PLUGIN.so]",
        .description =
            "Runs every rule at every version that the plugin exports, by default on a "
            "simulated multi-rail platform with fake GPUs. Without a plugin it checks "
            "Railyard's own, with both transports, and the native API. A libnccl.so stands "
            "for its own transport. A plugin that uses no libfabric, verbs or sockets is checked "
            "live.\n"
            "A broken MUST fails the check, and so do a crash and a call that never returns. A "
            "check that reaches no verdict gives status 2. A missed SHOULD, and what an "
            "UNSPECIFIED rule "
            "showed, are notes. A simulated failure is shrunk, and comes with the command that "
            "repeats it.",
        .max_arguments = 1, .options = options, .examples = examples,
        .shared = CLI_NET | CLI_WORLD | CLI_JSON, .default_world = WORLD_SIM, .run = run);
