/* A rank's buffers. Those on the host are remembered, so that a crash can name the overrun. */
#include "harness/runtime/child.h"

#include "common/units.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

struct mapping {
    const char *start, *end; /* guard pages included */
    const char *buffer;
    size_t size;
    const char *argument; /* that it holds, or NULL */
};

static void *mappings;
static pthread_mutex_t mappings_lock = PTHREAD_MUTEX_INITIALIZER;

static int compare_mappings(const void *left, const void *right)
{
    const struct mapping *a = left, *b = right;
    return a->end <= b->start ? -1 : b->end <= a->start;
}

static struct mapping *find_mapping(const char *address)
{
    struct mapping **node =
        tfind(&(struct mapping){.start = address, .end = address + 1}, &mappings, compare_mappings);
    return node ? *node : NULL;
}

static void *host_alloc(size_t size, bool against_guard, const char *argument)
{
    size_t page = getpagesize(), span = roundup(size, page);
    char *start =
        mmap(NULL, span + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED || mprotect(start + page, span, PROT_READ | PROT_WRITE) != 0)
        return NULL;
    struct mapping *mapping = malloc(sizeof *mapping);
    if (!mapping)
        return NULL;
    char *buffer = start + page + (against_guard ? span - size : 0);
    *mapping = (struct mapping){start, start + span + 2 * page, buffer, size, argument};

    pthread_mutex_lock(&mappings_lock);
    bool remembered = tsearch(mapping, &mappings, compare_mappings);
    pthread_mutex_unlock(&mappings_lock);
    return remembered ? buffer : NULL;
}

static void host_free(void *buffer)
{
    pthread_mutex_lock(&mappings_lock);
    struct mapping *mapping = find_mapping(buffer);
    if (!mapping)
        child_refuse("rank_free was given memory that rank_alloc did not make");
    tdelete(mapping, &mappings, compare_mappings);
    pthread_mutex_unlock(&mappings_lock);
    munmap((void *)mapping->start, mapping->end - mapping->start);
    free(mapping);
}

void *memory_for_argument(const char *name, size_t size)
{
    void *buffer = host_alloc(size, true, name);
    if (!buffer)
        child_refuse("out of memory for a plugin's arguments");
    return buffer;
}

void memory_describe_guard(const void *address, char *text, size_t size)
{
    const struct mapping *mapping = find_mapping(address);
    if (mapping && mapping->argument)
        snprintf(text, size, "reaching past the end of its argument %s", mapping->argument);
    else if (mapping)
        snprintf(text, size, "touching byte %td of a buffer of %zu bytes",
                 (const char *)address - mapping->buffer, mapping->size);
}

bool rank_has_device(struct rank *rank)
{
    (void)rank;
    return child.backend->has_device();
}

void *rank_alloc(struct rank *rank, enum rank_memory kind, size_t size)
{
    if (kind == RANK_DEVICE && !rank_has_device(rank))
        child_refuse("rank %d needs GPU memory, and this host has no GPU", rank->index);
    void *buffer = kind == RANK_DEVICE ? child.backend->device_alloc(MAX(size, 1))
                                       : host_alloc(size, kind == RANK_GUARDED, NULL);
    if (!buffer)
        child_refuse("rank %d cannot allocate %s of %s memory", rank->index, size_text(size).text,
                     kind == RANK_DEVICE ? "GPU" : "host");
    return buffer;
}

void rank_free(struct rank *rank, enum rank_memory kind, void *buffer, size_t size)
{
    (void)rank;
    (void)size;
    if (buffer)
        (kind == RANK_DEVICE ? child.backend->device_free : host_free)(buffer);
}

static void copy(enum rank_memory kind, void (*device_copy)(void *, const void *, size_t), void *to,
                 const void *from, size_t size)
{
    if (size && kind == RANK_DEVICE)
        device_copy(to, from, size);
    else if (size)
        memcpy(to, from, size);
}

void rank_write(struct rank *rank, enum rank_memory kind, void *to, const void *from, size_t size)
{
    (void)rank;
    copy(kind, child.backend->device_write, to, from, size);
}

void rank_read(struct rank *rank, enum rank_memory kind, void *to, const void *from, size_t size)
{
    (void)rank;
    copy(kind, child.backend->device_read, to, from, size);
}

void rank_peek(struct rank *rank, enum rank_memory kind, void *to, const void *from, size_t size)
{
    (void)rank;
    copy(kind, child.backend->device_peek, to, from, size);
}

int rank_export_dmabuf(struct rank *rank, void *buffer, size_t size)
{
    (void)rank;
    return child.backend->device_export ? child.backend->device_export(buffer, size) : -1;
}
