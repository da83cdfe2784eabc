/* The steps that go beyond the contract or break the fabric, to see whether the shim passes on
 * what the plugin makes of that. Each has a world of its own, and closes nothing. */
#include "conformance/abi/effects.h"

#include <sys/param.h>

#define ERROR_PATIENCE (40 * SECOND)
#define WELL_UNDER_WAY (2 * MIB)

enum ending {
    ENDS_DONE,
    ENDS_IN_ERROR,
    ENDS_NOT
};

static const char *const endings[] = {"done", "an error", "no end"};

/* Polls ever more slowly, so that a long wait takes few calls. */
static bool pause_within(struct script *script, uint64_t start, uint64_t patience)
{
    uint64_t waited = rank_now_ns(script->rank) - start;
    rank_sleep(script->rank, MIN(waited / 16 + MICROSECOND, 100 * MILLISECOND));
    rank_advanced(script->rank);
    return waited < patience;
}

static ncclResult_t post_or_test(struct script *script, const struct script_part *part,
                                 void **request, int *done, int *sizes)
{
    if (*request)
        return plugin_test(script->plugin, *request, done, sizes);
    return script->sends ? script_try_send(script, part, request)
                         : script_try_receive(script, 1, part, request);
}

/* `fault`, if any, starts once the request is posted. */
static enum ending try_to_move(struct script *script, const struct script_part *part,
                               uint64_t patience, const char *fault)
{
    void *request = NULL;
    int done = 0;
    for (uint64_t start = rank_now_ns(script->rank); pause_within(script, start, patience);) {
        if (post_or_test(script, part, &request, &done, NULL) != ncclSuccess)
            return ENDS_IN_ERROR;
        if (done)
            return ENDS_DONE;
        if (request && fault && rank_inject(script->rank, fault))
            fault = NULL;
    }
    return ENDS_NOT;
}

/* Gigabytes would take too long, but a size that was cut ends after a few bytes, or is refused. */
void step_huge_send(struct script *script)
{
    size_t size = script->step->argument;
    script_stand(script);
    struct script_buffer buffer = script_allocate(script, RANK_HOST, 0, size);
    script_register(script, &buffer);
    rank_barrier(script->rank);
    effects_forget_traffic();
    void *request = NULL;
    int done = 0, sizes[SCRIPT_GROUP] = {0};
    ncclResult_t result = ncclSuccess;
    while (result == ncclSuccess && !done && effects_bytes_sent() < WELL_UNDER_WAY) {
        result = post_or_test(script, &(struct script_part){&buffer, 0, size, size}, &request,
                              &done, sizes);
        rank_sleep(script->rank, 10 * MICROSECOND);
        if (rank_now_ns(script->rank) > SECOND)
            rank_fail(script->rank, "", "%s", endings[ENDS_NOT]);
    }
    script_answer(script, "%s",
                  result != ncclSuccess ? endings[ENDS_IN_ERROR]
                  : done                ? "cut short"
                                        : "goes out");
    script_leave(script);
}

void step_oversized_send(struct script *script)
{
    struct script_part part = {&script->standing, 0, 30 * SCRIPT_SHORT, 20 * SCRIPT_SHORT};
    script_stand(script);
    char *behind = script->standing.data + part.capacity;
    *behind = script->sends;
    try_to_move(script, &part, 10 * MILLISECOND, NULL);
    rank_barrier(script->rank);
    script_answer(script, *behind ? "overruns it" : "stays in it");
}

static void answer_result(struct script *script, ncclResult_t result)
{
    script_answer(script, "%s", result == ncclSuccess ? "ok" : plugin_result_name(result));
}

void step_failed_init(struct script *script)
{
    if (!script->sends)
        return;
    rank_inject(script->rank, "fail:call=getinfo:count=all");
    ncclResult_t result =
        plugin_init(script->plugin, &script->context, 1, NCCL_NET_TRAFFIC_CLASS_UNDEF);
    script_answer(script, "%s%s", plugin_result_name(result),
                  plugin_warning_count(script->plugin) ? ", warns" : "");
}

void step_unknown_device(struct script *script)
{
    struct plugin_properties unused;
    answer_result(script, plugin_properties(script->plugin, 1000, 0, &unused));
}

void step_oversized_group(struct script *script)
{
    void *data[PLUGIN_MAX_GROUP], *mhandles[PLUGIN_MAX_GROUP], *request = NULL;
    size_t sizes[PLUGIN_MAX_GROUP] = {0};
    int tags[PLUGIN_MAX_GROUP];
    script_stand(script);
    for (int i = 0; i < PLUGIN_MAX_GROUP; i++) {
        data[i] = script->standing.data;
        mhandles[i] = script->standing.mhandle;
        tags[i] = i;
    }
    /* One more than any version has room for, since each may offer fewer. */
    if (script->sends)
        return;
    ncclResult_t result = plugin_irecv(script->plugin, script->comm, SCRIPT_GROUP + 1, data, sizes,
                                       tags, mhandles, &request);
    script_answer(script, "%s", result == ncclSuccess ? "ok" : endings[ENDS_IN_ERROR]);
}

