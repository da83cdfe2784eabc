#include "sim/nic/registration.h"

#include "sim/gpu/memory.h"
#include "sim/nic/counters.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    FULLY_SAMPLED = 8192,
    SAMPLES = 64
};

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
        if (!sim_is_device(memory))
            memcpy(writes ? memory : bytes, writes ? bytes : memory, part);
        else if (device_reachable(segment, buffer->call))
            writes ? sim_device_nic_write(memory, bytes, part)
                   : sim_device_nic_read(bytes, memory, part);
        bytes += part;
        length -= part;
        offset = 0;
    }
}

void buffer_read(const struct nic_buffer *buffer, size_t offset, void *to, size_t length)
{
    copy(buffer, offset, to, length, false);
}

void buffer_write(const struct nic_buffer *buffer, size_t offset, const void *from, size_t length)
{
    copy(buffer, offset, (char *)from, length, true);
}

/* Fletcher's sums, four words abreast. */
static uint64_t mix(uint64_t hash, const char *bytes, size_t length)
{
    typedef uint64_t words __attribute__((vector_size(32)));
    words next, sum = {0}, weighted = {0};
    for (; length >= sizeof next; bytes += sizeof next, length -= sizeof next) {
        memcpy(&next, bytes, sizeof next);
        weighted += sum += next;
    }
    next = (words){0};
    memcpy(&next, bytes, length);
    weighted += sum += next;
    for (size_t i = 0; i < 4; i++)
        hash = ((hash << 7 | hash >> 57) + sum[i]) * 0x9e3779b97f4a7c15 + weighted[i];
    return hash;
}

uint64_t buffer_fingerprint(const struct nic_buffer *buffer)
{
    uint64_t hash = 0;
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
    return hash;
}
