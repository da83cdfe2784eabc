/* The part of harness/rank.h that is the same in every world. */
#include "harness/runtime/child.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    CHANNEL_MESSAGES,
    CHANNEL_COLLECTIVES
};
enum {
    TEXT_BYTES = 2048
};

/* A sleep shorter than this part of the stall limit is taken for polling. */
enum {
    SHORT_SLEEP_DIVISOR = 16
};

#define FORMAT_INTO(buffer, format)                                                                \
    do {                                                                                           \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        vsnprintf(buffer, sizeof(buffer), format, arguments);                                      \
        va_end(arguments);                                                                         \
    } while (0)

struct rank *rank_current(void)
{
    int index = child.ranks ? child.backend->current_rank() : -1;
    return index < 0 ? NULL : &child.ranks[index];
}

int rank_index(const struct rank *rank)
{
    return rank->index;
}

int rank_count(const struct rank *rank)
{
    (void)rank;
    return child.host.options->ranks;
}

int rank_node(const struct rank *rank)
{
    return rank->node;
}

int rank_local_index(const struct rank *rank)
{
    return rank->local_index;
}

bool rank_is_simulated(const struct rank *rank)
{
    (void)rank;
    return child.host.options->on == WORLD_SIM;
}

uint64_t rank_seed(const struct rank *rank)
{
    (void)rank;
    return child.host.options->seed;
}

static void check_peer(const struct rank *rank, int peer)
{
    if (peer < 0 || peer >= rank_count(rank))
        child_refuse("rank %d named rank %d, of %d", rank->index, peer, rank_count(rank));
}

/* `purpose` is for the hang report; NULL means not to wait. */
static ssize_t receive(struct rank *rank, int from, int channel, void *data, size_t capacity,
                       const char *purpose)
{
    check_peer(rank, from);
    ssize_t size = child.backend->receive(from, channel, data, capacity, false);
    if (size == RANK_NOTHING_YET && purpose) {
        rank_waiting(rank, from, "an out-of-band %s", purpose);
        size = child.backend->receive(from, channel, data, capacity, true);
    }
    if (size > (ssize_t)capacity)
        child_refuse("rank %d had room for %zu bytes of the %zd that rank %d sent out of band",
                     rank->index, capacity, size, from);
    if (size >= 0 || purpose)
        rank_advanced(rank);
    return size;
}

void rank_send(struct rank *rank, int to, const void *data, size_t size)
{
    check_peer(rank, to);
    child.backend->send(to, CHANNEL_MESSAGES, data, size);
}

ssize_t rank_receive(struct rank *rank, int from, void *data, size_t capacity)
{
    return receive(rank, from, CHANNEL_MESSAGES, data, capacity, "message");
}

ssize_t rank_try_receive(struct rank *rank, int from, void *data, size_t capacity)
{
    return receive(rank, from, CHANNEL_MESSAGES, data, capacity, NULL);
}

/* The lowest rank that has not ended collects the parts and hands out the whole. */
static void gather(struct rank *rank, const void *mine, size_t size, char *all, const char *purpose)
{
    int count = rank_count(rank);
    for (int root = 0; root < rank->index; root++) {
        child.backend->send(root, CHANNEL_COLLECTIVES, mine, size);
        if (receive(rank, root, CHANNEL_COLLECTIVES, all, size * count, purpose) >= 0)
            return;
    }
    memmove(all + size * rank->index, mine, size);
    memset(all, 0, size * rank->index);
    for (int peer = rank->index + 1; peer < count; peer++)
        if (receive(rank, peer, CHANNEL_COLLECTIVES, all + size * peer, size, purpose) < 0)
            memset(all + size * peer, 0, size);
    for (int peer = rank->index + 1; peer < count; peer++)
        child.backend->send(peer, CHANNEL_COLLECTIVES, all, size * count);
}

void rank_all_gather(struct rank *rank, const void *mine, size_t size, void *all)
{
    gather(rank, mine, size, all, "all-gather");
}

void rank_barrier(struct rank *rank)
{
    char nothing = 0;
    gather(rank, &nothing, 0, &nothing, "barrier");
}

uint64_t rank_now_ns(struct rank *rank)
{
    (void)rank;
    return child.backend->now_ns();
}

static void rest(struct rank *rank, uint64_t ns)
{
    uint64_t until = rank_now_ns(rank) + MIN(ns, LONGEST_REST_NS);
    if (until > rank->slot->rest_until_ns)
        rank->slot->rest_until_ns = until;
}

void rank_sleep(struct rank *rank, uint64_t ns)
{
    bool is_long = ns >= child.host.options->stall_ns / SHORT_SLEEP_DIVISOR;
    if (is_long)
        rest(rank, ns);
    child.backend->sleep(ns);
    if (is_long)
        rank_advanced(rank);
}

