#include "traces/import/log_facts.h"

#include "common/secret.h"
#include "common/units.h"
#include "traces/import/log_line.h"
#include "traces/import/names.h"

#include <ctype.h>
#include <string.h>

/* What is true of a host is kept once, however many of its processes say it. */
static struct trace_event host_fact(const struct trace_event *writer, enum fact_kind kind)
{
    struct trace_event fact = fact_of(kind);
    fact.host = writer->host;
    fact.text = writer->text;
    return fact;
}

static void add_value(struct facts *facts, const struct trace_event *writer, enum fact_kind kind,
                      const char *value, const char *ends)
{
    struct trace_event fact = host_fact(writer, kind);
    if ((fact.value = facts_word(facts, value, ends)))
        facts_add(facts, &fact);
}

static void add_own_address(struct facts *facts, const struct trace_event *writer,
                            const char *address)
{
    struct trace_event fact = host_fact(writer, FACT_ADDRESS);
    fact.text = NULL;
    fact.rank = writer->host ? TRACE_NONE : writer->rank;
    if (address && strncmp(address, "::ffff:", 7) == 0)
        address += 7;
    if ((fact.address = facts_word(facts, address, "<%] )")) && strcmp(fact.address, "N/A") != 0)
        facts_add(facts, &fact);
}

/* " [0]eth0:192.0.2.10<0> [1]ib0:fe80::1%ib0<0>" */
static void read_interfaces(struct facts *facts, const struct trace_event *writer, const char *list)
{
    while (list && (list = strchr(list, ':')) && strchr(list, '<')) {
        add_own_address(facts, writer, list + 1);
        list = strchr(list, '<');
    }
}

static void add_nic_count(struct facts *facts, const struct trace_event *writer, int64_t count)
{
    char number[24];
    snprintf(number, sizeof number, "%lld", (long long)count);
    if (count > 0)
        add_value(facts, writer, FACT_NICS, number, "");
}

/* "[0]mlx5_0:1/IB [1]mlx5_1:1/RoCE [RO]; OOB eth0:192.0.2.10<0>" */
static void read_verbs_devices(struct facts *facts, const struct trace_event *writer,
                               const char *list)
{
    int64_t count = 0;
    for (const char *at = list; *at && *at != ';'; at++)
        count += at[0] == '[' && isdigit((unsigned char)at[1]);
    if (strchr(list, ';'))
        add_nic_count(facts, writer, count);
    read_interfaces(facts, writer, text_after(list, "OOB"));
}

/* "NCCL_ALGO set by environment to Ring", with a full stop after a number. */
static void read_setting(struct facts *facts, const struct trace_event *writer, const char *said,
                         const char *value)
{
    const char *name = strstr(said, "NCCL_");
    if (!name || name > value)
        return;
    char setting[300];
    snprintf(setting, sizeof setting, "%.*s=%s", (int)strcspn(name, " "), name, value);
    size_t end = strlen(setting);
    while (setting[end - 1] == ' ' || setting[end - 1] == '.')
        setting[--end] = '\0';
    struct trace_event fact = host_fact(writer, FACT_SETTING);
    fact.text = NULL;
    fact.value = setting;
    if (!may_be_secret(setting))
        facts_add(facts, &fact);
}

static void read_connection(struct facts *facts, const struct trace_event *writer,
                            const char *network)
{
    add_value(facts, writer, FACT_TRANSPORT, network, "/");
    add_value(facts, writer, FACT_GPU_DIRECT, strstr(network, "/GDRDMA") ? "on" : "unused", "");
}

