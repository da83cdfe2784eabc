#include "traces/recorder/recorder.h"

#include "common/locate.h"
#include "common/units.h"
#include "traces/record/record.h"
#include "traces/text/table.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define WRAPPER_NAME "railyard-record"
#define WRAPPER "record/libnccl-net-" WRAPPER_NAME ".so"
#define NATIVE_WRAPPER "record/librailyard-record-native.so"

/* How long processes get to start recording after the command has ended, or after a failure to end.
 */
#define GRACE (2 * SECOND)
#define POLL_INTERVAL (20 * MILLISECOND)

static void append_to(const char *variable, const char *item)
{
    const char *old = getenv(variable);
    char *list;
    if (asprintf(&list, "%s%s%s", old ? old : "", old && *old ? ":" : "", item) < 0)
        must_have(NULL);
    setenv(variable, list, 1);
    free(list);
}

static bool name_real_plugin(const struct recorder *recorder, struct error *error)
{
    char path[PATH_MAX];
    const char *plugin = recorder->plugin ? recorder->plugin : getenv("NCCL_NET_PLUGIN");
    if (!plugin || strstr(plugin, WRAPPER_NAME))
        return true;
    /* The job may change its working folder. */
    bool is_file = (strchr(plugin, '/') || strstr(plugin, ".so")) && realpath(plugin, path);
    if (recorder->plugin && strchr(plugin, '/') && !is_file)
        return error_set(error, "cannot find the plugin %s: %m", plugin);
    setenv(RECORD_PLUGIN_VARIABLE, is_file ? path : plugin, 1);
    return true;
}

static bool set_environment(const struct recorder *recorder, struct error *error)
{
    char wrapper[PATH_MAX], native[PATH_MAX], limit[24];
    if (!locate_library(WRAPPER, wrapper, error) ||
        !locate_library(NATIVE_WRAPPER, native, error) || !name_real_plugin(recorder, error))
        return false;
    if (recorder->limit) {
        snprintf(limit, sizeof limit, "%llu", (unsigned long long)recorder->limit);
        setenv(RECORD_LIMIT_VARIABLE, limit, 1);
    }
    const char *profiler = getenv("NCCL_PROFILER_PLUGIN");
    if (profiler && *profiler && !strstr(profiler, WRAPPER_NAME) &&
        strcasecmp(profiler, "none") != 0)
        fputs("railyard record: NCCL loads one profiler, so yours in NCCL_PROFILER_PLUGIN is off "
              "for this run\n",
              stderr);
    /* A path survives a job script that sets its own LD_LIBRARY_PATH. */
    setenv("NCCL_NET_PLUGIN", recorder->by_suffix ? WRAPPER_NAME : wrapper, 1);
    setenv("NCCL_PROFILER_PLUGIN", wrapper, 1);
    append_to("LD_LIBRARY_PATH", dirname(wrapper));
    append_to("LD_PRELOAD", strpbrk(native, " :") ? basename(native) : native);
    /* A sanitised program would refuse to start behind a preloaded library. */
    append_to("ASAN_OPTIONS", "verify_asan_link_order=0");
    return true;
}

static sigset_t awaited_signals(void)
{
    static const int handled[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    sigset_t awaited;
    sigemptyset(&awaited);
    for (size_t i = 0; i < COUNT_OF(handled); i++)
        sigaddset(&awaited, handled[i]);
    return awaited;
}

static bool asks_to_end(int signal)
{
    return signal > 0 && signal != SIGCHLD && signal != SIGUSR1 && signal != SIGUSR2;
}

static bool start_command(struct recorder *recorder, pid_t *child, struct error *error)
{
    sigset_t awaited = awaited_signals(), original;
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &original);
    prctl(PR_SET_CHILD_SUBREAPER, 1); /* what the command leaves behind becomes our child */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &original);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    errno =
        posix_spawnp(child, recorder->command[0], NULL, &attributes, recorder->command, environ);
    posix_spawnattr_destroy(&attributes);
    return !errno || error_set(error, "cannot run %s: %m", recorder->command[0]);
}

/* A signal that ends the job must leave this process to merge, so it is passed on instead. The
 * terminal's have reached the job already. */
static void await_command(struct recorder *recorder, pid_t child)
{
    sigset_t awaited = awaited_signals();
    for (pid_t ended; (ended = waitpid(-1, &recorder->status, WNOHANG)) != child && ended >= 0;) {
        siginfo_t sent;
        if (ended || sigwaitinfo(&awaited, &sent) < 0 || sent.si_signo == SIGCHLD)
            continue;
        recorder->told_to_end |= asks_to_end(sent.si_signo);
        if (sent.si_code != SI_KERNEL)
            kill(child, sent.si_signo);
    }
    if (WIFSIGNALED(recorder->status))
        snprintf(recorder->ending, sizeof recorder->ending, "was ended by SIG%s",
                 sigabbrev_np(WTERMSIG(recorder->status)) ?: "NAL");
    else
        snprintf(recorder->ending, sizeof recorder->ending, "ended with status %d",
                 WEXITSTATUS(recorder->status));
}

