/* Accepts or refuses a data transfer call. */
#include "sim/provider/av.h"
#include "sim/provider/operation.h"

#include <stdlib.h>
#include <sys/param.h>

#define WAITS_FOR_TARGET (FI_DELIVERY_COMPLETE | FI_MATCH_COMPLETE | FI_COMMIT_COMPLETE)

static uint64_t needed_caps(const struct request *request)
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

static const char *page_of(const struct request *request)
{
    uint64_t interface = needed_caps(request);
    if (interface == FI_RMA)
        return "fi_rma(3)";
    return interface == FI_TAGGED ? "fi_tagged(3)" : "fi_msg(3)";
}

ssize_t request_refuse(struct endpoint *endpoint, const struct request *request)
{
    rank_state(endpoint->object.site.rank)->counters.refusals++;
    call_idle(&endpoint->object,
              request->kind == FAULT_CALL_RECV ? endpoint->receive_exclusion
                                               : endpoint->transmit_exclusion,
              request->call);
    return -FI_EAGAIN;
}

int request_check(struct endpoint *endpoint, const struct request *request)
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
    if (fault_hit(FAULT_FAIL, site, request->kind))
        return -FI_EIO;
    if (!fault_hit(FAULT_EAGAIN, site, request->kind))
        return 0;
    /* Nothing will arrive to announce that a retry can succeed. */
    sim_wake(site.rank);
    return (int)request_refuse(endpoint, request);
}

static int check_length(const struct endpoint *endpoint, const struct request *request,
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
    if (length > most)
        return misuse(rank, FI_EMSGSIZE, request->call, page_of(request),
                      "%zu bytes, and the largest on this endpoint is %zu", length, most);
    if (is_rma && request->remote.len != length)
        return misuse(rank, FI_EINVAL, request->call, page_of(request),
                      "%zu local bytes, but %zu remote ones", length, request->remote.len);
    return 0;
}

static enum buffer_use use_of(const struct request *request)
{
    if (request->kind == FAULT_CALL_READ)
        return BUFFER_READ_INTO;
    if (request->flags & FI_INJECT)
        return BUFFER_COPIED;
    return request->kind == FAULT_CALL_WRITE ? BUFFER_WRITTEN_OUT : BUFFER_SENT;
}

static bool has_room(const struct endpoint *endpoint)
{
    const struct fault *small = fault_state(FAULT_SMALL_QUEUE, endpoint->object.site);
    return endpoint->transmit_used <
           MIN(endpoint->transmit_depth, small ? small->amount : SIZE_MAX);
}

static void apply_faults(struct operation *operation)
{
    struct fault_site site = operation->link->from->object.site;
    const struct fault *fault = fault_hit(FAULT_DELAY, site, operation->kind);
    if (fault)
        operation->delay = fault->amount;
    if (fault_hit(FAULT_LOSE, site, operation->kind))
        operation->fate = FATE_VANISHES;
    /* An error does not say whether the bytes arrived: the acknowledgement may be what was lost. */
    fault = fault_hit(FAULT_ERROR, site, operation->kind);
    if (fault)
        operation->fate = fault_random(fault, 2) ? FATE_FAILS : FATE_ARRIVES_BUT_FAILS;
    if (operation->kind == FAULT_CALL_SEND && !operation->hidden &&
        fault_state(FAULT_RENDEZVOUS, site))
        operation->late_ack = true;
}

static bool is_hidden(const struct endpoint *endpoint, const struct request *request)
{
    return request->silent || (endpoint->transmit_selective && !(request->flags & FI_COMPLETION)) ||
           (endpoint->profile->mode & FI_CONTEXT2 && request->flags & FI_INJECT &&
            !request->message.context);
}

static struct operation *operation_new(struct link *link, const struct request *request,
                                       const struct buffer *local)
{
    const struct profile *profile = link->from->profile;
    uint64_t waits = WAITS_FOR_TARGET | (profile->id == PROFILE_TCP ? FI_TRANSMIT_COMPLETE : 0);
    struct operation *operation = sim_resize(NULL, sizeof *operation);
    *operation = (struct operation){
        .link = link,
        .kind = request->kind,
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

static void launch(struct operation *operation)
{
    struct endpoint *endpoint = operation->link->from;
    struct provider_counters *counters = &rank_state(endpoint->object.site.rank)->counters;
    if (operation->kind == FAULT_CALL_READ) {
        operation_record(operation, "read posted", false);
    } else {
        operation_record(
            operation, operation->kind == FAULT_CALL_SEND ? "send posted" : "write posted", false);
        if (operation->flags & FI_INJECT)
            operation_copy(operation);
        else
            operation->fingerprint = buffer_fingerprint(&operation->local);
    }
    counters->messages++;
    counters->nic_bytes[endpoint->address.nic->index] += operation->length;
    endpoint->transmit_used++;
    TAILQ_INSERT_TAIL(&endpoint->outstanding, operation, outstanding_entry);
    apply_faults(operation);
    faults_step();
    sim_wake(endpoint->object.site.rank);
    endpoint->carrier->start(operation);
}

ssize_t operation_post(struct endpoint *endpoint, const struct request *request)
{
    call_enter(&endpoint->object, endpoint->transmit_exclusion, request->call,
               (sim_time)(sim_config()->platform.message_overhead_us * SIM_US));
    struct buffer local;
    int status = request_check(endpoint, request);
    if (!status)
        status = buffer_borrow(&local, endpoint->domain, request->call, &request->message,
                               use_of(request));
    if (!status)
        status = check_length(endpoint, request, local.length);
    if (status)
        return status;
    struct endpoint *peer = av_peer(endpoint->av, request->message.addr, request->call);
    if (!peer)
        return -FI_EINVAL;
    struct link *link = endpoint_link(endpoint, peer);
    if (!endpoint->carrier->admit(link, request->kind != FAULT_CALL_SEND) || !has_room(endpoint))
        return request_refuse(endpoint, request);

    struct operation *operation = operation_new(link, request, &local);
    if (!operation->hidden)
        status =
            context_borrow(&operation->context, endpoint, request->call, request->message.context);
    if (status)
        free(operation);
    else
        launch(operation);
    return status;
}
