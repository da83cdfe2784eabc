#include "conformance/driver/verify.h"

#include "common/payload.h"

#include <string.h>
#include <sys/param.h>

enum {
    WATCHED_SLACK = 8192, /* of the room behind a message; the rest of a long room is sampled */
    SAMPLE = 16,          /* bytes that identify a message */
    SEARCHED_NUMBERS = 70000,
    SEARCHED_ELSEWHERE = 256
};

struct byte_range {
    size_t offset, size;
};

/* Before the buffer, behind the message, and around the end of the buffer. */
static void surroundings(const struct part *part, struct byte_range spans[3])
{
    size_t lead = MIN(part->offset, FENCE);
    size_t message_end = part->offset + MIN(part->size, part->room);
    size_t limit = MIN(part->offset + part->room + FENCE, part->region->size);
    size_t slack_end = MIN(message_end + WATCHED_SLACK, limit);
    size_t tail = MAX(slack_end, limit - MIN(limit, 2 * FENCE));
    spans[0] = (struct byte_range){part->offset - lead, lead};
    spans[1] = (struct byte_range){message_end, slack_end - message_end};
    spans[2] = (struct byte_range){tail, limit - tail};
}

void verify_prepare(const struct part *part)
{
    struct byte_range spans[3];
    surroundings(part, spans);
    for (size_t i = 0; i < COUNT_OF(spans); i++)
        region_set(part->region, spans[i].offset, spans[i].size, UNWRITTEN);
    region_set(part->region, part->offset, MIN(part->size, part->room), UNWRITTEN);
}

static size_t right_bytes(const struct part *part)
{
    return region_match_message(part->region, part->offset, part->size,
                                message_key(part->region->end->link->id, part->number));
}

bool verify_has_arrived(const struct case_transfer *transfer)
{
    return right_bytes(&transfer->parts[0]) == transfer->parts[0].size;
}

static bool find_number(const uint8_t *sample, size_t size, size_t offset, int link, uint64_t below,
                        uint64_t *number)
{
    for (*number = 0; *number < below; ++*number)
        if (payload_check(sample, size, message_key(link, *number), offset) == size)
            return true;
    return false;
}

static struct phrase identify(const struct part *part, size_t wrong)
{
    const struct end *end = part->region->end;
    uint8_t sample[SAMPLE];
    size_t size = MIN(part->size - wrong, SAMPLE);
    region_read(part->region, part->offset + wrong, sample, size);
    if (region_match(part->region, part->offset + wrong, size, UNWRITTEN) == size)
        return phrase(wrong ? "part of it is still unwritten" : "it is still unwritten");

    /* Fewer bytes than this would match some message by chance. */
    uint64_t number;
    if (size < 4)
        return phrase("it holds other bytes");
    if (find_number(sample, size, wrong, end->link->id, part->number + SEARCHED_NUMBERS, &number))
        return phrase("it holds message %lu", number);
    for (int link = 0; link < end->driver->links_made; link++)
        if (find_number(sample, size, wrong, link, SEARCHED_ELSEWHERE, &number))
            return phrase("it holds message %lu of connection %d", number, link);
    return phrase("it holds bytes that no message has there");
}

static bool right_after_real_flush(const struct part *part)
{
    uint8_t byte;
    rank_read(part->region->end->driver->rank, RANK_DEVICE, &byte,
              part->region->base + part->offset, 1);
    return right_bytes(part) == part->size;
}

