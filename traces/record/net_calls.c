#include "traces/record/net_calls.h"

#include "common/random.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>

/* A connection that is not made yet. */
struct connect_attempt {
    const void *handle;
    uint64_t hash;
};

static pthread_mutex_t attempts_lock = PTHREAD_MUTEX_INITIALIZER;
static void *attempts;

static _Thread_local struct {
    struct record *next, *end;
} unattributed;

static uint64_t hash_of(const uint8_t *handle, size_t size)
{
    uint64_t hash = 0;
    for (size_t i = 0; handle && i < size; i++)
        hash = random_mix(hash, handle[i]);
    return hash;
}

static void note_link(enum record_kind kind, const void *object, const void *parent, uint64_t hash,
                      int device)
{
    struct record *record = journal_begin(journal_now());
    if (!record)
        return;
    record->link.object = (uintptr_t)object;
    record->link.parent = (uintptr_t)parent;
    record->link.handle = hash;
    record->link.device = device;
    journal_publish(record, kind);
}

ncclResult_t note_listen(ncclResult_t result, int device, const void *handle, size_t handle_size,
                         void *const *listener)
{
    if (result == ncclSuccess)
        note_link(RECORD_LISTEN, *listener, NULL, hash_of(handle, handle_size), device);
    return result;
}

ncclResult_t note_accept(ncclResult_t result, const void *listener, void *const *connection)
{
    if (result == ncclSuccess && *connection)
        note_link(RECORD_ACCEPT, *connection, listener, 0, -1);
    return result;
}

static int by_handle(const void *left, const void *right)
{
    uintptr_t a = (uintptr_t)((const struct connect_attempt *)left)->handle;
    uintptr_t b = (uintptr_t)((const struct connect_attempt *)right)->handle;
    return (a > b) - (a < b);
}

uint64_t before_connect(const void *handle, size_t handle_size)
{
    pthread_mutex_lock(&attempts_lock);
    struct connect_attempt key = {handle, 0}, **found = tfind(&key, &attempts, by_handle);
    key.hash = found ? (*found)->hash : hash_of(handle, handle_size);
    struct connect_attempt *attempt = found ? NULL : malloc(sizeof *attempt);
    if (attempt) {
        *attempt = key;
        if (!tsearch(attempt, &attempts, by_handle))
            free(attempt);
    }
    pthread_mutex_unlock(&attempts_lock); // NOLINT(clang-analyzer-unix.Malloc): the tree has it
    return key.hash;
}

ncclResult_t note_connect(ncclResult_t result, int device, const void *handle, uint64_t hash,
                          void *const *connection)
{
    if (result == ncclSuccess && !*connection)
        return result;
    pthread_mutex_lock(&attempts_lock);
    struct connect_attempt key = {handle, 0}, **found = tfind(&key, &attempts, by_handle);
    struct connect_attempt *attempt = found ? *found : NULL;
    tdelete(&key, &attempts, by_handle);
    pthread_mutex_unlock(&attempts_lock);
    free(attempt);
    if (result == ncclSuccess)
        note_link(RECORD_CONNECT, *connection, NULL, hash, device);
    return result;
}

ncclResult_t note_post(ncclResult_t result, const struct posting *posting)
{
    if (result != ncclSuccess || posting->count < 1 || (posting->request && !*posting->request))
        return result;
    struct record *records = journal_take(posting->count);
    if (!records)
        return result;
    for (int i = 0; i < posting->count; i++) {
        struct record *record = &records[i];
        record->op = posting->op;
        record->flags = (i ? RECORD_JOINED : 0) | (posting->request ? 0 : RECORD_AT_ONCE) |
                        (posting->tags ? 0 : RECORD_UNTAGGED);
        record->thread = journal_thread();
        record->time_ns = posting->time_ns;
        record->call.object = (uintptr_t)posting->connection;
        record->call.request = posting->request ? (uintptr_t)*posting->request : 0;
        record->call.bytes = posting->sizes ? posting->sizes[i] : (size_t)posting->narrow_sizes[i];
        record->call.tag = posting->tags ? posting->tags[i] : 0;
        journal_publish(record, RECORD_CALL);
    }
    if (posting->op != TRACE_FLUSH) {
        unattributed.next = records;
        unattributed.end = records + posting->count;
    }
    return result;
}

void attribute_last_post(const struct record *work)
{
    if (unattributed.next != unattributed.end)
        unattributed.next++->call.other = journal_number(work);
}

ncclResult_t note_test(ncclResult_t result, const void *request, const int *done, const int *sizes)
{
    if (result == ncclSuccess && !*done)
        return result;
    struct record *record = journal_begin(journal_now());
    if (!record)
        return result;
    record->op = result == ncclSuccess ? TRACE_FINISHED : TRACE_FAILED;
    record->call.request = (uintptr_t)request;
    record->call.bytes = result == ncclSuccess && sizes ? (uint64_t)*sizes : UINT64_MAX;
    journal_publish(record, RECORD_DONE);
    return result;
}
