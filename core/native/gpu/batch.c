#include "core/native/gpu/batch.h"

#include "core/native/context.h"

#include <string.h>

static bool has_room(const struct batch *batch, size_t length)
{
    return length <= BATCH_BYTES - batch->used && batch->reply_count < BATCH_ENTRIES &&
           batch->signal_count < BATCH_ENTRIES;
}

static void *reserve(ry_context *context, size_t length)
{
    struct batch *batch = &context->batch;
    if (!has_room(batch, length))
        batch_settle(context);
    char *bytes = batch->bytes + batch->used;
    batch->used += round_up(length, sizeof(uint64_t));
    batch->copying = true;
    return bytes;
}

static bool settle_unless_open(ry_context *context, bool started)
{
    if (!context->batch.open)
        batch_settle(context);
    return started && !context->gpu.broken;
}

static void append_reply(const struct batch_reply *reply)
{
    size_t length = reply->result ? 0 : reply->length;
    struct reply_record *record =
        remote_append(reply->remote, NATIVE_REPLY, sizeof *record + length);
    if (!record)
        return;
    record->result = reply->result;
    if (length)
        memcpy(record + 1, reply->payload, length);
}

/* In order, since a signal that is seen vouches for those before it. */
static bool add_signals(ry_context *context)
{
    const struct batch *batch = &context->batch;
    bool read = true;
    for (unsigned i = 0; read && i < batch->signal_count; i++)
        read = gpu_start_copy(context, batch->signals[i].value, batch->signals[i].word,
                              sizeof(uint64_t));
    if (!gpu_await_copies(context) || !read)
        return false;
    for (unsigned i = 0; i < batch->signal_count; i++) {
        const struct batch_signal *signal = &batch->signals[i];
        for (unsigned earlier = 0; earlier < i; earlier++)
            if (batch->signals[earlier].word == signal->word)
                *signal->value = *batch->signals[earlier].value;
        *signal->value += signal->add;
        if (!gpu_start_copy(context, signal->word, signal->value, sizeof *signal->value))
            return false;
    }
    return !batch->signal_count || gpu_await_copies(context);
}

void batch_settle(ry_context *context)
{
    struct batch *batch = &context->batch;
    if (!batch->copying)
        return;
    /* An addition is a read and a write, and two contexts may have windows on one word. */
    static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;
    if (batch->signal_count)
        pthread_mutex_lock(&adding);
    context->gpu.broken |= !add_signals(context);
    if (batch->signal_count)
        pthread_mutex_unlock(&adding);
    for (unsigned i = 0; i < batch->reply_count; i++) {
        if (context->gpu.broken)
            batch->replies[i].result = RY_SYSTEM_ERROR;
        append_reply(&batch->replies[i]);
    }
    batch->copying = false;
    batch->used = batch->reply_count = batch->signal_count = 0;
}

void batch_settle_range(ry_context *context, const struct extent *range)
{
    const struct batch *batch = &context->batch;
    for (unsigned i = 0; range->on_device && i < batch->signal_count; i++) {
        uintptr_t word = (uintptr_t)batch->signals[i].word, start = (uintptr_t)range->start;
        if (word < start + range->length && start < word + sizeof(uint64_t))
            batch_settle(context);
    }
}

bool batch_store(ry_context *context, void *device, const void *bytes, size_t length)
{
    const void *pinned = memcpy(reserve(context, length), bytes, length);
    return settle_unless_open(context, gpu_start_copy(context, device, pinned, length));
}

bool batch_signal(ry_context *context, char *device_word, uint64_t add)
{
    struct batch *batch = &context->batch;
    if (batch->signal_count && batch->signals[batch->signal_count - 1].word == device_word) {
        batch->signals[batch->signal_count - 1].add += add;
        return true;
    }
    uint64_t *value = reserve(context, sizeof *value);
    batch->signals[batch->signal_count++] = (struct batch_signal){device_word, add, value};
    return settle_unless_open(context, true);
}

const void *batch_fetch(ry_context *context, const struct extent *source)
{
    if (!has_room(&context->batch, source->length))
        return NULL;
    void *pinned = reserve(context, source->length);
    return gpu_start_copy(context, pinned, source->start, source->length) ? pinned : NULL;
}

void batch_reply(struct remote *remote, ry_result result, const struct extent *payload)
{
    ry_context *context = remote->context;
    struct batch *batch = &context->batch;
    struct batch_reply reply = {remote, result, payload->start, payload->length};
    if (!batch->copying && !payload->on_device) {
        append_reply(&reply);
        return;
    }
    void *pinned = reserve(context, payload->length);
    if (payload->on_device && !gpu_start_copy(context, pinned, payload->start, payload->length))
        reply.result = RY_SYSTEM_ERROR;
    if (!payload->on_device && payload->length)
        memcpy(pinned, payload->start, payload->length);
    reply.payload = pinned;
    batch->replies[batch->reply_count++] = reply;
    settle_unless_open(context, true);
}
