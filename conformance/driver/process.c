#include "conformance/driver/process.h"

#include "common/units.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    DESCRIPTORS_WATCHED = 256
};

struct descriptor {
    char target[64]; /* empty if closed */
    int flags;
};

struct process_state {
    struct rank *rank;
    void *library;
    unsigned checks;
    struct sigaction actions[NSIG];
    sigset_t mask;
    struct descriptor descriptors[DESCRIPTORS_WATCHED];
};

static volatile sig_atomic_t last_signal;

static void first_handler(int number)
{
    last_signal = number;
}

static void second_handler(int number)
{
    last_signal = -number;
}

static void set_handlers(struct process_state *state)
{
    static const int caught[] = {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGPIPE};
    struct sigaction action = {.sa_handler = state->checks ? second_handler : first_handler};
    for (size_t i = 0; i < COUNT_OF(caught); i++)
        sigaction(caught[i], &action, NULL);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &state->actions[number]);
}

static struct descriptor describe(int number)
{
    struct descriptor descriptor = {.flags = fcntl(number, F_GETFL)};
    if (readlink(phrase("/proc/self/fd/%d", number).text, descriptor.target,
                 sizeof descriptor.target - 1) < 0)
        descriptor.target[0] = '\0';
    return descriptor;
}

static void check_handlers(const struct process_state *state, const char *step)
{
    /* From the last, so that SIGTERM is named before the signals of a crash. */
    for (int number = NSIG - 1; number > 0; number--) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) || now.sa_handler == state->actions[number].sa_handler)
            continue;
        Dl_info place;
        bool placed = dladdr((void *)now.sa_handler, &place) && place.dli_fname;
        bool foreign = placed && now.sa_handler != first_handler;
        rank_fail(state->rank, "the process keeps its signal handlers", "after %s, SIG%s has %s%s",
                  step, sigabbrev_np(number) ?: "RT",
                  foreign ? "a handler in " : "lost its handler",
                  foreign ? basename(place.dli_fname) : "");
    }
}

static void check_mask(const struct process_state *state, const char *step)
{
    sigset_t mask;
    pthread_sigmask(SIG_SETMASK, NULL, &mask);
    for (int number = 1; number < NSIG; number++)
        if (sigismember(&mask, number) != sigismember(&state->mask, number))
            rank_fail(state->rank, "the calling thread keeps its signal mask",
                      "after %s, SIG%s is %s", step, sigabbrev_np(number) ?: "RT",
                      sigismember(&mask, number) ? "blocked" : "no longer blocked");
}

static void check_descriptors(const struct process_state *state, const char *step, bool may_add)
{
    for (int number = 0; number < DESCRIPTORS_WATCHED; number++) {
        const struct descriptor *before = &state->descriptors[number];
        if (may_add && !*before->target)
            continue;
        struct descriptor now = describe(number);
        if (strcmp(now.target, before->target) != 0 || now.flags != before->flags)
            rank_fail(state->rank, "the process keeps its descriptors, and gains none",
                      "after %s, descriptor %d is %s with flags %#x; it was %s with flags %#x",
                      step, number, *now.target ? now.target : "closed", now.flags,
                      *before->target ? before->target : "closed", before->flags);
    }
}

void process_check_running(struct process_state *state, const char *step)
{
    check_handlers(state, step);
    check_mask(state, step);
    check_descriptors(state, step, true);
    state->checks++;
    set_handlers(state);
}

struct process_state *process_load_library(struct rank *rank, const char *path)
{
    if (dlopen("libfabric.so.1", RTLD_NOW | RTLD_NOLOAD))
        rank_skip(rank, "libfabric was in the process already, which would hide what it does");
    /* CUDA's own descriptors stay for good, whoever starts it. */
    if (rank_has_device(rank))
        rank_free(rank, RANK_DEVICE, rank_alloc(rank, RANK_DEVICE, 1), 1);

    struct process_state *state = trial_alloc(rank, sizeof *state);
    state->rank = rank;
    set_handlers(state);
    sigemptyset(&state->mask);
    sigaddset(&state->mask, SIGUSR2);
    pthread_sigmask(SIG_SETMASK, &state->mask, NULL);
    for (int number = 0; number < DESCRIPTORS_WATCHED; number++)
        state->descriptors[number] = describe(number);

    state->library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!state->library)
        rank_fail(rank, "the library loads", "%s", dlerror());
    check_handlers(state, "loading");
    check_mask(state, "loading");
    return state;
}

void process_unload_library(struct process_state *state)
{
    dlclose(state->library);
    process_check_running(state, "unloading");
    check_descriptors(state, "unloading", false);
    free(state);
}
