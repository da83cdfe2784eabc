#include "conformance/audit.h"

#include "common/units.h"
#include "nccl/common.h"
#include "sim/faults/spec.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    MARKS = 1 << 16,
    MARKS_A_CONNECTION = 509,
    MOST_RAILS = 32,

    /* Bytes of headers and handshakes that the wire may carry. */
    WIRE_PER_MESSAGE = 128,
    WIRE_PER_OPERATION = 256,
    WIRE_PER_CONNECTION = 1024,
    WIRE_PER_SECOND = 1024,
    WIRE_AT_CLOSE = 32 * 1024,
    WIRE_UNACKNOWLEDGED = 256 * 1024,
};

/* Bytes that a rank may hold. A message that comes before its receive may lie in a frame's buffer.
 */
#define MEMORY_PER_DEVICE (8 * MIB)
#define MEMORY_PER_PEER (5 * MIB)
#define MEMORY_PER_CONNECTION (16 * KIB)
#define SMALL_BUFFER (8 * KIB)
#define LARGEST_BUFFER (72 * KIB)

#define SILENCE_WARNED_OF (25 * SECOND) /* other delays may add the rest */

/* Shared with the ranks' processes. */
static struct account {
    _Atomic uint64_t payload, messages, connections, devices, aborts, offer;
    _Atomic int64_t early, most_early, failed_ends;
    atomic_bool expects_no_warning, has_lost, flush_failed;
    char lost[256], focus[16];
    struct marks {
        _Atomic uint64_t posted, done; /* at either end; at the sender */
    } marks[MARKS];                    /* a cache: an overwritten mark only hides a defect */
} * account;

