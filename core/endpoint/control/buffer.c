#include "core/endpoint/control/buffer.h"

#include "core/base/numbers.h"
#include "core/fabric/domain.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    CACHE_LINE = 64,
    SMALL_CAPACITY = 512 - sizeof(struct buffer),
    MEDIUM_CAPACITY = 8192,
    LARGE_CAPACITY = 24576,
    SLAB_SIZE_LEAST = 32 * 1024,
    SLAB_SIZE_MOST = 1024 * 1024,
};

int slab_open(struct slab *slab, struct domain *domain, size_t size, bool only_receives,
              struct cause *cause)
{
    /* Whole pages of our own: registration pins pages, and may keep them from a forked child. */
    void *start = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (start == MAP_FAILED)
        return cause_no_memory(cause);
    struct region *region = NULL;
    if (domain->device->provider->needs_descriptors) {
        struct memory_range range = {
            .start = start, .size = size, .access = REGION_LOCAL, .only_receives = only_receives};
        int error = region_acquire(domain, &range, &region, cause);
        if (error) {
            munmap(start, size);
            return error;
        }
    }
    *slab = (struct slab){.start = start, .size = size, .region = region};
    return 0;
}

void slab_close(struct slab *slab, struct domain *domain)
{
    if (slab->region)
        region_release(domain, slab->region, slab->size);
    munmap(slab->start, slab->size);
}

void buffers_init(struct buffers *buffers, struct domain *domain, size_t largest)
{
    const size_t capacities[BUFFER_CLASSES] = {SMALL_CAPACITY, MEDIUM_CAPACITY, LARGE_CAPACITY,
                                               largest};
    buffers->domain = domain;
    list_init(&buffers->slabs);
    for (size_t i = 0; i < BUFFER_CLASSES; i++) {
        buffers->classes[i] = (struct buffer_class){.capacity = capacities[i]};
        list_init(&buffers->classes[i].free);
    }
}

void buffers_destroy(struct buffers *buffers)
{
    list_for_each_safe (slab, &buffers->slabs, struct slab, node) {
        slab_close(slab, buffers->domain);
        free(slab);
    }
    list_init(&buffers->slabs);
}

/* Doubles the class, so that registrations stay few. */
static bool grow(struct buffers *buffers, struct buffer_class *kind)
{
    size_t stride = round_up(sizeof(struct buffer) + kind->capacity, CACHE_LINE);
    size_t count =
        larger(smaller(larger(kind->bytes, SLAB_SIZE_LEAST), SLAB_SIZE_MOST) / stride, 2);
    struct slab *slab = malloc(sizeof *slab);
    if (!slab || slab_open(slab, buffers->domain, count * stride, false, &buffers->failure) != 0) {
        if (!slab)
            cause_write(&buffers->failure, "out of memory");
        free(slab);
        return false;
    }
    list_append(&buffers->slabs, &slab->node);
    kind->bytes += slab->size;
    for (size_t i = 0; i < count; i++) {
        struct buffer *buffer = (void *)((char *)slab->start + i * stride);
        buffer->kind = kind;
        buffer->region = slab->region;
        list_append(&kind->free, &buffer->node);
    }
    return true;
}

struct buffer *buffer_take(struct buffers *buffers, size_t capacity)
{
    struct buffer_class *kind = buffers->classes;
    while (kind->capacity < capacity)
        kind++;
    /* A larger one will do, so that a process without memory can still tell its peers. */
    if (list_empty(&kind->free) && !grow(buffers, kind)) {
        while (list_empty(&kind->free)) {
            if (++kind == buffers->classes + BUFFER_CLASSES)
                return NULL;
        }
    }
    struct buffer *buffer = owner_of(kind->free.next, struct buffer, node);
    list_remove(&buffer->node);
    buffer->holders = 1;
    return buffer;
}

struct buffer *buffer_copy(struct buffers *buffers, const void *data, size_t size)
{
    struct buffer *buffer = buffer_take(buffers, size);
    if (buffer) {
        memcpy(buffer->data, data, size);
        buffer->size = size;
    }
    return buffer;
}

void buffer_release_all(struct list *list)
{
    list_for_each_safe (buffer, list, struct buffer, node) {
        list_remove(&buffer->node);
        buffer_release(buffer);
    }
}
