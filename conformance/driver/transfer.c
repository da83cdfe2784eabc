#include "conformance/driver/transfer.h"

#include "conformance/audit.h"
#include "conformance/driver/verify.h"

#include <limits.h>
#include <string.h>

#define JUNK_POINTER ((void *)0xdead0000dead)

enum {
    CANARIES = 8
};

uint64_t message_key(int link_id, uint64_t number)
{
    return random_mix(link_id, number);
}

struct case_transfer *transfer_in(struct case_region *region, size_t offset, size_t size,
                                  size_t room)
{
    struct end *end = region->end;
    struct case_transfer *transfer = link_alloc(end->link, sizeof *transfer);
    transfer->end = end;
    transfer->count = 1;
    transfer->parts[0] = (struct part){region, offset, size, room, .number = end->next_number++};
    return transfer;
}

struct case_transfer *transfer_new(struct end *end, size_t size, size_t room)
{
    size_t largest = size > room ? size : room;
    return transfer_in(region_new(end, RANK_HOST, largest + 2 * FENCE), FENCE, size, room);
}

static void narrate(const struct case_transfer *transfer, const char *what)
{
    const struct driver *driver = transfer->end->driver;
    const struct part *first = &transfer->parts[0];
    if (!driver->trial->narrate)
        return;
    trial_narrate(driver->rank, driver->trial, "%s %s: message %lu, %s%s, connection %d",
                  transfer->end->sends ? "isend" : "irecv", what, first->number,
                  size_text(first->size).text,
                  transfer->count > 1 ? phrase(" and %d more", transfer->count - 1).text : "",
                  transfer->end->link->id);
}

static void lend(struct case_transfer *transfer, int change)
{
    for (int i = 0; i < transfer->count; i++)
        transfer->parts[i].region->lent += change;
}

static void prepare(struct case_transfer *transfer)
{
    for (int i = 0; i < transfer->count; i++) {
        const struct part *part = &transfer->parts[i];
        bool sends = transfer->end->sends;
        if (transfer->end->driver->trial->narrate)
            transfer->id = end_record(
                transfer->end,
                (struct trial_call){sends ? "send" : "recv", .tag = part->tag, .joins = i > 0,
                                    .region = part->region->id, .offset = part->offset,
                                    .bytes = sends ? part->size : part->room});
        if (sends)
            region_write_message(part->region, part->offset, part->size,
                                 message_key(transfer->end->link->id, part->number));
        else
            verify_prepare(part);
    }
}

static void fill_arguments(struct case_transfer *transfer)
{
    for (int i = 0; i < transfer->count; i++) {
        const struct part *part = &transfer->parts[i];
        transfer->arguments.data[i] = part->region->base + part->offset;
        transfer->arguments.mhandles[i] = part->region->mhandle;
        transfer->arguments.sizes[i] = part->room;
        transfer->arguments.tags[i] = part->tag;
    }
}

static ncclResult_t call_post(struct case_transfer *transfer, void **request)
{
    struct end *end = transfer->end;
    const struct part *part = &transfer->parts[0];
    if (end->sends)
        return plugin_isend(end->driver->plugin, end->comm, part->region->base + part->offset,
                            part->size, part->tag, part->region->mhandle, request);

    fill_arguments(transfer);
    ncclResult_t result = plugin_irecv(
        end->driver->plugin, end->comm, transfer->count, transfer->arguments.data,
        transfer->arguments.sizes, transfer->arguments.tags, transfer->arguments.mhandles, request);
    if (end->driver->hostility & REUSE_ARRAYS)
        memset(&transfer->arguments, OVERWRITTEN, sizeof transfer->arguments);
    return result;
}

static void audit_failure(const struct case_transfer *transfer, ncclResult_t result,
                          const char *call)
{
    const struct end *end = transfer->end;
    if (transfer->state == TRANSFER_FLUSHING)
        audit_flush_failed();
    if (end->sends || transfer->unchecked)
        return;
    for (const struct part *part = transfer->parts; part < transfer->parts + transfer->count;
         part++)
        if (part->size > part->room || !audit_was_send_done(end->link->id, part->number))
            return;
    audit_lost("send %lu on connection %d was reported done, and its receiver's %s returned %s: %s",
               transfer->parts[0].number, end->link->id, call, plugin_result_name(result),
               plugin_last_warning(end->driver->plugin));
}

