#include "traces/predict/sketch/agenda.h"

#include <stdlib.h>
#include <sys/param.h>

static bool is_before(const struct alarm *first, const struct alarm *second)
{
    return first->due_ns != second->due_ns ? first->due_ns < second->due_ns
                                           : first->order < second->order;
}

static void settle(struct agenda *agenda, struct alarm *alarm, size_t place)
{
    struct alarm **heap = agenda->heap.items;
    for (; place > 1 && is_before(alarm, heap[place / 2]); place /= 2)
        (heap[place] = heap[place / 2])->place = place;
    for (size_t child; (child = 2 * place) < agenda->heap.count; place = child) {
        child += child + 1 < agenda->heap.count && is_before(heap[child + 1], heap[child]);
        if (is_before(alarm, heap[child]))
            break;
        (heap[place] = heap[child])->place = place;
    }
    (heap[place] = alarm)->place = place;
}

void alarm_set(struct agenda *agenda, struct alarm *alarm, uint64_t due_ns,
               void (*ring)(struct alarm *alarm))
{
    size_t place = alarm->place ?: MAX(agenda->heap.count, 1);
    if (!alarm->place)
        vector_at(&agenda->heap, place);
    *alarm = (struct alarm){ring, MAX(due_ns, agenda->now_ns), agenda->orders++};
    settle(agenda, alarm, place);
}

void agenda_run(struct agenda *agenda)
{
    while (agenda->heap.count > 1) {
        struct alarm *first = agenda->heap.items[1];
        struct alarm *last = agenda->heap.items[--agenda->heap.count];
        if (last != first)
            settle(agenda, last, 1);
        first->place = 0;
        agenda->now_ns = first->due_ns;
        first->ring(first);
    }
    free(agenda->heap.items);
    *agenda = (struct agenda){0};
}