static void beat(const struct rank *rank)
{
    if (rank_is_simulated(rank))
        count_loosely(&child.ledger->heartbeat);
}

void rank_idle(struct rank *rank)
{
    beat(rank);
    child.backend->idle();
}

void rank_idle_until(struct rank *rank, uint64_t deadline_ns)
{
    beat(rank);
    if (child.backend->idle_until)
        child.backend->idle_until(deadline_ns);
    else
        child.backend->idle();
}

void rank_wake(struct rank *rank, int other)
{
    check_peer(rank, other);
    if (child.backend->wake)
        child.backend->wake(other);
}

void rank_advanced(struct rank *rank)
{
    count_loosely(&rank->slot->advances);
}

void rank_waiting(struct rank *rank, int peer, const char *format, ...)
{
    struct ledger_slot *slot = rank->slot;
    if (atomic_flag_test_and_set(&slot->writing))
        return; /* another of its threads is saying what it waits for */
    FORMAT_INTO(slot->awaited, format);
    slot->awaited_peer = peer;
    slot->awaited_since = slot->advances;
    atomic_flag_clear(&slot->writing);
}

struct rank_thread *rank_thread_start(struct rank *rank, void (*function)(void *), void *argument)
{
    (void)rank;
    return child.backend->thread_start(function, argument);
}

void rank_thread_join(struct rank *rank, struct rank_thread *thread)
{
    child.backend->thread_join(thread);
    rank_advanced(rank);
}

void *rank_library_open(struct rank *rank, const char *path, struct error *error)
{
    void *library = child.backend->library_open(path, error);
    rank_advanced(rank);
    return library;
}

void *rank_library_symbol(struct rank *rank, void *library, const char *name)
{
    (void)rank;
    return child.backend->library_symbol(library, name);
}

void rank_library_close(struct rank *rank, void *library)
{
    (void)rank;
    child.backend->library_close(library);
}

PRINTF_LIKE(2, 3) static void record_fault(const struct rank *rank, const char *format, ...)
{
    char fault[64];
    FORMAT_INTO(fault, format);
    child.host.entry(WORLD_FAULT, rank->index, 0, fault);
}

void rank_die(struct rank *rank)
{
    record_fault(rank, "kill:rank=%d", rank->index);
    fflush(stdout);
    rank_advanced(rank);
    rank->slot->state = RANK_DIED;
    child.backend->die();
    abort();
}

void rank_pause(struct rank *rank, uint64_t ns)
{
    if (ns)
        record_fault(rank, "stall:rank=%d:for=%luns", rank->index, ns);
    rest(rank, ns);
    rank->slot->state = RANK_PAUSED;
    child.backend->pause(ns);
    rank->slot->state = RANK_RUNNING;
    rank_advanced(rank);
}

bool rank_inject(struct rank *rank, const char *fault)
{
    struct error error;
    if (child.backend->inject && !child.backend->inject(fault, &error))
        child_refuse("rank %d cannot inject '%s': %s", rank->index, fault, error.text);
    return child.backend->inject != NULL;
}

void rank_stop_faults(struct rank *rank)
{
    (void)rank;
    if (child.backend->stop_faults)
        child.backend->stop_faults();
}

bool rank_counter(struct rank *rank, const char *name, uint64_t *value)
{
    (void)rank;
    return child.backend->counter && child.backend->counter(name, value);
}

bool rank_watch_effects(struct rank *rank, sim_effect_watcher *watcher)
{
    (void)rank;
    if (child.backend->watch_effects)
        child.backend->watch_effects(watcher);
    return child.backend->watch_effects != NULL;
}

void rank_fail(struct rank *rank, const char *expected, const char *observed_format, ...)
{
    char observed[TEXT_BYTES];
    FORMAT_INTO(observed, observed_format);
    child_end(
        (struct verdict){WORLD_FAILED, rank->index, .expected = expected, .observed = observed});
}

void rank_skip(struct rank *rank, const char *format, ...)
{
    char reason[TEXT_BYTES];
    FORMAT_INTO(reason, format);
    child_end((struct verdict){WORLD_SKIPPED, rank->index, .observed = reason});
}

void rank_note(struct rank *rank, const char *format, ...)
{
    char note[TEXT_BYTES];
    FORMAT_INTO(note, format);
    child.host.entry(WORLD_NOTE, rank->index, 0, note);
}

void rank_label(struct rank *rank, const char *label)
{
    struct ledger_slot *slot = rank->slot;
    while (atomic_flag_test_and_set(&slot->writing))
        continue;
    snprintf(slot->label, sizeof slot->label, "%s", label);
    atomic_flag_clear(&slot->writing);
}

void rank_result(struct rank *rank, const void *data, size_t size)
{
    ledger_write(child.ledger,
                 (struct ledger_record){RECORD_RESULT, .rank = rank->index, .size = size}, data);
}
