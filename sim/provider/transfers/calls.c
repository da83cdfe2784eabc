/* The many forms of fi_msg(3), fi_tagged(3) and fi_rma(3), each turned into one struct
 * transfer_call. */
#include "sim/provider/transfers/receive.h"

#define ONE_BUFFER(buffer, length, descriptor)                                                     \
    .msg_iov = &(struct iovec){(void *)(buffer), length}, .desc = &(void *){descriptor},           \
    .iov_count = 1
#define MESSAGE(...) ((struct fi_msg_tagged){__VA_ARGS__})
#define UNTAGGED(message)                                                                          \
    MESSAGE((message)->msg_iov, (message)->desc, (message)->iov_count, (message)->addr,            \
            .context = (message)->context, .data = (message)->data)

/* How a call comes by its flags: given, the endpoint's defaults, or as an inject. */
enum form {
    GIVEN,
    DEFAULTS,
    INJECTED
};

static ssize_t receive(struct fid_ep *fid, const char *call, enum form form, uint64_t flags,
                       struct fi_msg_tagged message)
{
    struct fake_endpoint *endpoint = (struct fake_endpoint *)fid;
    if (form == DEFAULTS)
        flags |= endpoint->receive_flags;
    return receive_post(endpoint,
                        &(struct transfer_call){call, FAULT_CALL_RECV, flags, .message = message});
}

static ssize_t transmit(struct fid_ep *fid, enum form form, struct transfer_call *request)
{
    struct fake_endpoint *endpoint = (struct fake_endpoint *)fid;
    if (form == DEFAULTS)
        request->flags |= endpoint->transmit_flags;
    if (form == INJECTED)
        request->flags |= FI_INJECT;
    if (request->kind == FAULT_CALL_READ)
        request->flags &= ~(FI_INJECT | FI_REMOTE_CQ_DATA);
    request->silent = form == INJECTED;
    return operation_post(endpoint, request);
}

static ssize_t post_send(struct fid_ep *fid, const char *call, enum form form, uint64_t flags,
                         struct fi_msg_tagged message)
{
    return transmit(fid, form,
                    &(struct transfer_call){call, FAULT_CALL_SEND, flags, .message = message});
}

static ssize_t post_rma(struct fid_ep *fid, const char *call, enum fault_call kind, enum form form,
                        uint64_t flags, struct fi_msg_tagged message, uint64_t address,
                        uint64_t key)
{
    struct transfer_call request = {call, kind, flags, .message = message,
                                    .remote = {address, 0, key}};
    for (size_t i = 0; i < message.iov_count; i++)
        request.remote.len += message.msg_iov[i].iov_len;
    return transmit(fid, form, &request);
}

static ssize_t post_rma_message(struct fid_ep *fid, const char *call, enum fault_call kind,
                                const struct fi_msg_rma *message, uint64_t flags)
{
    if (message->rma_iov_count != 1)
        return misuse(sim_rank(), FI_EINVAL, call, "fi_endpoint(3)",
                      "%zu remote ranges, and rma_iov_limit is 1", message->rma_iov_count);
    return transmit(fid, GIVEN,
                    &(struct transfer_call){call, kind, flags & ~FI_TAGGED,
                                            .message = UNTAGGED(message),
                                            .remote = *message->rma_iov});
}

static ssize_t msg_recv(struct fid_ep *fid, void *buffer, size_t length, void *descriptor,
                        fi_addr_t source, void *context)
{
    return receive(fid, "fi_recv", DEFAULTS, 0,
                   MESSAGE(ONE_BUFFER(buffer, length, descriptor), source, .context = context));
}

static ssize_t msg_recvv(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
                         size_t count, fi_addr_t source, void *context)
{
    return receive(fid, "fi_recvv", DEFAULTS, 0,
                   MESSAGE(iov, descriptors, count, source, .context = context));
}

static ssize_t msg_recvmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
    return receive(fid, "fi_recvmsg", GIVEN, flags & ~FI_TAGGED, UNTAGGED(message));
}

