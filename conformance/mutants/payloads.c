/* Defects in which bytes go where: order, tags, sizes and placement. */
#include "conformance/mutants/mutant.h"

#include <string.h>

/* RETAG(NAME, EXPRESSION): an isend and an irecv that both put tags through the expression. */
#define RETAG(name, expression)                                                                    \
    static ncclResult_t isend_##name(ISEND)                                                        \
    {                                                                                              \
        tag = (expression);                                                                        \
        return SOUND_ISEND;                                                                        \
    }                                                                                              \
    static ncclResult_t irecv_##name(IRECV)                                                        \
    {                                                                                              \
        int changed[MAX_GROUP];                                                                    \
        for (int i = 0; i < count && i < MAX_GROUP; i++) {                                         \
            int tag = tags[i];                                                                     \
            changed[i] = (expression);                                                             \
        }                                                                                          \
        tags = changed;                                                                            \
        return SOUND_IRECV;                                                                        \
    }

RETAG(untagged, tag & 0)
RETAG(short_tags, (uint16_t)tag)

static ncclResult_t isend_small_tags_only(ISEND)
{
    return tag >= 1 << 24 ? ncclInternalError : SOUND_ISEND;
}

/* A single-buffer advert takes whichever send comes, as it would without groups. */
static ncclResult_t isend_to_any_single(ISEND)
{
    struct specimen_comm *sender = comm;
    poll_comm(sender);
    struct specimen_operation *oldest = TAILQ_FIRST(&sender->held);
    if (oldest && oldest->message.pieces == 1)
        tag = oldest->message.tag;
    return SOUND_ISEND;
}

/* A refused tag stays at the head of the comm's queue. */
static ncclResult_t isend_behind_refused_tag(ISEND)
{
    static struct specimen_comm *blocked;
    static int blocking_tag;
    *request = NULL;
    if (blocked == comm && tag != blocking_tag)
        return ncclSuccess;
    ncclResult_t result = SOUND_ISEND;
    blocked = *request ? NULL : comm;
    blocking_tag = tag;
    return result;
}

/* Swaps the places of the two oldest adverts once the second would fit better. */
static ncclResult_t isend_to_best_fit(ISEND)
{
    struct specimen_comm *sender = comm;
    poll_comm(sender);
    struct specimen_operation *first = TAILQ_FIRST(&sender->held);
    struct specimen_operation *second = first ? TAILQ_NEXT(first, link) : NULL;
    if (second && size > EAGER_BYTES && first->message.tag == tag && second->message.tag == tag &&
        size <= second->message.size && second->message.size <= first->message.size) {
        uint64_t address = first->message.address;
        first->message.address = second->message.address;
        second->message.address = address;
    }
    return SOUND_ISEND;
}

static ncclResult_t test_group_done_at_first_buffer(TEST)
{
    struct specimen_request *receive = request;
    if (receive->matched > 0)
        receive->matched = receive->count;
    return SOUND_TEST;
}

static ncclResult_t test_exact_sizes_only(TEST)
{
    const struct specimen_part *part = as_request(request)->parts;
    bool receive = is_receive(request);
    ncclResult_t result = SOUND_TEST;
    return receive && *done && part->size < part->capacity ? ncclInvalidUsage : result;
}

static ncclResult_t test_refusing_truncation(TEST)
{
    const struct specimen_part *part = as_request(request)->parts;
    bool send = as_request(request)->comm->sends;
    ncclResult_t result = SOUND_TEST;
    return send && *done && part->size < part->capacity ? ncclInvalidUsage : result;
}

static ncclResult_t test_reporting_capacity(TEST)
{
    bool receive = is_receive(request);
    ncclResult_t result = SOUND_TEST;
    for (int i = 0; receive && *done && sizes && i < as_request(request)->count; i++)
        sizes[i] = (int)as_request(request)->parts[i].capacity;
    return result;
}

static ncclResult_t test_reporting_first_size_only(TEST)
{
    int all[MAX_GROUP] = {0};
    ncclResult_t result = specimen.test(request, done, all);
    if (*done && sizes)
        *sizes = *all;
    return result;
}

