#include "traces/diagnose/checks.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_WARNINGS_SHOWN = 5
};

static void begin_trace(void *context, const struct trace_header *header)
{
    struct diagnosis *diagnosis = context;
    *vector_push(&diagnosis->traces) = summary_create(header);
}

static void take_event(void *context, const struct trace_event *event)
{
    struct diagnosis *diagnosis = context;
    summary_add(diagnosis->traces.items[diagnosis->traces.count - 1], event);
}

/* An address that two hosts claim, such as a container bridge's, leads to neither. */
static void add_address(struct diagnosis *diagnosis, const char *address, const char *host)
{
    bool added;
    const char **known = table_get(&diagnosis->addresses, address, strlen(address), &added);
    *known = added || *known == host ? host : NULL;
}

static const char *add_host(struct diagnosis *diagnosis, const char *name)
{
    if (table_find(&diagnosis->addresses, name, strlen(name)))
        return host_at(diagnosis, name) ?: say(diagnosis, "%s", name);
    const char *host = say(diagnosis, "%s", name);
    add_address(diagnosis, host, host);
    char parts[4][4];
    if (sscanf(host, "ip-%3[0-9]-%3[0-9]-%3[0-9]-%3[0-9]", parts[0], parts[1], parts[2],
               parts[3]) == 4)
        add_address(diagnosis,
                    say(diagnosis, "%s.%s.%s.%s", parts[0], parts[1], parts[2], parts[3]), host);
    return host;
}

static void gather_hosts(struct diagnosis *diagnosis)
{
    diagnosis->hosts = must_have(calloc(diagnosis->rank_count, sizeof *diagnosis->hosts));
    for (size_t i = 0; i < diagnosis->traces.count; i++) {
        const struct layout *layout = &diagnosis->traces.items[i]->layout;
        for (int64_t rank = 0; rank < layout->rank_count; rank++) {
            const char *host =
                layout->ranks[rank].host ? add_host(diagnosis, layout->ranks[rank].host) : NULL;
            diagnosis->hosts[rank] = diagnosis->hosts[rank] ?: host;
        }
    }
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, FACT_ADDRESS) {
        const char *host =
            fact->host ? add_host(diagnosis, fact->host) : host_of_writer(diagnosis, fact);
        if (host && fact->address)
            add_address(diagnosis, fact->address, host);
    }
    for (enum fact_kind kind = 0; kind < FACT_KINDS; kind++)
        EACH_FACT (fact, diagnosis, kind) {
            bool from_ras = kind >= FACT_RAS_REPORT && kind <= FACT_COMM_ERROR;
            if (fact->rank >= 0 && !diagnosis->hosts[fact->rank])
                diagnosis->hosts[fact->rank] =
                    host_at(diagnosis, from_ras ? fact->address : fact->host);
        }
}

static bool gather(struct diagnosis *diagnosis, struct error *error)
{
    for (size_t i = 0; i < diagnosis->traces.count; i++) {
        struct summary *trace = diagnosis->traces.items[i];
        if (!summary_finish(trace, error))
            return false;
        if (trace->header.ranks > diagnosis->rank_count)
            diagnosis->rank_count = trace->header.ranks;
        if (!diagnosis->main || (!diagnosis->main->collectives.count && trace->collectives.count))
            diagnosis->main = trace;
        for (size_t j = 0; j < trace->facts.count; j++) {
            enum fact_kind kind = fact_named(trace->facts.items[j].name);
            if (kind < FACT_KINDS)
                *vector_push(&diagnosis->facts[kind]) = &trace->facts.items[j];
        }
    }
    gather_hosts(diagnosis);
    return true;
}

static void add_note_lines(struct diagnosis *diagnosis, const char *lines)
{
    for (; lines && *lines; lines += strspn(lines, "\n")) {
        int length = strcspn(lines, "\n");
        const char *line = say(diagnosis, "%.*s", length, lines);
        text_list_add(&diagnosis->notes,
                      say(diagnosis, "%s", layout_text(&diagnosis->traces.items[0]->layout, line)));
        lines += length;
    }
}

static bool names_somebody(const struct finding *finding)
{
    return finding->ranks.count || finding->hosts.count;
}

static bool blame_the_same(const struct finding *a, const struct finding *b)
{
    if (a->ranks.count && b->ranks.count)
        return rank_lists_equal(&a->ranks, &b->ranks);
    return a->hosts.count == b->hosts.count && names_somebody(a) == names_somebody(b) &&
           (!a->hosts.count || text_list_has(&a->hosts, b->hosts.items[0]));
}

/* Whether `later`, which is no nearer the cause, says anything that `kept` does not. */
static bool absorbs(struct finding *kept, const struct finding *later)
{
    if (kept->depth == DEPTH_APART || later->depth == DEPTH_APART)
        return false;
    bool same = blame_the_same(kept, later);
    bool same_host = later->hosts.count && text_list_has(&kept->hosts, later->hosts.items[0]);
    if (later->depth == DEPTH_NETWORK && kept->kind == FINDING_UNRESPONSIVE && same_host)
        return false;
    if (same && (names_somebody(kept) || kept->depth == later->depth)) {
        for (size_t i = 0; i < later->evidence.count; i++)
            finding_cite(kept, later->evidence.items[i]);
        if (later->confidence < kept->confidence && later->kind == kept->kind) {
            kept->confidence = later->confidence;
            kept->to_settle = later->to_settle;
        }
        return true;
    }
    return later->depth > kept->depth || (!names_somebody(later) && names_somebody(kept)) ||
           (later->kind == FINDING_STALL && kept->kind == FINDING_STALL);
}

