#include "sim/provider/transfers/buffer.h"

#include "sim/gpu/memory.h"

static int check_bounds(const struct nic_segment *segment, const char *call)
{
    const struct nic_registration *region = segment->registration;
    if (range_within((uintptr_t)segment->base, segment->length, (uintptr_t)region->base,
                     region->length))
        return 0;
    char text[BOUNDS_TEXT_MAX];
    return misuse(sim_rank(), FI_EINVAL, call, "fi_mr(3)", "%s that the descriptor registers",
                  registration_overrun(region, (uintptr_t)segment->base - (uintptr_t)region->base,
                                       segment->length, text));
}

static int check_descriptor(struct nic_segment *segment, const struct fake_domain *domain,
                            const char *call, const void *descriptor, enum buffer_use use)
{
    const struct fake_region *region = region_of_descriptor(descriptor);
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
    segment->registration = &region->memory;
    return check_bounds(segment, call);
}

static int check_segment(struct nic_segment *segment, const struct fake_domain *domain,
                         const char *call, const void *descriptor, enum buffer_use use)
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
    /* tcp and cxi ignore descriptors, and find the memory by its address. */
    if (!profile_is_efa(domain->profile) || (use == BUFFER_COPIED && !on_device))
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

int buffer_borrow(struct nic_buffer *buffer, const struct fake_domain *domain, const char *call,
                  const struct fi_msg_tagged *message, enum buffer_use use)
{
    if (message->iov_count > domain->profile->iov_limit)
        return misuse(sim_rank(), FI_EINVAL, call, "fi_endpoint(3)",
                      "%zu buffers, and iov_limit is %zu", message->iov_count,
                      domain->profile->iov_limit);
    buffer->call = call;
    buffer->nic = domain->nic->index;
    buffer->count = message->iov_count;
    buffer->length = 0;
    for (size_t i = 0; i < buffer->count; i++) {
        struct nic_segment *segment = &buffer->segments[i];
        *segment =
            (struct nic_segment){message->msg_iov[i].iov_base, message->msg_iov[i].iov_len, NULL};
        int status =
            check_segment(segment, domain, call, message->desc ? message->desc[i] : NULL, use);
        if (status)
            return status;
        buffer->length += segment->length;
    }
    return 0;
}
