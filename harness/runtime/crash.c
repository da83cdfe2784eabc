/* The handlers format text, which is not strictly safe; the supervisor ends one that is stuck. */
#include "harness/runtime/child.h"

#include "common/units.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    HANDLER_STACK_BYTES = 256 * 1024,
    MAX_FRAMES = 32,
    NULL_PAGE = 4096
};

static _Thread_local stack_t own_stack, former_stack;

/* From the faulting frame, which follows the one that the handler returns to, down to the harness's
 * call: what lies below that says nothing about the crash. */
static void record_stack(int rank, const void *handler_return)
{
    void *frames[MAX_FRAMES];
    int count = backtrace(frames, MAX_FRAMES), first = 0;
    while (first < count && frames[first++] != handler_return)
        continue;

    Dl_info harness, place;
    dladdr(&child, &harness);
    bool left_harness = false;
    char text[4096] = "";
    size_t used = 0;
    for (int i = first; i < count && used < sizeof text; i++) {
        if (!dladdr(frames[i], &place) || !place.dli_fname)
            continue;
        used += snprintf(text + used, sizeof text - used, "at %s+%#tx%s%s\n",
                         basename(place.dli_fname), (char *)frames[i] - (char *)place.dli_fbase,
                         place.dli_sname ? " " : "", place.dli_sname ? place.dli_sname : "");
        if (place.dli_fbase != harness.dli_fbase)
            left_harness = true;
        else if (left_harness)
            break;
    }
    ledger_write_text(child.ledger, (struct record){RECORD_STACK, .rank = rank}, text);
}

static int record_crash(int signal, const char *event, const char *circumstance)
{
    int rank = child.backend->current_rank();
    const char *call = rank >= 0 ? child.ledger->slots[rank].call : NULL;
    char who[32] = "the simulated fabric", observed[512];
    if (rank >= 0)
        snprintf(who, sizeof who, "rank %d", rank);
    snprintf(observed, sizeof observed, "%s %s%s%s%s%s", who, event,
             call ? " in the plugin's " : "", call ? call : "", *circumstance ? ", " : "",
             circumstance);
    ledger_write_verdict(child.ledger,
                         &(struct verdict){WORLD_CRASHED, rank, signal, child.backend->now_ns(),
                                           "no rank crashes or exits", observed, NULL});
    return rank;
}

static void describe_address(const void *address, char *text, size_t size)
{
    if ((uintptr_t)address < NULL_PAGE)
        snprintf(text, size, "through a NULL pointer");
    else if (child.backend->is_device && child.backend->is_device(address))
        snprintf(text, size, "touching device memory from the CPU");
    else
        memory_describe_guard(address, text, size);
}

static void on_fatal_signal(int signal, siginfo_t *info, void *context)
{
    (void)context;
    if (getpid() != child.process) { /* something that a rank forked */
        raise(signal);
        return;
    }
    char event[96], place[128] = "";
    snprintf(event, sizeof event, "crashed with SIG%s", sigabbrev_np(signal));
    if (signal == SIGSEGV && info->si_code > 0 && info->si_code != SI_KERNEL)
        describe_address(info->si_addr, place, sizeof place);
    int rank = record_crash(signal, event, place);
    record_stack(rank, __builtin_return_address(0));
    child.ledger->decided = true;
    _exit(1);
}

static void on_exit_call(int status, void *unused)
{
    (void)unused;
    fflush(stdout);
    if (getpid() == child.process) {
        char event[32];
        snprintf(event, sizeof event, "called exit(%d)", status);
        record_crash(0, event, "");
        child.ledger->decided = true;
    }
    _exit(status);
}

void crash_watch_thread(void)
{
    own_stack = (stack_t){.ss_sp = malloc(HANDLER_STACK_BYTES), .ss_size = HANDLER_STACK_BYTES};
    if (!own_stack.ss_sp || sigaltstack(&own_stack, &former_stack) != 0)
        child_refuse("cannot make a stack for reporting crashes: %m");
}

void crash_unwatch_thread(void)
{
    sigaltstack(&former_stack, NULL);
    free(own_stack.ss_sp);
}

void crash_watch(void)
{
    static const int fatal[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
    struct sigaction action = {.sa_sigaction = on_fatal_signal,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND};
    for (size_t i = 0; i < COUNT_OF(fatal); i++)
        sigaction(fatal[i], &action, NULL);

    crash_watch_thread();
    on_exit(on_exit_call, NULL);
}
