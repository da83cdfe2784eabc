#include "bench/report.h"
#include "cli/cli.h"
#include "common/locate.h"
#include "common/output.h"
#include "common/secret.h"
#include "common/spelling.h"
#include "common/terminal.h"
#include "common/units.h"

#include <math.h>
#include <string.h>

#define BARE_LIBRARY "librailyard-bare.so"

enum {
    LIVE_ROUNDS = 5
};

static struct bench_options chosen = {
    .time_ns = 100 * MILLISECOND,
    .small_bytes = 8,
    .large_bytes = MIB,
    .idle_connections = 2000,
};
static struct cli_list only, with, without;
static uint64_t abi;
static const char *page;

static const struct cli_option options[] = {
    {"only", "TEST[,TEST]",
     "of latency, rate, bandwidth, sweep, connect, idle (live), and instructions (simulated; slow, "
     "so it runs only when named)",
     .list = &only},
    {"with", "NAME", "add subjects that are no plugins; docs/bench.md lists them", .list = &with},
    {"without", "railyard|bare", "leave out our plugin, or the bare provider", .list = &without},
    {"rounds", "N", "turns for each subject (default 5; simulated, 1)", .count = &chosen.rounds,
     .min = 1, .max = BENCH_MAX_ROUNDS},
    {"time", "TIME", "the length of one live sample (default 100ms)", .duration = &chosen.time_ns,
     .min = MILLISECOND, .max = 60 * SECOND},
    {"small", "SIZE", "the message for latency and rate (default 8)", .bytes = &chosen.small_bytes,
     .min = 8, .max = 256 * MIB},
    {"large", "SIZE", "the message for bandwidth, and the sweep's end (default 1MiB)",
     .bytes = &chosen.large_bytes, .min = 8, .max = 256 * MIB},
    {"connections", "N", "how many lie idle in the idle test (default 2000)",
     .count = &chosen.idle_connections, .min = 1, .max = 1000000},
    {"device", "N", "the plugins' device (default 0)", .count = &chosen.device, .max = 1023},
    {"abi", "N", "the plugins' version (default: the newest of each)", .count = &abi,
     .min = PLUGIN_OLDEST, .max = PLUGIN_NEWEST},
    {"html", "FILE", "also write a page of plots", .output = &page},
    {0},
};

static bool choose_test(const char *name, struct error *error)
{
    struct spelling spelling = {.typed = name};
    for (unsigned test = 1; bench_test_name(test); test <<= 1) {
        spelling_offer(&spelling, bench_test_name(test));
        if (strcasecmp(name, bench_test_name(test)) == 0) {
            chosen.tests |= test;
            return true;
        }
    }
    if (spelling.best)
        return error_set(error, "no test '%s'; did you mean '%s'?", name, spelling.best);
    return error_set(error, "no test '%s'; --help lists them", name);
}

static bool choose_tests(struct error *error)
{
    for (const char *const *list = only.items; *list; list++)
        for (const char *at = *list; *at; at += *at == ',') {
            char name[32];
            size_t length = strcspn(at, ",");
            snprintf(name, sizeof name, "%.*s", (int)length, at);
            if (!choose_test(name, error))
                return false;
            at += length;
        }
    bool simulated = chosen.world.on == WORLD_SIM;
    unsigned elsewhere = simulated ? BENCH_IDLE : BENCH_INSTRUCTIONS;
    if (chosen.tests & elsewhere)
        return error_set(error, "the %s test needs --on %s", bench_test_name(elsewhere),
                         simulated ? "live" : "sim");
    if (!chosen.tests)
        chosen.tests = BENCH_ALL_TESTS & ~elsewhere & ~BENCH_INSTRUCTIONS;
    return true;
}

static bool is_left_out(const char *name)
{
    for (const char *const *item = without.items; *item; item++)
        if (strcmp(*item, name) == 0)
            return true;
    return false;
}

static bool is_setting(const char *word)
{
    size_t length = strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    return length > 0 && word[length] == '=';
}

static void tell_apart(struct bench_sheet *sheet, struct bench_subject *subject)
{
    size_t used = strlen(subject->name);
    for (const char **setting = subject->settings; *setting && used < sizeof subject->name;
         setting++) {
        size_t shown = may_be_secret(*setting) ? strcspn(*setting, "=") : strlen(*setting);
        used += snprintf(subject->name + used, sizeof subject->name - used, " %.*s", (int)shown,
                         *setting);
        secrets_add(*setting);
    }
    for (struct bench_subject *earlier = sheet->subjects; earlier < subject; earlier++)
        if (strcmp(earlier->name, subject->name) == 0 && used < sizeof subject->name)
            snprintf(subject->name + used, sizeof subject->name - used, " #%d",
                     sheet->subject_count);
}

