#include "doctor/doctor.h"
#include "cli/cli.h"
#include "common/terminal.h"

#include <stdlib.h>
#include <string.h>

static const char *nccl;

static const struct cli_option options[] = {
    {"nccl", "FILE", "the libnccl.so.2 that the job uses, such as PyTorch's own", .text = &nccl},
    {0},
};

static const struct {
    const char *word, *status;
    enum colour colour;
} levels[] = {
    [FINDING_OK] = {"ok", "ok", COLOUR_GREEN},
    [FINDING_WARNING] = {"warn", "warning", COLOUR_YELLOW},
    [FINDING_FAILURE] = {"FAIL", "failure", COLOUR_RED},
};

static bool say_the_same(const struct doctor_finding *a, const struct doctor_finding *b)
{
    return a->level == b->level && !strcmp(a->topic, b->topic) && !strcmp(a->text, b->text);
}

/* How many tasks found this; 0 if an earlier one did, and has spoken for all. */
static int count_finders(const struct checkup *diagnosis, const struct doctor_finding *finding)
{
    int count = 0;
    for (const struct doctor_finding *at = diagnosis->findings;
         at < diagnosis->findings + diagnosis->count; at++) {
        if (!say_the_same(at, finding))
            continue;
        if (at < finding)
            return 0;
        count++;
    }
    return count;
}

static void print_finding(FILE *out, const struct doctor_finding *finding, int finders, int tasks)
{
    fprintf(out, "%s%-4s%s  %-13s  %s", colour(out, levels[finding->level].colour),
            levels[finding->level].word, colour(out, COLOUR_OFF), finding->topic, finding->text);
    if (finding->task >= 0 && finders == 1 && tasks > 1)
        fprintf(out, " [%s]", finding->host);
    else if (finding->task >= 0 && finders < tasks)
        fprintf(out, " [%s and %d more]", finding->host, finders - 1);
    fputc('\n', out);
    if (*finding->fix)
        fprintf(out, "      %-13s  %s\n", "  fix", finding->fix);
}

/* The first task's findings in full, and the others' troubles. Returns the number of failures. */
static int print_diagnosis(FILE *out, const struct checkup *diagnosis)
{
    int counts[FINDING_FAILURE + 1] = {0};
    for (size_t i = 0; i < diagnosis->count; i++) {
        const struct doctor_finding *finding = &diagnosis->findings[i];
        bool shown = finding->task == 0 || finding->level != FINDING_OK;
        int finders = shown ? count_finders(diagnosis, finding) : 0;
        if (finders > 0) {
            print_finding(out, finding, finders, diagnosis->tasks);
            counts[finding->level]++;
        }
    }
    int failures = counts[FINDING_FAILURE], warnings = counts[FINDING_WARNING];
    fprintf(out, "\n%s: %d failure%s, %d warning%s", failures ? "Not ready" : "Ready", failures,
            failures == 1 ? "" : "s", warnings, warnings == 1 ? "" : "s");
    if (diagnosis->tasks > 1)
        fprintf(out, "; %d tasks compared", diagnosis->tasks);
    fputs(".\n", out);
    return failures;
}

static json_t *json_diagnosis(const struct checkup *diagnosis, bool ready)
{
    json_t *findings = json_array();
    for (const struct doctor_finding *at = diagnosis->findings;
         at < diagnosis->findings + diagnosis->count; at++)
        json_array_append_new(findings,
                              json_pack("{ss ss so so so so}", "status", levels[at->level].status,
                                        "topic", at->topic, "text", cli_json_text(at->text), "fix",
                                        cli_json_text(*at->fix ? at->fix : NULL), "host",
                                        cli_json_text(at->task < 0 ? NULL : at->host), "task",
                                        at->task < 0 ? json_null() : json_integer(at->task)));
    return json_pack("{si sb si so}", "version", 1, "ready", ready, "tasks", diagnosis->tasks,
                     "findings", findings);
}

static int run(const struct cli_call *call)
{
    struct checkup diagnosis;
    struct plugin_file file;
    struct error error;
    const char *plugin = call->arguments[0];
    /* On a cluster, a plugin that one host lacks is a finding. */
    if (plugin && call->world.on != WORLD_CLUSTER && !plugin_inspect(plugin, &file, &error))
        return cli_bad_input("%s", error.text);
    if (!doctor_examine(&call->world, plugin, nccl, &diagnosis, &error))
        return cli_failed("%s", error.text);
    bool ready = print_diagnosis(call->out, &diagnosis) == 0;
    json_t *document = json_diagnosis(&diagnosis, ready);
    free(diagnosis.findings);
    return cli_finish(call, document, ready ? CLI_OK : CLI_FAILED);
}

static const struct cli_example examples[] = {
    {"railyard doctor", "This host, with this shell's variables."},
    {"railyard doctor /opt/aws-ofi-nccl/lib/libnccl-net-ofi.so",
     "The same for a job that is meant to use another plugin."},
    {"srun --mpi=pmix --ntasks-per-node 1 railyard doctor", "Every host; names the odd one."},
    {0},
};

CLI_COMMAND(.name = "doctor", .summary = "Whether this host is ready, and what to fix",
            .arguments = "[PLUGIN.so]",
            .description =
                "Says which plugin, ABI version, provider, NICs, rails and GPU path NCCL would get "
                "here, and looks for the usual traps, each with its fix. Run it with the job's own "
                "variables and limits. It starts the plugin, and sends a message through it.\n"
                "Under mpirun or srun it connects the hosts, and compares them. Warnings leave the "
                "exit status 0.",
            .max_arguments = 1, .options = options, .examples = examples,
            .shared = CLI_PROVIDER | CLI_VERBOSE | CLI_JSON, .default_world = WORLD_LIVE,
            .run = run);
