#include "harness/sim/spin.h"

#include "sim/engine/thread.h"
#include "sim/guest/guest.h"

#include <signal.h>
#include <sys/time.h>

/* A real thread that spins on a flag is interrupted, so that another can set it. A simulated one is
 * not, and the hang would be the simulator's own. */
static void on_tick(int number, siginfo_t *information, void *context)
{
    (void)number, (void)information;
    static uint64_t calls;
    static int ticks;
    const struct thread *self = thread_current;
    const char *library =
        library_holding((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
    ticks = calls == thread_calls ? ticks + (library != NULL) : 0;
    calls = thread_calls;
    if (ticks < 8 || !library)
        return;
    for (const struct thread *other = self->process->threads; other; other = other->next)
        if (other != self && other->state != THREAD_BLOCKED)
            sim_fail(SIM_UNSUPPORTED,
                     "a thread in %s spins without any call, so the rank's other threads never run",
                     library);
}

void spin_watch(const struct world_host *host)
{
    if (host->options->debug)
        return;
    struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART};
    sigaction(SIGVTALRM, &action, NULL);
    /* Eight ticks take half of the time after which the harness calls a spin a hang. */
    uint64_t microseconds = host->options->spin_ns / 16 / SIM_US;
    struct timeval period = {(time_t)(microseconds / 1000000), (long)(microseconds % 1000000)};
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){period, period}, NULL);
}
