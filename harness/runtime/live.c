/* The live world, inside one rank's process. A cluster's ranks are the same. */
#include "common/units.h"
#include "core/base/signals.h"
#include "harness/runtime/child.h"
#include "harness/runtime/gpu.h"
#include "harness/runtime/mailbox.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#define SLOW_YIELD_NS (500 * MICROSECOND)
#define CROWDED_FOR_NS (50 * MILLISECOND)
#define LONG_WAIT_NS (20 * MILLISECOND)
#define NAP_NS (20 * MICROSECOND)

struct thread {
    pthread_t id;
    void (*function)(void *);
    void *argument;
};

static bool live_run(const struct world_host *host, struct error *error)
{
    (void)error;
    prctl(PR_SET_TIMERSLACK, MICROSECOND);
    mailbox_open();
    host->run_rank(child.rank, child.node, child.local_index);
    fflush(stdout);
    mailbox_leave();
    /* Exiting would reset sockets that the others may still read. The supervisor ends us. */
    for (;;)
        pause();
    return true;
}

static int live_current_rank(void)
{
    return child.rank;
}

static uint64_t live_now_ns(void)
{
    return monotonic_ns() - child.ledger->start_ns;
}

static void live_sleep(uint64_t ns)
{
    struct timespec left = {(time_t)(ns / SECOND), (long)(ns % SECOND)};
    while (nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

/* Yielding is quickest on a free machine. Beside busy processes it gives away a whole time slice,
 * whereas a sleeper runs as soon as it wakes; and a long wait should not burn a CPU. */
static void live_idle(void)
{
    static _Thread_local uint64_t advances, advanced_ns, crowded_until_ns;
    uint64_t now = monotonic_ns(), latest = child.ledger->slots[child.rank].advances;
    if (latest != advances) {
        advances = latest;
        advanced_ns = now;
    }
    if (now < crowded_until_ns || now - advanced_ns > LONG_WAIT_NS) {
        live_sleep(now - advanced_ns > SECOND ? 10 * NAP_NS : NAP_NS);
        return;
    }
    sched_yield();
    if (monotonic_ns() - now > SLOW_YIELD_NS)
        crowded_until_ns = now + CROWDED_FOR_NS;
}

static void *run_thread(void *argument)
{
    struct thread *thread = argument;
    crash_watch_thread();
    thread->function(thread->argument);
    crash_unwatch_thread();
    return NULL;
}

static void *live_thread_start(void (*function)(void *), void *argument)
{
    struct thread *thread = malloc(sizeof *thread);
    if (!thread)
        child_refuse("out of memory for a thread");
    *thread = (struct thread){.function = function, .argument = argument};
    int status = pthread_create(&thread->id, NULL, run_thread, thread);
    if (status != 0)
        child_refuse("rank %d cannot start a thread: %s", child.rank, strerror(status));
    return thread;
}

static void live_thread_join(void *thread)
{
    pthread_join(((struct thread *)thread)->id, NULL);
    free(thread);
}

static void *live_library_open(const char *path, struct error *error)
{
    void *library = dlopen_keeping_signals(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        error_set(error, "%s", dlerror());
    return library;
}

static void *live_library_symbol(void *library, const char *name)
{
    return dlsym(library, name);
}

static void live_library_close(void *library)
{
    dlclose(library);
}

static void live_die(void)
{
    kill(getpid(), SIGKILL);
}

/* The supervisor continues a paused rank once its rest is over. */
static void live_pause(uint64_t ns)
{
    uint64_t until = live_now_ns() + ns;
    while (live_now_ns() < until)
        raise(SIGSTOP);
}

const struct world_backend live_backend = {
    .run = live_run,
    .current_rank = live_current_rank,
    .now_ns = live_now_ns,
    .sleep = live_sleep,
    .idle = live_idle,
    .send = mailbox_send,
    .receive = mailbox_receive,
    .thread_start = live_thread_start,
    .thread_join = live_thread_join,
    .library_open = live_library_open,
    .library_symbol = live_library_symbol,
    .library_close = live_library_close,
    .has_device = live_gpu_is_present,
    .device_alloc = live_gpu_alloc,
    .device_free = live_gpu_free,
    .device_write = live_gpu_copy,
    .device_read = live_gpu_copy,
    .device_peek = live_gpu_copy,
    .device_export = live_gpu_export,
    .die = live_die,
    .pause = live_pause,
};
