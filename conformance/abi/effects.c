#include "conformance/abi/effects.h"

#include "conformance/runner/finding.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    MOST_NICS = 64,
    MOST_READS = 64,
    MOST_OBJECTS = 8,
    CONTROL_SHARE = 64 /* a NIC with less than this part of the bytes carried no payload */
};

struct registered_range {
    const char *start, *end;
    bool on_gpu, by_dmabuf, open;
};

static struct {
    bool on;
    uint64_t sent[MOST_NICS], received[MOST_NICS];
    const char *gpu_reads[MOST_READS];
    int gpu_read_count;
    bool flushed_by_cuda;
    uint64_t importing_call; /* the last that was given a DMA-BUF, which may have failed */
    struct registered_range *ranges;
    size_t range_count;
    struct {
        const char *object;
        bool *freed;
    } objects[MOST_OBJECTS];
} seen;

/* Numbers the ranks' calls to the fabric. */
static uint64_t present_call(void)
{
    uint64_t calls = 0;
    rank_counter(rank_current(), "provider_calls", &calls);
    return 2 * calls + rank_index(rank_current());
}

static void note_registration(const struct sim_effect *effect)
{
    struct registered_range *more = reallocarray(seen.ranges, seen.range_count + 1, sizeof *more);
    if (!more)
        return;
    seen.ranges = more;
    more[seen.range_count++] =
        (struct registered_range){effect->address, effect->address + effect->length, effect->on_gpu,
                                  seen.importing_call == present_call(), true};
}

static void note_deregistration(const struct sim_effect *effect)
{
    for (struct registered_range *range = seen.ranges + seen.range_count; range-- > seen.ranges;)
        if (range->open && range->start == effect->address &&
            range->end == effect->address + effect->length) {
            range->open = false;
            return;
        }
}

static void note(const struct sim_effect *effect)
{
    switch (effect->kind) {
    case SIM_REGISTERED:
        note_registration(effect);
        break;
    case SIM_DEREGISTERED:
        note_deregistration(effect);
        break;
    case SIM_DMABUF_IMPORTED:
        seen.importing_call = present_call();
        break;
    case SIM_NIC_READ:
        if (effect->on_gpu && seen.gpu_read_count < MOST_READS)
            seen.gpu_reads[seen.gpu_read_count++] = effect->address;
        break;
    case SIM_CARRIED:
        seen.sent[effect->from_nic % MOST_NICS] += effect->rank == 0 ? effect->length : 0;
        seen.received[effect->to_nic % MOST_NICS] += effect->rank == 0 ? effect->length : 0;
        break;
    case SIM_GPU_FLUSHED:
        seen.flushed_by_cuda = true;
        break;
    case SIM_FREED:
        for (int i = 0; i < MOST_OBJECTS; i++)
            if (seen.objects[i].object &&
                (uintptr_t)seen.objects[i].object - (uintptr_t)effect->address < effect->length)
                *seen.objects[i].freed = true;
        break;
    }
}

void effects_watch(struct rank *rank)
{
    seen.on = rank_watch_effects(rank, note);
}

void effects_forget_traffic(void)
{
    memset(seen.sent, 0, sizeof seen.sent);
    memset(seen.received, 0, sizeof seen.received);
    seen.gpu_read_count = 0;
    seen.flushed_by_cuda = false;
}

uint64_t effects_bytes_sent(void)
{
    uint64_t total = 0;
    for (int nic = 0; nic < MOST_NICS; nic++)
        total += seen.sent[nic];
    return total;
}

struct phrase effects_nics(bool receiving)
{
    const uint64_t *bytes = receiving ? seen.received : seen.sent;
    uint64_t least = effects_bytes_sent() / CONTROL_SHARE + 1;
    struct phrase list = {""};
    for (int first = 0, end; first < MOST_NICS; first = end + 1) {
        for (end = first; end < MOST_NICS && bytes[end] >= least;)
            end++;
        if (end > first)
            APPEND(list.text, "%s%d%s", *list.text ? "," : "", first,
                   end - first > 1 ? phrase("-%d", end - 1).text : "");
    }
    return *list.text ? list : phrase(seen.on ? "none" : "ok");
}

static bool lies_in(const char *address, const struct script_buffer *buffer)
{
    return (uintptr_t)address - (uintptr_t)buffer->data < buffer->size;
}

struct phrase effects_flush(int count, const struct script_buffer *buffers)
{
    struct phrase read = {""};
    int placed = 0;
    for (int i = 0; i < count; i++) {
        int before = placed;
        for (int j = 0; j < seen.gpu_read_count; j++)
            placed += lies_in(seen.gpu_reads[j], &buffers[i]);
        if (placed > before)
            APPEND(read.text, "%s%s", *read.text ? "+" : "",
                   count > 1 ? phrase("%d", i).text : "it");
    }
    if (placed < seen.gpu_read_count)
        APPEND(read.text, "%sother", *read.text ? "+" : "");
    if (*read.text)
        return phrase("reads %s", read.text);
    return phrase(seen.flushed_by_cuda ? "asks CUDA" : seen.on ? "nothing" : "ok");
}

static intptr_t page_of(const char *address)
{
    return (intptr_t)((uintptr_t)address / SCRIPT_PAGE);
}

static bool overlaps(const struct registered_range *range, const struct script_buffer *buffer)
{
    return range->start < buffer->data + buffer->size && range->end > buffer->data;
}

struct phrase effects_registered(const struct script_buffer *buffer)
{
    struct registered_range all = {0};
    for (size_t i = 0; i < seen.range_count; i++) {
        const struct registered_range *range = &seen.ranges[i];
        if (!overlaps(range, buffer))
            continue;
        all.start = all.start ? MIN(all.start, range->start) : range->start;
        all.end = MAX(all.end, range->end);
        all.on_gpu |= range->on_gpu;
        all.by_dmabuf |= range->by_dmabuf;
    }
    if (!all.start)
        return phrase(seen.on ? "nothing" : "ok");
    intptr_t before = page_of(all.start) - page_of(buffer->data);
    intptr_t after = page_of(all.end - 1) - page_of(buffer->data + buffer->size - 1);
    const char *kind = all.by_dmabuf ? "DMA-BUF" : all.on_gpu ? "GPU" : "host";
    if (!before && !after)
        return phrase("%s", kind);
    return phrase("%s, off by %+td and %+td pages", kind, before, after);
}

bool effects_still_registered(const struct script_buffer *buffer)
{
    for (size_t i = 0; i < seen.range_count; i++)
        if (seen.ranges[i].open && overlaps(&seen.ranges[i], buffer))
            return true;
    return false;
}

void effects_watch_object(const void *object, bool *freed)
{
    for (int i = 0; i < MOST_OBJECTS; i++)
        if (seen.objects[i].freed == (object ? NULL : freed)) {
            seen.objects[i].object = object;
            seen.objects[i].freed = object ? freed : NULL;
            return;
        }
}
