#include "traces/launch/launch.h"

#include "common/locate.h"
#include "traces/record/record.h"
#include "traces/text/table.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define WRAPPER_NAME "railyard-record"
#define WRAPPER "record/libnccl-net-" WRAPPER_NAME ".so"
#define NATIVE_WRAPPER "record/librailyard-record-native.so"
#define LOCK_FILE ".lock"

/* Counts the recorder's files, and removes them if asked to. */
static size_t visit_parts(const char *folder, bool remove)
{
    size_t count = 0;
    DIR *listing = opendir(folder);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (!suffix || strcmp(suffix, RECORD_SUFFIX) != 0)
            continue;
        count++;
        if (remove)
            unlinkat(dirfd(listing), entry->d_name, 0);
    }
    if (listing)
        closedir(listing);
    return count;
}

static void lock_path(const struct launch *launch, char path[PATH_MAX + sizeof LOCK_FILE])
{
    sprintf(path, "%s/" LOCK_FILE, launch->folder);
}

/* Each running task holds the lock shared, so whoever gets it alone knows that no other runs. */
static bool enter_folder(struct launch *launch, struct error *error)
{
    char path[PATH_MAX + sizeof LOCK_FILE];
    snprintf(path, PATH_MAX, "%s" LAUNCH_PARTS_SUFFIX, launch->output);
    if ((mkdir(path, 0777) != 0 && errno != EEXIST) || !realpath(path, launch->folder))
        return error_set(error, "cannot make the folder %s: %m", path);
    lock_path(launch, path);
    if ((launch->lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666)) < 0)
        return error_set(error, "cannot write in %s: %m", launch->folder);
    if (flock(launch->lock, LOCK_EX | LOCK_NB) == 0)
        visit_parts(launch->folder, true);
    flock(launch->lock, LOCK_SH);
    return true;
}

static void remove_folder(const struct launch *launch)
{
    char path[PATH_MAX + sizeof LOCK_FILE];
    visit_parts(launch->folder, true);
    lock_path(launch, path);
    unlink(path);
    rmdir(launch->folder);
}

static void append_to(const char *variable, const char *item)
{
    const char *old = getenv(variable);
    char *list;
    if (asprintf(&list, "%s%s%s", old ? old : "", old && *old ? ":" : "", item) < 0)
        must_have(NULL);
    setenv(variable, list, 1);
    free(list);
}

static bool name_real_plugin(const struct launch *launch, struct error *error)
{
    char path[PATH_MAX];
    const char *plugin = launch->plugin ? launch->plugin : getenv("NCCL_NET_PLUGIN");
    if (!plugin || strstr(plugin, WRAPPER_NAME))
        return true;
    /* The job may change its working folder. */
    bool is_file = (strchr(plugin, '/') || strstr(plugin, ".so")) && realpath(plugin, path);
    if (launch->plugin && strchr(plugin, '/') && !is_file)
        return error_set(error, "cannot find the plugin %s: %m", plugin);
    setenv(RECORD_PLUGIN_VARIABLE, is_file ? path : plugin, 1);
    return true;
}

static bool set_environment(const struct launch *launch, struct error *error)
{
    char wrapper[PATH_MAX], native[PATH_MAX], limit[24];
    if (!locate_library(WRAPPER, wrapper, error) ||
        !locate_library(NATIVE_WRAPPER, native, error) || !name_real_plugin(launch, error))
        return false;
    if (launch->limit) {
        snprintf(limit, sizeof limit, "%llu", (unsigned long long)launch->limit);
        setenv(RECORD_LIMIT_VARIABLE, limit, 1);
    }
    /* A path survives a job script that sets its own LD_LIBRARY_PATH. */
    setenv("NCCL_NET_PLUGIN", launch->by_suffix ? WRAPPER_NAME : wrapper, 1);
    setenv("NCCL_PROFILER_PLUGIN", wrapper, 1);
    append_to("LD_LIBRARY_PATH", dirname(wrapper));
    append_to("LD_PRELOAD", strpbrk(native, " :") ? basename(native) : native);
    /* A sanitised program would refuse to start behind a preloaded library. */
    append_to("ASAN_OPTIONS", "verify_asan_link_order=0");
    return true;
}

/* A signal that ends the job must leave this process to merge, so it is passed on instead. The
 * terminal's have reached the job already. */
static bool run_command(struct launch *launch, struct error *error)
{
    static const int handled[] = {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
    sigset_t awaited, original;
    sigemptyset(&awaited);
    for (size_t i = 0; i < sizeof handled / sizeof *handled; i++)
        sigaddset(&awaited, handled[i]);
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &awaited, &original);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &original);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t child;
    errno = posix_spawnp(&child, launch->command[0], NULL, &attributes, launch->command, environ);
    posix_spawnattr_destroy(&attributes);
    if (errno)
        return error_set(error, "cannot run %s: %m", launch->command[0]);
    while (waitpid(child, &launch->status, WNOHANG) == 0) {
        siginfo_t sent;
        if (sigwaitinfo(&awaited, &sent) > 0 && sent.si_signo != SIGCHLD &&
            sent.si_code != SI_KERNEL)
            kill(child, sent.si_signo);
    }
    if (WIFSIGNALED(launch->status))
        snprintf(launch->ending, sizeof launch->ending, "was ended by SIG%s",
                 sigabbrev_np(WTERMSIG(launch->status)) ?: "NAL");
    else
        snprintf(launch->ending, sizeof launch->ending, "ended with status %d",
                 WEXITSTATUS(launch->status));
    return true;
}

bool launch_run(struct launch *launch, struct error *error)
{
    if (!set_environment(launch, error) || !enter_folder(launch, error))
        return false;
    setenv(RECORD_FOLDER_VARIABLE, launch->folder, 1);
    if (run_command(launch, error))
        return true;
    if (flock(launch->lock, LOCK_EX | LOCK_NB) == 0)
        remove_folder(launch);
    return false;
}

enum merge_result launch_merge(struct launch *launch, struct import_report *report,
                               struct error *error)
{
    flock(launch->lock, LOCK_UN);
    bool alone = flock(launch->lock, LOCK_EX | LOCK_NB) == 0;
    struct stat status;
    /* The lock file is gone if another task has merged meanwhile. */
    if ((!alone && errno == EWOULDBLOCK) || (fstat(launch->lock, &status) == 0 && !status.st_nlink))
        return MERGE_LEFT_TO_OTHERS;
    if (!visit_parts(launch->folder, false)) {
        remove_folder(launch);
        error_set(error,
                  "nothing was recorded: no process used NCCL or the native API, or the job "
                  "dropped NCCL_NET_PLUGIN, NCCL_PROFILER_PLUGIN and " RECORD_FOLDER_VARIABLE);
        return MERGE_FAILED;
    }
    if (!import_paths((const char *[]){launch->folder}, 1, launch->output,
                      &(struct import_options){0}, report, error))
        return MERGE_FAILED;
    /* The parts are kept while more may join them: from other hosts, or a failed job's stragglers.
     */
    if (alone && !report->silent_ranks && !launch->status)
        remove_folder(launch);
    return MERGE_DONE;
}
