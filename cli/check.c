#include "cli/cli.h"
#include "common/output.h"
#include "conformance/report/report.h"
#include "conformance/runner/crew.h"
#include "conformance/runner/shrink.h"
#include "conformance/runner/waivers.h"

#include <errno.h>
#include <string.h>

static struct check_options check;
static struct cli_list abis, rules, cases;
static const char *junit_path, *html_path, *waiver_path;
static uint64_t stall_ns;
static bool list, rule_book, no_shrink;

static const struct cli_option options[] = {
    {"abi", "N", "check this version, or all; may be repeated", .list = &abis},
    {"rule", "PREFIX", "only this rule, or the rules that start so; may be repeated",
     .list = &rules},
    {"case", "NAME", "only this case; may be repeated", .list = &cases},
    {"list", NULL, "list the rules and their cases, and run nothing", .flag = &list},
    {"rule-book", NULL, "print all rules in full, as Markdown", .flag = &rule_book},
    {"seeds", "COUNT", "also run so many seeds, from --seed on, each under its own random faults",
     .count = &check.seeds, .min = 1, .max = 100000000},
    {"fail-fast", NULL, "stop at the first failure", .flag = &check.fail_fast},
    {"waive", "FILE", "accept the failures that this file lists", .text = &waiver_path},
    {"junit", "FILE", "write the results as JUnit XML", .output = &junit_path},
    {"html", "FILE", "write one page with all results and a diagram of each failure",
     .output = &html_path},
    {"long", NULL, "full effort at every version, and messages of 1 GiB", .flag = &check.long_run},
    {"brief", NULL, "the lesser effort that older versions get, at every version",
     .flag = &check.brief},
    {"ranks", "N", "ranks, in the cases that take any number", .count = &check.ranks, .min = 2,
     .max = 64},
    {"messages", "N", "messages, in the cases that take any number", .count = &check.messages,
     .min = 1, .max = 10000000},
    {"no-shrink", NULL, "report failures as they were found", .flag = &no_shrink},
    {"stall", "TIME", "real time without progress that makes a hang; 8s by default",
     .duration = &stall_ns, .min = 1000000},
    {"jobs", "N", "cases to run at once; by default one for each core", .letter = 'j',
     .count = &check.workers, .min = 1, .max = 64},
    {0},
};

static void print_arguments(FILE *out, const struct plan *plan, const struct attempt *attempt)
{
    const struct job *job = &attempt->job;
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
    if (stall_ns)
        fprintf(out, " --stall %luus", stall_ns / 1000);

    char faults[FAULT_TEXT_MAX];
    fault_list_print(&attempt->faults, faults);
    bool spelt =
        attempt_is_simulated(plan, attempt) && (attempt->faults.count || job->check->faults);
    struct world_options world = plan->options.world;
    world.seed = job->seed;
    world.faults = (const char *[]){spelt ? faults : NULL, NULL};
    cli_print_world_options(out, &world);
}

static char *command_for(const struct plan *plan, const struct attempt *attempt, bool debugged)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    const char *transport = plan->transports[attempt->job.transport];
    struct phrase setting = phrase("RAILYARD_TRANSPORT=%s", transport ? transport : "");
    struct world_options world = plan->options.world;
    world.environment = (const char *[]){transport ? setting.text : NULL, NULL};
    cli_print_world_environment(out, &world);
    if (debugged)
        fputs("gdb -q -ex run --args ", out);
    print_arguments(out, plan, attempt);
    fputs(debugged ? " --debug" : "", out);
    fclose(out);
    return text;
}

static void add_commands(struct ledger *ledger)
{
    for (struct record *record = NULL; (record = ledger_next(ledger, record));) {
        if (record->status >= STATUS_MISSED)
            record->repeat = command_for(ledger->plan, &record->attempt, false);
        if (record->shown && attempt_is_simulated(ledger->plan, &record->attempt))
            record->debug = command_for(ledger->plan, &record->attempt, true);
    }
}

static bool write_report(const char *path, void (*report)(FILE *, const struct ledger *),
                         const struct ledger *ledger, struct error *error)
{
    if (!path || !world_is_leader())
        return true;
    FILE *out = output_open(path, error);
    if (!out)
        return false;
    report(out, ledger);
    return output_commit(out, error);
}

static bool is_standard_output(const char *path)
{
    return path && strcmp(path, "-") == 0;
}

static int run_plan(const struct cli_call *call, struct ledger *ledger)
{
    struct error error;
    FILE *out =
        is_standard_output(junit_path) || is_standard_output(html_path) ? stderr : call->out;
    report_heading(out, ledger->plan);
    if (!crew_run(ledger, &error))
        return cli_failed("%s", error.text);
    ledger_close(ledger);
    if (!no_shrink && !call->world.debug && !call->world.verbose)
        shrink_failures(ledger);
    if (html_path)
        narrate_failures(ledger);
    add_commands(ledger);
    report_text(out, ledger);

    size_t totals[STATUSES];
    ledger_totals(ledger, totals);
    int status = totals[STATUS_FAIL] ? CLI_FAILED : CLI_OK;
    if (!write_report(junit_path, report_junit, ledger, &error) ||
        !write_report(html_path, report_html, ledger, &error))
        status = cli_bad_input("%s", error.text);
    return cli_finish(call, report_json(ledger), status);
}

static int run_check(const struct cli_call *call, struct waivers *waivers)
{
    static struct plan plan;
    struct error error;
    if (!plan_make(&plan, &check, &error))
        return cli_bad_input("%s", error.text);
    struct ledger *ledger = ledger_new(&plan);
    ledger->waivers = waivers;
    int status = run_plan(call, ledger);
    ledger_free(ledger);
    plan_release(&plan);
    return status;
}

static int run(const struct cli_call *call)
{
    check.plugin = call->arguments[0];
    check.world = call->world;
    check.world.stall_ns = stall_ns;
    check.abis = abis.items;
    check.rules = rules.items;
    check.cases = cases.items;

    struct error error;
    if (!selection_check(&check, &error))
        return cli_bad_input("%s", error.text);
    if (rule_book)
        report_rule_book(call->out);
    else if (list)
        report_list(call->out, &check);
    if (rule_book || list)
        return cli_finish(call, report_list_json(&check), CLI_OK);

    struct waivers *waivers = NULL;
    if (waiver_path && !(waivers = waivers_read(waiver_path, &error)))
        return cli_bad_input("%s", error.text);
    int status = run_check(call, waivers);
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

CLI_COMMAND(.name = "check", .summary = "Check a plugin against the rules that NCCL relies on",
            .arguments = "[PLUGIN.so]",
            .description =
                "Runs every rule at every version that the plugin exports, by default on a "
                "simulated multi-rail platform with fake GPUs. Without a plugin it checks "
                "Railyard's own, with both transports, and the native API. A plugin that does not "
                "use libfabric is checked live.\n"
                "A broken MUST fails the check. A missed SHOULD, and what an UNSPECIFIED rule "
                "showed, are notes. A simulated failure is shrunk, and comes with the command that "
                "repeats it.",
            .max_arguments = 1, .options = options, .examples = examples,
            .shared = CLI_WORLD | CLI_JSON, .default_world = WORLD_SIM, .run = run);
