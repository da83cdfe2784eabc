#include "sim/engine/timers.h"

struct heap_entry {
    sim_time due;
    uint64_t order;
    struct sim_timer *timer;
};

/* A binary heap from index 1, so that slot 0 can mean stopped. */
static struct heap_entry *heap;
static size_t count, capacity;
static uint64_t started;
static sim_time now;

sim_time sim_now(void)
{
    return now;
}

static bool earlier(const struct heap_entry *first, const struct heap_entry *second)
{
    return first->due != second->due ? first->due < second->due : first->order < second->order;
}

static void put(size_t slot, struct heap_entry entry)
{
    heap[slot] = entry;
    entry.timer->slot = slot;
}

static void settle(size_t slot, struct heap_entry entry)
{
    for (; slot > 1 && earlier(&entry, &heap[slot / 2]); slot /= 2)
        put(slot, heap[slot / 2]);
    for (size_t child; (child = 2 * slot) <= count; slot = child) {
        child += child < count && earlier(&heap[child + 1], &heap[child]);
        if (!earlier(&heap[child], &entry))
            break;
        put(slot, heap[child]);
    }
    put(slot, entry);
}

void sim_timer_start(struct sim_timer *timer, sim_time delay, void (*fire)(struct sim_timer *))
{
    if (delay >= SIM_FOREVER - now) {
        sim_timer_stop(timer);
        return;
    }
    if (!timer->slot) {
        if (count + 1 >= capacity) {
            capacity = 2 * capacity + 64;
            heap = sim_resize(heap, capacity * sizeof *heap);
        }
        timer->slot = ++count;
    }
    timer->fire = fire;
    timer->due = now + delay;
    settle(timer->slot, (struct heap_entry){now + delay, started++, timer});
}

void sim_timer_stop(struct sim_timer *timer)
{
    size_t slot = timer->slot;
    if (!slot)
        return;
    timer->slot = 0;
    if (slot < count--)
        settle(slot, heap[count + 1]);
}

bool timers_fire_next(void)
{
    if (!count)
        return false;
    now = heap[1].due;
    while (count && heap[1].due == now) {
        struct sim_timer *timer = heap[1].timer;
        sim_timer_stop(timer);
        timer->fire(timer);
    }
    return true;
}

bool timers_skip(sim_time duration)
{
    if (!count || heap[1].due - now <= duration)
        return false;
    now += duration;
    return true;
}
