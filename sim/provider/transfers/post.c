/* Accepts or refuses a data transfer call. */
#include "sim/provider/objects/av.h"
#include "sim/provider/transfers/operation.h"

#include <stdlib.h>

#define WAITS_FOR_TARGET (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_COMMIT_COMPLETE)

static uint64_t needed_caps(const struct transfer_call *request)
{
    uint64_t interface = request->flags & FI_TAGGED ? FI_TAGGED : FI_MSG;
    switch (request->kind) {
    case FAULT_CALL_SEND:
    case FAULT_CALL_RECV:
        return interface;
    default:
        return FI_RMA;
    }
}

static const char *page_of(const struct transfer_call *request)
{
    uint64_t interface = needed_caps(request);
    if (interface == FI_RMA)
        return "fi_rma(3)";
    return interface == FI_TAGGED ? "fi_tagged(3)" : "fi_msg(3)";
}

ssize_t request_refuse(struct fake_endpoint *endpoint, const struct transfer_call *request)
{
    counters_of(endpoint->object.site.rank)->refusals++;
    call_idle(&endpoint->object,
              request->kind == FAULT_CALL_RECV ? endpoint->receive_exclusion
                                               : endpoint->transmit_exclusion,
              request->call);
    return -FI_EAGAIN;
}

static int check_on_cxi(const struct fake_endpoint *endpoint, const struct transfer_call *request)
{
    int rank = endpoint->object.site.rank;
    uint64_t ignored = request->kind == FAULT_CALL_RECV ? request->message.ignore : 0;
    if (request->flags & FI_TAGGED && (request->message.tag | ignored) >> CXI_TAG_BITS)
        return misuse(rank, FI_EINVAL, request->call, "fi_endpoint(3)",
                      "the tag or its mask has bits outside mem_tag_format's %d", CXI_TAG_BITS);
    if (request->kind != FAULT_CALL_WRITE || !(request->flags & FI_REMOTE_CQ_DATA))
        return 0;
    const char *enabled = getenv("FI_CXI_ENABLE_WRITEDATA");
    if (enabled && *enabled && strchr("1yYtT", *enabled) &&
        endpoint->domain->mr_mode & FI_MR_PROV_KEY)
        return 0;
    return misuse(rank, FI_ENOSYS, request->call, "fi_cxi(7)",
                  "a write with completion data needs FI_CXI_ENABLE_WRITEDATA and FI_MR_PROV_KEY");
}

int request_check(struct fake_endpoint *endpoint, const struct transfer_call *request)
{
    struct fault_site site = endpoint->object.site;
    bool receives = request->kind == FAULT_CALL_RECV;
    if (!endpoint->enabled)
        return misuse(site.rank, FI_EOPBADSTATE, request->call, "fi_endpoint(3)",
                      "the endpoint has not been enabled");
    if (!(endpoint->caps & needed_caps(request)) ||
        !(receives ? endpoint->receive_cq : endpoint->transmit_cq))
        return misuse(site.rank, FI_EOPNOTSUPP, request->call, "fi_getinfo(3)",
                      "the endpoint's capabilities do not include this operation");
    if (request->flags & (FI_PEEK | FI_CLAIM | FI_FENCE | FI_TRIGGER))
        unsupported("FI_PEEK, FI_CLAIM, FI_FENCE and FI_TRIGGER");
    int status = endpoint->profile->id == PROFILE_CXI ? check_on_cxi(endpoint, request) : 0;
    if (status)
        return status;
    if (fault_state(FAULT_NIC_GONE, site))
        return -FI_ENODEV;
    if (fault_hit(FAULT_FAIL, site, request->kind))
        return -FI_EIO;
    if (!fault_hit(FAULT_EAGAIN, site, request->kind))
        return 0;
    /* Nothing will arrive to announce that a retry can succeed, unless it waits for more than this.
     */
    if (receives || !endpoint->was_refused)
        sim_wake(site.rank);
    return (int)request_refuse(endpoint, request);
}

static int check_length(const struct fake_endpoint *endpoint, const struct transfer_call *request,
                        size_t length)
{
    const struct limits *limits = &endpoint->limits;
    bool is_rma = request->kind != FAULT_CALL_SEND;
    size_t inject = is_rma ? limits->inject_rma : limits->inject;
    size_t most = is_rma ? limits->rma : limits->message;
    int rank = endpoint->object.site.rank;
    if (request->flags & FI_INJECT && !inject)
        return misuse(rank, FI_ENOSYS, request->call, "fi_efa(7)", "%s cannot inject this",
                      endpoint->profile->name);
    if (request->flags & FI_INJECT && length > inject)
        return misuse(rank, FI_EMSGSIZE, request->call, page_of(request),
                      "%zu bytes, and the inject size is %zu", length, inject);
    size_t device_most = is_rma ? endpoint->profile->limits.rma : endpoint->profile->limits.message;
    if (length > most && length <= device_most)
        misuse(rank, 0, request->call, "fi_endpoint(3)",
               "%zu bytes pass the limit of %zu that fi_setopt set; the real efa-direct sends them "
               "all the same, and so does this run",
               length, most);
    else if (length > most)
        return misuse(rank, FI_EMSGSIZE, request->call, page_of(request),
                      "%zu bytes, and the largest on this endpoint is %zu", length, most);
    if (is_rma && request->remote.len != length)
        return misuse(rank, FI_EINVAL, request->call, page_of(request),
                      "%zu local bytes, but %zu remote ones", length, request->remote.len);
    return 0;
}

