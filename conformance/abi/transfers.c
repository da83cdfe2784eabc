/* The steps that tell the arguments of isend, irecv and test apart. */
#include "conformance/abi/script.h"

#include <sys/param.h>

#define SHORT ((size_t)SCRIPT_SHORT)

static void report_move(struct script *script, const char *send_row, const char *receive_row,
                        size_t size, size_t capacity)
{
    int reported;
    script_meet(script, script->sends ? send_row : receive_row);
    script_move(script, 1, &(struct script_part){&script->standing, 0, size, capacity}, &reported);
    if (reported == SCRIPT_UNREPORTED)
        script_answer(script, script->sends ? ABI_UNWRITTEN : ABI_BROKEN ABI_UNWRITTEN);
    else if (!script->sends && reported != (int)size)
        script_answer(script, ABI_BROKEN "%d for %zu", reported, size);
    else
        script_answer(script, "%d", reported);
}

/* Where both ranks answer a row, the receiver's answer counts, and a failure on either replaces it.
 */
void step_first_messages(struct script *script)
{
    script_connect(script, 0, 0);
    script_answer(script, "ok");
    script_meet(script, "regMr");
    script_stand(script);
    script_answer(script, "ok");
    report_move(script, "short send reports", "short receive reports", SHORT, SCRIPT_PAGE);
    report_move(script, "empty send reports", "empty receive reports", 0, SCRIPT_PAGE);
    report_move(script, "1 MiB send reports", "1 MiB receive reports", MIB, MIB);
    script_meet(script, "test without sizes");
    script_move(script, 1, &(struct script_part){&script->standing, 0, SHORT, SHORT}, NULL);
    script_answer(script, "ok");
}

static bool has_groups(struct script *script)
{
    if (script->properties.max_recvs < 2)
        script_answer(script, ABI_NO_GROUPS);
    return script->properties.max_recvs >= 2;
}

void step_group_of_two(struct script *script)
{
    int reported[2];
    const struct script_part parts[] = {
        {&script->standing, 0, SHORT, SCRIPT_PAGE, 0},
        {&script->standing, SCRIPT_PAGE, 2 * SHORT, SCRIPT_PAGE, 1}};
    if (!has_groups(script))
        return;
    script_stand(script);
    script_move(script, 2, parts, reported);
    script_answer(script, "%d,%d", reported[0], reported[1]);
}

/* Cut to fewer bits, the capacity is too small for the message. */
void step_capacity(struct script *script)
{
    size_t capacity = script->step->argument + SHORT / 2;
    script_stand(script);
    struct script_buffer buffer =
        script_allocate(script, RANK_HOST, 0, script->sends ? SHORT : capacity);
    script_register(script, &buffer);
    script_move_exactly(script, 1, &(struct script_part){&buffer, 0, SHORT, capacity});
    script_deregister(script, &buffer);
    script_answer(script, "ok");
}

void step_send_size(struct script *script)
{
    size_t edge = script->step->argument;
    script_stand(script);
    struct script_buffer buffer = script_allocate(script, RANK_HOST, 0, edge + SCRIPT_PAGE);
    script_register(script, &buffer);
    script_move_exactly(script, 1, &(struct script_part){&buffer, 24, edge - 1, edge - 1});
    script_move_exactly(script, 1, &(struct script_part){&buffer, 8, edge + 37, edge + 101});
    script_deregister(script, &buffer);
    script_answer(script, "ok");
}

void step_tag(struct script *script)
{
    script_stand(script);
    script_move_exactly(script, 1,
                        &(struct script_part){&script->standing, 40, 20 * SHORT, 21 * SHORT,
                                              (int)script->step->argument});
    script_answer(script, "ok");
}

/* Every part has a registration, size, capacity and tag of its own, and the first is the smallest.
 * No message is small enough to go eagerly, which has defects that are no shim's. */
void step_full_group(struct script *script)
{
    static const int order[SCRIPT_GROUP] = {3, 0, 6, 1, 7, 4, 2, 5};
    struct script_buffer buffers[SCRIPT_GROUP];
    struct script_part parts[SCRIPT_GROUP];
    int count = MIN(script->properties.max_recvs, SCRIPT_GROUP);
    if (!has_groups(script))
        return;
    script_stand(script);
    for (int i = 0; i < count; i++) {
        size_t size = 20 * SHORT + 7777 * (size_t)i, capacity = size + 100 + i;
        buffers[i] = script_allocate(script, RANK_HOST, 64 * (size_t)i, capacity + 8 * (size_t)i);
        script_register(script, &buffers[i]);
        parts[i] = (struct script_part){&buffers[i], 8 * (size_t)i, size, capacity,
                                        1 + order[i] * (int)script->step->argument};
    }
    script_move_exactly(script, count, parts);
    for (int i = 0; i < count; i++)
        script_deregister(script, &buffers[i]);
    script_answer(script, "ok");
}

/* From v9 this value lets the receive be done before its bytes come. Before that it is junk. */
void step_hint(struct script *script)
{
    struct script_part part = {&script->standing, 0, 20 * SHORT, 20 * SHORT};
    void *request = NULL;
    int done = 0;
    script_stand(script);
    for (; !script->sends && !request; rank_idle(script->rank)) {
        request = (void *)NCCL_NET_OPTIONAL_RECV_COMPLETION;
        script_need(script, "irecv", script_try_receive(script, 1, &part, &request));
    }
    for (int i = 0; !script->sends && !done && i < 20; i++) {
        script_need(script, "test", plugin_test(script->plugin, request, &done, NULL));
        rank_sleep(script->rank, 100 * MICROSECOND);
    }
    script_answer(script, done ? "done unsent" : "waits");
    rank_barrier(script->rank);
    for (; script->sends && !request; rank_idle(script->rank))
        script_need(script, "isend", script_try_send(script, &part, &request));
    if (!done)
        script_await(script, request, NULL);
    rank_barrier(script->rank);
    rank_sleep(script->rank, MILLISECOND); /* for the bytes to land */
}

static void answer_result(struct script *script, const char *slot, ncclResult_t result)
{
    script_answer(script, "%s",
                  !plugin_has(script->plugin, slot) ? "no slot"
                  : result == ncclSuccess           ? "ok"
                                                    : plugin_result_name(result));
}

void step_optional_calls(struct script *script)
{
    struct script_part part = {&script->standing, 0, SHORT, SHORT};
    void *request = NULL, *device_mhandle = NULL;
    script_stand(script);
    answer_result(
        script, "getDeviceMr",
        plugin_device_mr(script->plugin, script->comm, script->standing.mhandle, &device_mhandle));
    script_meet(script, "irecvConsumed gives");
    for (; !request; rank_idle(script->rank))
        script_need(script, script->sends ? "isend" : "irecv",
                    script->sends ? script_try_send(script, &part, &request)
                                  : script_try_receive(script, 1, &part, &request));
    script_await(script, request, NULL);
    if (!script->sends)
        answer_result(script, "irecvConsumed",
                      plugin_irecv_consumed(script->plugin, script->comm, 1, request));
    script_meet(script, "setNetAttr gives");
    struct plugin_attributes hints = {{8, 1, 4, 2}, {7, 3, 6, 5}, 1 << 4, 1 << 1, 1 << 2};
    answer_result(script, "setNetAttr",
                  plugin_set_attributes(script->plugin, script->context, &hints));
}
