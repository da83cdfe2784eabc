/* Defects in the life of a request, and in progress. */
#include "conformance/mutants/mutant.h"

#include <stdlib.h>
#include <time.h>

#define OPTIONAL ((void *)NCCL_NET_OPTIONAL_RECV_COMPLETION)

static ncclResult_t isend_silent_refusal(ISEND)
{
    void *on_entry = *request;
    ncclResult_t result = SOUND_ISEND;
    *request = *request ?: on_entry;
    return result;
}

static ncclResult_t irecv_refusing_yet_posting(IRECV)
{
    ncclResult_t result = SOUND_IRECV;
    if (as_comm(comm)->request_count == 5)
        *request = NULL;
    return result;
}

static ncclResult_t irecv_seven_deep(IRECV)
{
    return as_comm(comm)->request_count >= 7 ? ncclInternalError : SOUND_IRECV;
}

static ncclResult_t isend_one_tag_deep(ISEND)
{
    bool full = as_comm(comm)->request_count >= NCCL_NET_MAX_REQUESTS;
    return full ? ncclInternalError : SOUND_ISEND;
}

static ncclResult_t test_silent_when_unfinished(TEST)
{
    int finished;
    ncclResult_t result = specimen.test(request, &finished, sizes);
    if (finished)
        *done = 1;
    return result;
}

static ncclResult_t test_blocking(TEST)
{
    ncclResult_t result;
    do
        result = SOUND_TEST;
    while (result == ncclSuccess && !*done);
    return result;
}

static ncclResult_t test_leaking(TEST)
{
    static void *volatile remains;
    ncclResult_t result = SOUND_TEST;
    if (*done)
        remains = malloc(sizeof remains);
    return result;
}

static const volatile size_t *kept_sizes;
static void *kept_for;

static ncclResult_t irecv_keeping_sizes(IRECV)
{
    ncclResult_t result = SOUND_IRECV;
    kept_sizes = sizes;
    kept_for = *request;
    return result;
}

static ncclResult_t test_against_kept_sizes(TEST)
{
    bool kept = request == kept_for && is_receive(request);
    ncclResult_t result = SOUND_TEST;
    if (kept && *done &&
        (as_request(request)->parts->size > *kept_sizes || *kept_sizes > MAX_NET_SIZE))
        return ncclInvalidUsage;
    return result;
}

static ncclResult_t irecv_reading_phandles(IRECV)
{
    as_comm(comm)->peer_left = *(void *volatile *)phandles != NULL;
    return SOUND_IRECV;
}

/* The last send waits properly, so that nothing is left needing a call. */
static ncclResult_t test_send_done_when_posted(TEST)
{
    struct specimen_request *send = request;
    if (!send->comm->sends || send->parts->eager || !TAILQ_EMPTY(&send->comm->outbox) ||
        !TAILQ_NEXT(send, link))
        return SOUND_TEST;
    return claim_done(send, done, sizes);
}

static ncclResult_t test_receive_done_at_first_stripe(TEST)
{
    struct specimen_request *receive = request;
    ncclResult_t result = SOUND_TEST;
    if (result != ncclSuccess || *done || !is_receive(receive) || receive->count > 1 ||
        receive->matched || receive->parts->pieces_seen == 0)
        return result;
    return claim_done(receive, done, sizes);
}

static ncclResult_t consumed_through_request(void *comm, int count, void *request)
{
    (void)count;
    return as_request(request)->comm == comm ? ncclSuccess : ncclInternalError;
}

static ncclResult_t test_polling_newest_only(TEST)
{
    *done = 0;
    return TAILQ_NEXT(as_request(request), link) ? ncclSuccess : SOUND_TEST;
}

static ncclResult_t test_timing_out(TEST)
{
    static time_t last_call;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    bool stale = last_call && now.tv_sec + 1 - last_call > 5;
    ncclResult_t result = SOUND_TEST;
    last_call = *done ? 0 : now.tv_sec + 1;
    return stale ? ncclRemoteError : result;
}

