#include "sim/verbs/libfabric/tap.h"

#include "sim/engine/keep.h"
#include "sim/nic/counters.h"

#include <string.h>

static struct map by_object;
static TAILQ_HEAD(tap_list, tap) * by_rank;

void taps_start(void)
{
    by_rank = sim_alloc(sim_config()->ranks * sizeof *by_rank);
    for (int rank = 0; rank < sim_config()->ranks; rank++)
        TAILQ_INIT(&by_rank[rank]);
}

struct tap *tap_of(const void *fid)
{
    return map_get(&by_object, (uintptr_t)fid);
}

struct tap *tap_open(struct fid *fid, struct nic_end end)
{
    struct tap *tap = keep(sizeof *tap);
    *tap = (struct tap){end, .class = fid->fclass, .opened = sim_now()};
    map_put(&by_object, (uintptr_t)fid, tap);
    TAILQ_INSERT_TAIL(&by_rank[end.site.rank], tap, of_rank);
    counters_of(end.site.rank)->live_objects++;
    return tap;
}

void tap_close(struct tap *tap)
{
    struct nic_counters *counters = counters_of(tap->end.site.rank);
    TAILQ_REMOVE(&by_rank[tap->end.site.rank], tap, of_rank);
    counters->live_objects--;
    counters->live_addresses -= tap->address_count;
}

/* Every table begins with its size, which grows from release to release. */
void *tap_overlay(struct tap *tap, enum tap_table table, void *pointer_to_table)
{
    size_t *real, *copy;
    memcpy(&real, pointer_to_table, sizeof real);
    tap->real[table] = real;
    copy = memcpy(keep(*real), real, *real);
    memcpy(pointer_to_table, &copy, sizeof copy);
    return copy;
}

uint64_t taps_report_leaks(int rank)
{
    static const char *const types[] = {
        [FI_CLASS_FABRIC] = "fabric",     [FI_CLASS_DOMAIN] = "domain",
        [FI_CLASS_AV] = "address vector", [FI_CLASS_CQ] = "completion queue",
        [FI_CLASS_EP] = "endpoint",       [FI_CLASS_MR] = "registration"};
    /* The youngest is the likeliest leak: it is what keeps the older ones open. */
    const struct tap *youngest = TAILQ_LAST(&by_rank[rank], tap_list);
    uint64_t count = counters_of(rank)->live_objects;
    if (youngest)
        sim_misuse(
            rank, "fi_close: never called for %llu object(s); the last is the %s opened at %.3f us",
            (unsigned long long)count, types[youngest->class], (double)youngest->opened / SIM_US);
    return count;
}

/* Of the calling thread's tapped calls; valid until it may switch. */
static unsigned *depth(void)
{
    static unsigned *by_thread;
    static size_t capacity;
    while ((size_t)sim_thread_id() >= capacity)
        by_thread = keep_more(by_thread, &capacity, sizeof *by_thread);
    return &by_thread[sim_thread_id()];
}

bool tap_is_inside(void)
{
    return *depth();
}

bool tap_enter(sim_time cost)
{
    if ((*depth())++)
        return false;
    counters_of(sim_rank())->calls++;
    sim_preempt();
    sim_spend(cost);
    return true;
}

void tap_leave(void)
{
    if (!--*depth())
        srd_answer_rank(sim_rank());
}
