/* Follows NCCL's errors to the host that they have in common. */
#include "traces/diagnose/checks.h"

#include <stdlib.h>
#include <string.h>

struct party_to_errors {
    const char *host;
    struct text_list accusers, accused;
    int64_t errors;
};

struct errors {
    struct diagnosis *diagnosis;
    struct table hosts;
    int64_t count; /* of those between two known hosts */
};

/* Without the lines that give each host's address, its own errors may still give its GID. */
static const char *peer_of(struct diagnosis *diagnosis, const struct trace_event *fact)
{
    const char *gid = fact->text ? strstr(fact->text, "remoteGid") : NULL;
    if (!gid || !fact->address ||
        table_find(&diagnosis->addresses, fact->address, strlen(fact->address)))
        return host_at(diagnosis, fact->address);
    gid += strlen("remoteGid");
    gid += strspn(gid, "s ");
    gid += strncmp(gid, "::ffff:", 7) == 0 ? 7 : 0;
    const char **host = table_find(&diagnosis->addresses, gid, strcspn(gid, " "));
    return host && *host ? *host : host_at(diagnosis, fact->address);
}

static struct party_to_errors *party_named(struct errors *errors, const char *host)
{
    struct party_to_errors *party = table_get(&errors->hosts, KEY((intptr_t)host), NULL);
    party->host = host;
    return party;
}

static struct errors gather_errors(struct diagnosis *diagnosis, enum fact_kind kind)
{
    struct errors errors = {diagnosis, .hosts = TABLE_OF(struct party_to_errors)};
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, kind) {
        const char *writer = host_of_writer(diagnosis, fact), *peer = peer_of(diagnosis, fact);
        if (!peer || peer == writer)
            continue;
        errors.count++;
        party_named(&errors, peer)->errors++;
        text_list_add(&party_named(&errors, peer)->accusers,
                      writer           ? writer
                      : fact->rank < 0 ? "A rank"
                                       : say(diagnosis, "rank %lld", (long long)fact->rank));
        if (writer) {
            party_named(&errors, writer)->errors++;
            text_list_add(&party_named(&errors, writer)->accused, peer);
        }
    }
    return errors;
}

static void free_errors(struct errors *errors)
{
    for (size_t i = 0; i < table_count(&errors->hosts); i++) {
        struct party_to_errors *party = table_value(&errors->hosts, i);
        free(party->accusers.items);
        free(party->accused.items);
    }
    table_free(&errors->hosts);
}

static size_t partners_of(const struct party_to_errors *party)
{
    size_t count = party->accusers.count;
    for (size_t i = 0; i < party->accused.count; i++)
        count += !text_list_has(&party->accusers, party->accused.items[i]);
    return count;
}

/* The host that is at one end of most errors, with more partners than any other. Between just two
 * hosts, it is the one that is accused and accuses nobody. */
static const struct party_to_errors *common_host(const struct errors *errors)
{
    const struct party_to_errors *best = NULL;
    size_t best_score = 0, rivals = 0;
    for (size_t i = 0; i < table_count(&errors->hosts); i++) {
        const struct party_to_errors *party = table_value(&errors->hosts, i);
        size_t score = 2 * partners_of(party) + !party->accused.count;
        rivals = score > best_score ? 0 : rivals + (score == best_score);
        if (score > best_score) {
            best = party;
            best_score = score;
        }
    }
    /* In a chain, each host gave up on the one before it; only the first accuses nobody. */
    bool relays =
        best && best->accusers.count == 1 && best->accused.count == 1 && partners_of(best) == 2;
    return best && !rivals && !relays && 2 * best->errors > errors->count ? best : NULL;
}

static const struct party_to_errors *only_quiet_host(const struct errors *errors)
{
    const struct party_to_errors *quiet = NULL;
    for (size_t i = 0; i < table_count(&errors->hosts); i++) {
        const struct party_to_errors *party = table_value(&errors->hosts, i);
        if (!party->accused.count && quiet)
            return NULL;
        quiet = party->accused.count ? quiet : party;
    }
    return quiet;
}