static bool has_children(void)
{
    pid_t ended;
    while ((ended = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return ended == 0;
}

/* Without a `host`, waits for recorded processes anywhere. With one, waits for what the command
 * left behind here: as long as they record, and otherwise briefly, since they may be daemons. */
static void await_stragglers(struct recorder *recorder, const char *host)
{
    sigset_t awaited = awaited_signals();
    uint64_t start = monotonic_ns(), deadline = start + GRACE;
    for (bool said = false; (!host || has_children()) && monotonic_ns() < deadline;) {
        size_t running = parts_count(&recorder->parts, host).running;
        bool patient = running && !recorder->status && !recorder->told_to_end;
        if (!host && !patient)
            return;
        bool is_long = monotonic_ns() > start + GRACE;
        if (patient && is_long && !said) {
            fprintf(stderr,
                    "railyard record: %s has ended; waiting for %zu recorded processes. "
                    "Interrupt to merge now\n",
                    recorder->command[0], running);
            said = true;
        }
        struct timespec interval = {0, is_long ? 25 * POLL_INTERVAL : POLL_INTERVAL};
        if (asks_to_end(sigtimedwait(&awaited, NULL, &interval))) {
            recorder->told_to_end = true;
            return;
        }
        if (patient)
            deadline = monotonic_ns() + GRACE;
    }
}

bool recorder_run(struct recorder *recorder, struct error *error)
{
    struct parts *parts = &recorder->parts;
    if (!set_environment(recorder, error) || !parts_enter(parts, recorder->output, error))
        return false;
    setenv(RECORD_FOLDER_VARIABLE, parts->path, 1);
    pid_t child;
    if (!start_command(recorder, &child, error)) {
        if (parts_leave(parts, false) == PARTS_LAST && !parts_count(parts, NULL).files)
            parts_restore(parts);
        return false;
    }
    if (*parts->earlier)
        fprintf(stderr, "railyard record: the earlier recording is kept as %s\n", parts->earlier);
    await_command(recorder, child);
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    await_stragglers(recorder, host);
    return true;
}

static enum merge_result explain_emptiness(struct recorder *recorder, struct parts_census census,
                                           bool may_clear, struct error *error)
{
    const char *folder = recorder->parts.path;
    bool moved = *recorder->parts.earlier;
    if (census.files)
        error_set(error, "nothing was recorded: no process could write in %s; is the disk full?",
                  folder);
    else if (has_children())
        error_set(error,
                  "nothing is recorded yet, but processes that the command started still "
                  "run. They record in %s, which `railyard import` reads",
                  folder);
    else
        error_set(error,
                  "nothing was recorded: no process used NCCL or the native API, or the job "
                  "dropped NCCL_NET_PLUGIN, NCCL_PROFILER_PLUGIN and " RECORD_FOLDER_VARIABLE
                  ". NCCL before 2.21 needs --old-nccl%s",
                  moved && may_clear ? ". The earlier recording is back in its place" : "");
    if (may_clear && !census.files && !has_children())
        parts_restore(&recorder->parts);
    return MERGE_FAILED;
}

/* Why the trace may lack something, or NULL. */
static const char *what_is_missing(struct parts_census census, struct error *words)
{
    if (census.running)
        error_set(words, "The trace is cut short: %zu recorded processes were still running.",
                  census.running);
    else if (census.unwritten)
        error_set(words,
                  "The trace is cut short: %zu processes could write nothing, as on a full disk.",
                  census.unwritten);
    else if (has_children())
        error_set(
            words,
            "The trace may be cut short: processes that the command started were still running.");
    else
        return NULL;
    return words->text;
}

static bool is_on_disk(const char *path)
{
    int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    bool lost = fd >= 0 && fsync(fd) != 0 && errno != EINVAL;
    if (fd >= 0)
        close(fd);
    return !lost;
}

enum merge_result recorder_merge(struct recorder *recorder, struct import_report *report,
                                 struct error *error)
{
    struct parts *parts = &recorder->parts;
    enum parts_turn turn = parts_leave(parts, !recorder->status && !has_children());
    if (turn == PARTS_NOT_LAST)
        return MERGE_LEFT_TO_OTHERS;
    await_stragglers(recorder, NULL);
    struct parts_census census = parts_count(parts, NULL);
    if (census.files == census.unwritten)
        return explain_emptiness(recorder, census, turn == PARTS_LAST, error);
    struct error words;
    struct import_options options = {.cut_short = what_is_missing(census, &words)};
    if (!import_paths((const char *[]){parts->path}, 1, recorder->output, &options, report,
                      error)) {
        error_set(error, "%s. The recording stays in %s", error->text, parts->path);
        return MERGE_FAILED;
    }
    /* The parts are kept while more may join them, or the trace may not hold all that they do. */
    if (turn == PARTS_LAST && !census.unfinished && !options.cut_short && !report->silent_ranks &&
        parts_count(parts, NULL).files == census.files && is_on_disk(recorder->output))
        parts_remove(parts);
    return MERGE_DONE;
}
