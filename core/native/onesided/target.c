#include "core/native/onesided/target.h"

#include "core/native/context.h"
#include "core/native/onesided/atomic.h"
#include "core/native/onesided/signal.h"
#include "core/native/pipeline/pipeline.h"

static inline ry_result locate(const ry_context *context, uint64_t id, uint64_t offset,
                               uint64_t length, ry_window **window, struct extent *part)
{
    *window = window_find(context, id);
    if (!*window)
        return RY_CLOSED;
    const struct extent *whole = &(*window)->memory->extent;
    if (offset > whole->length || length > whole->length - offset)
        return RY_OUT_OF_RANGE;
    *part = extent_part(whole, offset, length);
    return RY_OK;
}

static ry_result locate_signal(const ry_context *context, const struct signal *signal,
                               struct extent *word)
{
    ry_window *window;
    return locate(context, signal->window, signal->offset, sizeof(uint64_t), &window, word);
}

static void reply(struct remote *remote, ry_result result)
{
    batch_reply(remote, result, &(struct extent){0});
}

static void leave_window(struct pipeline *pipeline)
{
    ry_context *context = pipeline->remote->context;
    struct extent word;
    pipeline->window->pipelines--;
    if (pipeline->result || !pipeline->signal.window)
        return;
    pipeline->result = locate_signal(context, &pipeline->signal, &word);
    if (!pipeline->result)
        pipeline->result = signal_add(context, &word, pipeline->signal.add);
}

static void enter_window(struct pipeline *pipeline, ry_window *window)
{
    batch_settle(window->context); /* a NIC would not wait for earlier copies */
    pipeline->window = window;
    window->pipelines++;
}

static ry_result locate_put(const ry_context *context, const struct put_record *put,
                            const struct signal *signal, size_t length, ry_window **window,
                            struct extent *part, struct extent *word)
{
    ry_result result = locate(context, put->window, put->offset, length, window, part);
    return !result && signal ? locate_signal(context, signal, word) : result;
}

static void pull_put(struct remote *remote, const struct put_record *put,
                     const struct signal *signal, const struct pull_offer *offer)
{
    ry_window *window;
    struct extent part, word;
    ry_result result =
        locate_put(remote->context, put, signal, offer->length, &window, &part, &word);
    if (result) {
        sink_answer(remote, offer, result);
        return;
    }
    struct pipeline *pipeline = sink_open(remote, offer, &part, leave_window);
    if (!pipeline)
        return;
    enter_window(pipeline, window);
    if (signal)
        pipeline->signal = *signal;
}

static void apply_put(struct remote *remote, const struct put_record *put,
                      const struct signal *signal, const void *bytes, size_t length)
{
    ry_context *context = remote->context;
    ry_window *window;
    struct extent part, word;
    ry_result result = locate_put(context, put, signal, length, &window, &part, &word);
    if (!result && part.on_device)
        batch_settle_range(context, &part);
    if (!result && !extent_store(context, &part, 0, bytes, length))
        result = RY_SYSTEM_ERROR;
    if (!result && signal)
        result = signal_add(context, &word, signal->add);
    if (put->flags & PUT_CONFIRM) {
        reply(remote, result);
    } else if (result) {
        const struct fault_record fault = {put->comm, result};
        remote_send(remote, NATIVE_FAULT, &fault, sizeof fault);
    }
}

bool target_take_put(struct remote *remote, const void *body, size_t size)
{
    const struct put_record *put = body;
    const struct signal *signal = put->flags & PUT_SIGNAL ? (const void *)(put + 1) : NULL;
    size_t head = sizeof *put + (signal ? sizeof *signal : 0);
    if (size < head)
        return false;
    const void *rest = (const char *)body + head;
    if (!(put->flags & PUT_OFFERED))
        apply_put(remote, put, signal, rest, size - head);
    else if (size - head == sizeof(struct pull_offer))
        pull_put(remote, put, signal, rest);
    else
        return false;
    return true;
}

bool target_take_get(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct get_record *get = body;
    ry_context *context = remote->context;
    ry_window *window;
    struct extent part;
    ry_result result = locate(context, get->window, get->offset, get->length, &window, &part);
    if (result) {
        reply(remote, result);
    } else if (part.length <= context->eager_limit) {
        batch_settle_range(context, &part);
        batch_reply(remote, RY_OK, &part);
    } else {
        struct pull_offer offer = {0};
        struct pipeline *pipeline = source_open(remote, &part, leave_window, &offer);
        if (pipeline)
            enter_window(pipeline, window);
        batch_reply(remote, pipeline ? RY_OK : RY_NO_MEMORY,
                    &(struct extent){(char *)&offer, sizeof offer, false});
    }
    return true;
}

bool target_take_atomic(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct atomic_update *update = body;
    if (!atomic_is_valid(update))
        return false;
    ry_window *window;
    struct extent word;
    uint64_t previous = 0;
    ry_result result =
        locate(remote->context, update->window, update->offset, update->width, &window, &word);
    if (!result && !atomic_apply(remote->context, &word, update, &previous))
        result = RY_SYSTEM_ERROR;
    batch_reply(
        remote, result,
        &(struct extent){.start = (char *)&previous, .length = update->fetch ? update->width : 0});
    return true;
}

bool target_take_flush(struct remote *remote, const void *body, size_t size)
{
    (void)body;
    (void)size;
    reply(remote, RY_OK);
    return true;
}