/* Small sends wait for company, and are reported done meanwhile. */
static ncclResult_t isend_batching(ISEND)
{
    struct specimen_comm *sender = comm;
    poll_comm(sender);
    fi_addr_t peer = sender->peer;
    sender->peer = FI_ADDR_NOTAVAIL;
    ncclResult_t result = SOUND_ISEND;
    sender->peer = peer;
    return result;
}

static ncclResult_t test_batched_as_done(TEST)
{
    struct specimen_request *send = request;
    struct specimen_operation *held = TAILQ_LAST(&send->comm->outbox, records);
    if (!send->comm->sends || !send->parts->eager || !held || held->request != send)
        return SOUND_TEST;
    return claim_done(send, done, sizes);
}

static struct specimen_comm *first_in_line;

/* One queue for the whole process, and a refused send stays at its head. */
static ncclResult_t isend_in_one_line(ISEND)
{
    *request = NULL;
    if (first_in_line && first_in_line != comm)
        return ncclSuccess;
    ncclResult_t result = SOUND_ISEND;
    first_in_line = *request ? NULL : comm;
    return result;
}

static ncclResult_t irecv_leaving_hint(IRECV)
{
    bool optional = *request == OPTIONAL;
    ncclResult_t result = SOUND_IRECV;
    if (optional)
        *request = OPTIONAL;
    return result;
}

/* Takes the hint, yet the advert goes out only with the receiver's next call. */
static ncclResult_t irecv_hinted_and_held(IRECV)
{
    struct specimen_comm *receiver = comm;
    if (*request != OPTIONAL)
        return SOUND_IRECV;
    poll_comm(receiver);
    fi_addr_t peer = receiver->peer;
    receiver->peer = FI_ADDR_NOTAVAIL;
    ncclResult_t result = SOUND_IRECV;
    receiver->peer = peer;
    if (*request)
        as_request(*request)->pieces_expected = 1;
    return result;
}

static ncclResult_t test_hinted_as_done(TEST)
{
    struct specimen_request *receive = request;
    if (!receive->pieces_expected)
        return SOUND_TEST;
    return claim_done(receive, done, sizes);
}

static ncclResult_t isend_refusing_by_error(ISEND)
{
    ncclResult_t result = SOUND_ISEND;
    return result == ncclSuccess && !*request ? ncclSystemError : result;
}

const struct mutant request_mutants[] = {
    {"refusal-leaves-request", {.isend = isend_silent_refusal}},
    {"refused-irecv-posted", {.irecv = irecv_refusing_yet_posting}},
    {"seven-receives", {.irecv = irecv_seven_deep}},
    {"sends-for-one-tag", {.isend = isend_one_tag_deep}},
    {"done-unwritten", {.test = test_silent_when_unfinished}},
    {"test-blocks", {.test = test_blocking}},
    {"finished-request-leaks", {.test = test_leaking}},
    {"irecv-keeps-sizes", {.irecv = irecv_keeping_sizes, .test = test_against_kept_sizes}},
    {"phandles-trusted", {.irecv = irecv_reading_phandles}},
    {"send-done-when-posted", {.test = test_send_done_when_posted}},
    {"receive-done-at-first-stripe", {.test = test_receive_done_at_first_stripe}},
    {"consumed-reads-request", {.irecvConsumed = consumed_through_request}},
    {"only-newest-polls", {.test = test_polling_newest_only}},
    {"pause-times-out", {.test = test_timing_out}},
    {"batched-send-reported-done", {.isend = isend_batching, .test = test_batched_as_done}},
    {"comms-share-a-queue", {.isend = isend_in_one_line}},
    {"hint-left-in-request", {.irecv = irecv_leaving_hint}},
    {"hinted-receive-needs-polling", {.irecv = irecv_hinted_and_held, .test = test_hinted_as_done}},
    {"error-means-retry", {.isend = isend_refusing_by_error}},
    {0},
};
