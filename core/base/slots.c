#include "core/base/slots.h"

#include "core/base/numbers.h"

#include <errno.h>
#include <stdlib.h>

void slots_init(struct slots *slots, uint32_t limit)
{
    *slots = (struct slots){.limit = limit};
}

void slots_destroy(struct slots *slots)
{
    free(slots->table);
    slots_init(slots, slots->limit);
}

static int slots_grow(struct slots *slots)
{
    if (slots->size == slots->limit)
        return -ENOSPC;
    uint32_t size = smaller(larger(2 * slots->size, 16), slots->limit);
    struct slot *table = realloc(slots->table, size * sizeof *table);
    if (!table)
        return -ENOMEM;
    for (uint32_t i = slots->size; i < size; i++)
        table[i] = (struct slot){.next_free = i + 1};
    slots->table = table;
    slots->size = size;
    return 0;
}

int slots_add(struct slots *slots, void *object)
{
    if (slots->first_free == slots->size) {
        int error = slots_grow(slots);
        if (error)
            return error;
    }
    uint32_t index = slots->first_free;
    struct slot *slot = &slots->table[index];
    slots->first_free = slot->next_free;
    slot->object = object;
    slot->generation++;
    slots->count++;
    return (int)index;
}

void slots_remove(struct slots *slots, uint32_t index)
{
    slots->table[index].object = NULL;
    slots->table[index].next_free = slots->first_free;
    slots->first_free = index;
    slots->count--;
}
