/* In a large job a rank is connected at first only to its neighbours in a tree. What all ranks must
 * know is relayed along it: barriers, the lengths of windows, and that a rank has gone. */
#ifndef RAILYARD_CORE_NATIVE_BASE_RELAY_H
#define RAILYARD_CORE_NATIVE_BASE_RELAY_H

#include "core/native/base/remote.h"

struct relay {
    uint64_t barriers_up, barriers_down; /* how many it has passed on */
    /* Once the tree is broken: why, and the last barrier and window that can still be completed. */
    struct gone_record broken;
    bool heard_of_close;
    unsigned losses;
};

/* To every neighbour but `from`. */
void relay_send(struct remote *from, enum native_record type, const void *body, size_t size);
/* After a remote has gone. */
void relay_note_end(struct remote *remote);
bool relay_take_gone(struct remote *remote, const struct gone_record *record);

#endif
