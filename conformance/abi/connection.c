/* The script's connection, its memory and its messages. */
#include "common/payload.h"
#include "conformance/abi/script.h"

#include <string.h>
#include <sys/param.h>

enum {
    WINDOW = 8192, /* of a long message, only so much at each end is written and checked */
    CANARIES = 8
};

void *script_listen(struct script *script, int device, void **listener)
{
    void *handle = rank_alloc(script->rank, RANK_HOST, SCRIPT_HANDLE_BYTES);
    *listener = NULL;
    if (script->sends) {
        rank_receive(script->rank, 1, handle, script->abi->handle_bytes);
    } else {
        script_need(script, "listen",
                    plugin_listen(script->plugin, script->context, device, handle, listener));
        rank_send(script->rank, 0, handle, script->abi->handle_bytes);
    }
    return handle;
}

void script_connect(struct script *script, int sending_device, int receiving_device)
{
    void *handle = script_listen(script, receiving_device, &script->listener);
    ncclNetDeviceHandle_t *offload = NULL, **place = script->no_device_comm ? NULL : &offload;
    script->standing = (struct script_buffer){0};
    rank_waiting(script->rank, script->sends, script->sends ? "connect" : "accept");
    for (script->comm = NULL; !script->comm; rank_idle(script->rank)) {
        if (script->sends)
            script_need(script, "connect",
                        plugin_connect(script->plugin, script->context, sending_device, handle,
                                       &script->comm, place));
        else
            script_need(script, "accept",
                        plugin_accept(script->plugin, script->listener, &script->comm, place));
        if (!script->comm && script->abi->blocking_connect)
            rank_fail(script->rank, script->sends ? "connect" : "accept", "no comm");
    }
    if (offload && script->properties.device_type == NCCL_NET_DEVICE_HOST)
        rank_fail(script->rank, script->sends ? "connect" : "accept", "a device handle is set");
    rank_barrier(script->rank);
}

struct script_buffer script_allocate(struct script *script, enum rank_memory kind, size_t lead,
                                     size_t size)
{
    return (struct script_buffer){kind, (char *)rank_alloc(script->rank, kind, lead + size) + lead,
                                  size};
}

void script_register(struct script *script, struct script_buffer *buffer)
{
    int type = buffer->kind == RANK_DEVICE ? NCCL_PTR_CUDA : NCCL_PTR_HOST;
    script_need(script, "regMr",
                plugin_register(script->plugin, script->comm, buffer->data, buffer->size, type,
                                &buffer->mhandle));
}

void script_deregister(struct script *script, const struct script_buffer *buffer)
{
    rank_barrier(script->rank);
    script_need(script, "deregMr",
                plugin_deregister(script->plugin, script->comm, buffer->mhandle));
}

void script_stand(struct script *script)
{
    if (!script->comm)
        script_connect(script, 0, 0);
    if (script->standing.data)
        return;
    script->standing = script_allocate(script, RANK_HOST, 0, MIB);
    script_register(script, &script->standing);
}

void script_close(struct script *script)
{
    rank_barrier(script->rank);
    if (script->listener)
        script_need(script, "closeListen", plugin_close_listen(script->plugin, script->listener));
    if (script->standing.data)
        script_deregister(script, &script->standing);
    if (script->comm)
        script_need(
            script, "closing",
            (script->sends ? plugin_close_send : plugin_close_recv)(script->plugin, script->comm));
    script->comm = script->listener = NULL;
    script->standing = (struct script_buffer){0};
}

static size_t window_start(const struct script_part *part, int window)
{
    return window && part->size > WINDOW ? part->size - WINDOW : 0;
}

static void write_payload(struct script *script, const struct script_part *part)
{
    char bytes[WINDOW];
    size_t size = MIN(part->size, WINDOW);
    for (int window = 0; window < 2; window++) {
        size_t start = window_start(part, window);
        payload_fill(bytes, size, script->key + part->tag, start);
        rank_write(script->rank, part->buffer->kind, part->buffer->data + part->offset + start,
                   bytes, size);
    }
}

