#include "sim/provider/buffer.h"

#include "sim/gpu/memory.h"

#include <sys/param.h>

enum {
    FULLY_SAMPLED = 8192,
    SAMPLES = 64
};

static int check_bounds(const struct segment *segment, const char *call)
{
    const struct region *region = segment->region;
    if (range_within((uintptr_t)segment->base, segment->length, (uintptr_t)region->base,
                     region->length))
        return 0;
    char text[BOUNDS_TEXT_MAX];
    return misuse(sim_rank(), FI_EINVAL, call, "fi_mr(3)", "%s that the descriptor registers",
                  region_overrun(region, (uintptr_t)segment->base - (uintptr_t)region->base,
                                 segment->length, text));
}

static int check_descriptor(struct segment *segment, const struct domain *domain, const char *call,
                            const void *descriptor, enum buffer_use use)
{
    const struct region *region = segment->region = region_of_descriptor(descriptor);
    const char *fault = NULL;
    if (!region)
        fault = "did not come from fi_mr_desc";
    else if (region->object.closed)
        fault = "belongs to a closed registration";
    else if (region->domain != domain)
        fault = "belongs to another domain";
    /* The hardware has one right for all local writing, and needs none for local reading. */
    else if (use >= BUFFER_RECEIVED && !(region->access & (FI_RECV | FI_READ | FI_REMOTE_WRITE)))
        fault = use == BUFFER_RECEIVED ? "lacks FI_RECV access" : "lacks FI_READ access";
    if (fault)
        return misuse(sim_rank(), FI_EINVAL, call, "fi_mr(3)", "the descriptor %s", fault);
    return check_bounds(segment, call);
}

static int check_segment(struct segment *segment, const struct domain *domain, const char *call,
                         const void *descriptor, enum buffer_use use)
{
    bool is_rma = use == BUFFER_WRITTEN_OUT || use == BUFFER_READ_INTO;
    if (!segment->length && !(is_rma && descriptor))
        return 0;
    if (segment->length && !segment->base)
        return misuse(sim_rank(), FI_EINVAL, call, "fi_msg(3)", "the buffer is null");
    bool on_device = segment->length && sim_is_device(segment->base);
    if (on_device && !(domain->caps & FI_HMEM))
        return misuse(sim_rank(), FI_EINVAL, call, "fi_getinfo(3)",
                      "the buffer is device memory, and the domain lacks FI_HMEM");
    if (domain->profile->id == PROFILE_TCP || (use == BUFFER_COPIED && !on_device))
        return 0;
    if (descriptor)
        return check_descriptor(segment, domain, call, descriptor, use);
    if (!on_device && !(domain->mr_mode & FI_MR_LOCAL))
        return 0;
    int status = misuse(sim_rank(), FI_EINVAL, call, "fi_mr(3)",
                        "no descriptor for %zu bytes, which %s requires", segment->length,
                        on_device ? "FI_MR_HMEM" : "FI_MR_LOCAL");
    /* efa copies such host memory through buffers of its own. */
    return domain->profile->id == PROFILE_EFA && !on_device ? 0 : status;
}

int buffer_borrow(struct buffer *buffer, const struct domain *domain, const char *call,
                  const struct fi_msg_tagged *message, enum buffer_use use)
{
    if (message->iov_count > domain->profile->iov_limit)
        return misuse(sim_rank(), FI_EINVAL, call, "fi_endpoint(3)",
                      "%zu buffers, and iov_limit is %zu", message->iov_count,
                      domain->profile->iov_limit);
    buffer->count = message->iov_count;
    buffer->length = 0;
    for (size_t i = 0; i < buffer->count; i++) {
        struct segment *segment = &buffer->segments[i];
        *segment =
            (struct segment){message->msg_iov[i].iov_base, message->msg_iov[i].iov_len, NULL};
        int status =
            check_segment(segment, domain, call, message->desc ? message->desc[i] : NULL, use);
        if (status)
            return status;
        buffer->length += segment->length;
    }
    return 0;
}

bool buffer_registered(const struct buffer *buffer)
{
    for (size_t i = 0; i < buffer->count; i++)
        if (buffer->segments[i].region && buffer->segments[i].region->object.closed)
            return false;
    return true;
}

/* A registration outlives cudaFree, and then reaches the old pages, not the address's new ones. */
static bool device_reachable(const struct segment *segment, const char *call)
{
    const struct sim_allocation *allocation = sim_device_find(segment->base, segment->length);
    if (allocation && allocation->id == segment->region->allocation)
        return true;
    misuse(segment->region->object.site.rank, 0, call, "fi_mr(3)",
           "the device memory was freed after it was registered, which FI_MR_ALLOCATED forbids");
    return false;
}

static void copy(const struct buffer *buffer, size_t offset, char *bytes, size_t length,
                 bool writes, const char *call)
{
    for (const struct segment *segment = buffer->segments; length; segment++) {
        if (offset >= segment->length) {
            offset -= segment->length;
            continue;
        }
        char *memory = segment->base + offset;
        size_t part = MIN(length, segment->length - offset);
        if (!sim_is_device(memory))
            memcpy(writes ? memory : bytes, writes ? bytes : memory, part);
        else if (device_reachable(segment, call))
            writes ? sim_device_nic_write(memory, bytes, part)
                   : sim_device_nic_read(bytes, memory, part);
        bytes += part;
        length -= part;
        offset = 0;
    }
}

void buffer_read(const struct buffer *buffer, size_t offset, void *to, size_t length,
                 const char *call)
{
    copy(buffer, offset, to, length, false, call);
}

void buffer_write(const struct buffer *buffer, size_t offset, const void *from, size_t length,
                  const char *call)
{
    copy(buffer, offset, (char *)from, length, true, call);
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

uint64_t buffer_fingerprint(const struct buffer *buffer)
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
