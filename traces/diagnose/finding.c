#include "traces/diagnose/finding.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_EVIDENCE = 8,
    MAX_LISTED = 6
};

const char *finding_kind_name(enum finding_kind kind)
{
    static const char *const names[] = {"wrong-values",    "mismatch",     "network-error",
                                        "unresponsive",    "stall",        "cut-short",
                                        "socket-fallback", "slow-host",    "straggler",
                                        "no-gpu-direct",   "separate-jobs"};
    return names[kind];
}

const char *confidence_name(enum confidence confidence)
{
    static const char *const names[] = {"certain", "likely", "possible"};
    return names[confidence];
}

const char *say(struct diagnosis *diagnosis, const char *format, ...)
{
    char text[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return table_intern(&diagnosis->texts, text, strlen(text));
}

bool text_list_has(const struct text_list *list, const char *text)
{
    for (size_t i = list->count; i-- > 0;)
        if (list->items[i] == text)
            return true;
    return false;
}

void text_list_add(struct text_list *list, const char *text)
{
    if (text && !text_list_has(list, text))
        *vector_push(list) = text;
}

const char *say_list(struct diagnosis *diagnosis, const struct text_list *list)
{
    const char *text = list->count ? list->items[0] : "";
    for (size_t i = 1; i < list->count && i < MAX_LISTED; i++)
        text =
            say(diagnosis, "%s%s%s", text, i + 1 == list->count ? " and " : ", ", list->items[i]);
    return list->count > MAX_LISTED
               ? say(diagnosis, "%s and %zu more", text, list->count - MAX_LISTED)
               : text;
}

const char *say_ranks(struct diagnosis *diagnosis, const struct rank_list *ranks, bool starts)
{
    struct text_list hosts = {0};
    for (size_t i = 0; i < ranks->count && hosts.count <= MAX_LISTED; i++)
        text_list_add(&hosts, diagnosis->hosts[ranks->items[i]]);
    bool placed = hosts.count && hosts.count <= MAX_LISTED;
    const char *text = say(diagnosis, "%c%s%s%s", starts ? 'R' : 'r', ranks_text(ranks).text + 1,
                           placed ? " on " : "", placed ? say_list(diagnosis, &hosts) : "");
    free(hosts.items);
    return text;
}

const char *say_comm(struct diagnosis *diagnosis, const struct summary *trace, int64_t comm)
{
    const char *name = trace->layout.comms.items[comm].name;
    return name ? say(diagnosis, "group %s", name) : say(diagnosis, "comm %lld", (long long)comm);
}

struct finding *finding_add(struct diagnosis *diagnosis, enum finding_kind kind,
                            enum confidence confidence, enum depth depth)
{
    struct finding *finding = must_have(malloc(sizeof *finding));
    *finding = (struct finding){kind, confidence, .depth = depth};
    return *vector_push(&diagnosis->findings) = finding;
}

void finding_free(struct finding *finding)
{
    free(finding->ranks.items);
    free(finding->hosts.items);
    free(finding->suspects.items);
    free(finding->suspect_hosts.items);
    free(finding->waiting.items);
    free(finding->evidence.items);
    free(finding);
}

void finding_blame_ranks(struct diagnosis *diagnosis, struct finding *finding,
                         const struct rank_list *ranks)
{
    rank_list_extend(&finding->ranks, ranks);
    for (size_t i = 0; i < ranks->count; i++)
        text_list_add(&finding->hosts, diagnosis->hosts[ranks->items[i]]);
}

void finding_blame_host(struct diagnosis *diagnosis, struct finding *finding, const char *host)
{
    text_list_add(&finding->hosts, host);
    for (int64_t rank = 0; host && rank < diagnosis->rank_count; rank++)
        if (diagnosis->hosts[rank] == host)
            *vector_push(&finding->ranks) = rank;
    rank_list_sort(&finding->ranks);
}

void finding_cite(struct finding *finding, const char *line)
{
    if (finding->evidence.count < MAX_EVIDENCE)
        text_list_add(&finding->evidence, line);
}

const char *host_of_writer(struct diagnosis *diagnosis, const struct trace_event *fact)
{
    if (fact->host)
        return host_at(diagnosis, fact->host);
    return fact->rank >= 0 ? diagnosis->hosts[fact->rank] : NULL;
}

const char *host_at(struct diagnosis *diagnosis, const char *address)
{
    if (!address || strncmp(address, "127.", 4) == 0 || strcmp(address, "::1") == 0 ||
        strncmp(address, "localhost", 9) == 0)
        return NULL;
    const char **host = table_find(&diagnosis->addresses, address, strlen(address));
    /* NCCL names its own host without the domain, and a peer with it. */
    if (!host && address[strspn(address, "0123456789.")])
        host = table_find(&diagnosis->addresses, address, strcspn(address, "."));
    return host && *host ? *host : say(diagnosis, "%s", address);
}

int64_t rank_of_process(struct diagnosis *diagnosis, const char *host, int64_t pid)
{
    int64_t found = TRACE_NONE;
    for (size_t i = 0; i < diagnosis->traces.count && found < 0 && pid > 0; i++) {
        const struct layout *layout = &diagnosis->traces.items[i]->layout;
        for (int64_t rank = 0; rank < layout->rank_count; rank++) {
            if (layout->ranks[rank].pid != pid || (host && diagnosis->hosts[rank] != host))
                continue;
            if (found >= 0)
                return TRACE_NONE;
            found = rank;
        }
    }
    return found;
}

bool job_failed(const struct diagnosis *diagnosis)
{
    const struct fact_list *facts = diagnosis->facts;
    return facts[FACT_FAILURE].count || facts[FACT_EXCEPTION].count || facts[FACT_EXIT].count ||
           facts[FACT_TIMEOUT].count || facts[FACT_CUT_SHORT].count ||
           facts[FACT_COMM_ERROR].count || facts[FACT_REMOTE_ERROR].count;
}