static ncclResult_t test_trusting_sizes(TEST)
{
    *(volatile int *)sizes = 0;
    return SOUND_TEST;
}

static ncclResult_t test_clearing_a_group_of_sizes(TEST)
{
    if (sizes && as_request(request)->comm->sends)
        memset(sizes, 0, MAX_GROUP * sizeof *sizes);
    return SOUND_TEST;
}

static int empty_send;

static ncclResult_t isend_skipping_empty(ISEND)
{
    *request = &empty_send;
    return size == 0 ? ncclSuccess : SOUND_ISEND;
}

static ncclResult_t test_skipping_empty(TEST)
{
    if (request != &empty_send)
        return SOUND_TEST;
    *done = 1;
    if (sizes)
        *sizes = 0;
    return ncclSuccess;
}

static ncclResult_t irecv_refusing_empty(IRECV)
{
    return *sizes == 0 ? ncclInternalError : SOUND_IRECV;
}

static ncclResult_t isend_with_22_bit_length(ISEND)
{
    size &= (1 << 22) - 1;
    return SOUND_ISEND;
}

static ncclResult_t isend_from_aligned(ISEND)
{
    if (size > EAGER_BYTES)
        data = (char *)data - (uintptr_t)data % 4;
    return SOUND_ISEND;
}

/* Needs a rare run of calls: a long send, an empty one with another tag, then a small one. */
static ncclResult_t isend_after_rare_sequence(ISEND)
{
    static struct specimen_part before[2];
    bool rare = before[1].size > 4096 && before[0].size == 0 && before[0].tag != before[1].tag;
    size_t asked = size;
    if (rare && size > 0 && size <= 4096)
        size--;
    ncclResult_t result = SOUND_ISEND;
    if (*request) {
        before[1] = before[0];
        before[0] = (struct specimen_part){.size = asked, .tag = tag};
    }
    return result;
}

static ncclResult_t irecv_with_marker(IRECV)
{
    if (is_host(*mhandles) && *sizes >= 8)
        memset(*data, 0x5a, 8);
    return SOUND_IRECV;
}

static ncclResult_t test_padding_to_a_word(TEST)
{
    const struct specimen_part *part = as_request(request)->parts;
    bool pads = is_receive(request) && is_host(part->registration);
    ncclResult_t result = SOUND_TEST;
    for (size_t i = part->size; pads && *done && i % 8 && i < part->capacity; i++)
        part->data[i] = 0;
    return result;
}

const struct mutant payload_mutants[] = {
    {"receives-swapped", {.isend = isend_to_best_fit}},
    {"group-filled-by-position", {.isend = isend_untagged, .irecv = irecv_untagged}},
    {"group-done-at-first-buffer", {.test = test_group_done_at_first_buffer}},
    {"single-receive-ignores-tag", {.isend = isend_to_any_single}},
    {"refused-tag-blocks-others", {.isend = isend_behind_refused_tag}},
    {"tags-cut-to-16-bits", {.isend = isend_short_tags, .irecv = irecv_short_tags}},
    {"large-tags-refused", {.isend = isend_small_tags_only}},
    {"short-send-is-error", {.test = test_exact_sizes_only}},
    {"capacity-reported", {.test = test_reporting_capacity}},
    {"first-size-only", {.test = test_reporting_first_size_only}},
    {"sizes-trusted", {.test = test_trusting_sizes}},
    {"send-writes-many-sizes", {.test = test_clearing_a_group_of_sizes}},
    {"empty-send-skipped", {.isend = isend_skipping_empty, .test = test_skipping_empty}},
    {"empty-receive-refused", {.irecv = irecv_refusing_empty}},
    {"truncation-is-error", {.test = test_refusing_truncation}},
    {"length-has-22-bits", {.isend = isend_with_22_bit_length}},
    {"source-rounded-down", {.isend = isend_from_aligned}},
    {"rare-sequence-loses-a-byte", {.isend = isend_after_rare_sequence}},
    {"marker-in-buffer", {.irecv = irecv_with_marker}},
    {"padding-written", {.test = test_padding_to_a_word}},
    {0},
};
