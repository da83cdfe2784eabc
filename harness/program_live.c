#include "harness/program.h"

#include "common/locate.h"
#include "common/units.h"
#include "harness/native_api.h"
#include "harness/runtime/child.h"

#include <dlfcn.h>
#include <ftw.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* After one rank has failed, the others get this long to notice and say so. */
#define GRACE (5 * SECOND)

enum {
    CANNOT_RUN = 127
};

struct live_program {
    const struct world_options *options;
    const struct program *program;
    char library[PATH_MAX], folder[PATH_MAX];
    pid_t parent, *children; /* 0 once reaped */
    int running;
    sigset_t awaited, former;
};

static void set_number(const char *name, int value)
{
    char text[16];
    snprintf(text, sizeof text, "%d", value);
    setenv(name, text, true);
}

/* Last, so that the program's own choice of library wins. */
static void offer_library(const char *library)
{
    char folder[PATH_MAX], *list;
    const char *former = getenv("LD_LIBRARY_PATH") ?: "";
    snprintf(folder, sizeof folder, "%s", library);
    if (asprintf(&list, "%s%s%s", former, *former ? ":" : "", dirname(folder)) >= 0) {
        setenv("LD_LIBRARY_PATH", list, true);
        free(list);
    }
}

static _Noreturn void call_main(const struct live_program *launch)
{
    const struct program *program = launch->program;
    void *object = dlopen(launch->library, RTLD_NOW) ? dlopen(program->path, RTLD_NOW) : NULL;
    program_main *entry = object ? dlsym(object, "main") : NULL;
    if (entry)
        exit(entry(program->argument_count, program->arguments, environ));
    fprintf(stderr, "%s\n", dlerror());
    _exit(CANNOT_RUN);
}

static _Noreturn void become_rank(const struct live_program *launch, int rank)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != launch->parent || (rank && !freopen("/dev/null", "r", stdin)))
        _exit(CANNOT_RUN);
    sigprocmask(SIG_SETMASK, &launch->former, NULL);
    environment_apply(launch->options);
    set_number("RAILYARD_RANK", rank);
    set_number("RAILYARD_RANKS", launch->options->ranks);
    setenv("RAILYARD_RENDEZVOUS", launch->folder, true);
    if (launch->program->is_shared_object)
        call_main(launch);
    offer_library(launch->library);
    execv(launch->program->path, launch->program->arguments);
    perror(launch->program->path);
    _exit(CANNOT_RUN);
}

static void reap(struct live_program *launch, int flags, struct error *failure)
{
    for (int rank = 0, status; rank < launch->options->ranks; rank++) {
        if (launch->children[rank] <= 0 || waitpid(launch->children[rank], &status, flags) <= 0)
            continue;
        launch->children[rank] = 0;
        launch->running--;
        if (failure->text[0] || status == 0)
            continue;
        if (WIFSIGNALED(status))
            error_set(failure, "rank %d was ended by SIG%s", rank,
                      sigabbrev_np(WTERMSIG(status)) ?: "NAL");
        else
            error_set(failure, "rank %d exited with status %d", rank, WEXITSTATUS(status));
    }
}

/* Returns a signal that asked this process to end, or 0. */
static int supervise(struct live_program *launch, struct error *failure)
{
    uint64_t limit = launch->options->wall_ns;
    uint64_t deadline = limit ? monotonic_ns() + limit : UINT64_MAX;
    while (launch->running) {
        uint64_t now = monotonic_ns();
        if (failure->text[0] && deadline > now + GRACE)
            deadline = now + GRACE;
        if (now >= deadline)
            break;
        const struct timespec interval = {.tv_nsec = 100 * MILLISECOND};
        int signal = sigtimedwait(&launch->awaited, NULL, &interval);
        if (signal > 0 && signal != SIGCHLD)
            return signal;
        reap(launch, WNOHANG, failure);
    }
    if (launch->running && !failure->text[0])
        error_set(failure, "%d of %d ranks were still running after %s", launch->running,
                  launch->options->ranks, duration_text((double)limit).text);
    return 0;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

static bool start_ranks(struct live_program *launch, struct error *error)
{
    fflush(NULL);
    for (int rank = 0; rank < launch->options->ranks; rank++) {
        launch->children[rank] = fork();
        if (launch->children[rank] == 0)
            become_rank(launch, rank);
        if (launch->children[rank] < 0)
            return error_set(error, "cannot start rank %d: %m", rank);
        launch->running++;
    }
    return true;
}

static void block_signals(struct live_program *launch)
{
    static const int signals[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP};
    sigemptyset(&launch->awaited);
    for (size_t i = 0; i < COUNT_OF(signals); i++) {
        struct sigaction action;
        if (sigaction(signals[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&launch->awaited, signals[i]);
    }
    sigprocmask(SIG_BLOCK, &launch->awaited, &launch->former);
}

bool program_run_live(const struct world_options *options, const struct program *program,
                      struct error *failure, struct error *error)
{
    struct live_program launch = {.options = options, .program = program, .parent = getpid()};
    failure->text[0] = '\0';
    if (!locate_library(NATIVE_LIBRARY, launch.library, error))
        return false;
    snprintf(launch.folder, sizeof launch.folder, "%s/railyard-run.XXXXXX",
             getenv("TMPDIR") ?: P_tmpdir);
    launch.children = calloc(options->ranks, sizeof *launch.children);
    if (!launch.children || !mkdtemp(launch.folder)) {
        free(launch.children);
        return error_set(error, "cannot make %.900s: %m", launch.folder);
    }
    block_signals(&launch);
    bool started = start_ranks(&launch, error);
    int signal = started ? supervise(&launch, failure) : 0;
    for (int rank = 0; rank < options->ranks; rank++)
        if (launch.children[rank] > 0)
            kill(launch.children[rank], SIGKILL);
    reap(&launch, 0, failure);
    nftw(launch.folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    free(launch.children);
    if (signal)
        raise(signal);
    sigprocmask(SIG_SETMASK, &launch.former, NULL);
    return started;
}
