/* The entry points for counters. */
#include "core/native/base/counter.h"
#include "core/native/context.h"
#include "core/native/driving/post.h"

struct counter_wait {
    const ry_counter *counter;
    uint64_t threshold;
};

ry_result ry_counter_create(ry_context *context, ry_counter **created)
{
    if (!context || !created)
        return report_null(context ? "counter" : "context");
    context_lock(context);
    *created = pool_take(&context->counters);
    if (!*created)
        return context_leave(context, report_no_memory());
    **created = (ry_counter){.context = context};
    return context_leave(context, RY_OK);
}

ry_result ry_counter_destroy(ry_counter *counter)
{
    if (!counter)
        return RY_OK;
    ry_context *context = counter->context;
    context_lock(context);
    if (counter->destroyed)
        return context_leave(context, counter_report_destroyed());
    if (counter->users)
        return context_leave(
            context, report(RY_MISUSE, "%zu operations still name the counter", counter->users));
    counter->destroyed = true;
    pool_return(&context->counters, counter);
    return context_leave(context, RY_OK);
}

uint64_t ry_counter_read(ry_counter *counter)
{
    if (!counter)
        return 0;
    context_lock(counter->context);
    uint64_t value = counter->destroyed ? 0 : counter->value;
    context_unlock(counter->context);
    return value;
}

ry_result ry_counter_set(ry_counter *counter, uint64_t value)
{
    if (!counter)
        return report_null("counter");
    context_lock(counter->context);
    if (counter->destroyed)
        return context_leave(counter->context, counter_report_destroyed());
    counter->value = value;
    counter->failure.result = RY_OK;
    return context_leave(counter->context, RY_OK);
}

static ry_result counted(void *argument)
{
    const struct counter_wait *wait = argument;
    const ry_counter *counter = wait->counter;
    if (threshold_reached(counter->value, wait->threshold))
        return RY_OK;
    if (counter->failure.result)
        return remote_report(counter->context, counter->failure.peer, counter->failure.result);
    return counter->context->closed ? context_check_open(counter->context) : RY_PENDING;
}

static int describe(void *argument, struct cause *awaited)
{
    const struct counter_wait *wait = argument;
    cause_write(awaited, "a counter to go from %llu to %llu",
                (unsigned long long)wait->counter->value, (unsigned long long)wait->threshold);
    return -1;
}

static const struct wait_kind for_counter = {counted, describe};

static bool counts_a_held_stream(const ry_comm *comm, const ry_counter *counter)
{
    list_for_each (gate, &comm->gates, struct gate, node)
        list_for_each (request, &gate->members, ry_request, of_gate)
            if (request->counter == counter)
                return true;
    return false;
}

ry_result ry_counter_wait(ry_comm *comm, ry_counter *counter, uint64_t threshold,
                          int64_t timeout_ns)
{
    if (!comm || !counter)
        return report_null(comm ? "counter" : "comm");
    if (counter->context != comm->context)
        return report(RY_INVALID, "the counter belongs to another context");
    struct counter_wait wait = {counter, threshold};
    context_lock(comm->context);
    if (counter->destroyed)
        return context_leave(comm->context, counter_report_destroyed());
    if (!threshold_reached(counter->value, threshold) && counts_a_held_stream(comm, counter))
        return context_leave(comm->context, post_refuse_wait_in_group());
    counter->users++;
    ry_result result = comm_wait(comm, timeout_ns, &for_counter, &wait) ?: comm_take_unheard(comm);
    counter->users--;
    return context_leave(comm->context, result);
}
