#include "sim/engine/timers.h"

#include <sys/param.h>

enum {
    STARTER_SHIFT = 48
};

struct heap_entry {
    sim_time due;
    uint64_t order;
    struct sim_timer *timer;
};

/* A binary heap from index 1, so that slot 0 can mean stopped. */
struct timer_heap {
    struct heap_entry *entries;
    size_t count, capacity;
    sim_time reached; /* by a host that has run ahead */
};

sim_time timers_now;
int timers_host = SIM_NO_HOST;
uint64_t timers_fired;

static struct timer_heap common, *by_host, *current = &common;
static uint64_t started;
static sim_time horizon = SIM_FOREVER, parted_at;

static bool earlier(const struct heap_entry *first, const struct heap_entry *second)
{
    return first->due != second->due ? first->due < second->due : first->order < second->order;
}

static void put(struct heap_entry *entries, size_t slot, struct heap_entry entry)
{
    entries[slot] = entry;
    entry.timer->slot = slot;
}

static void settle(struct timer_heap *heap, size_t slot, struct heap_entry entry)
{
    struct heap_entry *entries = heap->entries;
    for (; slot > 1 && earlier(&entry, &entries[slot / 2]); slot /= 2)
        put(entries, slot, entries[slot / 2]);
    for (size_t child, count = heap->count; (child = 2 * slot) <= count; slot = child) {
        child += child < count && earlier(&entries[child + 1], &entries[child]);
        if (!earlier(&entries[child], &entry))
            break;
        put(entries, slot, entries[child]);
    }
    put(entries, slot, entry);
}

static void add(struct timer_heap *heap, struct heap_entry entry)
{
    if (heap->count + 1 >= heap->capacity) {
        heap->capacity = 2 * heap->capacity + 8;
        heap->entries = sim_resize(heap->entries, heap->capacity * sizeof entry);
    }
    entry.timer->heap = heap;
    settle(heap, ++heap->count, entry);
}

void sim_timer_start_on(int host, struct sim_timer *timer, sim_time delay,
                        void (*fire)(struct sim_timer *))
{
    if (delay >= SIM_FOREVER - timers_now) {
        sim_timer_stop(timer);
        return;
    }
    struct timer_heap *heap = current == &common ? &common : &by_host[host];
    timer->host = host;
    timer->fire = fire;
    timer->due = MAX(timers_now + delay, timers_reached(host));
    uint64_t starter = by_host ? (uint64_t)(timers_host + 1) << STARTER_SHIFT : 0;
    struct heap_entry entry = {timer->due, starter | started++, timer};
    if (timer->slot && timer->heap == heap) {
        settle(heap, timer->slot, entry);
    } else {
        sim_timer_stop(timer);
        add(heap, entry);
    }
}

void sim_timer_start(struct sim_timer *timer, sim_time delay, void (*fire)(struct sim_timer *))
{
    sim_timer_start_on(timers_host, timer, delay, fire);
}

void sim_timer_stop(struct sim_timer *timer)
{
    size_t slot = timer->slot;
    if (!slot)
        return;
    struct timer_heap *heap = timer->heap;
    timer->slot = 0;
    if (slot < heap->count--)
        settle(heap, slot, heap->entries[heap->count + 1]);
}

static sim_time first_due(const struct timer_heap *heap)
{
    return heap->count ? heap->entries[1].due : SIM_FOREVER;
}

bool timers_fire_next(void)
{
    if (first_due(current) >= horizon)
        return false;
    timers_now = first_due(current);
    while (first_due(current) == timers_now) {
        struct sim_timer *timer = current->entries[1].timer;
        sim_timer_stop(timer);
        timers_host = timer->host;
        timers_fired++;
        timer->fire(timer);
    }
    return true;
}

bool timers_skip(sim_time duration)
{
    sim_time end = MIN(first_due(current), horizon);
    if (end == SIM_FOREVER || end - timers_now <= duration)
        return false;
    timers_now += duration;
    return true;
}

void timers_allow_parting(void)
{
    by_host = sim_alloc(sim_host_count() * sizeof *by_host);
}

sim_time timers_part(sim_time end)
{
    parted_at = timers_now;
    for (int host = 0; host < sim_host_count(); host++)
        by_host[host].reached = timers_now;
    while (first_due(&common) < end) {
        struct heap_entry first = common.entries[1];
        if (first.timer->host == SIM_NO_HOST)
            return first.due;
        sim_timer_stop(first.timer);
        add(&by_host[first.timer->host], first);
    }
    return end;
}

void timers_enter(int host, sim_time end)
{
    current = &by_host[host];
    timers_now = current->reached;
    horizon = end;
}

void timers_cut_short(void)
{
    horizon = timers_now;
}

sim_time timers_leave(void)
{
    return current->reached = horizon;
}

void timers_join(void)
{
    for (struct timer_heap *own = by_host; own < by_host + sim_host_count(); own++)
        for (; own->count; own->count--)
            add(&common, own->entries[own->count]);
    current = &common;
    timers_now = parted_at;
    horizon = SIM_FOREVER;
}

sim_time timers_reached(int host)
{
    return by_host && host != SIM_NO_HOST ? by_host[host].reached : 0;
}

bool timers_in_step_with(int host)
{
    return current == &common ? timers_reached(host) <= timers_now : current == &by_host[host];
}