/* `words` starts with `settings` of them, and then names the plugin. */
static bool add_plugin(struct bench_sheet *sheet, char **words, int settings, struct error *error)
{
    const char *path = words[settings];
    struct bench_subject *subject =
        bench_add_plugin(sheet, strcmp(path, "railyard") == 0 ? NULL : path, (int)abi, error);
    if (!subject)
        return false;
    if (chosen.world.on == WORLD_SIM && !plugin_can_be_simulated(&subject->plugin))
        return error_set(
            error, "%s uses no libfabric, verbs or sockets, so it can only be measured live", path);
    if (subject->plugin.is_ours && settings == 0 && !is_left_out("railyard")) {
        *subject = (struct bench_subject){0}; /* it is the first already */
        sheet->subject_count--;
        return true;
    }
    memcpy(subject->settings, words, settings * sizeof *words);
    tell_apart(sheet, subject);
    return true;
}

/* The first libfabric to be loaded serves every subject. Ours runs on any, and others may not. */
static bool choose_libfabric(char **words, struct error *error)
{
    struct plugin_file file;
    for (; *words && chosen.world.on != WORLD_SIM; words++)
        if (!is_setting(*words) && strcmp(*words, "railyard") != 0 &&
            (!plugin_inspect(*words, &file, error) ||
             (!file.is_ours && !plugin_prepare_live(&file, error))))
            return false;
    return true;
}

static bool add_plugins(struct bench_sheet *sheet, char **words, struct error *error)
{
    if (!is_left_out("railyard") && !bench_add_plugin(sheet, NULL, (int)abi, error))
        return false;
    while (*words) {
        int settings = 0;
        while (words[settings] && is_setting(words[settings]))
            settings++;
        if (!words[settings])
            return error_set(error, "%s must come before the plugin that it is for", *words);
        if (settings > BENCH_MAX_SETTINGS)
            return error_set(error, "a plugin takes at most %d settings", BENCH_MAX_SETTINGS);
        if (!add_plugin(sheet, words, settings, error))
            return false;
        words += settings + 1;
    }
    return true;
}

static bool add_bare_provider(struct bench_sheet *sheet, struct error *error)
{
    unsigned tests = chosen.tests & (BENCH_LATENCY | BENCH_RATE | BENCH_BANDWIDTH | BENCH_SWEEP);
    if (chosen.world.on == WORLD_SIM || is_left_out("bare") || !tests)
        return true;
    struct bench_subject *subject = bench_add_subject(sheet, "bare provider", error);
    if (!subject)
        return false;
    subject->tests = tests;
    subject->driver = &bench_plugin_driver;
    return locate_library(BARE_LIBRARY, subject->plugin.path, error);
}

static bool add_extra(struct bench_sheet *sheet, const char *text, struct error *error)
{
    size_t length = strcspn(text, "=");
    error_set(error, "--with takes no '%s'; it knows:", text);
    for (const struct bench_extra *extra = bench_extras; extra; extra = extra->next) {
        if (strlen(extra->name) == length && strncmp(extra->name, text, length) == 0)
            return extra->add(sheet, text[length] ? text + length + 1 : NULL, error);
        error_set(error, "%s %s", error->text, extra->name);
    }
    return false;
}

static bool add_subjects(struct bench_sheet *sheet, char **words, struct error *error)
{
    if (!choose_libfabric(words, error) || !add_plugins(sheet, words, error) ||
        !add_bare_provider(sheet, error))
        return false;
    for (const char *const *name = with.items; *name; name++)
        if (!add_extra(sheet, *name, error))
            return false;
    return sheet->subject_count > 0 || error_set(error, "nothing is left to measure");
}