/* Cites the errors that involve the host, or all if it is NULL. Returns the first. */
static const struct trace_event *cite_errors(struct diagnosis *diagnosis, struct finding *finding,
                                             enum fact_kind kind, const char *host)
{
    const struct trace_event *fact, *first = NULL;
    struct text_list writers = {0};
    EACH_FACT (fact, diagnosis, kind) {
        const char *writer = host_of_writer(diagnosis, fact), *peer = peer_of(diagnosis, fact);
        if (host && writer != host && peer != host)
            continue;
        first = first && (peer != host || peer_of(diagnosis, first) == host) ? first : fact;
        if (!text_list_has(&writers, writer))
            finding_cite(finding, fact->text);
        text_list_add(&writers, writer);
        if (!host) {
            text_list_add(&finding->suspect_hosts, peer);
            text_list_add(&finding->suspect_hosts, writer);
        }
    }
    free(writers.items);
    return first;
}

static const char *say_peer(struct diagnosis *diagnosis, const struct trace_event *fact,
                            const char *host)
{
    return strcmp(fact->address, host) == 0
               ? host
               : say(diagnosis, "%s, which is %s", fact->address, host);
}

#define CHECK_THE_NIC                                                                              \
    "Check that its processes still ran, and then its NIC, cable and switch port (ibstat, the "    \
    "port's error counters, dmesg). Run again without it."
#define ASK_FOR_LOGS                                                                               \
    "The logs of every host under NCCL_DEBUG=INFO, and nccl-tests on pairs of hosts."

static void report_remote_errors(struct diagnosis *diagnosis)
{
    struct errors errors = gather_errors(diagnosis, FACT_REMOTE_ERROR);
    const struct party_to_errors *culprit = common_host(&errors) ?: only_quiet_host(&errors);
    struct finding *finding =
        finding_add(diagnosis, FINDING_NETWORK_ERROR, CONFIDENCE_POSSIBLE, DEPTH_NETWORK);
    const struct trace_event *first =
        cite_errors(diagnosis, finding, FACT_REMOTE_ERROR, culprit ? culprit->host : NULL);
    const char *how = first->value ?: "an error";
    finding->advice = CHECK_THE_NIC;
    finding->to_settle = ASK_FOR_LOGS;
    if (!culprit) {
        finding->text =
            say(diagnosis, "Transfers failed (%s)%s%s. The errors point at no one host.", how,
                finding->suspect_hosts.count ? " at " : "",
                say_list(diagnosis, &finding->suspect_hosts));
        finding->advice = "Check the path between them: routing, firewall or security group, "
                          "NCCL_IB_GID_INDEX, NCCL_IB_HCA and NCCL_SOCKET_IFNAME.";
    } else if (culprit->accusers.count) {
        finding->text =
            say(diagnosis, "%s lost %s: %s.%s", say_list(diagnosis, &culprit->accusers),
                say_peer(diagnosis, first, culprit->host), how,
                partners_of(culprit) > 1 ? " It is the host that the errors have in common."
                                         : " The fault may also be on the way there.");
    } else {
        finding->text = say(diagnosis, "%s lost %s at once (%s), so the fault is at its own end.",
                            culprit->host, say_list(diagnosis, &culprit->accused), how);
    }
    if (culprit) {
        finding_blame_host(diagnosis, finding, culprit->host);
        finding->confidence = partners_of(culprit) > 1 ? CONFIDENCE_LIKELY : CONFIDENCE_POSSIBLE;
    }
    free_errors(&errors);
}

