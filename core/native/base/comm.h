/* A communicator: one thread's groups, callbacks and order of one-sided accesses. */
#ifndef RAILYARD_CORE_NATIVE_BASE_COMM_H
#define RAILYARD_CORE_NATIVE_BASE_COMM_H

#include "core/native/base/request.h"
#include "core/native/base/team.h"
#include "core/native/base/unheard.h"

struct ry_comm {
    struct list of_context; /* first: a pool overwrites only this */
    ry_context *context;
    uint64_t id;
    struct team *team;
    bool closing;
    struct list live;     /* requests that have not finished */
    struct list finished; /* whose callbacks are due */

    unsigned depth;    /* of open groups */
    struct list held;  /* requests */
    struct list gates; /* of the open group */
    bool stream_blocks_accesses;

    struct sequencer **sequencers; /* by rank, made on first use */
    struct list used_sequencers;

    struct unheard unheard;
};

struct comms {
    struct list all;
    ry_comm shared; /* owns shared receives; first in `all` */
    struct team everyone;
    struct pool pool;
    uint64_t made;
    uint64_t drives;
    struct list in_callback; /* threads */
};

#endif
