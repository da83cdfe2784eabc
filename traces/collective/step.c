/* A task's messages, computed from their number so that no list of them is ever held. */
#include "traces/collective/task.h"

#include <sys/param.h>

enum {
    LEAST_SLICE = 32 << 10
};

static uint64_t loop_bytes(const struct task *task)
{
    return task->chunk * MAX(task->rotation, 1);
}

static uint64_t loop_count(const struct task *task)
{
    return MAX(divide_up(task->bytes, loop_bytes(task)), 1);
}

uint64_t task_step_count(const struct task *task)
{
    return loop_count(task) * task->hops * task->slices;
}

uint64_t task_message_count(const struct task *task)
{
    return loop_count(task) * MAX(task->hops - 1, 1) * task->slices;
}

uint32_t message_bytes(enum protocol protocol, uint64_t payload)
{
    if (protocol == PROTOCOL_LL)
        return divide_up(payload, 8) * 16;
    return protocol == PROTOCOL_LL128 ? divide_up(payload, 1920) * 2048 : payload;
}

/* An all-reduce's last loop shares what is left evenly, so its last chunks may be short or empty.
 */
uint64_t task_chunk(const struct task *task, uint64_t left)
{
    if (left >= loop_bytes(task))
        return task->chunk;
    if (!task->rotation)
        return left;
    return MIN(MIN(task->chunk, left), round_up(divide_up(left, task->rotation), task->alignment));
}

static uint64_t chunk_bytes(const struct task *task, uint64_t loop, uint32_t hop)
{
    uint64_t left = task->bytes - loop * loop_bytes(task), chunk = task_chunk(task, left);
    if (!task->rotation)
        return chunk;
    uint32_t size = task->rotation;
    uint64_t start = chunk * ((task->ring_index + 2 * size - 1 - hop) % size);
    return start < left ? MIN(chunk, left - start) : 0;
}

uint64_t task_first_slice(const struct task *task, uint64_t chunk)
{
    if (task->slices == 1)
        return chunk;
    uint64_t half = round_up(divide_up(chunk, 2), 16 * task->element_bytes);
    return MIN(MAX(half, LEAST_SLICE), chunk);
}

struct step task_step(const struct task *task, uint64_t index)
{
    uint64_t number = task->slices == 1 ? index : index / 2;
    uint32_t hop = number % task->hops;
    uint64_t chunk = chunk_bytes(task, number / task->hops, hop);
    uint64_t first = task_first_slice(task, chunk);
    uint32_t payload = task->slices == 2 && index % 2 ? chunk - first : first;
    bool ring = task->hops > 1;
    return (struct step){
        .receives = task->input_count && !(ring && hop == 0),
        .sends = task->output_count && !(ring && hop == (uint32_t)task->hops - 1),
        .payload = payload,
        .message = message_bytes(task->protocol, payload),
    };
}

uint32_t task_largest_message(const struct task *task)
{
    uint64_t even = task->rotation
                        ? round_up(divide_up(task->bytes, task->rotation), task->alignment)
                        : task->bytes;
    uint64_t chunk = MIN(task->chunk, even);
    return message_bytes(task->protocol, task_first_slice(task, chunk));
}
