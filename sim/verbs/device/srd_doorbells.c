/* How descriptors become work, and how a queue pair ends. */
#include "sim/engine/events.h"
#include "sim/nic/counters.h"
#include "sim/verbs/device/srd.h"

#include <sys/param.h>

enum {
    DESCRIBED_REQUESTS = 6
};

static enum efa_status gather(struct srd_request *request)
{
    struct efa_send_descriptor *descriptor = &request->descriptor;
    struct nic_buffer *local = &request->local;
    bool sends = descriptor->opcode == EFA_SEND;
    if (descriptor->is_inline) {
        local->segments[local->count++] =
            (struct nic_segment){descriptor->bytes, descriptor->count};
        local->length = descriptor->count;
        return sends && local->length <= EFA_INLINE_BYTES ? EFA_OK : EFA_BAD_LOCAL_LENGTH;
    }
    if (descriptor->count > (sends ? EFA_SEND_SEGMENTS : 1))
        return EFA_BAD_LOCAL_LENGTH;
    for (size_t i = 0; i < descriptor->count; i++) {
        struct efa_segment range = sends ? descriptor->segments[i] : descriptor->local;
        unsigned access = descriptor->opcode == EFA_READ ? IBV_ACCESS_LOCAL_WRITE : 0;
        if ((range.length || !sends) &&
            !efa_region_resolve(request->initiator->domain, range, access, local))
            return EFA_BAD_LOCAL_KEY;
    }
    if (!sends && descriptor->remote.length != local->length)
        return EFA_BAD_LOCAL_LENGTH;
    return local->length <= (sends ? EFA_PACKET_BYTES : EFA_RDMA_BYTES) ? EFA_OK
                                                                        : EFA_BAD_LOCAL_LENGTH;
}

static bool is_offered(enum efa_opcode opcode)
{
    const struct platform *platform = &sim_config()->platform;
    return opcode == EFA_SEND || (opcode == EFA_READ && platform->rdma_read) ||
           (opcode == EFA_WRITE && platform->rdma_write);
}

/* A queue pair that does not exist is charged to the first rank of its host. */
static struct nic_end destination(const struct srd_request *request)
{
    if (!request->handle)
        return request->initiator->domain->end;
    const struct sim_nic *nic = request->handle->nic;
    const struct efa_qp *qp = qp_numbered(nic, request->descriptor.queue_pair);
    if (qp)
        return qp->domain->end;
    return (struct nic_end){nic,
                            {nic->host * sim_config()->ranks_per_host, faults_rail_of(nic->index)}};
}

static void start(struct efa_qp *qp, const struct efa_send_descriptor *descriptor)
{
    static const enum fault_call kinds[16] = {FAULT_CALL_SEND, FAULT_CALL_READ, FAULT_CALL_WRITE};
    static const char *const events[] = {"send posted", "read posted", "write posted"};
    struct nic_end own = qp->domain->end;
    struct srd_request *request = sim_resize(NULL, sizeof *request);
    *request = (struct srd_request){.work = {kinds[descriptor->opcode], own.site},
                                    .descriptor = *descriptor,
                                    .initiator = qp,
                                    .handle = handle_numbered(qp->domain, descriptor->handle),
                                    .local.call = "a work request",
                                    .state = "is on its way",
                                    .references = 1};
    request->forth = (struct nic_path){&srd_protocol, own, destination(request)};
    request->back = (struct nic_path){&srd_protocol, request->forth.to, own};
    TAILQ_INSERT_TAIL(&qp->outstanding, request, outstanding_entry);
    qp->outstanding_count++;

    enum efa_status status = !is_offered(descriptor->opcode) ? EFA_UNSUPPORTED_OPERATION
                             : !request->handle              ? EFA_BAD_HANDLE
                                                             : gather(request);
    request->length = request->local.length;
    if (status) {
        srd_complete(request, status);
        return;
    }
    srd_record(request, events[descriptor->opcode], false);
    /* A read from its own NIC is how the provider copies into GPU memory, and crosses no wire. */
    const struct nic_end *far = &request->forth.to;
    bool reads = descriptor->opcode == EFA_READ, copies = reads && far->nic == own.nic;
    bool fetches = reads && !copies && !qp->client_reads;
    work_accept(&request->work, own.nic, copies || fetches ? 0 : request->length);
    if (fetches)
        counters_of(far->site.rank)->nic_bytes[far->nic->index] += request->length;
    faults_step();
    srd_enqueue(qp, request);
}

static void count_receives(struct efa_qp *qp)
{
    struct efa_ring *ring = &qp->receives;
    const struct efa_receive_descriptor *descriptors = ring->descriptors;
    struct nic_counters *counters = counters_of(qp->domain->end.site.rank);
    size_t count = 0;
    while (ring->seen != (uint16_t)ring->doorbell)
        count += descriptors[ring->seen++ & (ring->entries - 1)].last;
    qp->receives_posted += count;
    counters->posted_receives += count;
    counters->peak_posted_receives = MAX(counters->peak_posted_receives, counters->posted_receives);
    srd_retry_starved(qp);
}

void srd_answer_doorbells(struct efa_qp *qp)
{
    struct efa_ring *ring = &qp->sends;
    const struct efa_send_descriptor *descriptors = ring->descriptors;
    if (qp->receives.seen != (uint16_t)qp->receives.doorbell)
        count_receives(qp);
    while (ring->seen != (uint16_t)ring->doorbell) {
        sim_wake(qp->domain->end.site.rank);
        start(qp, &descriptors[ring->seen++ & (ring->entries - 1)]);
    }
}

void srd_answer_rank(int rank)
{
    struct efa_qp *qp;
    TAILQ_FOREACH (qp, qps_of_rank(rank), of_rank)
        srd_answer_doorbells(qp);
}

void srd_destroy(struct efa_qp *qp)
{
    const struct nic_end *end = &qp->domain->end;
    sim_record(&(struct sim_event){"queue pair destroyed", end->site.rank, .peer = -1,
                                   .nic = end->nic->index, .detail = qp->number});
    qp_detach(qp);
    while (!TAILQ_EMPTY(&qp->outstanding))
        srd_complete(TAILQ_FIRST(&qp->outstanding), EFA_FLUSHED);
    counters_of(end->site.rank)->posted_receives -= qp->receives_posted;
    srd_pump(qp);
    srd_retry_starved(qp);
}

void srd_describe(const struct efa_qp *qp, FILE *out)
{
    int nic = qp->domain->end.nic->index;
    size_t count = 0;
    const struct srd_request *request;
    TAILQ_FOREACH (request, &qp->outstanding, outstanding_entry)
        if (++count <= DESCRIBED_REQUESTS)
            fprintf(out, "NIC %d, queue pair %u: %s of %zu B to rank %d %s\n", nic, qp->number,
                    work_name(&request->work), request->length, request->forth.to.site.rank,
                    packets_held(&request->work) ? "is held by a dead rail" : request->state);
    if (count > DESCRIBED_REQUESTS)
        fprintf(out, "NIC %d, queue pair %u: and %zu more work requests\n", nic, qp->number,
                count - DESCRIBED_REQUESTS);
    if (!TAILQ_EMPTY(&qp->starved))
        fprintf(out, "NIC %d, queue pair %u: has no receive posted, and senders are retrying\n",
                nic, qp->number);
}
