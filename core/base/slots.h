/* Numbers objects so that a peer can name them. Any number is safe to look up. */
#ifndef RAILYARD_CORE_BASE_SLOTS_H
#define RAILYARD_CORE_BASE_SLOTS_H

#include <stddef.h>
#include <stdint.h>

struct slot {
    void *object;
    uint32_t generation; /* how often the slot has been used */
    uint32_t next_free;
};

struct slots {
    struct slot *table;
    uint32_t count, size, limit;
    uint32_t first_free; /* equals `size` when there is none */
};

void slots_init(struct slots *slots, uint32_t limit);
void slots_destroy(struct slots *slots);
/* The object's index, -ENOSPC at the limit, or -ENOMEM. */
int slots_add(struct slots *slots, void *object);
void slots_remove(struct slots *slots, uint32_t index);

static inline void *slots_find(const struct slots *slots, uint32_t index)
{
    return index < slots->size ? slots->table[index].object : NULL;
}

#endif