void audit_begin(void)
{
    void *memory =
        mmap(NULL, sizeof *account, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    account = memory == MAP_FAILED ? NULL : memory;
}

bool audit_offers_alike(uint64_t offer)
{
    uint64_t first = 0;
    return !account || atomic_compare_exchange_strong(&account->offer, &first, offer) ||
           first == offer;
}

uint64_t audit_offer(void)
{
    return account ? account->offer : 0;
}

void audit_connected(int device)
{
    if (!account)
        return;
    account->connections++;
    account->devices |= (uint64_t)1 << (unsigned)device % 64;
}

static int64_t buffer_for(size_t size)
{
    return size <= SMALL_BUFFER / 2 || size > LARGEST_BUFFER ? SMALL_BUFFER : LARGEST_BUFFER;
}

static void add_early(int64_t bytes)
{
    int64_t now = atomic_fetch_add(&account->early, bytes) + bytes;
    account->most_early = MAX(account->most_early, now);
}

static struct marks *marks_of(int connection, uint64_t number)
{
    return &account->marks[((uint64_t)connection * MARKS_A_CONNECTION + number) % MARKS];
}

static uint64_t mark_of(int connection, uint64_t number)
{
    return (uint64_t)(connection + 1) << 40 | number;
}

static bool other_end_has_posted(int connection, uint64_t number)
{
    uint64_t mark = mark_of(connection, number);
    return atomic_exchange(&marks_of(connection, number)->posted, mark) == mark;
}

void audit_payload(size_t size)
{
    if (!account)
        return;
    account->payload += size;
    account->messages++;
    add_early(buffer_for(size));
}

void audit_send_posted(int connection, uint64_t number, size_t size)
{
    if (account && other_end_has_posted(connection, number))
        add_early(-buffer_for(size));
    audit_payload(size);
}

void audit_receive_posted(int connection, uint64_t number, size_t size)
{
    if (account && other_end_has_posted(connection, number))
        add_early(-buffer_for(size));
}

void audit_send_done(int connection, uint64_t number)
{
    if (account)
        marks_of(connection, number)->done = mark_of(connection, number);
}

bool audit_was_send_done(int connection, uint64_t number)
{
    return account && marks_of(connection, number)->done == mark_of(connection, number);
}

void audit_lost(const char *format, ...)
{
    if (!account || atomic_exchange(&account->has_lost, true))
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(account->lost, sizeof account->lost, format, arguments);
    va_end(arguments);
}

void audit_flush_failed(void)
{
    if (account)
        account->flush_failed = true;
}

void audit_aborted(void)
{
    if (account)
        account->aborts++;
}

void audit_end_failed(void)
{
    if (account)
        account->failed_ends++;
}

void audit_failed_end_closed(void)
{
    if (account)
        account->failed_ends--;
}

void audit_focus(const char *rule)
{
    if (account)
        snprintf(account->focus, sizeof account->focus, "%s", rule);
}

bool audit_judges_closing_error(const char *text)
{
    return account && strstr(text, "may not have arrived: it did not answer before we closed");
}

void audit_expect_no_warning(void)
{
    if (account)
        account->expects_no_warning = true;
}

/* The faults that struck a run, and what the audit makes of it. */
struct audit_hearing {
    const struct world_outcome *outcome;
    uint32_t broken_rails; /* a bit for each */
    uint32_t all_rails;
    unsigned grave;    /* faults that not every plugin need survive */
    bool fatal;        /* work may have ended in an error */
    bool tells_nobody; /* some fault leaves no sign of itself, for good */
    bool struck[FAULT_KINDS];
    uint64_t stalled_ns;
    char observed[768];
};

static bool leaves_no_sign(const struct fault *fault)
{
    switch (fault->kind) {
    case FAULT_LOSE:
        return true;
    case FAULT_UPLINK_DOWN:
        return fault->percent == 100 && fault->for_ns == FAULT_FOREVER;
    case FAULT_STALL:
    case FAULT_SWITCH_DOWN:
    case FAULT_RAIL_SILENT:
    case FAULT_RAIL_LATE:
        return fault->for_ns == FAULT_FOREVER;
    default:
        return false;
    }
}

static void hear_fault(struct audit_hearing *hearing, const struct fault *fault)
{
    enum fault_severity severity = fault_severity_of(fault);
    hearing->struck[fault->kind] = true;
    if (fault->kind == FAULT_STALL)
        hearing->stalled_ns += MIN(fault->for_ns, SILENCE_WARNED_OF);
    if (fault->kind == FAULT_CROSS_TRAFFIC || fault->kind == FAULT_STARVE)
        hearing->stalled_ns += fault->amount;
    if (severity == FAULT_SURVIVABLE)
        return;
    hearing->grave++;
    hearing->fatal |= severity == FAULT_FATAL;
    hearing->tells_nobody |= leaves_no_sign(fault);
    /* A process that stops or ends is no fault of any NIC. */
    if (fault->kind != FAULT_KILL && fault->kind != FAULT_STALL)
        hearing->broken_rails |= fault->rail < MOST_RAILS ? 1U << fault->rail : UINT32_MAX;
}

static const char *nics_of_rail(const struct world_outcome *outcome, int rail)
{
    char name[16];
    snprintf(name, sizeof name, "rail%d", rail);
    return world_outcome_setting(outcome, name);
}

static void hear_faults(struct audit_hearing *hearing)
{
    const struct world_outcome *outcome = hearing->outcome;
    for (size_t i = 0; i < outcome->entry_count; i++) {
        struct fault_list list = {0};
        char ignored[FAULT_ERROR_MAX];
        if (outcome->entries[i].kind == WORLD_FAULT &&
            fault_list_parse(&list, outcome->entries[i].text, ignored))
            hear_fault(hearing, &list.faults[0]);
    }
    for (int rail = 0; rail < MOST_RAILS && nics_of_rail(outcome, rail); rail++)
        hearing->all_rails |= 1U << rail;
}

PRINTF_LIKE(2, 3) static bool observe(struct audit_hearing *hearing, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(hearing->observed, sizeof hearing->observed, format, arguments);
    va_end(arguments);
    return true;
}

/* Whether the plugin had no other rail to go on over is the runner's to say, so any grave fault
 * excuses a loss here. The receiver has had an error, which fails a run that had to finish. */
static bool lost_something(struct audit_hearing *hearing)
{
    return account->has_lost && !hearing->grave && observe(hearing, "%s", account->lost);
}

static bool has_word(const char *text, const char *word, size_t length)
{
    for (const char *at = text; (at = memmem(at, strlen(at), word, length)); at++)
        if (at[length] < '0' || at[length] > '9')
            return true;
    return false;
}

static uint32_t rails_named(const struct world_outcome *outcome, const char *warning)
{
    uint32_t named = 0;
    const char *names;
    for (int rail = 0; rail < MOST_RAILS && (names = nics_of_rail(outcome, rail)); rail++)
        for (size_t length; (length = strcspn(names, " ")); names += length + !!names[length])
            named |= (uint32_t)has_word(warning, names, length) << rail;
    return named;
}

static bool says_any(const char *warning, const char *const *phrases)
{
    while (*phrases && !strstr(warning, *phrases))
        phrases++;
    return *phrases != NULL;
}

#define SAYS(warning, ...) says_any(warning, (const char *const[]){__VA_ARGS__, NULL})

static bool is_unfounded(const struct audit_hearing *hearing, const char *warning)
{
    if (SAYS(warning, "no rail that works")) /* it blames none of them */
        return !hearing->broken_rails;
    if (SAYS(warning, "has failed", "failed:") && SAYS(warning, "rail ", "NIC "))
        return !hearing->broken_rails ||
               (hearing->all_rails &&
                !(rails_named(hearing->outcome, warning) & hearing->broken_rails));
    if (hearing->grave || SAYS(warning, "this libfabric does not let them"))
        return false;
    if (SAYS(warning, "silent"))
        return hearing->stalled_ns < SILENCE_WARNED_OF;
    if (audit_judges_closing_error(warning))
        return !hearing->struck[FAULT_RENDEZVOUS] || hearing->stalled_ns < SECOND;
    if (SAYS(warning, "not confirmed"))
        return hearing->stalled_ns < SECOND;
    /* A rank that aborts may also exit, and then it is truly gone. */
    return !account->aborts &&
           (account->expects_no_warning || SAYS(warning, "died", "dead", "is gone", "given this"));
}

static bool blamed_wrongly(struct audit_hearing *hearing)
{
    const struct world_outcome *outcome = hearing->outcome;
    const char *but = hearing->grave ? "no fault struck that NIC" : "nothing was broken";
    for (size_t i = 0; i < outcome->entry_count; i++) {
        const struct world_entry *entry = &outcome->entries[i];
        if (entry->kind == WORLD_LOG && entry->value == NCCL_LOG_WARN &&
            is_unfounded(hearing, entry->text))
            return observe(hearing, "%s, yet rank %d warned: %s", but, entry->rank, entry->text);
    }
    /* The native API warns on standard error. */
    for (const char *at = outcome->output; (at = strstr(at, "railyard: rank ")); at++) {
        char line[512];
        snprintf(line, sizeof line, "%.*s", (int)strcspn(at, "\n"), at);
        if (is_unfounded(hearing, line))
            return observe(hearing, "%s, yet it warned: %s", but, line);
    }
    return false;
}

/* A lost rail or an abort may each send all that is unconfirmed once more. */
static bool repeated_payload(struct audit_hearing *hearing)
{
    uint64_t wire = world_outcome_counter(hearing->outcome, "wire_bytes");
    uint64_t allowed =
        account->payload * (11 + 10 * (hearing->grave + account->aborts)) / 10 +
        WIRE_PER_MESSAGE * account->messages + WIRE_PER_CONNECTION * account->connections +
        WIRE_PER_OPERATION * world_outcome_counter(hearing->outcome, "wire_messages");
    /* A failed rail is tried with a whole packet now and then, and a rank that closes while its
     * peer is paused sends what is unconfirmed once more. */
    uint64_t ranks = hearing->outcome->ranks;
    allowed +=
        ranks * ranks * hearing->grave * WIRE_PER_SECOND * (hearing->outcome->time_ns / SECOND);
    allowed += hearing->stalled_ns >= SECOND ? ranks * ranks * WIRE_AT_CLOSE : 0;
    /* A peer that has exited looks at first like a failed rail. */
    if (world_outcome_counter(hearing->outcome, "error_completions"))
        allowed += MIN(account->payload, ranks * WIRE_UNACKNOWLEDGED);
    return !hearing->fatal && account->messages && wire > allowed &&
           observe(hearing, "it carried %s for a payload of %s; %s would be in bounds",
                   size_text(wire).text, size_text(account->payload).text, size_text(allowed).text);
}

static bool held_too_much(struct audit_hearing *hearing)
{
    uint64_t held = world_outcome_counter(hearing->outcome, "peak_memory_bytes");
    uint64_t peers = hearing->outcome->ranks - 1;
    uint64_t allowed =
        (MEMORY_PER_DEVICE + MEMORY_PER_PEER * peers) * __builtin_popcountll(account->devices) +
        MEMORY_PER_CONNECTION * account->connections + account->most_early;
    return account->connections && held > allowed &&
           observe(hearing, "a rank held %s, with %lu ends of connections; %s would be in bounds",
                   size_text(held).text, account->connections, size_text(allowed).text);
}

static bool was_warned_of_silence(const struct world_outcome *outcome)
{
    for (size_t i = 0; i < outcome->entry_count; i++)
        if (outcome->entries[i].kind == WORLD_LOG && strstr(outcome->entries[i].text, "silent for"))
            return true;
    return false;
}

/* Only a peer that has been met can be watched, and only a closed end is seen to have failed. */
static bool hung_needlessly(struct audit_hearing *hearing)
{
    const struct world_outcome *outcome = hearing->outcome;
    /* Errors may fail all that a peer sends, its word that they do included. */
    if (hearing->struck[FAULT_ERROR] && !hearing->struck[FAULT_KILL] &&
        was_warned_of_silence(outcome))
        return false;
    return hearing->grave && !hearing->tells_nobody && !account->failed_ends &&
           !strstr(outcome->detail, "accept on connection") &&
           observe(hearing, "%s", outcome->observed);
}

static void overturn(struct world_outcome *outcome, const char *rule, const char *expected,
                     const struct audit_hearing *hearing)
{
    outcome->verdict = WORLD_FAILED;
    outcome->label = rule;
    outcome->expected = expected;
    outcome->observed = hearing->observed;
}

static void judge(struct world_outcome *outcome, const char *only)
{
    static const struct {
        const char *rule, *expected;
        bool (*is_broken)(struct audit_hearing *hearing);
        bool explains_failure; /* it says more than the error that it led to */
    } checks[] = {
        {"LOAD-1", "a send that was reported done is delivered", lost_something, true},
        {"LOAD-2", "a warning blames only what a fault has struck", blamed_wrongly, false},
        {"LOAD-3", "the wire carries the payload once", repeated_payload, false},
        {"LOAD-4", "memory stays in bounds", held_too_much, false},
    };
    static struct audit_hearing hearing;
    hearing = (struct audit_hearing){.outcome = outcome};
    hear_faults(&hearing);
    if (outcome->verdict == WORLD_FAILED && account->flush_failed &&
        hearing.struck[FAULT_NIC_GONE]) {
        outcome->verdict = WORLD_SKIPPED;
        outcome->observed = "a NIC died before its data was flushed, and the flush said so";
    }
    size_t first = 0;
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        first = strcmp(checks[i].rule, account->focus) ? first : i;
    for (size_t turn = 0; turn < COUNT_OF(checks); turn++) {
        size_t i = (first + turn) % COUNT_OF(checks);
        bool explains = checks[i].explains_failure || !strcmp(checks[i].rule, account->focus);
        bool applies =
            outcome->verdict == WORLD_PASSED || (outcome->verdict == WORLD_FAILED && explains);
        if (applies && (!only || !strcmp(only, checks[i].rule)) && checks[i].is_broken(&hearing)) {
            overturn(outcome, checks[i].rule, checks[i].expected, &hearing);
            return;
        }
    }
    if (!only && outcome->verdict == WORLD_HUNG && hung_needlessly(&hearing))
        overturn(outcome, outcome->label, "a fault that the fabric reports ends in an error",
                 &hearing);
}

void audit_end(struct world_outcome *outcome, const char *only)
{
    if (!account)
        return;
    if (outcome)
        judge(outcome, only);
    munmap(account, sizeof *account);
    account = NULL;
}