static void read_network(struct facts *facts, const struct trace_event *writer, const char *said)
{
    const char *rest;
    if ((rest = text_after(said, "NET/IB : Using"))) {
        read_verbs_devices(facts, writer, rest);
    } else if ((rest = text_after(said, "NET/Socket : Using"))) {
        read_interfaces(facts, writer, rest);
    } else if ((rest = text_after(said, "rovider is ")) && strstr(said, "Selected")) {
        add_value(facts, writer, FACT_PROVIDER, rest, " ,");
        add_nic_count(facts, writer, number_after(rest, "(found"));
    } else if (strstr(said, "NET/IB : No device found")) {
        add_value(facts, writer, FACT_NO_NETWORK, "no InfiniBand or RoCE device", "");
    } else if (strstr(said, "NET/Plugin") &&
               (strstr(said, "Could not find") || strstr(said, "No plugin found"))) {
        add_value(facts, writer, FACT_NO_NETWORK, "no net plugin", "");
    }
}

void log_facts_info(struct facts *facts, const struct trace_event *writer, const char *said)
{
    const char *rest;
    if (!writer->host)
        return;
    if ((rest = text_after(said, " via NET/"))) {
        read_connection(facts, writer, rest);
    } else if ((rest = text_after(said, "GPU Direct RDMA "))) {
        /* A GPU is far from most of its host's NICs, which NCCL says of each. */
        if (!strstr(rest, "(distance"))
            add_value(facts, writer, FACT_GPU_DIRECT, *rest == 'D' ? "off" : "on", "");
    } else if ((rest = text_after(said, " set by environment to ")) ||
               (rest = text_after(said, "NCCL_SOCKET_IFNAME set to ")) ||
               (rest = text_after(said, "NCCL_IB_HCA set to "))) {
        read_setting(facts, writer, said, rest);
    } else if (strncmp(said, "NET/", 4) == 0) {
        read_network(facts, writer, said);
    } else if (strncmp(said, "Bootstrap", 9) == 0) {
        read_interfaces(facts, writer, text_after(said, "Using"));
    } else if ((rest = text_after(said, "Using network "))) {
        add_value(facts, writer, FACT_NETWORK, rest, "");
    } else if ((rest = text_after(said, "cudaDriverVersion "))) {
        add_value(facts, writer, FACT_DRIVER_VERSION, rest, " ");
    } else if (strstr(said, "Failed to open libibverbs")) {
        add_value(facts, writer, FACT_NO_NETWORK, "no libibverbs", "");
    } else if (strstr(said, " nNodes ")) {
        struct trace_event fact = fact_of(FACT_NODES);
        fact.count = number_after(said, " nNodes ");
        facts_add(facts, &fact);
    }
}

static void add_trouble(struct facts *facts, const struct trace_event *writer, enum fact_kind kind,
                        const char *peer, const char *how)
{
    struct trace_event fact = *writer;
    fact.name = fact_name(kind);
    if (peer && strncmp(peer, "::ffff:", 7) == 0)
        peer += 7;
    fact.address = facts_word(facts, peer, "<%] ),");
    fact.value = how;
    facts_add(facts, &fact);
}

/* By enum ibv_wc_status, which NCCL has printed in three ways. */
static void read_verbs_completion(struct facts *facts, const struct trace_event *writer,
                                  const char *said)
{
    static const struct {
        const char *meaning;
        enum fact_kind kind;
    } statuses[] = {
        [1] = {"a local length error", FACT_LOCAL_ERROR},
        [2] = {"a local queue-pair error", FACT_LOCAL_ERROR},
        [4] = {"a local protection error", FACT_LOCAL_ERROR},
        [5] = {"work flushed after an earlier error", FACT_PEER_GONE},
        [8] = {"a local access error", FACT_LOCAL_ERROR},
        [9] = {"a request that the peer found invalid", FACT_REMOTE_ERROR},
        [10] = {"a remote access error", FACT_REMOTE_ERROR},
        [11] = {"a remote operation error", FACT_REMOTE_ERROR},
        [12] = {"retries ran out", FACT_REMOTE_ERROR},
        [13] = {"retries ran out, with the receiver not ready", FACT_REMOTE_ERROR},
    };
    const char *named = text_after(said, "status=");
    int64_t status = number_after(said, named ? "status=" : "with error");
    if (named && status < 0)
        status = number_after(named, "(");
    bool known = status >= 0 && status < (int64_t)COUNT_OF(statuses) && statuses[status].meaning;
    add_own_address(facts, writer, text_after(said, "localGid "));
    add_trouble(facts, writer, known ? statuses[status].kind : FACT_REMOTE_ERROR,
                text_after(said, "from peer "),
                known ? statuses[status].meaning : "a completion with an error");
}