static ssize_t msg_send(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                        fi_addr_t peer, void *context)
{
    return post_send(fid, "fi_send", DEFAULTS, 0,
                     MESSAGE(ONE_BUFFER(buffer, length, descriptor), peer, .context = context));
}

static ssize_t msg_sendv(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
                         size_t count, fi_addr_t peer, void *context)
{
    return post_send(fid, "fi_sendv", DEFAULTS, 0,
                     MESSAGE(iov, descriptors, count, peer, .context = context));
}

static ssize_t msg_sendmsg(struct fid_ep *fid, const struct fi_msg *message, uint64_t flags)
{
    return post_send(fid, "fi_sendmsg", GIVEN, flags & ~FI_TAGGED, UNTAGGED(message));
}

static ssize_t msg_inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t peer)
{
    return post_send(fid, "fi_inject", INJECTED, 0,
                     MESSAGE(ONE_BUFFER(buffer, length, NULL), .addr = peer));
}

static ssize_t msg_senddata(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                            uint64_t data, fi_addr_t peer, void *context)
{
    return post_send(
        fid, "fi_senddata", DEFAULTS, FI_REMOTE_CQ_DATA,
        MESSAGE(ONE_BUFFER(buffer, length, descriptor), peer, .context = context, data));
}

static ssize_t msg_injectdata(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                              fi_addr_t peer)
{
    return post_send(fid, "fi_injectdata", INJECTED, FI_REMOTE_CQ_DATA,
                     MESSAGE(ONE_BUFFER(buffer, length, NULL), peer, .data = data));
}

struct fi_ops_msg message_ops = {sizeof message_ops, msg_recv,      msg_recvv,   msg_recvmsg,
                                 msg_send,           msg_sendv,     msg_sendmsg, msg_inject,
                                 msg_senddata,       msg_injectdata};

static ssize_t tag_recv(struct fid_ep *fid, void *buffer, size_t length, void *descriptor,
                        fi_addr_t source, uint64_t tag, uint64_t ignore, void *context)
{
    return receive(fid, "fi_trecv", DEFAULTS, FI_TAGGED,
                   MESSAGE(ONE_BUFFER(buffer, length, descriptor), source, tag, ignore, context));
}

static ssize_t tag_recvv(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
                         size_t count, fi_addr_t source, uint64_t tag, uint64_t ignore,
                         void *context)
{
    return receive(fid, "fi_trecvv", DEFAULTS, FI_TAGGED,
                   MESSAGE(iov, descriptors, count, source, tag, ignore, .context = context));
}

static ssize_t tag_recvmsg(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags)
{
    return receive(fid, "fi_trecvmsg", GIVEN, flags | FI_TAGGED, *message);
}

static ssize_t tag_send(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                        fi_addr_t peer, uint64_t tag, void *context)
{
    return post_send(
        fid, "fi_tsend", DEFAULTS, FI_TAGGED,
        MESSAGE(ONE_BUFFER(buffer, length, descriptor), peer, tag, .context = context));
}

static ssize_t tag_sendv(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
                         size_t count, fi_addr_t peer, uint64_t tag, void *context)
{
    return post_send(fid, "fi_tsendv", DEFAULTS, FI_TAGGED,
                     MESSAGE(iov, descriptors, count, peer, tag, .context = context));
}

static ssize_t tag_sendmsg(struct fid_ep *fid, const struct fi_msg_tagged *message, uint64_t flags)
{
    return post_send(fid, "fi_tsendmsg", GIVEN, flags | FI_TAGGED, *message);
}

static ssize_t tag_inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t peer,
                          uint64_t tag)
{
    return post_send(fid, "fi_tinject", INJECTED, FI_TAGGED,
                     MESSAGE(ONE_BUFFER(buffer, length, NULL), peer, .tag = tag));
}

static ssize_t tag_senddata(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                            uint64_t data, fi_addr_t peer, uint64_t tag, void *context)
{
    return post_send(
        fid, "fi_tsenddata", DEFAULTS, FI_TAGGED | FI_REMOTE_CQ_DATA,
        MESSAGE(ONE_BUFFER(buffer, length, descriptor), peer, tag, .context = context, data));
}