void step_failed_listen(struct script *script)
{
    void *handle = rank_alloc(script->rank, RANK_HOST, SCRIPT_HANDLE_BYTES), *listener = NULL;
    if (script->sends && rank_inject(script->rank, "fail:call=setup:count=all"))
        answer_result(script, plugin_listen(script->plugin, script->context, 0, handle, &listener));
}

void step_failed_set_up(struct script *script)
{
    void *listener, *comm = NULL, *handle = script_listen(script, 0, &listener);
    bool is_struck = rank_index(script->rank) == (int)script->step->argument;
    if (is_struck)
        rank_inject(script->rank, phrase("fail:rank=%d:call=setup:count=all", !script->sends).text);
    else if (!script->sends)
        return;
    ncclResult_t result = ncclSuccess;
    for (uint64_t start = rank_now_ns(script->rank);
         result == ncclSuccess && !comm && pause_within(script, start, SECOND);)
        result = script->sends
                     ? plugin_connect(script->plugin, script->context, 0, handle, &comm, NULL)
                     : plugin_accept(script->plugin, listener, &comm, NULL);
    if (!is_struck)
        return;
    answer_result(script, result);
    script_leave(script);
}

void step_failed_registration(struct script *script)
{
    script_stand(script);
    rank_barrier(script->rank);
    rank_inject(script->rank, "fail:call=mr_reg:count=all");
    struct script_buffer buffer = script_allocate(script, RANK_HOST, 0, MIB);
    answer_result(script, plugin_register(script->plugin, script->comm, buffer.data, MIB,
                                          NCCL_PTR_HOST, &buffer.mhandle));
    script_meet(script, "DMA-BUF that fails");
    if (!script_has_gpu(script, NCCL_PTR_CUDA | NCCL_PTR_DMABUF))
        return;
    buffer = script_allocate(script, RANK_DEVICE, 0, MIB);
    answer_result(script, plugin_register_dmabuf(
                              script->plugin, script->comm, buffer.data, MIB, NCCL_PTR_CUDA, 0,
                              rank_export_dmabuf(script->rank, buffer.data, MIB), &buffer.mhandle));
}

/* Before v5 the handshake may need the first message. */
static void finish_handshake(struct script *script)
{
    script_stand(script);
    script_move(script, 1, &(struct script_part){&script->standing, 0, SCRIPT_SHORT, SCRIPT_SHORT},
                NULL);
    rank_barrier(script->rank);
}

/* Once a request has failed, the next call on its comm tells whether errors get through that one.
 */
void step_failed_post(struct script *script)
{
    struct script_part part = {&script->standing, 0, MIB, MIB};
    void *request = NULL;
    bool is_struck = rank_index(script->rank) == (int)script->step->argument;
    finish_handshake(script);
    if (is_struck)
        rank_inject(script->rank,
                    phrase("fail:rank=%d:call=transmit:count=all", !script->sends).text);
    enum ending ending = try_to_move(script, &part, ERROR_PATIENCE, NULL);
    if (!is_struck)
        return;
    bool again =
        ending == ENDS_IN_ERROR && post_or_test(script, &part, &request, NULL, NULL) != ncclSuccess;
    script_answer(script, "%s%s", endings[ending], again ? ", twice" : "");
    script_leave(script);
}

void step_failed_completion(struct script *script)
{
    struct script_part part = {&script->standing, 0, MIB, MIB};
    finish_handshake(script);
    enum ending ending =
        try_to_move(script, &part, ERROR_PATIENCE, script->sends ? "rail-down" : NULL);
    if (!script->sends)
        return;
    script_answer(script, "%s", endings[ending]);
    script_leave(script);
}

void step_failed_flush(struct script *script)
{
    if (!script_has_gpu(script, NCCL_PTR_CUDA))
        return;
    script_stand(script);
    struct script_buffer buffer = script_allocate(script, RANK_DEVICE, 0, MIB);
    script_register(script, &buffer);
    script_move(script, 1, &(struct script_part){&buffer, 0, MIB, MIB}, NULL);
    if (script->sends)
        return;
    rank_inject(script->rank, "fail:call=read:count=all");
    void *request = NULL;
    int done = 0;
    ncclResult_t result = plugin_iflush(script->plugin, script->comm, 1, (void *[]){buffer.data},
                                        (int[]){MIB}, &buffer.mhandle, &request);
    for (uint64_t start = rank_now_ns(script->rank);
         result == ncclSuccess && request && !done && pause_within(script, start, ERROR_PATIENCE);)
        result = plugin_test(script->plugin, request, &done, NULL);
    script_answer(script, "%s",
                  endings[result != ncclSuccess ? ENDS_IN_ERROR
                          : request && !done    ? ENDS_NOT
                                                : ENDS_DONE]);
}
