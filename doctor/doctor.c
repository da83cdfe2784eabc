#include "doctor/visit.h"

#include "common/units.h"

#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* Opening every NIC of a large host takes its time. */
#define PATIENCE_NS (30 * SECOND)

/* As many tasks on as the first host has, which in the usual placements is on the next host. */
static int find_stride(struct rank *rank)
{
    int mine = rank_node(rank), count = rank_count(rank), stride = 0;
    int *nodes = rank_alloc(rank, RANK_HOST, count * sizeof *nodes);
    rank_all_gather(rank, &mine, sizeof mine, nodes);
    while (stride < count && nodes[stride] == nodes[0])
        stride++;
    rank_free(rank, RANK_HOST, nodes, count * sizeof *nodes);
    return stride % count;
}

static void visit_host(struct rank *rank, void *argument)
{
    struct visit *visit = argument;
    int stride = find_stride(rank), count = rank_count(rank);
    visit->rank = rank;
    visit->many_hosts = stride > 0;
    visit->next = (rank_index(rank) + stride) % count;
    visit->previous = (rank_index(rank) + count - stride) % count;
    find_nccl(visit);
    examine_settings(visit);
    examine_hardware(visit);
    examine_limits(visit);
    examine_interfaces(visit);
    /* What follows may crash, and that ends the run on every host. */
    rank_barrier(rank);
    examine_nccl(visit);
    if (*visit->plugin)
        examine_plugin(visit);
    examine_connections(visit);
}

/* Only its log tells which provider a plugin took. Ours and aws-ofi-nccl use these words. */
static const char *provider_line(const struct world_outcome *outcome, int task)
{
    for (const struct world_entry *at = outcome->entries;
         at < outcome->entries + outcome->entry_count; at++) {
        if (at->kind != WORLD_LOG || at->rank != task)
            continue;
        if (strstr(at->text, " transport on provider ") && strstr(at->text, ": "))
            return strstr(at->text, ": ") + 2;
        if (strcasestr(at->text, "selected provider is "))
            return strcasestr(at->text, "selected provider is ") + strlen("selected provider is ");
    }
    return NULL;
}

/* What stands in brackets, such as a NIC's name, may differ between hosts that are alike. */
static bool add_provider(struct checkup *diagnosis, struct doctor_finding finding, const char *line)
{
    const char *open = strstr(line, " ("), *close = open ? strchr(open, ')') : NULL;
    strcpy(finding.topic, "provider");
    snprintf(finding.text, sizeof finding.text, "%.*s%s", close ? (int)(open - line) : INT_MAX,
             line, close ? close + 1 : "");
    return diagnosis_add(diagnosis, &finding);
}

static bool is_quoted(const struct checkup *diagnosis, int task, const char *text)
{
    char start[80];
    snprintf(start, sizeof start, "%s", text);
    for (size_t i = 0; i < diagnosis->count; i++)
        if (diagnosis->findings[i].task == task && strstr(diagnosis->findings[i].text, start))
            return true;
    return false;
}

/* What the plugin would warn the job of, and set for it, in its own words. */
static bool add_log(struct checkup *diagnosis, const struct world_outcome *outcome, int task)
{
    if (outcome->results[task].size == 0)
        return true;
    struct doctor_finding finding = {.task = task};
    memcpy(finding.host, ((struct doctor_finding *)outcome->results[task].data)->host,
           sizeof finding.host);
    for (const struct world_entry *at = outcome->entries;
         at < outcome->entries + outcome->entry_count; at++) {
        if (at->kind != WORLD_LOG || at->rank != task)
            continue;
        bool warns = at->value == NCCL_LOG_WARN;
        const char *set = strstr(at->text, " sets NCCL_");
        const char *text = warns ? at->text : set ? set + strlen(" sets ") : NULL;
        if (!text || is_quoted(diagnosis, task, text))
            continue;
        finding.level = warns ? FINDING_WARNING : FINDING_OK;
        snprintf(finding.topic, sizeof finding.topic, warns ? "plugin's log" : "plugin sets");
        snprintf(finding.text, sizeof finding.text, "%s", text);
        if (!diagnosis_add(diagnosis, &finding))
            return false;
    }
    return true;
}

static bool add_findings(struct checkup *diagnosis, const struct world_outcome *outcome, int task)
{
    const struct doctor_finding *findings = outcome->results[task].data;
    const char *line = provider_line(outcome, task);
    for (size_t i = 0; i < outcome->results[task].size / sizeof *findings; i++) {
        bool line_belongs = line && findings[i].compared && !strcmp(findings[i].topic, "devices");
        if ((line_belongs && !add_provider(diagnosis, findings[i], line)) ||
            !diagnosis_add(diagnosis, &findings[i]))
            return false;
    }
    return add_log(diagnosis, outcome, task);
}

static bool add_breakdown(struct checkup *diagnosis, const struct world_outcome *outcome)
{
    struct doctor_finding finding = {FINDING_FAILURE, outcome->rank, .topic = "examination",
                                     .fix = "run again with --verbose to see the plugin's log"};
    if (outcome->rank >= 0 && outcome->results[outcome->rank].size > 0)
        memcpy(finding.host, ((struct doctor_finding *)outcome->results[outcome->rank].data)->host,
               sizeof finding.host);
    snprintf(finding.text, sizeof finding.text, "cut short: %s", outcome->observed);
    return diagnosis_add(diagnosis, &finding);
}

bool doctor_examine(const struct world_options *world, const char *plugin, const char *nccl,
                    struct checkup *diagnosis, struct error *error)
{
    struct rlimit files;
    getrlimit(RLIMIT_NOFILE, &files);
    struct visit visit = {
        .intended_plugin = plugin, .nccl_path = nccl, .soft_file_limit = files.rlim_cur};
    struct world_options options = *world;
    options.ranks = world->on == WORLD_CLUSTER ? world_cluster_size() : 1;
    options.any_interface = true;
    options.stall_ns = PATIENCE_NS;
    struct world_outcome outcome;
    if (!world_run(&options, visit_host, &visit, &outcome, error))
        return false;

    *diagnosis = (struct checkup){.tasks = outcome.ranks};
    bool kept = true;
    for (int task = 0; kept && task < outcome.ranks; task++)
        kept = add_findings(diagnosis, &outcome, task);
    kept = kept && (outcome.verdict == WORLD_PASSED ? doctor_compare_hosts(diagnosis)
                                                    : add_breakdown(diagnosis, &outcome));
    world_outcome_free(&outcome);
    if (!kept)
        free(diagnosis->findings);
    return kept || error_set(error, "out of memory");
}