static ssize_t tag_injectdata(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                              fi_addr_t peer, uint64_t tag)
{
    return post_send(fid, "fi_tinjectdata", INJECTED, FI_TAGGED | FI_REMOTE_CQ_DATA,
                     MESSAGE(ONE_BUFFER(buffer, length, NULL), peer, tag, .data = data));
}

struct fi_ops_tagged tagged_ops = {sizeof tagged_ops, tag_recv,      tag_recvv,   tag_recvmsg,
                                   tag_send,          tag_sendv,     tag_sendmsg, tag_inject,
                                   tag_senddata,      tag_injectdata};

static ssize_t rma_read(struct fid_ep *fid, void *buffer, size_t length, void *descriptor,
                        fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
    return post_rma(fid, "fi_read", FAULT_CALL_READ, DEFAULTS, 0,
                    MESSAGE(ONE_BUFFER(buffer, length, descriptor), peer, .context = context),
                    address, key);
}

static ssize_t rma_readv(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
                         size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
                         void *context)
{
    return post_rma(fid, "fi_readv", FAULT_CALL_READ, DEFAULTS, 0,
                    MESSAGE(iov, descriptors, count, peer, .context = context), address, key);
}

static ssize_t rma_readmsg(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
    return post_rma_message(fid, "fi_readmsg", FAULT_CALL_READ, message, flags);
}

static ssize_t rma_write(struct fid_ep *fid, const void *buffer, size_t length, void *descriptor,
                         fi_addr_t peer, uint64_t address, uint64_t key, void *context)
{
    return post_rma(fid, "fi_write", FAULT_CALL_WRITE, DEFAULTS, 0,
                    MESSAGE(ONE_BUFFER(buffer, length, descriptor), peer, .context = context),
                    address, key);
}

static ssize_t rma_writev(struct fid_ep *fid, const struct iovec *iov, void **descriptors,
                          size_t count, fi_addr_t peer, uint64_t address, uint64_t key,
                          void *context)
{
    return post_rma(fid, "fi_writev", FAULT_CALL_WRITE, DEFAULTS, 0,
                    MESSAGE(iov, descriptors, count, peer, .context = context), address, key);
}

static ssize_t rma_writemsg(struct fid_ep *fid, const struct fi_msg_rma *message, uint64_t flags)
{
    return post_rma_message(fid, "fi_writemsg", FAULT_CALL_WRITE, message, flags);
}

static ssize_t rma_inject(struct fid_ep *fid, const void *buffer, size_t length, fi_addr_t peer,
                          uint64_t address, uint64_t key)
{
    return post_rma(fid, "fi_inject_write", FAULT_CALL_WRITE, INJECTED, 0,
                    MESSAGE(ONE_BUFFER(buffer, length, NULL), .addr = peer), address, key);
}

static ssize_t rma_writedata(struct fid_ep *fid, const void *buffer, size_t length,
                             void *descriptor, uint64_t data, fi_addr_t peer, uint64_t address,
                             uint64_t key, void *context)
{
    return post_rma(fid, "fi_writedata", FAULT_CALL_WRITE, DEFAULTS, FI_REMOTE_CQ_DATA,
                    MESSAGE(ONE_BUFFER(buffer, length, descriptor), peer, .context = context, data),
                    address, key);
}

static ssize_t rma_injectdata(struct fid_ep *fid, const void *buffer, size_t length, uint64_t data,
                              fi_addr_t peer, uint64_t address, uint64_t key)
{
    return post_rma(fid, "fi_inject_writedata", FAULT_CALL_WRITE, INJECTED, FI_REMOTE_CQ_DATA,
                    MESSAGE(ONE_BUFFER(buffer, length, NULL), peer, .data = data), address, key);
}

struct fi_ops_rma rma_ops = {sizeof rma_ops, rma_read,      rma_readv,    rma_readmsg,
                             rma_write,      rma_writev,    rma_writemsg, rma_inject,
                             rma_writedata,  rma_injectdata};
