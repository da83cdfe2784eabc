/* The handlers format text, which is not strictly safe; the supervisor ends one that is stuck. */
#include "harness/runtime/child.h"

#include "common/units.h"
#include "harness/stack.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    HANDLER_STACK_BYTES = 256 * 1024,
    NULL_PAGE = 4096
};

static _Thread_local stack_t own_stack, former_stack;

/* Whoever called malloc last, it is code with a memory bug that makes it fail. */
static bool is_in_the_heap(const char *stack, int signal)
{
    void *frames[10];
    Dl_info place;
    const char *first_frame_end = strchrnul(stack, '\n'), *in_libc = strstr(stack, "/libc.so");
    if (signal == SIGABRT)
        return in_libc && in_libc < first_frame_end;
    for (int i = backtrace(frames, COUNT_OF(frames)); i-- > 0;)
        if (dladdr(frames[i], &place) && place.dli_sname &&
            (strstr(place.dli_sname, "alloc") || strstr(place.dli_sname, "free")))
            return true;
    return false;
}

/* Outside any rank only the simulator runs. It is at fault unless a rank laid a trap for it. */
static void record_crash(int signal, const char *event, const char *circumstance, const char *stack)
{
    int rank = child.backend->current_rank(), lender = rank;
    const char *call = rank >= 0 ? child.ledger->slots[rank].call : NULL;
    const char *lent_by = child.backend->lending_call ? child.backend->lending_call(&lender) : NULL;
    struct verdict verdict = {WORLD_CRASHED,           lent_by ? lender : rank,    signal,
                              child.backend->now_ns(), "no rank crashes or exits", .call = call};
    char observed[512];
    if (lent_by) {
        snprintf(observed, sizeof observed,
                 "the plugin left a buffer with %s whose memory has gone, and the NIC touched it",
                 lent_by);
        verdict.call = lent_by;
        stack = "";
    } else if (rank >= 0) {
        snprintf(observed, sizeof observed, "rank %d %s%s%s%s%s", rank, event,
                 call ? " in the plugin's " : "", call ? call : "", *circumstance ? ", " : "",
                 circumstance);
    } else if (is_in_the_heap(stack, signal)) {
        snprintf(
            observed, sizeof observed,
            "the heap was found corrupted; build the plugin with -fsanitize=address to see where");
    } else {
        verdict.verdict = WORLD_UNSUPPORTED;
        snprintf(observed, sizeof observed,
                 "the simulator itself %s, outside the code under test; please report that", event);
    }
    verdict.observed = observed;
    ledger_write_verdict(child.ledger, &verdict);
    ledger_write_text(child.ledger, (struct ledger_record){RECORD_STACK, .rank = verdict.rank},
                      stack);
    child.ledger->decided = true;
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
    if (getpid() != child.process) { /* something that a rank forked */
        raise(signal);
        return;
    }
    char event[96], place[128] = "";
    snprintf(event, sizeof event, "crashed with SIG%s", sigabbrev_np(signal));
    if (signal == SIGSEGV && info->si_code > 0 && info->si_code != SI_KERNEL)
        describe_address(info->si_addr, place, sizeof place);
    char stack[STACK_TEXT_MAX];
    stack_capture(stack, context);
    record_crash(signal, event, place, stack);
    _exit(1);
}

static void on_exit_call(int status, void *unused)
{
    (void)unused;
    fflush(stdout);
    if (getpid() == child.process) {
        char event[32], stack[STACK_TEXT_MAX];
        snprintf(event, sizeof event, "called exit(%d)", status);
        stack_capture(stack, NULL);
        record_crash(0, event, "", stack);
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