static enum buffer_use use_of(const struct transfer_call *request)
{
    if (request->kind == FAULT_CALL_READ)
        return BUFFER_READ_INTO;
    if (request->flags & FI_INJECT)
        return BUFFER_COPIED;
    return request->kind == FAULT_CALL_WRITE ? BUFFER_WRITTEN_OUT : BUFFER_SENT;
}

static bool is_hidden(const struct fake_endpoint *endpoint, const struct transfer_call *request)
{
    return request->silent || (endpoint->transmit_selective && !(request->flags & FI_COMPLETION)) ||
           (endpoint->profile->mode & FI_CONTEXT2 && request->flags & FI_INJECT &&
            !request->message.context);
}

static struct fake_operation *operation_new(struct peer_link *link,
                                            const struct transfer_call *request,
                                            const struct nic_buffer *local)
{
    const struct fake_profile *profile = link->from->profile;
    uint64_t waits = WAITS_FOR_TARGET | (profile->id == PROFILE_TCP ? FI_TRANSMIT_COMPLETE : 0);
    struct fake_operation *operation = sim_resize(NULL, sizeof *operation);
    *operation = (struct fake_operation){
        .link = link,
        .work = {request->kind, link->from->object.site},
        .flags = request->flags,
        .tag = request->message.tag,
        .length = local->length,
        .context = {.storage = request->message.context, .call = request->call},
        .hidden = is_hidden(link->from, request),
        .late_ack = request->flags & waits && !request->silent,
        .state = "is on its way",
        .local = *local,
        .remote_range = request->remote,
        .references = 1,
    };
    if (request->flags & FI_REMOTE_CQ_DATA)
        operation->data = request->message.data & UINT64_MAX >> (64 - 8 * profile->cq_data_size);
    return operation;
}

/* Completion data counts as the first bytes. */
static void garble(struct fake_operation *operation, size_t byte)
{
    size_t of_data =
        operation->flags & FI_REMOTE_CQ_DATA ? operation->link->from->profile->cq_data_size : 0;
    if (byte < of_data) {
        operation->data ^= (uint64_t)UINT8_MAX << 8 * byte;
    } else if (byte - of_data < operation->length) {
        if (!operation->copy)
            operation_copy(operation);
        operation->copy[byte - of_data] ^= (char)UINT8_MAX;
    }
}

static void launch(struct fake_operation *operation)
{
    struct fake_endpoint *endpoint = operation->link->from;
    if (operation->work.kind == FAULT_CALL_READ) {
        operation_record(operation, "read posted", false);
    } else {
        operation_record(operation,
                         operation->work.kind == FAULT_CALL_SEND ? "send posted" : "write posted",
                         false);
        if (operation->flags & FI_INJECT)
            operation_copy(operation);
        else
            operation->fingerprint = buffer_fingerprint(&operation->local);
        const struct fault *fault =
            fault_hit(FAULT_GARBLE, operation->work.site, operation->work.kind);
        if (fault)
            garble(operation, fault->amount);
    }
    endpoint->transmit_used++;
    TAILQ_INSERT_TAIL(&endpoint->outstanding, operation, outstanding_entry);
    work_accept(&operation->work, endpoint->address.nic, operation->length);
    if (operation->work.kind == FAULT_CALL_SEND && !operation->hidden &&
        fault_state(FAULT_RENDEZVOUS, endpoint->object.site))
        operation->late_ack = true;
    faults_step();
    sim_wake(endpoint->object.site.rank);
    endpoint->carrier->start(operation);
}

ssize_t operation_post(struct fake_endpoint *endpoint, const struct transfer_call *request)
{
    call_enter(&endpoint->object, endpoint->transmit_exclusion, request->call,
               (sim_time)(sim_config()->platform.message_overhead_us * SIM_US));
    struct nic_buffer local;
    int status = request_check(endpoint, request);
    if (!status)
        status = buffer_borrow(&local, endpoint->domain, request->call, &request->message,
                               use_of(request));
    if (!status)
        status = check_length(endpoint, request, local.length);
    if (status)
        return status;
    struct fake_endpoint *peer = av_peer(endpoint->av, request->message.addr, request->call);
    if (!peer)
        return -FI_EINVAL;
    struct peer_link *link = endpoint_link(endpoint, peer);
    endpoint->was_refused = !endpoint->carrier->admit(link, request->kind != FAULT_CALL_SEND) ||
                            endpoint->transmit_used >=
                                work_queue_depth(endpoint->object.site, endpoint->transmit_depth);
    if (endpoint->was_refused)
        return request_refuse(endpoint, request);

    struct fake_operation *operation = operation_new(link, request, &local);
    if (!operation->hidden)
        status =
            context_borrow(&operation->context, endpoint, request->call, request->message.context);
    if (status)
        free(operation);
    else
        launch(operation);
    return status;
}