/* The efa provider adds both ends' addresses and instance ids to its message. */
static void read_fabric_completion(struct facts *facts, const struct trace_event *writer,
                                   const char *said)
{
    add_own_address(facts, writer, text_after(said, "My EFA addr: fi_addr_efa://["));
    add_own_address(facts, writer, text_after(said, "My host id: "));
    const char *peer = text_after(said, "Peer host id: "), *error = text_after(said, "Error: ");
    if (!peer || strncmp(peer, "N/A", 3) == 0)
        peer = text_after(said, "Peer EFA addr: fi_addr_efa://[");
    char how[80] = "a completion with an error";
    if (error) {
        error += strspn(error, "-0123456789 (");
        snprintf(how, sizeof how, "%.*s", (int)strcspn(error, ".()"), error);
        *(strstr(how, " My ") ?: strchr(how, '\0')) = '\0';
    }
    enum fact_kind kind = strcasestr(how, "truncat")                            ? FACT_TRUNCATED
                          : strcasestr(how, "cancel") || strstr(how, "Flushed") ? FACT_PEER_GONE
                          : strstr(how, "LKEY")                                 ? FACT_LOCAL_ERROR
                                                                                : FACT_REMOTE_ERROR;
    add_trouble(facts, writer, kind, peer, how);
}

static const char *peer_dialled(const char *said)
{
    const char *peer = text_after(said, "onnect to ");
    return peer ? peer : text_after(said, "remote GID ");
}

bool log_facts_warning(struct facts *facts, const struct trace_event *writer, const char *said)
{
    const char *rest;
    if (strstr(said, "retrying"))
        return false;
    if (strstr(said, "Got completion"))
        read_verbs_completion(facts, writer, said);
    else if (strstr(said, "completed with error") && strstr(said, "RC: "))
        read_fabric_completion(facts, writer, said);
    else if (strstr(said, "essage truncated") || strstr(said, "collective mismatch") ||
             strstr(said, "Mismatched collective") || strstr(said, "met a receive of"))
        add_trouble(facts, writer, FACT_TRUNCATED, text_after(said, " peer "), NULL);
    else if ((rest = text_after(said, "Connection closed by remote peer")))
        add_trouble(facts, writer, FACT_PEER_GONE, rest + strspn(rest, " "), "closed by the peer");
    else if ((rest = text_after(said, "NET/Railyard connection with ")))
        add_trouble(facts, writer,
                    strstr(rest, "by the peer") || strstr(rest, "died") ? FACT_PEER_GONE
                                                                        : FACT_REMOTE_ERROR,
                    rest, "a connection ended");
    else if (strstr(said, "async fatal event"))
        add_trouble(facts, writer, FACT_LOCAL_ERROR, NULL, "a fatal event");
    else if (strstr(said, "Got async") && strstr(said, "port error"))
        add_trouble(facts, writer, FACT_PORT_DOWN, NULL, "a port went down");
    else if (strstr(said, "Call to ibv_modify_qp failed") ||
             (strstr(said, "onnect to ") && strchr(said, '<') &&
              (strstr(said, " failed") || strstr(said, "exceeded"))))
        add_trouble(facts, writer, FACT_REMOTE_ERROR, peer_dialled(said), "it could not connect");
    else if (strstr(said, "Call to ibv_") && strstr(said, " failed"))
        add_trouble(facts, writer, FACT_LOCAL_ERROR, NULL, "a verbs call failed");
    else if ((rest = strstr(said, "Cuda failure")))
        add_trouble(facts, writer, FACT_GPU_ERROR, NULL, facts_word(facts, rest, ""));
    else if (strstr(said, "Duplicate GPU detected"))
        add_trouble(facts, writer, FACT_FAILURE, NULL, "two ranks were given one GPU");
    else
        return false;
    return true;
}