static int order_of(const struct finding *finding, bool by_kind)
{
    return by_kind ? 2 * (int)finding->kind + (finding->depth == DEPTH_APART)
                   : 2 * (int)finding->depth + !names_somebody(finding);
}

/* Stable, since the checks run in the order of their evidence's worth. */
static void sort_findings(struct diagnosis *diagnosis, bool by_kind)
{
    struct finding **all = diagnosis->findings.items;
    for (size_t i = 1; i < diagnosis->findings.count; i++)
        for (size_t j = i; j && order_of(all[j], by_kind) < order_of(all[j - 1], by_kind); j--) {
            struct finding *moved = all[j];
            all[j] = all[j - 1];
            all[j - 1] = moved;
        }
}

static void drop_echoes(struct diagnosis *diagnosis)
{
    sort_findings(diagnosis, false);
    struct finding **all = diagnosis->findings.items;
    size_t kept = 0;
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        bool absorbed = false;
        for (size_t j = 0; j < kept && !absorbed; j++)
            absorbed = absorbs(all[j], all[i]);
        if (absorbed)
            finding_free(all[i]);
        else
            all[kept++] = all[i];
    }
    diagnosis->findings.count = kept;
    sort_findings(diagnosis, true);
}

static void note_warnings(struct diagnosis *diagnosis)
{
    const struct fact_list *warnings = &diagnosis->facts[FACT_WARNING];
    for (size_t i = 0; i < warnings->count && i < MAX_WARNINGS_SHOWN; i++)
        if (warnings->items[i]->text)
            text_list_add(&diagnosis->notes, say(diagnosis, "Also: %s", warnings->items[i]->text));
}

static void run_checks(struct diagnosis *diagnosis)
{
    bool timed = false;
    for (size_t i = 0; i < diagnosis->traces.count; i++) {
        diagnose_divergences(diagnosis, diagnosis->traces.items[i]);
        diagnose_waits(diagnosis, diagnosis->traces.items[i]);
        diagnose_slow_links(diagnosis, diagnosis->traces.items[i]);
    }
    /* Kernels' own times come first: they show the wait for the GPU too. */
    for (int profiles = 1; profiles >= 0; profiles--)
        for (size_t i = 0; i < diagnosis->traces.count && !timed; i++)
            if (profiles == (strcmp(diagnosis->traces.items[i]->header.source, "profiler") == 0))
                timed = diagnose_stragglers(diagnosis, diagnosis->traces.items[i]);
    diagnose_watchdog(diagnosis);
    diagnose_endings(diagnosis);
    diagnose_ras(diagnosis);
    diagnose_network_errors(diagnosis);
    diagnose_setup(diagnosis);
    diagnose_slow_groups(diagnosis);
    drop_echoes(diagnosis);
    note_warnings(diagnosis);
    const struct summary *main = diagnosis->main;
    if (!timed && !diagnosis->findings.count && main->collectives.count && !main->shared.count)
        text_list_add(&diagnosis->notes,
                      "To tell a slow rank takes several steps' times from each rank: profiles, "
                      "NCCL Inspector, or dumps under TORCH_NCCL_ENABLE_TIMING=1.");
}

bool diagnose(struct diagnosis *diagnosis, const char *const *paths, size_t count,
              const struct import_options *options, struct error *error)
{
    *diagnosis =
        (struct diagnosis){.addresses = TABLE_OF(const char *), .slowness = TABLE_OF(double)};
    if (!import_each(paths, count, options,
                     &(struct import_consumer){begin_trace, take_event, diagnosis},
                     &diagnosis->report, error))
        return false;
    if (!gather(diagnosis, error))
        return error_set(error, "%s: %s", paths[0], error->text);
    for (size_t i = 0; i < diagnosis->traces.count; i++)
        add_note_lines(diagnosis, diagnosis->traces.items[i]->header.note);
    add_note_lines(diagnosis, diagnosis->report.notes);
    run_checks(diagnosis);
    return true;
}

void diagnosis_free(struct diagnosis *diagnosis)
{
    const struct lateness *lateness = &diagnosis->lateness;
    for (int64_t rank = 0; lateness->timings && rank < lateness->timings->layout->rank_count;
         rank++)
        free(lateness->excess_ns[rank]);
    free(lateness->excess_ns);
    for (size_t i = 0; i < diagnosis->traces.count; i++)
        summary_destroy(diagnosis->traces.items[i]);
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        finding_free(diagnosis->findings.items[i]);
    for (enum fact_kind kind = 0; kind < FACT_KINDS; kind++)
        free(diagnosis->facts[kind].items);
    free(diagnosis->traces.items);
    free(diagnosis->findings.items);
    free(diagnosis->notes.items);
    free(diagnosis->hosts);
    table_free(&diagnosis->texts);
    table_free(&diagnosis->addresses);
    table_free(&diagnosis->slowness);
}
