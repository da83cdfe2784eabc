/* InfiniBand and RoCE NICs behind libibverbs, as a face of the simulator. */
#include "sim/face.h"

#include "sim/guest/loader/loader.h"
#include "sim/verbs/ib/queues.h"

enum {
    DESCRIBED_QUEUE_PAIRS = 6
};

static bool check(const struct sim_config *config, char *error, size_t size)
{
    bool known = !strcmp(config->profile, "ib") || !strcmp(config->profile, "roce");
    if (!known || config->libfabric)
        snprintf(error, size,
                 "a verbs transport runs with --provider ib or roce, and no libfabric");
    return known && !config->libfabric;
}

static bool is_too_new(const char *name)
{
    static const char *const names[] = {"ibv_reg_mr_iova2", "ibv_reg_dmabuf_mr", "ibv_query_ece",
                                        "ibv_set_ece", "ibv_query_port_speed"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
        if (!strcmp(name, names[i]))
            return fault_is_odd(sim_rank(), ODD_OLD_LIBRARY);
    return false;
}

static void *fake_dlvsym(void *library, const char *name)
{
    return guest_dlsym(library, is_too_new(name) ? "a function of a later libibverbs" : name);
}

static const struct sim_symbol overrides[] = {VERB(dlvsym), {NULL, NULL}};

static void follow_port(struct ib_context *context)
{
    const struct ib_device *device = context->device;
    bool down = fault_state(FAULT_RAIL_DOWN, context->site);
    bool gone = fault_state(FAULT_NIC_GONE, context->site);
    enum ibv_event_type type = down ? IBV_EVENT_PORT_ERR : IBV_EVENT_PORT_ACTIVE;
    for (int port = device->first_active; down != context->was_down && port <= device->ports;
         port++)
        ib_raise(context, (struct ibv_async_event){{.port_num = port}, type}, NULL);
    if (gone && !context->was_gone)
        ib_raise(context, (struct ibv_async_event){.event_type = IBV_EVENT_DEVICE_FATAL}, NULL);
    context->was_down = down;
    context->was_gone = gone;
}

/* A dead NIC writes no completion: the event is all that its owner gets. */
static void follow_rails(struct sim_timer *timer)
{
    (void)timer;
    for (int rank = 0; rank < sim_config()->ranks; rank++)
        for (struct ib_object *object = ib_first_object(rank); object;
             object = SLIST_NEXT(object, of_rank)) {
            if (object->kind == IB_CONTEXT)
                follow_port(object->context);
            if (object->kind == IB_QP && fault_state(FAULT_NIC_GONE, object->context->site)) {
                ((struct ib_qp *)object)->dead = true;
                ib_fail((struct ib_qp *)object);
            }
        }
}

static void start(void)
{
    const struct sim_symbol *tables[] = {ib_device_verbs, ib_memory_verbs, ib_completion_verbs,
                                         ib_queue_verbs, ib_event_verbs};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        bindings_add(tables[i]);
    bindings_stand_in(" libibverbs libmlx5 librdmacm ", " ibv mlx5dv rdma ");
    guests_answer_files(&ib_files);
    faults_watch_rails(follow_rails);
}

static void release(int rank)
{
    for (struct ib_object *object = ib_first_object(rank); object;
         object = SLIST_NEXT(object, of_rank))
        if (object->kind == IB_QP)
            ib_discard((struct ib_qp *)object);
}

static bool describe_queue_pair(const struct ib_qp *qp, FILE *out)
{
    const struct ib_request *oldest = STAILQ_FIRST(&qp->send.queue);
    int nic = qp->object.context->device->end.nic->index;
    if (qp->attr.qp_state == IBV_QPS_ERR)
        fprintf(out, "NIC %d: queue pair %u is in its error state%s\n", nic, qp->ibv.qp_num,
                qp->dead ? ", since the NIC has died" : "");
    else if (oldest && !qp->has_route)
        fprintf(out, "NIC %d: queue pair %u sends to an address that it cannot reach\n", nic,
                qp->ibv.qp_num);
    else if (oldest)
        fprintf(out, "NIC %d: a %s of %u B to rank %d is not acknowledged, after %u retries\n", nic,
                work_name(&oldest->work), oldest->wc.byte_len, qp->path.to.site.rank,
                qp->send.retries);
    return oldest || qp->attr.qp_state == IBV_QPS_ERR;
}

static void describe(int rank, FILE *out)
{
    int lines = 0;
    for (struct ib_object *object = ib_first_object(rank); object && lines < DESCRIBED_QUEUE_PAIRS;
         object = SLIST_NEXT(object, of_rank)) {
        const struct ib_cq *cq = (const struct ib_cq *)object;
        if (object->kind == IB_QP)
            lines += describe_queue_pair((const struct ib_qp *)object, out);
        if (object->kind == IB_CQ && !object->destroyed && (cq->count || cq->overrun) && ++lines)
            fprintf(out, "NIC %d: %d completion(s) unread%s\n",
                    object->context->device->end.nic->index, cq->count,
                    cq->overrun ? ", and the queue has been overrun" : "");
    }
}

const struct face ib_face = {.symbols = overrides,
                             .check = check,
                             .start = start,
                             .release = release,
                             .describe = describe,
                             .report_leaks = ib_report_leaks};
