/* How the hosts were set up: slow networks, and hosts that differ from the rest. */
#include "traces/diagnose/checks.h"

#include <stdlib.h>
#include <string.h>

/* What each host says on one matter. */
struct poll {
    struct text_list hosts;
    const struct trace_event *example;
};

static bool is(const struct trace_event *fact, const char *value)
{
    return fact->value && strcasecmp(fact->value, value) == 0;
}

/* Adds the hosts that have a fact of that kind: with that value, or with any if it is NULL. */
static void poll_hosts(struct diagnosis *diagnosis, struct poll *poll, enum fact_kind kind,
                       const char *value)
{
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, kind)
        if (fact->host && (!value || is(fact, value))) {
            text_list_add(&poll->hosts, host_of_writer(diagnosis, fact));
            poll->example = poll->example ?: fact;
        }
}

static bool anybody_says(const struct diagnosis *diagnosis, enum fact_kind kind, const char *value)
{
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, kind)
        if (is(fact, value))
            return true;
    return false;
}

/* One host's log may be all that there is of a larger job. */
static bool spans_hosts(const struct diagnosis *diagnosis)
{
    const char *first = NULL;
    bool unseen = false, crosses = diagnosis->facts[FACT_TRANSPORT].count > 0;
    for (int64_t rank = 0; rank < diagnosis->rank_count; rank++) {
        const char *host = diagnosis->hosts[rank];
        if (host && first && host != first)
            return true;
        first = first ?: host;
        unseen |= !host;
    }
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, FACT_NODES)
        crosses |= fact->count > 1;
    const char *writer = NULL;
    EACH_FACT (fact, diagnosis, FACT_NETWORK) {
        if (writer && fact->host && strcmp(writer, fact->host) != 0)
            return true;
        writer = fact->host ?: writer;
    }
    return unseen && crosses;
}

/* Where all hosts are alike, no rank is more to blame than another. */
static void blame_hosts(struct diagnosis *diagnosis, struct finding *finding,
                        const struct text_list *hosts, bool all)
{
    for (size_t i = 0; i < hosts->count; i++)
        if (all)
            *vector_push(&finding->hosts) = hosts->items[i];
        else
            finding_blame_host(diagnosis, finding, hosts->items[i]);
}

static const char *say_reasons(struct diagnosis *diagnosis, struct finding *finding)
{
    struct text_list reasons = {0};
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, FACT_NO_NETWORK)
        if (fact->value && text_list_has(&finding->hosts, host_of_writer(diagnosis, fact)) &&
            !text_list_has(&reasons, fact->value)) {
            text_list_add(&reasons, fact->value);
            finding_cite(finding, fact->text);
        }
    const char *text =
        reasons.count ? say(diagnosis, " NCCL found %s.", say_list(diagnosis, &reasons)) : "";
    free(reasons.items);
    return anybody_says(diagnosis, FACT_SETTING, "NCCL_IB_DISABLE=1") ? " NCCL_IB_DISABLE=1 is set."
                                                                      : text;
}

static void find_sockets(struct diagnosis *diagnosis, struct poll *slow)
{
    struct poll all = {0};
    poll_hosts(diagnosis, slow, FACT_NETWORK, "Socket");
    poll_hosts(diagnosis, slow, FACT_TRANSPORT, "Socket");
    poll_hosts(diagnosis, slow, FACT_PROVIDER, "tcp");
    poll_hosts(diagnosis, slow, FACT_PROVIDER, "tcp;ofi_rxm");
    poll_hosts(diagnosis, slow, FACT_PROVIDER, "sockets");
    poll_hosts(diagnosis, &all, FACT_NETWORK, NULL);
    poll_hosts(diagnosis, &all, FACT_TRANSPORT, NULL);
    bool everywhere = slow->hosts.count >= all.hosts.count;
    bool chosen = anybody_says(diagnosis, FACT_SETTING, "NCCL_NET=Socket");
    if (slow->hosts.count && spans_hosts(diagnosis) && !(chosen && everywhere)) {
        struct finding *finding =
            finding_add(diagnosis, FINDING_SOCKET_FALLBACK, CONFIDENCE_CERTAIN, DEPTH_APART);
        blame_hosts(diagnosis, finding, &slow->hosts, everywhere);
        const char *reasons = say_reasons(diagnosis, finding);
        finding->text =
            everywhere ? say(diagnosis,
                             "The job ran on TCP sockets between its hosts, which is many times "
                             "slower than RDMA.%s",
                             reasons)
                       : say(diagnosis, "%s fell back to TCP sockets, unlike the other hosts.%s",
                             say_list(diagnosis, &slow->hosts), reasons);
        finding_cite(finding, slow->example->text);
        finding->advice = "If the hosts have InfiniBand, RoCE or EFA, check that the job sees the "
                          "devices (ibv_devices, fi_info) and the net plugin. If they have none, "
                          "NCCL_NET=Socket says that this is meant.";
    }
    free(all.hosts.items);
}

