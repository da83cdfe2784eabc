#include "core/native/memory/staging.h"

#include <stdlib.h>

void staging_init(struct staging *staging, char *pinned)
{
    *staging = (struct staging){.pinned = pinned};
    for (size_t i = 0; i < 2 * (size_t)SLOTS; i++) {
        struct staging_slot *slot = &staging->slots[i], **first = &staging->free[i / SLOTS];
        *slot = (struct staging_slot){*first, staging, pinned ? pinned + i * SLOT_SIZE : NULL};
        *first = slot;
    }
}

int staging_prepare(struct staging_slot *slot, enum direction direction, struct domain *domain,
                    struct cause *cause)
{
    if (slot->region)
        return 0;
    if (!slot->bytes && !(slot->bytes = malloc(SLOT_SIZE)))
        return cause_no_memory(cause);
    const struct memory_range range = {
        .start = slot->bytes, .size = SLOT_SIZE, .access = access_for(direction)};
    return region_acquire(domain, &range, &slot->region, cause);
}

void staging_release(struct staging *staging, struct domain *domain)
{
    for (size_t i = 0; i < 2 * (size_t)SLOTS; i++) {
        struct staging_slot *slot = &staging->slots[i];
        if (slot->region)
            region_release(domain, slot->region, SLOT_SIZE);
        if (!staging->pinned)
            free(slot->bytes);
    }
}
