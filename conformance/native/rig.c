#include "conformance/native/rig.h"

#include "conformance/native/metering.h"

#include <stdlib.h>
#include <string.h>

struct rig_buffer {
    struct rig_buffer *next;
    enum rank_memory kind;
    void *base;
    size_t size;
};

const char *const rig_by_records[] = {"RAILYARD_DIRECT_ACCESS=0", NULL};

void rig_load(struct rig *rig, struct rank *rank, const struct trial *trial)
{
    *rig = (struct rig){
        .rank = rank, .trial = trial, .me = rank_index(rank), .ranks = rank_count(rank)};
    native_api_open(rank, &rig->ry);
    metering_install(rank, &rig->ry);
}

void rig_join(struct rig *rig, const ry_context_options *options)
{
    ry_context_options usual = native_context_options(rig->rank);
    MUST(context_create(options ? options : &usual, &rig->context));
    MUST(comm_create(rig->context, &rig->comm));
    rig->info.size = sizeof rig->info;
    MUST(context_info(rig->context, &rig->info));
}

void rig_open(struct rig *rig, struct rank *rank, const struct trial *trial,
              const ry_context_options *options)
{
    rig_load(rig, rank, trial);
    rig_join(rig, options);
}

void rig_free_buffers(struct rig *rig)
{
    while (rig->buffers) {
        struct rig_buffer *buffer = rig->buffers;
        rig->buffers = buffer->next;
        rank_free(rig->rank, buffer->kind, buffer->base, buffer->size);
        free(buffer);
    }
}

void rig_close(struct rig *rig)
{
    rig_meet(rig);
    if (rig->context)
        MUST(context_destroy(rig->context));
    rig_free_buffers(rig);
    native_api_close(rig->rank, &rig->ry);
}

static bool comes_of_a_fault(ry_result result)
{
    return result == RY_PEER_LOST || result == RY_SYSTEM_ERROR || result == RY_NO_MEMORY ||
           result == RY_CLOSED || result == RY_TIMED_OUT;
}

void rig_expect(struct rig *rig, ry_result wanted, ry_result got, const char *call)
{
    if (got == wanted) {
        rank_advanced(rig->rank);
        return;
    }
    if (rig->trial->may_fail && comes_of_a_fault(got))
        rank_skip(rig->rank, "a fatal fault ended it cleanly: %s", rig->ry.last_error());
    char expected[200];
    snprintf(expected, sizeof expected, "%.*s on rank %d gives %s", (int)strcspn(call, "("), call,
             rig->me, rig->ry.result_name(wanted));
    if (got == RY_OK || got == RY_PENDING)
        rank_fail(rig->rank, expected, "it gives %s", rig->ry.result_name(got));
    rank_fail(rig->rank, expected, "it gives %s: %s", rig->ry.result_name(got),
              rig->ry.last_error());
}

void rig_expect_error(struct rig *rig, const char *words)
{
    char expected[200];
    snprintf(expected, sizeof expected, "the error says \"%s\"", words);
    REQUIRE(strstr(rig->ry.last_error(), words), expected, "it says \"%s\"", rig->ry.last_error());
}

static void *allocate(struct rig *rig, enum rank_memory kind, size_t size)
{
    struct rig_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        rank_skip(rig->rank, "out of memory");
    size_t bytes = size ? size : 1;
    *buffer = (struct rig_buffer){rig->buffers, kind, rank_alloc(rig->rank, kind, bytes), bytes};
    rig->buffers = buffer;
    return buffer->base;
}

void *rig_zeroed(struct rig *rig, size_t size)
{
    return allocate(rig, RANK_GUARDED, size);
}

void *rig_buffer(struct rig *rig, size_t size, uint64_t key)
{
    void *buffer = rig_zeroed(rig, size);
    payload_fill(buffer, size, key, 0);
    return buffer;
}

void *rig_device_buffer(struct rig *rig, size_t size, uint64_t key)
{
    void *buffer = allocate(rig, RANK_DEVICE, size);
    rank_write(rig->rank, RANK_DEVICE, buffer, rig_buffer(rig, size, key), size);
    return buffer;
}

static void holds_from(struct rig *rig, const char *buffer, size_t from, size_t size, uint64_t key,
                       const char *what)
{
    size_t wrong = from + payload_check(buffer + from, size - from, key, from);
    if (wrong == size)
        return;
    char expected[200];
    if (key == UNTOUCHED)
        snprintf(expected, sizeof expected, "%s on rank %d is untouched", what, rig->me);
    else
        snprintf(expected, sizeof expected, "%s on rank %d holds payload %llu", what, rig->me,
                 (unsigned long long)key);
    rank_fail(rig->rank, expected, "first wrong byte at %zu of %zu", wrong, size);
}

void rig_holds(struct rig *rig, const void *buffer, size_t size, uint64_t key, const char *what)
{
    holds_from(rig, buffer, 0, size, key, what);
}

void rig_device_holds(struct rig *rig, const void *buffer, size_t size, uint64_t key,
                      const char *what)
{
    void *copy = rig_zeroed(rig, size);
    rank_peek(rig->rank, RANK_DEVICE, copy, buffer, size);
    rig_holds(rig, copy, size, key, what);
}

void rig_drive(struct rig *rig)
{
    if (rig->comm)
        rig->ry.progress(rig->comm);
    rank_idle(rig->rank);
}

void rig_drive_for(struct rig *rig, uint64_t ns)
{
    for (uint64_t end = rank_now_ns(rig->rank) + ns; rank_now_ns(rig->rank) < end;) {
        MUST(progress(rig->comm));
        rank_idle_until(rig->rank, end);
    }
}