static bool succeeded(struct case_transfer *transfer, ncclResult_t result, const char *call)
{
    if (result != ncclSuccess)
        audit_failure(transfer, result, call);
    if (!end_check(transfer->end, result, call))
        transfer->state = TRANSFER_FAILED;
    return result == ncclSuccess;
}

bool transfer_try(struct case_transfer *transfer)
{
    if (transfer->state >= TRANSFER_POSTED)
        return true;
    struct driver *driver = transfer->end->driver;
    const char *call = transfer->end->sends ? "isend" : "irecv";
    if (transfer->state == TRANSFER_NEW)
        prepare(transfer);

    void *before = transfer->hinted                    ? (void *)NCCL_NET_OPTIONAL_RECV_COMPLETION
                   : driver->hostility & STALE_REQUEST ? JUNK_POINTER
                                                       : NULL;
    void *request = before;
    if (!succeeded(transfer, call_post(transfer, &request), call))
        return true;
    if (before && request == before)
        trial_blame(driver->rank, transfer->hinted ? "LL-3" : "REQ-1",
                    phrase("%s writes a request or NULL whenever it succeeds", call).text,
                    "it left *request as it was, %p", request);
    if (!request) {
        if (transfer->state == TRANSFER_NEW)
            narrate(transfer, "refused");
        transfer->state = TRANSFER_REFUSED;
        return false;
    }
    transfer->request = request;
    transfer->state = TRANSFER_POSTED;
    lend(transfer, 1);
    for (const struct part *part = transfer->parts; part < transfer->parts + transfer->count;
         part++)
        (transfer->end->sends ? audit_send_posted : audit_receive_posted)(transfer->end->link->id,
                                                                          part->number, part->size);
    narrate(transfer, "posted");
    rank_advanced(driver->rank);
    return true;
}

/* Tests with room for `count` sizes, or with NULL for a count of 0. */
static bool call_test(struct case_transfer *transfer, int count)
{
    struct driver *driver = transfer->end->driver;
    int sizes[MAX_GROUP + CANARIES];
    for (size_t i = 0; i < COUNT_OF(sizes); i++)
        sizes[i] = JUNK_INT;
    int done = driver->hostility & STALE_DONE ? JUNK_INT : 0;
    ncclResult_t result =
        plugin_test(driver->plugin, transfer->request, &done, count ? sizes : NULL);
    if (!succeeded(transfer, result, "test"))
        return false;
    if (done == JUNK_INT)
        trial_blame(driver->rank, "REQ-6", "test writes done whenever it succeeds",
                    "it left done as it was");
    /* NCCL's array for a receive is long, so only a send's is tight. */
    for (size_t i = 1; transfer->end->sends && i < COUNT_OF(sizes); i++)
        if (sizes[i] != JUNK_INT)
            trial_blame(driver->rank, "SIZE-3", "test writes at most one size for a send",
                        "it wrote sizes[%zu]", i);
    if (done)
        memcpy(transfer->reported, sizes, count * sizeof *sizes);
    return done;
}

static void check_sent_size(const struct case_transfer *transfer)
{
    struct driver *driver = transfer->end->driver;
    const struct part *part = &transfer->parts[0];
    if (!transfer->sizes_given || transfer->unchecked || driver->sent_size_was_wrong ||
        part->size > INT_MAX || transfer->reported[0] == (int)part->size)
        return;
    driver->sent_size_was_wrong = true;
    trial_slip(driver->rank, "SIZE-4",
               phrase("send %lu reports its %zu bytes", part->number, part->size).text,
               phrase("it reports %d", transfer->reported[0]).text);
}

static void conclude(struct case_transfer *transfer)
{
    struct driver *driver = transfer->end->driver;
    const struct part *first = &transfer->parts[0];
    narrate(transfer, "done");
    end_record_done(transfer->end, transfer->id);
    if (transfer->end->sends) {
        audit_send_done(transfer->end->link->id, first->number);
        check_sent_size(transfer);
    }
    if (transfer->end->sends && (driver->hostility & REUSE_SENT))
        region_set(first->region, first->offset, first->size, OVERWRITTEN);
    if (!transfer->end->sends && !transfer->unchecked)
        verify_received(transfer);
    lend(transfer, -1);
    transfer->state = TRANSFER_DONE;
    rank_advanced(driver->rank);
}

static bool needs_flush(const struct case_transfer *transfer)
{
    for (int i = 0; i < transfer->count; i++)
        if (transfer->parts[i].region->kind == RANK_DEVICE && transfer->parts[i].size > 0)
            return true;
    return false;
}