static void find_staging(struct diagnosis *diagnosis, const struct poll *on_sockets)
{
    struct poll on = {0}, without = {0}, staged = {0};
    poll_hosts(diagnosis, &on, FACT_GPU_DIRECT, "on");
    poll_hosts(diagnosis, &without, FACT_GPU_DIRECT, "off");
    bool stated = without.hosts.count > 0;
    poll_hosts(diagnosis, &without, FACT_GPU_DIRECT, "unused");
    for (size_t i = 0; i < without.hosts.count; i++)
        if (!text_list_has(&on.hosts, without.hosts.items[i]) &&
            !text_list_has(&on_sockets->hosts, without.hosts.items[i]))
            *vector_push(&staged.hosts) = without.hosts.items[i];
    /* Other networks may have no GPUDirect to lose, as on the first instances with EFA. */
    bool expected = on.hosts.count || stated;
    const struct trace_event *fact;
    for (enum fact_kind kind = FACT_NETWORK; kind <= FACT_TRANSPORT; kind++)
        EACH_FACT (fact, diagnosis, kind)
            expected |= fact->value && strncmp(fact->value, "IB", 2) == 0;
    if (staged.hosts.count && spans_hosts(diagnosis) && !expected) {
        text_list_add(&diagnosis->notes,
                      "No connection uses GPUDirect RDMA, which this network may not offer.");
    } else if (staged.hosts.count && spans_hosts(diagnosis)) {
        struct finding *finding =
            finding_add(diagnosis, FINDING_NO_GPU_DIRECT, CONFIDENCE_CERTAIN, DEPTH_APART);
        blame_hosts(diagnosis, finding, &staged.hosts, !on.hosts.count);
        finding->text =
            say(diagnosis, "GPUDirect RDMA is off on %s, so data goes through host memory%s.",
                on.hosts.count ? say_list(diagnosis, &staged.hosts) : "every host",
                on.hosts.count ? " there, unlike on the other hosts" : "");
        EACH_FACT (fact, diagnosis, FACT_GPU_DIRECT)
            if (host_of_writer(diagnosis, fact) == staged.hosts.items[0])
                finding_cite(finding, fact->text);
        finding_cite(finding, on.example ? on.example->text : NULL);
        finding->advice =
            "Load nvidia-peermem, or use the open driver with DMA-BUF. Check NCCL_NET_GDR_LEVEL, "
            "and that each GPU has a NIC near it (nvidia-smi topo -m).";
    }
    free(on.hosts.items);
    free(without.hosts.items);
    free(staged.hosts.items);
}

struct matter {
    enum fact_kind fact;
    enum finding_kind kind;
    const char *title;
    const char *setting; /* the start of the value, for a setting */
};

/* A host that says two things, as in a log of several runs, is left out. */
static void poll_values(struct diagnosis *diagnosis, const struct matter *matter,
                        struct table *values)
{
    struct table said = TABLE_OF(const struct trace_event *);
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, matter->fact) {
        if (!fact->host || !fact->value ||
            strncmp(fact->value, matter->setting, strlen(matter->setting)) != 0)
            continue;
        bool added;
        const struct trace_event **own = table_get(&said, fact->host, strlen(fact->host), &added);
        *own = added || (*own && is(*own, fact->value)) ? fact : NULL;
    }
    for (size_t i = 0; i < table_count(&said); i++) {
        if (!(fact = *(const struct trace_event **)table_value(&said, i)))
            continue;
        struct poll *poll = table_get(values, fact->value, strlen(fact->value), NULL);
        *vector_push(&poll->hosts) = host_of_writer(diagnosis, fact) ?: fact->host;
        poll->example = fact;
    }
    table_free(&said);
}

