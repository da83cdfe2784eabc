/* Pooled memory that frames can be sent from, in a few sizes. */
#ifndef RAILYARD_CORE_ENDPOINT_BUFFER_H
#define RAILYARD_CORE_ENDPOINT_BUFFER_H

#include "core/base/list.h"
#include "core/fabric/region.h"

enum {
    BUFFER_CLASSES = 4
};

struct buffer_class {
    struct list free; /* the most recently used first, for the cache's sake */
    size_t capacity;
    size_t bytes;
};

struct buffers {
    struct domain *domain;
    struct buffer_class classes[BUFFER_CLASSES];
    struct list slabs;
    struct cause failure; /* why a buffer could not be had */
};

/* The holder may use `node`, and all from `sequence` on. */
struct buffer {
    struct list node;
    struct buffer_class *kind;
    struct region *region;
    unsigned holders;
    uint32_t sequence;
    size_t size;
    /* When a frame was last posted, in which round of probing, and where. */
    uint64_t stamp;
    uint32_t round;
    uint8_t rail;
    bool completed, resend;
    _Alignas(8) char data[];
};

/* Zeroed memory, registered if the provider needs descriptors. */
struct slab {
    struct list node;
    void *start;
    size_t size;
    struct region *region;
};

int slab_open(struct slab *slab, struct domain *domain, size_t size, bool only_receives,
              struct cause *cause);
void slab_close(struct slab *slab, struct domain *domain);

void buffers_init(struct buffers *buffers, struct domain *domain, size_t largest);
void buffers_destroy(struct buffers *buffers);

/* At least `capacity` bytes, up to a frame's. NULL if memory cannot be had or registered. */
struct buffer *buffer_take(struct buffers *buffers, size_t capacity);
struct buffer *buffer_copy(struct buffers *buffers, const void *data, size_t size);

/* The buffer is in no list when its last holder lets go. */
static inline void buffer_release(struct buffer *buffer)
{
    if (--buffer->holders == 0)
        list_append(buffer->kind->free.next, &buffer->node);
}

void buffer_release_all(struct list *list);

#endif
