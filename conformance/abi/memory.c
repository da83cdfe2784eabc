/* The steps that tell the arguments of regMr, regMrDmaBuf, deregMr and iflush apart. */
#include "conformance/abi/effects.h"
#include "conformance/runner/finding.h"

#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define LAST_BYTES ((size_t)20 * SCRIPT_SHORT)

/* A length or offset that was cut shows when the far end of the memory is used. */
static void use_both_ends(struct script *script, const struct script_buffer *buffer)
{
    size_t size = MIN(buffer->size - buffer->size % SCRIPT_SHORT, LAST_BYTES);
    script_move_exactly(script, 1, &(struct script_part){buffer, buffer->size - size, size, size});
    script_move_exactly(script, 1, &(struct script_part){buffer, 0, size - 1, size - 1});
}

/* The sender's buffer ends with a page, and the receiver's one byte into the next. So a length that
 * is wrong by one changes the pages that are registered. */
static struct script_buffer allocate_past(struct script *script, enum rank_memory kind, size_t size)
{
    size_t lead = SCRIPT_PAGE + 200;
    return script_allocate(script, kind, lead, size + 2 * SCRIPT_PAGE - lead + !script->sends);
}

static void answer_registered(struct script *script, const struct script_buffer *buffer,
                              const char *usual)
{
    struct phrase both[2], mine = effects_registered(buffer);
    rank_all_gather(script->rank, &mine, sizeof mine, both);
    bool alike = strcmp(both[0].text, both[1].text) == 0;
    if (alike && usual && (!strcmp(mine.text, usual) || !strcmp(mine.text, "nothing")))
        script_answer(script, "ok");
    else
        script_answer(script, "%s%s%s", both[0].text, alike ? "" : "; ", alike ? "" : both[1].text);
}

void step_register_host(struct script *script)
{
    bool first = script->step->argument < 64 * KIB;
    script_stand(script);
    struct script_buffer buffer = allocate_past(script, RANK_HOST, script->step->argument);
    script_register(script, &buffer);
    use_both_ends(script, &buffer);
    answer_registered(script, &buffer, first ? NULL : "host");
    if (first)
        script_ask(script, "deregMr closes");
    script_deregister(script, &buffer);
    if (first)
        script_answer(script, effects_still_registered(&buffer) ? "no" : "yes");
}

void step_register_gpu(struct script *script)
{
    if (!script_has_gpu(script, NCCL_PTR_CUDA))
        return;
    script_stand(script);
    struct script_buffer buffer = allocate_past(script, RANK_DEVICE, 19 * SCRIPT_PAGE);
    script_register(script, &buffer);
    use_both_ends(script, &buffer);
    answer_registered(script, &buffer, NULL);
    script_deregister(script, &buffer);
}

static void register_by_dmabuf(struct script *script, size_t offset, size_t size)
{
    if (!script_has_gpu(script, NCCL_PTR_CUDA | NCCL_PTR_DMABUF))
        return;
    script_stand(script);
    /* With room behind it, a longer registration succeeds and shows. */
    size_t exported = offset + size + 3 * SCRIPT_PAGE;
    char *base = rank_alloc(script->rank, RANK_DEVICE, exported);
    struct script_buffer buffer = {RANK_DEVICE, base + offset, size};
    int descriptor = rank_export_dmabuf(script->rank, base, exported);
    if (descriptor < 0) {
        script_answer(script, ABI_NOT_OFFERED);
        return;
    }
    script_need(script, "regMrDmaBuf",
                plugin_register_dmabuf(script->plugin, script->comm, buffer.data, size,
                                       NCCL_PTR_CUDA, offset, descriptor, &buffer.mhandle));
    close(descriptor);
    use_both_ends(script, &buffer);
    answer_registered(script, &buffer, NULL);
    script_deregister(script, &buffer);
}

void step_register_dmabuf(struct script *script)
{
    register_by_dmabuf(script, 0, script->step->argument + 5 * SCRIPT_PAGE);
}

void step_dmabuf_offset(struct script *script)
{
    register_by_dmabuf(script, script->step->argument, 11 * SCRIPT_PAGE);
}