static json_t *json_number(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *json_result(const struct bench_sheet *sheet, int metric, int subject,
                           const struct bench_summary *summary)
{
    json_t *samples = json_array();
    for (uint64_t round = 0; round < sheet->options.rounds; round++)
        json_array_append_new(samples, json_number(sheet->rows[metric][subject].samples[round]));
    return json_pack("{so ss ss ss sf sf sf so so so}", "subject",
                     cli_json_text(sheet->subjects[subject].name), "metric",
                     sheet->metrics[metric].key, "title", sheet->metrics[metric].title, "unit",
                     bench_unit_name(sheet->metrics[metric].unit), "median", summary->median, "min",
                     summary->least, "max", summary->most, "samples", samples, "baseline",
                     cli_json_text(sheet->subjects[summary->baseline].name), "ratio",
                     json_number(summary->ratio));
}

static json_t *json_sheet(const struct bench_sheet *sheet)
{
    json_t *subjects = json_array(), *results = json_array(), *problems = json_array();
    for (const struct bench_subject *subject = sheet->subjects;
         subject < sheet->subjects + sheet->subject_count; subject++)
        json_array_append_new(
            subjects, json_pack("{so so so*}", "name", cli_json_text(subject->name), "path",
                                cli_json_text(*subject->plugin.path ? subject->plugin.path : NULL),
                                "abi", subject->version ? json_integer(subject->version) : NULL));
    for (int metric = 0; metric < sheet->metric_count; metric++)
        for (int subject = 0; subject < sheet->subject_count; subject++) {
            struct bench_summary summary = bench_summarise(sheet, metric, subject);
            if (summary.count > 0)
                json_array_append_new(results, json_result(sheet, metric, subject, &summary));
        }
    for (const struct bench_problem *problem = sheet->problems;
         problem < sheet->problems + sheet->problem_count; problem++)
        json_array_append_new(
            problems, json_pack("{so ss ss so}", "subject", cli_json_text(problem->subject->name),
                                "test", problem->outcome.label, "verdict",
                                world_verdict_name(problem->outcome.verdict), "observed",
                                cli_json_text(problem->outcome.observed)));
    return json_pack("{si sb si so so so}", "version", 1, "simulated",
                     sheet->options.world.on == WORLD_SIM, "rounds", (int)sheet->options.rounds,
                     "subjects", subjects, "results", results, "problems", problems);
}

static int print_problems(FILE *out, const struct bench_sheet *sheet)
{
    int status = CLI_OK;
    for (int i = 0; i < sheet->problem_count; i++) {
        const struct world_outcome *outcome = &sheet->problems[i].outcome;
        bool skipped = cli_status_of(outcome) == CLI_BAD_INPUT;
        fprintf(out, "\n%s%s%s %s: %s\n", colour(out, skipped ? COLOUR_YELLOW : COLOUR_RED),
                skipped ? "SKIP" : "FAIL", colour(out, COLOUR_OFF),
                sheet->problems[i].subject->name, *outcome->label ? outcome->label : "start-up");
        cli_print_outcome(out, outcome);
        if (outcome->verdict != WORLD_SKIPPED && status != CLI_FAILED)
            status = cli_status_of(outcome);
    }
    return status;
}

static bool write_page(const struct bench_sheet *sheet, struct error *error)
{
    FILE *stream = output_open(page, error);
    if (stream)
        bench_print_page(stream, sheet);
    return stream && output_commit(stream, error);
}

static int measure(const struct cli_call *call, struct bench_sheet *sheet)
{
    struct error error;
    if (!add_subjects(sheet, call->arguments, &error))
        return cli_bad_input("%s", error.text);
    /* What was measured before a task was lost is still written. */
    if (!bench_run(sheet, &error) &&
        !(world_cluster_failure() && (sheet->round || sheet->problem_count)))
        return cli_bad_input("%s", error.text);
    bench_print_table(call->out, sheet);
    int status = print_problems(call->out, sheet);
    if (page && !write_page(sheet, &error))
        status = cli_bad_input("%s", error.text);
    if (world_cluster_failure())
        status = cli_bad_input("%s", world_cluster_failure());
    json_t *document = json_sheet(sheet);
    if (call->world.on != WORLD_SIM)
        json_object_set_new(document, "hosts", cli_json_hosts(call->world.on, 2));
    return cli_finish(call, document, status);
}

static int run(const struct cli_call *call)
{
    struct error error;
    chosen.world = call->world;
    if (!chosen.rounds)
        chosen.rounds = chosen.world.on == WORLD_SIM ? 1 : LIVE_ROUNDS;
    if (!world_is_leader())
        page = NULL;
    if (!choose_tests(&error))
        return cli_bad_input("%s", error.text);
    struct bench_sheet *sheet = bench_sheet_create(&chosen);
    if (!sheet)
        return cli_failed("out of memory");
    int status = measure(call, sheet);
    bench_sheet_destroy(sheet);
    return status;
}

static const struct cli_example examples[] = {
    {"railyard bench", "Our plugin beside the bare provider."},
    {"railyard bench --provider tcp ./libnccl-net-ofi.so", "The same, with another plugin."},
    {"railyard bench --only rate RAILYARD_TRANSPORT=sendrecv railyard",
     "Our default transport beside the other one."},
    {"railyard bench --platform p5", "Counts for each message, and the use of four rails."},
    {"srun --mpi=pmix -N 2 railyard bench", "Between two hosts."},
    {0},
};

CLI_COMMAND(.name = "bench", .summary = "Latency, rate and bandwidth, side by side",
            .arguments = "[[NAME=VALUE...] PLUGIN.so...]",
            .description =
                "Measures our plugin, the plugins named, and a loop straight on libfabric, between "
                "two ranks. The subjects take turns; the table gives each one's median and range, "
                "and the first subject's value over it.\n"
                "A NAME=VALUE sets a variable for the next plugin alone, and the word railyard "
                "stands for ours. On the simulator it also counts the work for each message.",
            .max_arguments = CLI_ANY_NUMBER, .options = options, .examples = examples,
            .shared = CLI_NET | CLI_WORLD | CLI_JSON, .default_world = WORLD_LIVE, .run = run);
