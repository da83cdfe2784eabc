/* The part of the script that moves data, from rank 0 to rank 1. */
#include "common/payload.h"
#include "conformance/abi/script.h"

#include <string.h>

enum {
    SHORT = 1000,
    PAGE = 4096,
    MIB = 1 << 20,
    UNREPORTED = -12345
};

struct link {
    struct script *script;
    struct plugin *plugin;
    bool sends;
    void *comm, *mhandle;
    char *memory;
    uint64_t key; /* of the next payload */
};

static struct link link_open(struct script *script)
{
    struct rank *rank = script->rank;
    struct link link = {.script = script, .plugin = script->plugin, .sends = rank_index(rank) == 0};
    void *handle = rank_alloc(rank, RANK_HOST, SCRIPT_HANDLE_BYTES), *listener = NULL;
    if (link.sends) {
        rank_receive(rank, 1, handle, script->abi->handle_bytes);
    } else {
        script_need(script, "listen",
                    plugin_listen(link.plugin, script->context, 0, handle, &listener));
        rank_send(rank, 0, handle, script->abi->handle_bytes);
    }
    for (; !link.comm; rank_idle(rank))
        if (link.sends)
            script_need(script, "connect",
                        plugin_connect(link.plugin, script->context, 0, handle, &link.comm, NULL));
        else
            script_need(script, "accept", plugin_accept(link.plugin, listener, &link.comm, NULL));
    if (listener)
        script_need(script, "closeListen", plugin_close_listen(link.plugin, listener));
    return link;
}

static void link_register(struct link *link, size_t size)
{
    link->memory = rank_alloc(link->script->rank, RANK_HOST, size);
    script_need(link->script, "regMr",
                plugin_register(link->plugin, link->comm, link->memory, size, NCCL_PTR_HOST,
                                &link->mhandle));
}

static void await(struct link *link, void *request, int *sizes)
{
    for (int done = 0; !done; rank_idle(link->script->rank))
        script_need(link->script, "test", plugin_test(link->plugin, request, &done, sizes));
}

static void *post_send(struct link *link, size_t offset, size_t size, int tag)
{
    void *request = NULL;
    payload_fill(link->memory + offset, size, link->key + tag, 0);
    for (; !request; rank_idle(link->script->rank))
        script_need(link->script, "isend",
                    plugin_isend(link->plugin, link->comm, link->memory + offset, size, tag,
                                 link->mhandle, &request));
    return request;
}

/* Buffer i has tag i, and lies `capacity` behind the one before. */
static void *post_receive(struct link *link, int count, size_t offset, size_t capacity)
{
    void *request = NULL;
    for (; !request; rank_idle(link->script->rank)) {
        void *data[] = {link->memory + offset, link->memory + offset + (count - 1) * capacity};
        script_need(link->script, "irecv",
                    plugin_irecv(link->plugin, link->comm, count, data,
                                 (size_t[]){capacity, capacity}, (int[]){0, 1},
                                 (void *[]){link->mhandle, link->mhandle}, &request));
    }
    return request;
}

static void verify(struct link *link, size_t offset, size_t size, int tag)
{
    if (payload_check(link->memory + offset, size, link->key + tag, 0) != size)
        rank_fail(link->script->rank, "the bytes sent", "wrong bytes");
}

static void move(struct link *link, size_t offset, size_t size, size_t capacity, int *reported)
{
    link->key += 2;
    if (link->sends) {
        await(link, post_send(link, offset, size, 0), reported);
    } else {
        await(link, post_receive(link, 1, offset, capacity), reported);
        verify(link, offset, size, 0);
    }
}

static void report_move(struct link *link, const char *send_row, const char *receive_row,
                        size_t size, size_t capacity)
{
    int reported[PLUGIN_MAX_GROUP] = {UNREPORTED};
    script_ask(link->script, link->sends ? send_row : receive_row);
    move(link, 0, size, capacity, reported);
    if (*reported == UNREPORTED)
        script_answer(link->script, link->sends ? ABI_UNWRITTEN : ABI_BROKEN ABI_UNWRITTEN);
    else if (!link->sends && *reported != (int)size)
        script_answer(link->script, ABI_BROKEN "%d for %zu", *reported, size);
    else
        script_answer(link->script, "%d", *reported);
}

static void report_group(struct link *link)
{
    struct plugin_properties properties;
    int reported[PLUGIN_MAX_GROUP] = {UNREPORTED, UNREPORTED};
    script_ask(link->script, "group of two reports");
    script_need(link->script, "getProperties", plugin_properties(link->plugin, 0, 0, &properties));
    link->key += 2;
    if (properties.max_recvs < 2) {
        script_answer(link->script, "no groups");
    } else if (link->sends) {
        void *second = post_send(link, PAGE, 2 * SHORT, 1), *first = post_send(link, 0, SHORT, 0);
        await(link, second, NULL);
        await(link, first, NULL);
    } else {
        await(link, post_receive(link, 2, 0, PAGE), reported);
        verify(link, 0, SHORT, 0);
        verify(link, PAGE, 2 * SHORT, 1);
        script_answer(link->script, "%d,%d", reported[0], reported[1]);
    }
}

static void report_flush(struct link *link)
{
    void *request = NULL;
    script_ask(link->script, "flush of host memory");
    ncclResult_t result = plugin_iflush(link->plugin, link->comm, 1, (void *[]){link->memory},
                                        (int[]){SHORT}, &link->mhandle, &request);
    if (result == ncclSuccess && request)
        await(link, request, NULL);
    script_answer(link->script, "%s", result == ncclSuccess ? "ok" : plugin_result_name(result));
}

/* Both ranks answer "ok": a failure on either replaces it. */
void script_transfer(struct script *script)
{
    script_ask(script, "connect and accept");
    struct link link = link_open(script);
    script_answer(script, "ok");
    script_ask(script, "regMr");
    link_register(&link, MIB);
    script_answer(script, "ok");

    report_move(&link, "short send reports", "short receive reports", SHORT, PAGE);
    report_move(&link, "empty send reports", "empty receive reports", 0, PAGE);
    report_move(&link, "1 MiB send reports", "1 MiB receive reports", MIB, MIB);
    script_ask(script, "test without sizes");
    move(&link, 0, SHORT, SHORT, NULL);
    script_answer(script, "ok");
    if (script->abi->groups)
        report_group(&link);
    if (!link.sends)
        report_flush(&link);

    script_ask(script, "deregMr and close");
    rank_barrier(script->rank);
    script_need(script, "deregMr", plugin_deregister(link.plugin, link.comm, link.mhandle));
    script_need(script, "closing",
                (link.sends ? plugin_close_send : plugin_close_recv)(link.plugin, link.comm));
    script_answer(script, "ok");
    script_ask(script, "finalize");
    script_need(script, "finalize", plugin_finalize(link.plugin, script->context));
    script_answer(script, "ok");
}

/* A length that was cut to 32 bits shows when the far end of the memory is used. */
void script_wide(struct script *script, enum abi_stage stage)
{
    size_t edge = (size_t)1 << (stage == ABI_REGISTER_2G ? 31 : 32);
    const struct abi_row *row = abi_rows;
    while (row->stage != stage)
        row++;
    script_ask(script, row->id);
    struct link link = link_open(script);
    link_register(&link, edge + 2 * PAGE);
    if (stage == ABI_RECEIVE_4G)
        move(&link, 0, SHORT, edge + SHORT / 2, NULL);
    else
        move(&link, edge + 2 * PAGE - SHORT * 5, SHORT * 5, SHORT * 5, NULL);
    script_answer(script, "ok");
    rank_barrier(script->rank);
}
