#include "sim/verbs/ib/objects.h"

#include "sim/engine/events.h"
#include "sim/engine/keep.h"
#include "sim/engine/map.h"
#include "sim/engine/thread.h"
#include "sim/nic/counters.h"
#include "sim/nic/misuse.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#define COMMAND_COST (2 * SIM_US) /* a guess */

struct ib_event {
    struct ibv_async_event ibv;
    struct ib_object *about;
    STAILQ_ENTRY(ib_event) entry;
};

static const char *const kind_names[] = {"device context", "protection domain", "memory region",
                                         "completion queue", "queue pair"};

static struct map by_handle;
static SLIST_HEAD(, ib_object) * by_rank;

void ib_open(struct ib_object *object, enum ib_kind kind, struct ib_context *context,
             const void *handle)
{
    if (!by_rank)
        by_rank = keep(sim_config()->ranks * sizeof *by_rank);
    *object = (struct ib_object){kind, context};
    SLIST_INSERT_HEAD(&by_rank[context->site.rank], object, of_rank);
    map_put(&by_handle, (uintptr_t)handle, object);
    counters_of(context->site.rank)->live_objects += kind != IB_CONTEXT;
}

struct ib_object *ib_first_object(int rank)
{
    return by_rank ? SLIST_FIRST(&by_rank[rank]) : NULL;
}

void *ib_find(const void *handle, enum ib_kind kind, const char *call)
{
    struct ib_object *object = map_get(&by_handle, (uintptr_t)handle);
    counters_of(sim_rank())->calls++;
    /* Its address can only have come over the network. */
    if (object && object->context->site.rank != sim_rank())
        object = NULL;
    if (!object || object->kind != kind)
        sim_fail(SIM_CRASH, "gave %s %s for a %s", call, handle ? "a stray pointer" : "NULL",
                 kind_names[kind]);
    if (object->destroyed)
        sim_fail(SIM_CRASH, "gave %s a %s that it had destroyed", call, kind_names[kind]);
    return object;
}

static void drop_event(struct ib_context *context, struct ib_event *event)
{
    STAILQ_REMOVE(&context->events, event, ib_event, entry);
    eventfd_read(context->extended.context.async_fd, &(eventfd_t){0});
    free(event);
}

int ib_close(struct ib_object *object, const char *call)
{
    struct ib_context *context = object->context;
    if (object->users)
        return ib_misuse(context->site.rank, EBUSY, call, "other objects still depend on this %s",
                         kind_names[object->kind]);
    sim_spend(COMMAND_COST);
    while (object->unacknowledged)
        thread_wait(object, "a destroy that awaits ibv_ack_async_event", SIM_FOREVER);
    for (struct ib_event *event = STAILQ_FIRST(&context->events), *next; event; event = next) {
        next = STAILQ_NEXT(event, entry);
        if (event->about == object || object->kind == IB_CONTEXT)
            drop_event(context, event);
    }
    object->destroyed = true;
    counters_of(context->site.rank)->live_objects -= object->kind != IB_CONTEXT;
    return 0;
}

uint64_t ib_report_leaks(int rank)
{
    const struct ib_object *object = ib_first_object(rank);
    while (object && (object->destroyed || object->kind == IB_CONTEXT))
        object = SLIST_NEXT(object, of_rank);
    if (object)
        sim_misuse(rank, "verbs objects were never destroyed; the last is a %s",
                   kind_names[object->kind]);
    return counters_of(rank)->live_objects;
}

int ib_command(struct ib_context *context, enum fault_call call)
{
    sim_preempt();
    sim_spend(COMMAND_COST);
    if (fault_state(FAULT_NIC_GONE, context->site))
        return EIO;
    return call && fault_hit(FAULT_FAIL, context->site, call) ? ENOMEM : 0;
}

int ib_misuse(int rank, int error, const char *call, const char *format, ...)
{
    char page[64];
    snprintf(page, sizeof page, "%s(3)", call);
    va_list arguments;
    va_start(arguments, format);
    misuse_tell(rank, call, page, format, arguments);
    va_end(arguments);
    return error;
}

static const char *fake_ibv_event_type_str(enum ibv_event_type type)
{
    static const char *const names[] = {
        [IBV_EVENT_CQ_ERR] = "CQ_ERR",
        [IBV_EVENT_QP_FATAL] = "QP_FATAL",
        [IBV_EVENT_QP_REQ_ERR] = "QP_REQ_ERR",
        [IBV_EVENT_QP_ACCESS_ERR] = "QP_ACCESS_ERR",
        [IBV_EVENT_COMM_EST] = "COMM_EST",
        [IBV_EVENT_DEVICE_FATAL] = "DEVICE_FATAL",
        [IBV_EVENT_PORT_ACTIVE] = "PORT_ACTIVE",
        [IBV_EVENT_PORT_ERR] = "PORT_ERR",
        [IBV_EVENT_LID_CHANGE] = "LID_CHANGE",
        [IBV_EVENT_PKEY_CHANGE] = "PKEY_CHANGE",
        [IBV_EVENT_SM_CHANGE] = "SM_CHANGE",
        [IBV_EVENT_CLIENT_REREGISTER] = "CLIENT_REREGISTER",
        [IBV_EVENT_GID_CHANGE] = "GID_CHANGE",
    };
    return type < sizeof names / sizeof *names && names[type] ? names[type] : "unknown";
}

void ib_raise(struct ib_context *context, struct ibv_async_event event, struct ib_object *about)
{
    int rank = context->site.rank;
    if (context->object.destroyed || (about && about->destroyed))
        return;
    struct ib_event *queued = sim_alloc(sizeof *queued);
    *queued = (struct ib_event){event, about};
    STAILQ_INSERT_TAIL(&context->events, queued, entry);
    eventfd_write(context->extended.context.async_fd, 1);
    sim_record(&(struct sim_event){fake_ibv_event_type_str(event.event_type), rank, .peer = -1,
                                   .nic = context->device->end.nic->index});
    thread_notify(process_of(rank), &context->events, 1);
    sim_wake(rank);
}

static int fake_ibv_get_async_event(struct ibv_context *handle, struct ibv_async_event *event)
{
    struct ib_context *context = ib_find(handle, IB_CONTEXT, "ibv_get_async_event");
    while (STAILQ_EMPTY(&context->events)) {
        if (fcntl(handle->async_fd, F_GETFL) & O_NONBLOCK) {
            sim_idle();
            errno = EAGAIN;
            return -1;
        }
        thread_wait(&context->events, GUEST_WAITS_FOR_EVENTS, SIM_FOREVER);
    }
    struct ib_event *first = STAILQ_FIRST(&context->events);
    *event = first->ibv;
    if (first->about)
        first->about->unacknowledged++;
    drop_event(context, first);
    return 0;
}

static void fake_ibv_ack_async_event(struct ibv_async_event *event)
{
    enum ibv_event_type type = event->event_type;
    if (type > IBV_EVENT_COMM_EST)
        return;
    struct ib_object *about =
        ib_find(event->element.qp, type == IBV_EVENT_CQ_ERR ? IB_CQ : IB_QP, "ibv_ack_async_event");
    if (!about->unacknowledged)
        ib_misuse(sim_rank(), 0, "ibv_ack_async_event", "the event was acknowledged before");
    else if (!--about->unacknowledged)
        thread_notify(thread_current->process, about, INT_MAX);
}

const struct sim_symbol ib_event_verbs[] = {
    VERB(ibv_get_async_event),
    VERB(ibv_ack_async_event),
    VERB(ibv_event_type_str),
    {NULL, NULL},
};