static void start_flush(struct case_transfer *transfer)
{
    struct end *end = transfer->end;
    int sizes[MAX_GROUP];
    for (int i = 0; i < transfer->count; i++)
        sizes[i] = (int)transfer->parts[i].size;
    fill_arguments(transfer);
    transfer->request = NULL;
    transfer->state = TRANSFER_FLUSHING;
    ncclResult_t result =
        plugin_iflush(end->driver->plugin, end->comm, transfer->count, transfer->arguments.data,
                      sizes, transfer->arguments.mhandles, &transfer->request);
    if (!succeeded(transfer, result, "iflush"))
        return;
    transfer->flushed_at_once = !transfer->request;
    if (transfer->flushed_at_once)
        conclude(transfer);
}

static void consume(struct case_transfer *transfer)
{
    struct end *end = transfer->end;
    struct plugin *plugin = end->driver->plugin;
    if ((end->driver->hostility & CONSUME) && plugin_has(plugin, "irecvConsumed"))
        driver_require(end->driver,
                       plugin_irecv_consumed(plugin, end->comm, transfer->count, transfer->request),
                       "irecvConsumed");
}

static void test_posted(struct case_transfer *transfer)
{
    struct end *end = transfer->end;
    transfer->sizes_given = !(end->driver->hostility & OMIT_SIZES) || transfer->parts[0].number % 2;
    if (!call_test(transfer, transfer->sizes_given ? transfer->count : 0))
        return;
    if (end->sends) {
        conclude(transfer);
        return;
    }
    consume(transfer);
    if (transfer->hinted)
        transfer->state = TRANSFER_ARRIVING;
    else if (needs_flush(transfer))
        start_flush(transfer);
    else
        conclude(transfer);
}

bool transfer_step(struct case_transfer *transfer)
{
    if (transfer->state < TRANSFER_POSTED)
        transfer_try(transfer);
    else if (transfer->state == TRANSFER_POSTED)
        test_posted(transfer);
    else if (transfer->state == TRANSFER_FLUSHING && call_test(transfer, 0))
        conclude(transfer);
    if (transfer->state == TRANSFER_ARRIVING && verify_has_arrived(transfer))
        conclude(transfer);
    return transfer->state >= TRANSFER_DONE;
}

void transfer_await(const struct case_transfer *transfer)
{
    static const char *const stages[] = {
        [TRANSFER_NEW] = "not yet posted",
        [TRANSFER_REFUSED] = "refused with a NULL request",
        [TRANSFER_POSTED] = "posted and not done",
        [TRANSFER_FLUSHING] = "its flush is not done",
        [TRANSFER_ARRIVING] = "reported done, and its bytes have not come",
        [TRANSFER_DONE] = "done",
        [TRANSFER_FAILED] = "failed",
    };
    const struct end *end = transfer->end;
    const struct part *first = &transfer->parts[0];
    rank_waiting(end->driver->rank, end->peer, "%s %lu (%zu B, tag %d) on connection %d, %s",
                 end->sends ? "send" : "receive", first->number, first->size, first->tag,
                 end->link->id, stages[transfer->state]);
}

static void repeat(struct case_transfer *transfer, bool (*step)(struct case_transfer *))
{
    enum transfer_state told = TRANSFER_DONE;
    transfer_await(transfer);
    while (!step(transfer)) {
        if (told != transfer->state)
            transfer_await(transfer);
        told = transfer->state;
        rank_idle(transfer->end->driver->rank);
    }
}

static bool repeat_within(struct case_transfer *transfer, bool (*step)(struct case_transfer *),
                          uint64_t ns)
{
    struct driver *driver = transfer->end->driver;
    uint64_t deadline = driver_deadline(driver, ns);
    while (!step(transfer))
        if (!driver_idle_before(driver, deadline))
            return step(transfer) && transfer->state != TRANSFER_FAILED;
    return transfer->state != TRANSFER_FAILED;
}

void transfer_post(struct case_transfer *transfer)
{
    repeat(transfer, transfer_try);
}

void transfer_finish(struct case_transfer *transfer)
{
    repeat(transfer, transfer_step);
}

bool transfer_post_within(struct case_transfer *transfer, uint64_t ns)
{
    return repeat_within(transfer, transfer_try, ns);
}

bool transfer_finish_within(struct case_transfer *transfer, uint64_t ns)
{
    return repeat_within(transfer, transfer_step, ns);
}
