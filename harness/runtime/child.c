#include "harness/runtime/child.h"

#include "common/units.h"
#include "harness/runtime/addresses.h"
#include "harness/stack.h"
#include "nccl/common.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A plugin that logs in a loop must not fill the memory. */
enum {
    MAX_ENTRIES_OF_A_KIND = 100000,
    MAX_LOG_LINES = 20000,
    MAX_STACKS_OF_A_KIND = 16
};

struct child child;

static _Noreturn void leave(void)
{
    fflush(stdout);
    child.ledger->decided = true;
    _exit(0);
}

static _Noreturn void conclude(void)
{
    const struct world_backend *backend = child.backend;
    if (backend->conclude)
        backend->conclude();
    struct ledger_record end = {RECORD_DIGEST, .rank = -1, .time_ns = backend->now_ns(),
                                .value = backend->digest ? backend->digest() : 0};
    ledger_write(child.ledger, end, NULL);
    leave();
}

static void stop_in_debugger(const char *observed)
{
    if (!child.trap)
        return;
    fprintf(stderr, "railyard: stopping for the debugger: %s\n", observed ? observed : "a hang");
    raise(SIGTRAP);
    _exit(1);
}

void child_end(struct verdict verdict)
{
    verdict.time_ns = child.backend->now_ns();
    ledger_write_verdict(child.ledger, &verdict);
    stop_in_debugger(verdict.observed);
    conclude();
}

void child_refuse(const char *format, ...)
{
    struct error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.text, sizeof error.text, format, arguments);
    va_end(arguments);
    ledger_write_text(child.ledger, (struct ledger_record){RECORD_REFUSAL, .rank = -1}, error.text);
    leave();
}

static void host_run_rank(int index, int node, int local_index)
{

    struct rank *rank = &child.ranks[index];
    rank->node = node;
    rank->local_index = local_index;
    rank_advanced(rank);
    child.function(rank, child.argument);
    rank_advanced(rank);
    rank->slot->state = RANK_RETURNED;
}

static uint64_t host_quiet_ns(uint64_t now_ns)
{
    count_loosely(&child.ledger->heartbeat);
    return watchdog_quiet_ns(&child.watchdog, child.ledger, now_ns);
}

static int host_awaited_peer(int rank)
{
    return watchdog_awaited_peer(&child.ledger->slots[rank]);
}

static __attribute__((noreturn)) void host_end(enum world_verdict verdict, int rank,
                                               const char *observed, const char *detail)
{
    if (verdict == WORLD_PASSED)
        conclude();
    if (verdict != WORLD_HUNG) {
        const char *expected = verdict == WORLD_MISUSED ? "libfabric and CUDA are used as their "
                                                          "manuals say"
                                                        : "every rank finishes";
        child_end((struct verdict){verdict, rank, .expected = expected, .observed = observed,
                                   .detail = detail});
    }
    for (int i = 0; child.backend->is_stopped && i < child.ledger->ranks; i++)
        if (child.backend->is_stopped(i))
            child.ledger->slots[i].call_age_ns = 0;
    char cause[96];
    snprintf(cause, sizeof cause, "nothing advanced for %s of simulated time",
             duration_text((double)child.host.options->stall_ns).text);
    watchdog_report(child.ledger, child.backend->now_ns(), child.host.options->stall_ns,
                    observed ? observed : cause, detail);
    stop_in_debugger(observed);
    conclude();
}

static bool has_room_for(enum world_entry_kind kind, uint64_t value)
{
    if (kind == WORLD_COUNTER || kind == WORLD_SETTING)
        return true;
    /* Warnings are counted apart, so that chatter cannot crowd them out. */
    bool warning = kind == WORLD_LOG && value == NCCL_LOG_WARN;
    _Atomic uint32_t *count = &child.ledger->entry_counts[warning ? WORLD_ENTRY_KINDS : kind];
    uint32_t limit = kind == WORLD_LOG ? MAX_LOG_LINES : MAX_ENTRIES_OF_A_KIND;
    return *count < limit && ++*count <= limit;
}

static bool wants_stack(enum world_entry_kind kind, uint64_t value)
{
    static _Atomic unsigned taken[WORLD_ENTRY_KINDS];
    bool warning = kind == WORLD_LOG && value == NCCL_LOG_WARN;
    return (warning || kind == WORLD_MISUSE || kind == WORLD_STRIKE) &&
           taken[kind]++ < MAX_STACKS_OF_A_KIND;
}

static void write_with_stack(struct ledger_record record, const char *text)
{
    char both[2 * STACK_TEXT_MAX];
    snprintf(both, STACK_TEXT_MAX, "%s", text);
    char *stack = both + strlen(both) + 1;
    stack_capture(stack, NULL);
    record.size = stack - both + strlen(stack);
    ledger_write(child.ledger, record, both);
}

static void host_entry(enum world_entry_kind kind, int rank, uint64_t value, const char *text)
{
    uint64_t now = child.backend->now_ns();
    struct ledger_record record = {RECORD_ENTRY, kind, rank, now, value, 0};
    if (wants_stack(kind, value))
        write_with_stack(record, text);
    else if (has_room_for(kind, value))
        ledger_write_text(child.ledger, record, text);
    if (child.host.options->verbose && kind != WORLD_COUNTER)
        fprintf(stderr, "[rank %d, %.6f s] %s\n", rank, (double)now / SECOND, text);
    if (kind == WORLD_MISUSE && child.host.options->fail_on_misuse)
        host_end(WORLD_MISUSED, rank, text, NULL);
}

static void host_event(const struct world_event *event)
{
    if (child.host.options->record_events)
        ledger_write(child.ledger,
                     (struct ledger_record){RECORD_EVENT, .rank = -1, .size = sizeof *event},
                     event);
}

struct world_host child_host(void)
{
    return (struct world_host){
        .run_rank = host_run_rank,
        .quiet_ns = host_quiet_ns,
        .awaited_peer = host_awaited_peer,
        .entry = host_entry,
        .event = host_event,
        .end = host_end,
    };
}

static _Noreturn void run_ranks(void)
{
    const struct world_options *options = child.host.options;
    child.process = getpid();
    child.ranks = calloc(options->ranks, sizeof *child.ranks);
    if (!child.ranks)
        child_refuse("out of memory for %d ranks", options->ranks);
    for (int index = 0; index < options->ranks; index++) {
        child.ranks[index].index = index;
        child.ranks[index].slot = &child.ledger->slots[index];
    }
    if (!options->debug)
        crash_watch();

    struct error error;
    if (!child.backend->run(&child.host, &error))
        child_refuse("%s", error.text);
    conclude();
}

void child_main(void)
{
    environment_apply(child.host.options);
    variables_watch(child.host.options->on == WORLD_SIM ? child.backend->current_rank : NULL);
    if (child.host.options->on != WORLD_SIM)
        run_ranks();
    addresses_run_afresh(child.host.options->seed, run_ranks);
    child_refuse("cannot start a thread for the simulator");
}
