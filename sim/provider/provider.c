/* The fake provider as a face of the simulator. */
#include "sim/face.h"
#include "sim/provider/objects/domain.h"
#include "sim/provider/transfers/packet.h"

#include <stdlib.h>

enum {
    DESCRIBED_OPERATIONS = 6
};

static bool check(const struct sim_config *config, char *error, size_t size)
{
    if (!profile_named(config->profile)) {
        snprintf(error, size,
                 "the simulator has no provider '%s'; it has efa, efa-direct, tcp and cxi",
                 config->profile);
        return false;
    }
    return true;
}

static void prepare(void)
{
    /* Plugins read FI_PROVIDER too, and one built for AWS takes nothing but EFA unless it is set.
     */
    if (!strcmp(sim_config()->profile, "tcp"))
        setenv("FI_PROVIDER", "tcp", true);
    else
        unsetenv("FI_PROVIDER");
}

static struct fake_endpoint *as_endpoint(const struct object *object)
{
    return object->fid->fclass == FI_CLASS_EP ? (struct fake_endpoint *)object->fid : NULL;
}

/* What is still open is no leak by itself: NCCL's older interfaces have no call to close it. */
static void release(int rank)
{
    const struct object *object;
    STAILQ_FOREACH (object, &rank_state(rank)->objects, entry)
        if (as_endpoint(object))
            endpoint_die(as_endpoint(object));
}

static void describe_endpoint(const struct fake_endpoint *endpoint, FILE *out)
{
    int nic = endpoint->address.nic->index;
    size_t count = 0;
    const struct fake_operation *operation;
    TAILQ_FOREACH (operation, &endpoint->outstanding, outstanding_entry)
        if (++count <= DESCRIBED_OPERATIONS)
            fprintf(out, "NIC %d: %s of %zu B to rank %d %s\n", nic, operation->context.call,
                    operation->length, operation->link->to->object.site.rank,
                    packets_held(&operation->work) ? "is held by a dead rail" : operation->state);
    if (count > DESCRIBED_OPERATIONS)
        fprintf(out, "NIC %d: and %zu more operations\n", nic, count - DESCRIBED_OPERATIONS);
    if (endpoint->inbox_count)
        fprintf(out, "NIC %d: %zu packet(s) wait for this rank to read its completion queue\n", nic,
                endpoint->inbox_count);
    if (!TAILQ_EMPTY(&endpoint->datagram.starved))
        fprintf(out, "NIC %d: has no receive posted, and senders are retrying\n", nic);
    for (size_t queue = 0; queue < 2; queue++)
        if ((operation = TAILQ_FIRST(&endpoint->unexpected[queue])))
            fprintf(out, "NIC %d: no receive matches %zu B from rank %d, tag %#llx\n", nic,
                    operation->length, operation->link->from->object.site.rank,
                    (unsigned long long)operation->tag);
    const struct peer_link *link;
    STAILQ_FOREACH (link, &endpoint->links, of_endpoint)
        if (endpoint->carrier == &tcp_carrier && link->stream.session && !link->stream.up)
            fprintf(out, "NIC %d: is connecting to rank %d, for which both must make calls\n", nic,
                    link->to->object.site.rank);
}

static void describe(int rank, FILE *out)
{
    const struct object *object;
    STAILQ_FOREACH (object, &rank_state(rank)->objects, entry) {
        const struct fake_endpoint *endpoint = as_endpoint(object);
        if (endpoint && endpoint->alive)
            describe_endpoint(endpoint, out);
        if (object->fid->fclass != FI_CLASS_CQ)
            continue;
        const struct cq *cq = (const struct cq *)object->fid;
        if (cq->count || cq->overrun)
            fprintf(out, "NIC %d: %zu completion(s) unread%s\n", cq->domain->nic->index, cq->count,
                    cq->overrun ? ", and the queue has been overrun" : "");
    }
}

const struct face provider_face = {.symbols = provider_symbols,
                                   .check = check,
                                   .prepare = prepare,
                                   .start = objects_start,
                                   .release = release,
                                   .describe = describe,
                                   .report_leaks = objects_report_leaks};