void rig_drive_until(struct rig *rig, const unsigned *count, unsigned target)
{
    for (unsigned seen = *count; seen < target; seen = *count) {
        rig->ry.progress(rig->comm);
        if (*count != seen)
            rank_advanced(rig->rank);
        else
            rank_idle(rig->rank);
    }
}

void rig_tell(struct rig *rig, int to, uint64_t value)
{
    rank_send(rig->rank, to, &value, sizeof value);
}

uint64_t rig_hear(struct rig *rig, int from)
{
    uint64_t value = 0;
    rank_waiting(rig->rank, from, "its next step");
    ssize_t heard;
    while ((heard = rank_try_receive(rig->rank, from, &value, sizeof value)) == RANK_NOTHING_YET)
        rig_drive(rig);
    if (heard == RANK_PEER_GONE && rig->trial->may_fail)
        rank_skip(rig->rank, "a fatal fault ended rank %d", from);
    rank_advanced(rig->rank);
    return value;
}

uint64_t rig_hear_idle(struct rig *rig, int from)
{
    uint64_t value = 0;
    rank_waiting(rig->rank, from, "its next step, without driving");
    rank_receive(rig->rank, from, &value, sizeof value);
    return value;
}

void rig_meet(struct rig *rig)
{
    for (int peer = 0; peer < rig->ranks; peer++)
        if (peer != rig->me)
            rig_tell(rig, peer, 0);
    for (int peer = 0; peer < rig->ranks; peer++)
        if (peer != rig->me)
            rig_hear(rig, peer);
}

ry_status rig_finish(struct rig *rig, ry_request *request, ry_result wanted)
{
    ry_status status;
    rank_waiting(rig->rank, -1, "a request to end with %s", rig->ry.result_name(wanted));
    EXPECT(wanted, wait(rig->comm, request, RY_FOREVER, &status));
    rig_expect(rig, wanted, status.result, "the status");
    MUST(request_release(request));
    return status;
}

void rig_send(struct rig *rig, size_t size, int peer, int64_t tag, uint64_t key)
{
    MUST(send(rig->comm, rig_buffer(rig, size, key), size, peer, tag, NULL, NULL));
}

struct receipt rig_recv(struct rig *rig, size_t capacity, int peer, int64_t tag)
{
    struct receipt receipt = {NULL, rig_buffer(rig, capacity, UNTOUCHED), capacity};
    MUST(recv(rig->comm, receipt.buffer, capacity, peer, tag, NULL, &receipt.request));
    return receipt;
}

void rig_received(struct rig *rig, struct receipt receipt, int peer, int64_t tag, size_t size,
                  uint64_t key)
{
    ry_status status = rig_finish(rig, receipt.request, RY_OK);
    char expected[200];
    snprintf(expected, sizeof expected, "rank %d receives %zu B from rank %d with tag %lld",
             rig->me, size, peer, (long long)tag);
    REQUIRE(status.peer == peer && status.tag == tag && status.length == size, expected,
            "the status says %zu B from rank %d with tag %lld", status.length, status.peer,
            (long long)status.tag);
    rig_holds(rig, receipt.buffer, size, key, "the receive");
    holds_from(rig, receipt.buffer, size, receipt.capacity, UNTOUCHED, "the rest of the buffer");
}

void rig_take(struct rig *rig, size_t size, int peer, int64_t tag, uint64_t key)
{
    rig_received(rig, rig_recv(rig, size, peer, tag), peer, tag, size, key);
}

void rig_await_message(struct rig *rig, int peer, int64_t tag)
{
    ry_result result;
    rank_waiting(rig->rank, peer, "a message with tag %lld", (long long)tag);
    while ((result = rig->ry.probe(rig->comm, peer, tag, NULL)) == RY_PENDING)
        rank_idle(rig->rank);
    rig_expect(rig, RY_OK, result, "ry_probe");
}

ry_window *rig_window(struct rig *rig, void *base, size_t size)
{
    ry_window *window;
    MUST(window_create(rig->comm, base, size, RY_FOREVER, &window));
    return window;
}

void tally_callback(const ry_status *status, void *tally)
{
    struct rig_tally *counted = tally;
    counted->calls++;
    counted->last = *status;
}

enum {
    RACE_ROUNDS = 10, /* after both orders have been seen */
    RACE_MOST_ROUNDS = 60,
};

void rig_race(struct rig *rig, race_attempt *attempt, const char *early, const char *late)
{
    if (rig->me != 0) {
        while (rig_hear(rig, 0))
            attempt(rig, 0);
        return;
    }
    uint64_t delay = 0, bounds[2] = {0, 0};
    unsigned seen[2] = {0, 0}, closing_in = 0;
    while (closing_in < RACE_ROUNDS) {
        REQUIRE(seen[0] + seen[1] < RACE_MOST_ROUNDS && delay < 20 * SECOND,
                "the race goes both ways", "%s: %u times; %s: %u times", early, seen[0], late,
                seen[1]);
        for (int peer = 1; peer < rig->ranks; peer++)
            rig_tell(rig, peer, true);
        bool was_late = attempt(rig, delay);
        seen[was_late]++;
        bounds[was_late] = delay;
        closing_in += seen[0] && seen[1];
        delay = seen[1] ? (bounds[0] + bounds[1]) / 2 : 4 * delay + 2 * MICROSECOND;
    }
    for (int peer = 1; peer < rig->ranks; peer++)
        rig_tell(rig, peer, false);
    rank_note(rig->rank, "%s: %u times; %s: %u times", early, seen[0], late, seen[1]);
}