static void check_payload(struct script *script, const struct script_part *part)
{
    char bytes[WINDOW];
    size_t size = MIN(part->size, WINDOW);
    for (int window = 0; window < 2; window++) {
        size_t start = window_start(part, window);
        rank_read(script->rank, part->buffer->kind, bytes,
                  part->buffer->data + part->offset + start, size);
        if (payload_check(bytes, size, script->key + part->tag, start) != size)
            rank_fail(script->rank, "", "wrong bytes");
    }
}

ncclResult_t script_try_send(struct script *script, const struct script_part *part, void **request)
{
    return plugin_isend(script->plugin, script->comm, part->buffer->data + part->offset, part->size,
                        part->tag, part->buffer->mhandle, request);
}

ncclResult_t script_try_receive(struct script *script, int count, const struct script_part *parts,
                                void **request)
{
    void *data[SCRIPT_GROUP], *mhandles[SCRIPT_GROUP];
    size_t sizes[SCRIPT_GROUP];
    int tags[SCRIPT_GROUP];
    for (int i = 0; i < count; i++) {
        data[i] = parts[i].buffer->data + parts[i].offset;
        mhandles[i] = parts[i].buffer->mhandle;
        sizes[i] = parts[i].capacity;
        tags[i] = parts[i].tag;
    }
    return plugin_irecv(script->plugin, script->comm, count, data, sizes, tags, mhandles, request);
}

void script_await(struct script *script, void *request, int *sizes)
{
    rank_waiting(script->rank, script->sends, "a request to be done");
    for (int done = 0; !done; rank_idle(script->rank))
        script_need(script, "test", plugin_test(script->plugin, request, &done, sizes));
    rank_advanced(script->rank);
}

/* Behind the sizes that test may write lie canaries. */
static void await_sizes(struct script *script, void *request, int count, int *reported)
{
    int sizes[SCRIPT_GROUP + CANARIES];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = SCRIPT_UNREPORTED;
    script_await(script, request, reported ? sizes : NULL);
    /* NCCL's array for a receive holds a full group. */
    for (size_t i = script->sends ? 1 : SCRIPT_GROUP; i < COUNT_OF(sizes); i++)
        if (sizes[i] != SCRIPT_UNREPORTED)
            rank_fail(script->rank, "test", "test writes sizes[%zu]", i);
    if (reported)
        memcpy(reported, sizes, count * sizeof *sizes);
}

void script_move(struct script *script, int count, const struct script_part *parts, int *reported)
{
    void *requests[SCRIPT_GROUP] = {NULL};
    script->key += (uint64_t)1 << 32;
    rank_waiting(script->rank, script->sends, "%s to give a request",
                 script->sends ? "isend" : "irecv");
    if (!script->sends) {
        for (; !*requests; rank_idle(script->rank))
            script_need(script, "irecv", script_try_receive(script, count, parts, requests));
        await_sizes(script, *requests, count, reported);
        for (int i = 0; i < count; i++)
            check_payload(script, &parts[i]);
        return;
    }
    for (int i = count; i-- > 0;)
        for (write_payload(script, &parts[i]); !requests[i]; rank_idle(script->rank))
            script_need(script, "isend", script_try_send(script, &parts[i], &requests[i]));
    for (int i = count; i-- > 0;)
        await_sizes(script, requests[i], 1, reported ? &reported[i] : NULL);
}

void script_move_exactly(struct script *script, int count, const struct script_part *parts)
{
    int reported[SCRIPT_GROUP];
    script_move(script, count, parts, reported);
    /* A plugin that never writes sizes has a row of its own. */
    for (int i = 0; !script->sends && i < count; i++)
        if (reported[i] != (int)parts[i].size && reported[0] != SCRIPT_UNREPORTED)
            rank_fail(script->rank, "", "%d bytes for %zu%s", reported[i], parts[i].size,
                      count > 1 ? phrase(" in sizes[%d]", i).text : "");
}