/* A host's own word on its NIC outweighs what its peers make of it. */
static bool report_local_errors(struct diagnosis *diagnosis, enum fact_kind kind)
{
    if (!diagnosis->facts[kind].count)
        return false;
    struct finding *finding =
        finding_add(diagnosis, FINDING_NETWORK_ERROR, CONFIDENCE_LIKELY, DEPTH_NETWORK);
    const struct trace_event *fact, *first = cite_errors(diagnosis, finding, kind, NULL);
    finding->suspect_hosts.count = 0;
    EACH_FACT (fact, diagnosis, kind)
        text_list_add(&finding->suspect_hosts, host_of_writer(diagnosis, fact));
    finding->text = say(diagnosis, "The NIC of %s reports a fault of its own: %s.",
                        finding->suspect_hosts.count ? say_list(diagnosis, &finding->suspect_hosts)
                                                     : "some host",
                        first->value ?: "an error");
    finding->advice =
        kind == FACT_PORT_DOWN
            ? "Check that port's cable, transceiver and switch port (ibstat, mlxlink)."
            : "Check dmesg there. For memory errors: ulimit -l, nvidia-peermem or DMA-BUF, and PCI "
              "ACS.";
    if (finding->suspect_hosts.count == 1) {
        finding_blame_host(diagnosis, finding, finding->suspect_hosts.items[0]);
        finding->suspect_hosts.count = 0;
    }
    return true;
}

static void report_departures(struct diagnosis *diagnosis)
{
    struct errors errors = gather_errors(diagnosis, FACT_PEER_GONE);
    const struct party_to_errors *gone = only_quiet_host(&errors);
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, FACT_TIMEOUT)
        if (gone && host_of_writer(diagnosis, fact) == gone->host)
            gone = NULL;
    struct finding *finding =
        finding_add(diagnosis, gone ? FINDING_UNRESPONSIVE : FINDING_NETWORK_ERROR,
                    CONFIDENCE_POSSIBLE, gone ? DEPTH_BEHIND : DEPTH_FAILURE);
    const struct trace_event *first =
        cite_errors(diagnosis, finding, FACT_PEER_GONE, gone ? gone->host : NULL);
    finding->text =
        "Connections were closed from their other end: some process ended before the rest.";
    finding->advice = "Read the output of the process that ended first, and its host's kernel log.";
    finding->to_settle = "The output of every host.";
    if (gone) {
        text_list_add(&finding->hosts, gone->host);
        finding->confidence = gone->accusers.count > 1 ? CONFIDENCE_LIKELY : CONFIDENCE_POSSIBLE;
        finding->text =
            say(diagnosis,
                "%s lost %s, whose end of the connection went away: a process there ended first.",
                say_list(diagnosis, &gone->accusers), say_peer(diagnosis, first, gone->host));
    }
    free_errors(&errors);
}

void diagnose_network_errors(struct diagnosis *diagnosis)
{
    const struct fact_list *facts = diagnosis->facts;
    if (facts[FACT_TRUNCATED].count) {
        struct finding *finding =
            finding_add(diagnosis, FINDING_MISMATCH, CONFIDENCE_LIKELY, DEPTH_UNPLACED_DIVERGENCE);
        cite_errors(diagnosis, finding, FACT_TRUNCATED, NULL);
        finding->text =
            facts[FACT_TRUNCATED].items[0]->value
                ? "PyTorch found that two ranks made different calls."
                : "A message did not fit its receive: two ranks gave different sizes or "
                  "operations, or have different NCCL settings.";
        finding->advice = ADVISE_ON_MISMATCH;
        finding->to_settle = "The log under NCCL_DEBUG_SUBSYS=INIT,COLL. Or: " ASK_FOR_DUMPS;
    }
    bool failed = job_failed(diagnosis) || facts[FACT_PEER_GONE].count;
    bool local = failed && report_local_errors(diagnosis, FACT_PORT_DOWN);
    /* A queue pair also fails when its peer's does, so its word alone is not enough. */
    struct errors errors = gather_errors(diagnosis, FACT_REMOTE_ERROR);
    const struct party_to_errors *common = common_host(&errors);
    if (!local && (!common || partners_of(common) < 2))
        local = report_local_errors(diagnosis, FACT_LOCAL_ERROR);
    free_errors(&errors);
    if (!local && facts[FACT_REMOTE_ERROR].count)
        report_remote_errors(diagnosis);
    if (facts[FACT_PEER_GONE].count)
        report_departures(diagnosis);
    if (!failed && facts[FACT_PORT_DOWN].count && facts[FACT_PORT_DOWN].items[0]->text)
        text_list_add(&diagnosis->notes,
                      say(diagnosis, "Also: %s", facts[FACT_PORT_DOWN].items[0]->text));
}
