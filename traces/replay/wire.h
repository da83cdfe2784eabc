/* A rank's connections through the plugin, driven as NCCL's proxy drives them. Every function
 * fails the run on an error or a wrong byte. */
#ifndef RAILYARD_TRACES_REPLAY_WIRE_H
#define RAILYARD_TRACES_REPLAY_WIRE_H

#include "harness/plugin.h"
#include "traces/replay/player.h"

#define ANY_LENGTH UINT64_MAX

/* Slot buffers. Each wire that uses the pool registers all of it. */
struct slot_pool {
    uint64_t slot_bytes;
    uint32_t slots;
    char *base;
    uint32_t *free_slots;
    uint32_t free_count;
};

struct replayed_message {
    uint64_t size;   /* to send, or to offer */
    uint64_t length; /* what must arrive, or ANY_LENGTH; afterwards, what did */
    uint64_t key;
    uint64_t number;   /* for reports */
    uint32_t position; /* the caller's own */
    int tag;
    bool flagged; /* LL or LL128: the GPU watches for the data, so NCCL does not flush */

    bool flushing, done;
    short group; /* on the first buffer of a request: how many it has */
    char *slot;
    void *request;
};

struct wire {
    /* Set by the caller. The two ends of a connection have the same place among the wires between
     * their ranks. */
    int peer;
    bool sends;
    int channel;
    int device; /* -1 for the one near the rank's GPU */
    bool several_tags;
    int widest_group;
    uint32_t capacity; /* messages in flight */
    struct slot_pool *pool;
    void *owner;

    void *comm, *slots_handle, *pattern_handle;
    bool has_pattern; /* long messages are sent straight from it */
    struct replayed_message *messages;
    uint64_t posted, retired;
};

struct wiring {
    struct player *player;
    struct wire *wires;
    size_t count;
    struct slot_pool *pools;
    size_t pool_count;
    void (*finished)(struct wire *wire, const struct replayed_message *message);

    struct plugin *plugin;
    void *context;
};

/* Takes a wiring whose first six fields are set. Collective. */
void wiring_open(struct wiring *wiring);
/* Collective. Also frees the wires and the pools. */
void wiring_close(struct wiring *wiring);

/* One send, or the buffers of one receive. False if there is no room yet, here or in the plugin. */
bool wire_post(struct wiring *wiring, struct wire *wire, const struct replayed_message *messages,
               int count);
/* Tests the oldest request of each tag. True if any advanced. */
bool wire_poll(struct wiring *wiring, struct wire *wire);
void wire_describe_wait(struct wiring *wiring, const struct wire *wire, const char *during);

static inline bool wire_is_busy(const struct wire *wire)
{
    return wire->retired < wire->posted;
}

void wiring_require(struct wiring *wiring, const struct wire *wire, const char *call,
                    ncclResult_t result);

#endif
