/*
 * What a run's processes share on one host: a slot for each rank, which the watchdog reads, and a
 * journal of records, from which the outcome is built. Both outlive a process that crashes.
 */
#ifndef RAILYARD_HARNESS_RUNTIME_LEDGER_H
#define RAILYARD_HARNESS_RUNTIME_LEDGER_H

#include "harness/world.h"

#include <stdatomic.h>

enum ledger_rank_state {
    RANK_RUNNING,
    RANK_PAUSED,
    RANK_RETURNED,
    RANK_DIED
};

/* Decades; it keeps sums of times from wrapping. */
#define LONGEST_REST_NS (UINT64_MAX / 8)

struct ledger_slot {
    _Alignas(64) _Atomic uint64_t advances;
    _Atomic uint64_t rest_until_ns;
    _Atomic(const char *) call;   /* the plugin's function that it is in, as a string literal */
    _Atomic uint64_t call_age_ns; /* for how long the watchdog has seen it in that one call */
    _Atomic enum ledger_rank_state state;

    atomic_flag writing;
    int awaited_peer;
    uint64_t awaited_since; /* the wait is over once `advances` differs from this */
    char awaited[160];
    char label[64];
};

struct ledger {
    int journal; /* a descriptor */
    int ranks;
    uint64_t start_ns;
    _Atomic uint64_t journal_bytes;
    _Atomic uint64_t heartbeat; /* moves while the simulator's clock does */
    _Atomic uint32_t entry_counts[WORLD_ENTRY_KINDS + 1];
    atomic_bool decided; /* the journal holds a verdict */
    struct ledger_slot slots[];
};

enum ledger_record_kind {
    RECORD_HOLE,    /* reserved by a process that died before it wrote */
    RECORD_VERDICT, /* `value` is the signal; label, expected, observed, detail, call follow */
    RECORD_STACK,   /* of this rank's crash */
    RECORD_ENTRY,   /* its text, and maybe a stack */
    RECORD_EVENT,
    RECORD_RESULT,
    RECORD_OUTPUT,
    RECORD_DIGEST,
    RECORD_ENDED,   /* only its time matters */
    RECORD_REFUSAL, /* why the run could not start */
};

/* Records are padded with zeros to a multiple of this header's size. */
struct ledger_record {
    uint16_t kind;
    uint16_t subkind; /* a verdict, or an entry's kind */
    int32_t rank;
    uint64_t time_ns;
    uint64_t value;
    uint64_t size; /* of what follows */
};

struct verdict {
    enum world_verdict verdict;
    int rank;
    int signal;
    uint64_t time_ns;
    const char *expected, *observed, *detail, *call; /* each may be NULL */
};

struct ledger *ledger_create(int ranks, struct error *error);
void ledger_destroy(struct ledger *ledger);

/* These are safe in a signal handler. */
void ledger_write(struct ledger *ledger, struct ledger_record record, const void *data);
void ledger_write_text(struct ledger *ledger, struct ledger_record record, const char *text);
void ledger_write_verdict(struct ledger *ledger, const struct verdict *verdict);

/* Appends another host's journal. */
void ledger_merge(struct ledger *ledger, const void *journal, size_t size);
/* A copy of the journal, to be freed. NULL when out of memory. */
void *ledger_read(struct ledger *ledger, size_t *size);

/* Takes the journal over, also on failure. False if it holds a refusal. */
bool outcome_from_journal(void *journal, size_t size, const struct world_options *options,
                          struct world_outcome *outcome, struct error *error);

/* At least one zero follows the data, so text is always terminated. */
static inline size_t record_span(const struct ledger_record *record)
{
    return (record->size / sizeof *record + 2) * sizeof *record;
}

/* Cheaper than an atomic addition, and a lost count does not matter: only change does. */
static inline void count_loosely(_Atomic uint64_t *counter)
{
    uint64_t old = atomic_load_explicit(counter, memory_order_relaxed);
    atomic_store_explicit(counter, old + 1, memory_order_relaxed);
}

#endif
