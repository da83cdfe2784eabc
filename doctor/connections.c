/* On each device in turn, every task sends a message through the plugin to the next task. */
#include "doctor/visit.h"

#include "common/units.h"
#include "harness/plugin_end.h"

#include <string.h>
#include <unistd.h>

/* Above the plugin's own 20 s, so that its words come first. */
#define PATIENCE_NS (25 * SECOND)

enum {
    MESSAGE_BYTES = 1 << 20 /* many full packets, which a wrong MTU loses */
};

struct doctor_invitation {
    bool listening;
    char host[HOST_NAME_MAX + 1];
    char handle[NCCL_NET_HANDLE_MAXSIZE];
};

struct doctor_side {
    struct plugin_end end;
    bool over;
    const char *failed_call;
    void *registration, *request;
    unsigned char *buffer;
};

struct doctor_exchange {
    struct visit *visit;
    int device;
    struct doctor_invitation next;
    struct doctor_side sender, receiver;
};

static bool succeeded(struct doctor_side *side, const char *call, ncclResult_t result)
{
    if (result != ncclSuccess) {
        side->failed_call = call;
        side->over = true;
    }
    return result == ncclSuccess;
}

static void try_to_open(struct plugin *plugin, struct doctor_side *side)
{
    ncclResult_t result = plugin_end_poll(&side->end);
    if (succeeded(side, side->end.call, result) && side->end.comm)
        succeeded(side, "regMr",
                  plugin_register(plugin, side->end.comm, side->buffer, MESSAGE_BYTES,
                                  NCCL_PTR_HOST, &side->registration));
}

static void advance(struct doctor_exchange *exchange, struct doctor_side *side)
{
    struct plugin *plugin = exchange->visit->started;
    void *buffer = side->buffer;
    size_t size = MESSAGE_BYTES;
    int tag = 0, done = 0, received;
    if (side->over)
        return;
    if (!side->end.comm)
        try_to_open(plugin, side);
    else if (side->request &&
             succeeded(side, "test", plugin_test(plugin, side->request, &done, &received)))
        side->over = done;
    else if (!side->request && side->end.sends)
        succeeded(side, "isend",
                  plugin_isend(plugin, side->end.comm, buffer, size, tag, side->registration,
                               &side->request));
    else if (!side->request)
        succeeded(side, "irecv",
                  plugin_irecv(plugin, side->end.comm, 1, &buffer, &size, &tag, &side->registration,
                               &side->request));
}

/* A sender tells its receiver how it fared, so that nobody waits for one that has given up. */
static void run(struct doctor_exchange *exchange)
{
    struct rank *rank = exchange->visit->rank;
    uint64_t deadline = rank_now_ns(rank) + PATIENCE_NS;
    bool told = false, heard = false;
    while (!told || !heard || !exchange->receiver.over) {
        advance(exchange, &exchange->sender);
        advance(exchange, &exchange->receiver);
        bool late = rank_now_ns(rank) > deadline, sent = exchange->sender.over;
        if (!told && (sent || late)) {
            sent &= !exchange->sender.failed_call;
            rank_send(rank, exchange->visit->next, &sent, sizeof sent);
            told = true;
        }
        sent = false;
        if (!heard && rank_try_receive(rank, exchange->visit->previous, &sent, sizeof sent) !=
                          RANK_NOTHING_YET) {
            heard = true;
            if (!sent)
                exchange->receiver = (struct doctor_side){.over = true};
        }
        if (late && told && heard)
            return;
        rank_advanced(rank);
        rank_idle(rank);
    }
}

