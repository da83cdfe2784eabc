/* What the engine asks of the provider. */
#include "sim/engine/parts.h"
#include "sim/provider/wire.h"

enum {
    DESCRIBED_OPERATIONS = 6
};

bool provider_check(const struct sim_config *config, char *error, size_t size)
{
    if (!profile_named(config->profile)) {
        snprintf(error, size, "the simulator has no provider '%s'; it has efa, efa-direct and tcp",
                 config->profile);
        return false;
    }
    struct fault_list list;
    char reason[FAULT_ERROR_MAX];
    if (faults_read(&list, config->faults, config, reason))
        return true;
    snprintf(error, size, "%s", reason);
    return false;
}

void provider_start(void)
{
    objects_start();
    faults_start(wire_release);
}

bool provider_inject(const char *fault, char *error, size_t size)
{
    char reason[FAULT_ERROR_MAX];
    if (faults_inject((const char *[]){fault, NULL}, reason))
        return true;
    snprintf(error, size, "%s", reason);
    return false;
}

void provider_stop_faults(void)
{
    faults_stop();
}

static struct endpoint *as_endpoint(const struct object *object)
{
    return object->fid->fclass == FI_CLASS_EP ? (struct endpoint *)object->fid : NULL;
}

void provider_rank_killed(int rank)
{
    const struct object *object;
    STAILQ_FOREACH (object, &rank_state(rank)->objects, entry)
        if (as_endpoint(object))
            endpoint_die(as_endpoint(object));
}

/* What is still open is no leak by itself: NCCL's older interfaces have no call that would close
 * it. */
void provider_rank_exited(int rank)
{
    provider_rank_killed(rank);
}

static void describe_endpoint(const struct endpoint *endpoint, FILE *out)
{
    int nic = endpoint->address.nic->index;
    size_t count = 0;
    const struct operation *operation;
    TAILQ_FOREACH (operation, &endpoint->outstanding, outstanding_entry)
        if (++count <= DESCRIBED_OPERATIONS)
            fprintf(out, "NIC %d: %s of %zu B to rank %d %s\n", nic, operation->context.call,
                    operation->length, operation->link->to->object.site.rank,
                    wire_holds(operation) ? "is held by a dead rail" : operation->state);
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
    const struct link *link;
    STAILQ_FOREACH (link, &endpoint->links, of_endpoint)
        if (endpoint->carrier == &tcp_carrier && link->stream.session && !link->stream.up)
            fprintf(out, "NIC %d: is connecting to rank %d, for which both must make calls\n", nic,
                    link->to->object.site.rank);
}

void provider_describe(int rank, FILE *out)
{
    const struct object *object;
    STAILQ_FOREACH (object, &rank_state(rank)->objects, entry) {
        const struct endpoint *endpoint = as_endpoint(object);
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