static ncclResult_t flush(struct script *script, int count, const struct script_part *parts)
{
    void *data[SCRIPT_GROUP], *mhandles[SCRIPT_GROUP], *request = NULL;
    int sizes[SCRIPT_GROUP];
    for (int i = 0; i < count; i++) {
        data[i] = parts[i].buffer->data + parts[i].offset;
        mhandles[i] = parts[i].buffer->mhandle;
        sizes[i] = (int)parts[i].size;
    }
    effects_forget_traffic();
    ncclResult_t result =
        plugin_iflush(script->plugin, script->comm, count, data, sizes, mhandles, &request);
    if (result == ncclSuccess && request)
        script_await(script, request, NULL);
    return result;
}

void step_flush_host(struct script *script)
{
    script_stand(script);
    if (script->sends)
        return;
    ncclResult_t result =
        flush(script, 1, &(struct script_part){&script->standing, 0, SCRIPT_SHORT});
    script_answer(script, "%s", result == ncclSuccess ? "ok" : plugin_result_name(result));
}

/* The sender's memory is the host's, so that every read of a GPU is the flush's. */
static struct script_buffer landing_on_gpu(struct script *script, size_t size)
{
    struct script_buffer buffer =
        script_allocate(script, script->sends ? RANK_HOST : RANK_DEVICE, 0, size);
    script_register(script, &buffer);
    return buffer;
}

/* Only the message's own bytes count as its buffer: the registration around them is "other". */
static struct phrase move_and_flush(struct script *script, int count,
                                    const struct script_part *parts)
{
    struct script_buffer landed[SCRIPT_GROUP];
    for (int i = 0; i < count; i++)
        landed[i] = (struct script_buffer){RANK_DEVICE, parts[i].buffer->data + parts[i].offset,
                                           parts[i].capacity};
    struct script_part shortened = *parts; /* what arrived makes no difference to the call */
    shortened.size = MIN(shortened.size, 2 * LAST_BYTES);
    script_move_exactly(script, count, count > 1 ? parts : &shortened);
    if (!script->sends)
        script_need(script, "iflush", flush(script, count, parts));
    struct phrase effect = effects_flush(count, landed);
    rank_barrier(script->rank);
    return effect;
}

void step_flush(struct script *script)
{
    size_t size = script->step->argument;
    if (!script_has_gpu(script, NCCL_PTR_CUDA))
        return;
    script_stand(script);
    struct script_buffer buffer = landing_on_gpu(script, size + 2 * SCRIPT_PAGE);
    script_answer(
        script, "%s",
        move_and_flush(script, 1, &(struct script_part){&buffer, 512, size, size + 300}).text);
    script_deregister(script, &buffer);
}

/* In each round one part alone has bytes. */
void step_flush_group(struct script *script)
{
    struct script_buffer buffers[SCRIPT_GROUP];
    struct script_part parts[SCRIPT_GROUP];
    struct phrase oddities = {""}, first = {""};
    int count = MIN(script->properties.max_recvs, SCRIPT_GROUP);
    if (count < 2)
        script_answer(script, ABI_NO_GROUPS);
    if (count < 2 || !script_has_gpu(script, NCCL_PTR_CUDA))
        return;
    script_stand(script);
    for (int i = 0; i < count; i++)
        buffers[i] = landing_on_gpu(script, 2 * LAST_BYTES);
    for (int full = 0; full < count; full++) {
        for (int i = 0; i < count; i++)
            parts[i] = (struct script_part){&buffers[i], 128 * (size_t)i,
                                            i == full ? LAST_BYTES + i : 0, LAST_BYTES + 50, i};
        struct phrase effect = move_and_flush(script, count, parts);
        if (strcmp(effect.text, phrase("reads %d", full).text) == 0)
            effect = phrase("reads it");
        if (full == 0)
            first = effect;
        else if (strcmp(effect.text, first.text) != 0 && !*oddities.text)
            APPEND(oddities.text, ", but for %d %s", full, effect.text);
    }
    script_answer(script, "%s%s", first.text, oddities.text);
    for (int i = 0; i < count; i++)
        script_deregister(script, &buffers[i]);
}