static void find_odd_hosts(struct diagnosis *diagnosis, const struct matter *matter)
{
    struct table values = TABLE_OF(struct poll);
    poll_values(diagnosis, matter, &values);
    const struct poll *most = NULL, *other = NULL;
    size_t hosts = 0;
    for (size_t i = 0; i < table_count(&values); i++) {
        const struct poll *poll = table_value(&values, i);
        hosts += poll->hosts.count;
        bool leads = !most || poll->hosts.count > most->hosts.count ||
                     (poll->hosts.count == most->hosts.count &&
                      strverscmp(poll->example->value, most->example->value) > 0);
        other = leads ? most : poll;
        most = leads ? poll : most;
    }
    bool fewer = other && strverscmp(other->example->value, most->example->value) < 0;
    if (other && (matter->fact != FACT_NICS || fewer)) {
        struct finding *finding =
            finding_add(diagnosis, matter->kind, CONFIDENCE_CERTAIN, DEPTH_APART);
        bool decided = 2 * most->hosts.count > hosts || matter->fact == FACT_NICS;
        for (size_t i = 0; i < table_count(&values); i++) {
            const struct poll *poll = table_value(&values, i);
            finding_cite(finding, say(diagnosis, "%s: %s", say_list(diagnosis, &poll->hosts),
                                      poll->example->value));
            if (decided && poll != most)
                blame_hosts(diagnosis, finding, &poll->hosts, false);
            for (size_t j = 0; !decided && j < poll->hosts.count; j++)
                *vector_push(&finding->suspect_hosts) = poll->hosts.items[j];
        }
        finding->text =
            say(diagnosis, "The hosts differ in %s: %s on %s, but %s on %s.", matter->title,
                other->example->value, say_list(diagnosis, &other->hosts), most->example->value,
                say_list(diagnosis, &most->hosts));
        finding->advice =
            matter->fact == FACT_NICS
                ? "Look there for a port that is down (ibstat, fi_info), or a device that the "
                  "container lacks."
                : "Make it the same on every host: ranks that disagree on it can hang or fail.";
    }
    for (size_t i = 0; i < table_count(&values); i++)
        free(((struct poll *)table_value(&values, i))->hosts.items);
    table_free(&values);
}

void diagnose_setup(struct diagnosis *diagnosis)
{
    static const char *const shared_settings[] = {"NCCL_ALGO=",
                                                  "NCCL_PROTO=",
                                                  "NCCL_BUFFSIZE=",
                                                  "NCCL_MIN_NCHANNELS=",
                                                  "NCCL_MAX_NCHANNELS=",
                                                  "NCCL_CROSS_NIC=",
                                                  "NCCL_NVLS_ENABLE=",
                                                  "NCCL_P2P_NET_CHUNKSIZE=",
                                                  "NCCL_IB_QPS_PER_CONNECTION="};
    struct poll on_sockets = {0};
    find_sockets(diagnosis, &on_sockets);
    find_staging(diagnosis, &on_sockets);
    /* Separate jobs need not agree. */
    if (!diagnosis->facts[FACT_SEPARATE_JOBS].count) {
        find_odd_hosts(diagnosis,
                       &(struct matter){FACT_NCCL_VERSION, FINDING_MISMATCH, "NCCL's version", ""});
        find_odd_hosts(diagnosis,
                       &(struct matter){FACT_NICS, FINDING_SLOW_HOST, "their number of NICs", ""});
        if (!on_sockets.hosts.count)
            find_odd_hosts(diagnosis,
                           &(struct matter){FACT_NETWORK, FINDING_MISMATCH, "their network", ""});
        for (size_t i = 0; i < COUNT_OF(shared_settings); i++)
            find_odd_hosts(diagnosis, &(struct matter){FACT_SETTING, FINDING_MISMATCH, "a setting",
                                                       shared_settings[i]});
    }
    free(on_sockets.hosts.items);
}
