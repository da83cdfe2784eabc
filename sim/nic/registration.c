#include "sim/nic/registration.h"

#include "sim/effect.h"
#include "sim/engine/engine.h"
#include "sim/engine/map.h"
#include "sim/gpu/memory.h"
#include "sim/nic/counters.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    FULLY_SAMPLED = 8192,
    SAMPLES = 64
};

struct freed_block {
    char *start;
    size_t size;
    void (*release)(void *block);
    unsigned registrations;
    bool reported;
};

static struct map by_first_page;
static const struct nic_buffer *volatile in_use;

static uint64_t page_of(const void *address)
{
    return (uintptr_t)address >> 12;
}

static bool is_mapped(char *base, size_t length)
{
    size_t lead = (uintptr_t)base % (size_t)getpagesize();
    return length <= SIZE_MAX - lead && !msync(base - lead, lead + length, MS_ASYNC);
}

bool registration_pin(struct nic_registration *registration)
{
    if (!sim_is_device(registration->base))
        return is_mapped(registration->base, registration->length);
    const struct sim_allocation *allocation =
        sim_device_find(registration->base, registration->length);
    if (!allocation || allocation->unreachable || !registration->length)
        return false;
    registration->allocation = allocation->id;
    return true;
}

void registration_open(struct nic_registration *registration)
{
    struct nic_counters *counters = counters_of(registration->rank);
    sim_effect((struct sim_effect){SIM_REGISTERED, registration->base, registration->length,
                                   sim_is_device(registration->base)});
    registration->next_on_page = map_get(&by_first_page, page_of(registration->base));
    map_put(&by_first_page, page_of(registration->base), registration);
    counters->registrations++;
    counters->live_registrations++;
    counters->last_registered_bytes = registration->length;
    counters->largest_registered_bytes =
        MAX(counters->largest_registered_bytes, registration->length);
}

void registration_close(struct nic_registration *registration)
{
    registration->closed = true;
    counters_of(registration->rank)->live_registrations--;
    sim_effect((struct sim_effect){SIM_DEREGISTERED, registration->base, registration->length});
    struct nic_registration *first = map_get(&by_first_page, page_of(registration->base)),
                            **link = &first;
    while (*link && *link != registration)
        link = &(*link)->next_on_page;
    if (*link)
        *link = registration->next_on_page;
    map_put(&by_first_page, page_of(registration->base), first);
    struct freed_block *freed = registration->freed;
    registration->freed = NULL;
    if (freed && !--freed->registrations) {
        freed->release(freed->start);
        free(freed);
    }
}

bool registration_adopts(void *block, size_t size, void (*release)(void *block))
{
    struct freed_block *freed = NULL;
    for (uint64_t page = page_of(block); page <= page_of((char *)block + size); page++)
        for (struct nic_registration *open = map_get(&by_first_page, page); open;
             open = open->next_on_page) {
            if (open->freed || !range_within((uintptr_t)open->base, 1, (uintptr_t)block, size))
                continue;
            if (!freed) {
                freed = sim_alloc(sizeof *freed);
                *freed = (struct freed_block){block, size, release};
            }
            freed->registrations++;
            open->freed = freed;
        }
    return freed;
}

const char *registration_overrun(const struct nic_registration *registration, uint64_t offset,
                                 size_t length, char text[BOUNDS_TEXT_MAX])
{
    if (offset + 4096 > registration->length + 8192)
        snprintf(text, BOUNDS_TEXT_MAX, "%zu bytes lie far outside the %zu", length,
                 registration->length);
    else
        snprintf(text, BOUNDS_TEXT_MAX, "%zu bytes at offset %lld overrun the %zu", length,
                 (long long)offset, registration->length);
    return text;
}

bool buffer_registered(const struct nic_buffer *buffer)
{
    for (size_t i = 0; i < buffer->count; i++)
        if (buffer->segments[i].registration && buffer->segments[i].registration->closed)
            return false;
    return true;
}