static void verify_bytes(const struct case_transfer *transfer, const struct part *part)
{
    size_t wrong = right_bytes(part);
    if (wrong == part->size)
        return;
    struct driver *driver = transfer->end->driver;
    struct phrase expected =
        phrase("receive %lu on rank %d holds message %lu (%zu B%s)", part->number, driver->index,
               part->number, part->size, part->tag ? phrase(", tag %d", part->tag).text : "");
    struct phrase instead = identify(part, wrong);
    size_t sample = MIN(part->size - wrong, SAMPLE);
    if (sample >= 4 &&
        region_match(part->region, part->offset + wrong, sample, OVERWRITTEN) == sample)
        trial_blame(driver->rank, "REQ-8", expected.text,
                    "from byte %zu it holds what the sender wrote after its send was done", wrong);
    if (part->region->kind == RANK_DEVICE && right_after_real_flush(part))
        trial_blame(driver->rank, transfer->flushed_at_once ? "FLUSH-2" : "FLUSH-1", expected.text,
                    "the GPU does not see byte %zu yet, though %s", wrong,
                    transfer->flushed_at_once ? "iflush left no request" : "the flush is done");
    rank_fail(driver->rank, expected.text, "%s, first wrong byte at %zu", instead.text, wrong);
}

static void verify_size(const struct case_transfer *transfer, int index)
{
    const struct part *part = &transfer->parts[index];
    struct driver *driver = transfer->end->driver;
    if (!transfer->sizes_given || transfer->hinted || transfer->reported[index] == (int)part->size)
        return;
    bool as_old_nccl = driver->abi->version < 8 && transfer->count > 1 && part->size &&
                       transfer->reported[index] == 1;
    if (as_old_nccl || driver->trial->check->flags & CASE_ANY_SIZES)
        return;
    /* A plugin that never writes sizes is still worth trying on the other rules. */
    bool unwritten = transfer->reported[index] == JUNK_INT;
    const char *rule = driver->trial->check->rule;
    if (unwritten && strcmp(rule, "SIZE-2") != 0 && strcmp(rule, "SIZE-5") != 0 &&
        strcmp(rule, "SEQ-1") != 0)
        return;
    trial_blame(driver->rank, part->size ? "SIZE-2" : "SIZE-5",
                phrase("receive %lu on rank %d reports %zu bytes in sizes[%d] (its buffer has %zu)",
                       part->number, driver->index, part->size, index, part->room)
                    .text,
                "%s",
                unwritten ? "it left that unwritten"
                          : phrase("it reports %d", transfer->reported[index]).text);
}

static void verify_surroundings(const struct part *part)
{
    struct driver *driver = part->region->end->driver;
    struct byte_range spans[3];
    surroundings(part, spans);
    for (size_t i = 0; i < COUNT_OF(spans); i++) {
        size_t same = region_match(part->region, spans[i].offset, spans[i].size, UNWRITTEN);
        if (same < spans[i].size)
            trial_blame(driver->rank, "LL-2",
                        phrase("receive %lu on rank %d changes only the %zu bytes of its message",
                               part->number, driver->index, part->size)
                            .text,
                        "byte %zd of its %zu-byte buffer changed",
                        (ssize_t)(spans[i].offset + same - part->offset), part->room);
    }
}

void verify_received(const struct case_transfer *transfer)
{
    /* Bytes first: a message in the wrong buffer has the wrong size too. */
    for (int i = 0; i < transfer->count; i++)
        verify_bytes(transfer, &transfer->parts[i]);
    for (int i = 0; i < transfer->count; i++) {
        const struct part *part = &transfer->parts[i];
        verify_size(transfer, i);
        verify_surroundings(part);
        if (!transfer->keep_bytes)
            region_set(part->region, part->offset, part->size, UNWRITTEN);
    }
}

void verify_left_alone(const struct case_transfer *transfer)
{
    struct driver *driver = transfer->end->driver;
    for (int i = 0; i < transfer->count && !transfer->unchecked; i++) {
        const struct part *part = &transfer->parts[i];
        size_t same = region_match(part->region, part->offset, part->size, UNWRITTEN);
        if (same < part->size)
            trial_blame(driver->rank, "LL-2",
                        phrase("nothing is written to receive %lu on rank %d once it is done",
                               part->number, driver->index)
                            .text,
                        "byte %zu of its %zu changed afterwards", same, part->size);
    }
}