static bool judge(const struct doctor_exchange *exchange, const struct doctor_side *side)
{
    struct visit *visit = exchange->visit;
    bool intact = !side->buffer || !side->request || side->end.sends ||
                  memcmp(side->buffer, exchange->sender.buffer, MESSAGE_BYTES) == 0;
    if (side->over && !side->failed_call && intact)
        return true;
    struct error what = {"the message arrived damaged"};
    if (side->failed_call)
        error_set(&what, "%s failed: %s", side->failed_call, plugin_last_warning(visit->started));
    else if (!side->over && side->end.comm)
        error_set(&what, "it connected, but 1 MiB did not pass; do the MTUs agree?");
    else if (!side->over)
        error_set(&what, "no connection came about");
    struct plugin_properties properties;
    bool named = plugin_properties(visit->started, exchange->device, 0, &properties) == ncclSuccess;
    state(visit, FINDING_FAILURE, "connections",
          "name a network that the hosts share in NCCL_SOCKET_IFNAME, and open the firewall to it",
          "device %s cannot %s%s: %s", named ? properties.name : "?",
          side->end.sends ? "send to " : "receive", side->end.sends ? exchange->next.host : "",
          what.text);
    return false;
}

/* What did not finish is left open: the plugin may still be using it. */
static void close_side(struct visit *visit, struct doctor_side *side)
{
    if (!side->end.comm || !side->over || side->failed_call)
        return;
    plugin_deregister(visit->started, side->end.comm, side->registration);
    plugin_end_close(&side->end);
}

/* The least of every task's `mine`. */
static int agree(struct rank *rank, int mine)
{
    size_t size = rank_count(rank) * sizeof mine;
    int *all = rank_alloc(rank, RANK_HOST, size);
    rank_all_gather(rank, &mine, sizeof mine, all);
    for (int task = 0; task < rank_count(rank); task++)
        mine = all[task] < mine ? all[task] : mine;
    rank_free(rank, RANK_HOST, all, size);
    return mine;
}

static bool try_device(struct visit *visit, int device, struct doctor_invitation *next)
{
    struct rank *rank = visit->rank;
    struct doctor_invitation own = {0};
    struct doctor_exchange exchange = {
        visit, device,
        .sender.end = {visit->started, visit->context, device, true, exchange.next.handle},
        .receiver.end = {visit->started, visit->context, device, false, own.handle}};
    exchange.sender.buffer = rank_alloc(rank, RANK_HOST, MESSAGE_BYTES);
    exchange.receiver.buffer = rank_alloc(rank, RANK_HOST, MESSAGE_BYTES);
    for (size_t i = 0; i < MESSAGE_BYTES; i++)
        exchange.sender.buffer[i] = (unsigned char)(1 + i % 251);

    gethostname(own.host, sizeof own.host - 1);
    own.listening =
        succeeded(&exchange.receiver, "listen", plugin_end_listen(&exchange.receiver.end));
    rank_send(rank, visit->previous, &own, sizeof own);
    rank_receive(rank, visit->next, &exchange.next, sizeof exchange.next);
    exchange.sender.over = !exchange.next.listening;
    *next = exchange.next;
    run(&exchange);

    bool sent = judge(&exchange, &exchange.sender), received = judge(&exchange, &exchange.receiver);
    if (!agree(rank, sent && received))
        return false;
    close_side(visit, &exchange.sender);
    close_side(visit, &exchange.receiver);
    return true;
}

void examine_connections(struct visit *visit)
{
    bool blocks = visit->started && plugin_abi_of(visit->started)->blocking_connect;
    if (blocks)
        state(visit, FINDING_WARNING, "connections", "try `railyard check --on live`",
              "not tried: before v5, connecting may block");
    int devices = agree(visit->rank, blocks ? 0 : visit->devices);
    struct doctor_invitation next;
    for (int device = 0; device < devices; device++)
        if (!try_device(visit, device, &next))
            return;
    if (devices > 0 && visit->many_hosts)
        state(visit, FINDING_OK, "connections", NULL, "each device carried 1 MiB to %s", next.host);
    else if (devices > 0)
        state(visit, FINDING_OK, "connections", NULL,
              "each device carried 1 MiB within this host; run under a launcher to try between "
              "hosts");
}