/* A registration outlives cudaFree, and then reaches the old pages, not the address's new ones. */
static bool device_reachable(const struct nic_segment *segment, const char *call)
{
    const struct sim_allocation *allocation = sim_device_find(segment->base, segment->length);
    if (!segment->registration)
        return allocation != NULL;
    if (allocation && allocation->id == segment->registration->allocation)
        return true;
    segment->registration->report_freed(segment->registration->rank, call);
    return false;
}

static void report_if_freed(const struct nic_segment *segment, const char *memory, const char *call)
{
    struct freed_block *freed = segment->registration ? segment->registration->freed : NULL;
    if (!freed || freed->reported ||
        !range_within((uintptr_t)memory, 1, (uintptr_t)freed->start, freed->size))
        return;
    freed->reported = true;
    sim_misuse(
        segment->registration->rank,
        "%s: its buffer was freed, and the NIC touched it afterwards; a buffer is lent until "
        "the completion",
        call);
}

const char *buffer_in_use(int *rank)
{
    if (in_use && in_use->count && in_use->segments[0].registration)
        *rank = in_use->segments[0].registration->rank;
    return in_use ? in_use->call ?: "the fabric" : NULL;
}

static void copy(const struct nic_buffer *buffer, size_t offset, char *bytes, size_t length,
                 bool writes)
{
    for (const struct nic_segment *segment = buffer->segments; length; segment++) {
        if (offset >= segment->length) {
            offset -= segment->length;
            continue;
        }
        char *memory = segment->base + offset;
        size_t part = MIN(length, segment->length - offset);
        report_if_freed(segment, memory, buffer->call);
        if (!writes)
            sim_effect((struct sim_effect){SIM_NIC_READ, memory, part, sim_is_device(memory)});
        int nic = segment->registration ? segment->registration->nic : buffer->nic;
        if (!sim_is_device(memory))
            memcpy(writes ? memory : bytes, writes ? bytes : memory, part);
        else if (device_reachable(segment, buffer->call))
            writes ? sim_device_nic_write(nic, memory, bytes, part)
                   : sim_device_nic_read(nic, bytes, memory, part);
        bytes += part;
        length -= part;
        offset = 0;
    }
}

void buffer_read(const struct nic_buffer *buffer, size_t offset, void *to, size_t length)
{
    in_use = buffer;
    copy(buffer, offset, to, length, false);
    in_use = NULL;
}

void buffer_write(const struct nic_buffer *buffer, size_t offset, const void *from, size_t length)
{
    in_use = buffer;
    copy(buffer, offset, (char *)from, length, true);
    in_use = NULL;
}

/* Fletcher's sums, four words abreast, in the two-word registers that every x86-64 has. */
static uint64_t mix(uint64_t hash, const char *bytes, size_t length)
{
    typedef uint64_t words __attribute__((vector_size(16), aligned(1), may_alias));
    words sum[2] = {0}, weighted[2] = {0}, last[2] = {0};
    size_t whole = length / sizeof last * sizeof last;
#pragma GCC unroll 4
    for (const char *next = bytes; next < bytes + whole; next += sizeof last) {
        weighted[0] += sum[0] += ((const words *)next)[0];
        weighted[1] += sum[1] += ((const words *)next)[1];
    }
    memcpy(last, bytes + whole, length - whole);
    for (size_t i = 0; i < 2; i++) {
        weighted[i] += sum[i] += last[i];
        for (size_t j = 0; j < 2; j++)
            hash = ((hash << 7 | hash >> 57) + sum[i][j]) * 0x9e3779b97f4a7c15 + weighted[i][j];
    }
    return hash;
}

uint64_t buffer_fingerprint(const struct nic_buffer *buffer)
{
    uint64_t hash = 0;
    in_use = buffer;
    for (size_t i = 0; i < buffer->count; i++) {
        const char *bytes = buffer->segments[i].base;
        size_t length = buffer->segments[i].length;
        /* What a GPU sees of its memory also changes as earlier writes reach it. */
        if (!length || sim_is_device(bytes))
            continue;
        if (length <= FULLY_SAMPLED) {
            hash = mix(hash, bytes, length);
            continue;
        }
        for (size_t sample = 0; sample <= SAMPLES; sample++)
            hash = mix(hash, bytes + (length - 64) * sample / SAMPLES, 64);
    }
    in_use = NULL;
    return hash;
}
