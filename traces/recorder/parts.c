#include "traces/recorder/parts.h"

#include "common/random.h"
#include "common/units.h"
#include "traces/record/record.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_FILE ".lock"
#define JOB_FILE ".job"
#define MARK_PREFIX ".task."

enum {
    MOST_EARLIER = 100000
};

/* Hashes of the launcher's variables. `start` is 0 if it gives no name to this start of the job. */
struct job_name {
    uint64_t job, start;
};

static uint64_t hash_of_variables(const char *const *names)
{
    uint64_t hash = 0;
    for (; *names; names++)
        for (const char *at = getenv(*names) ?: ""; *at; at++)
            hash = random_mix(hash + (unsigned char)**names, (unsigned char)*at);
    return hash;
}

#define HASH_OF(...) hash_of_variables((const char *[]){__VA_ARGS__, NULL})

/* Only the innermost launcher counts: mpirun's ranks inherit Slurm's variables unevenly. */
static struct job_name name_this_job(void)
{
    if (getenv("RAILYARD_RENDEZVOUS"))
        return (struct job_name){HASH_OF("RAILYARD_RENDEZVOUS")};
    if (getenv("TORCHELASTIC_RUN_ID"))
        return (struct job_name){HASH_OF("TORCHELASTIC_RUN_ID", "MASTER_PORT")};
    if (getenv("PMIX_NAMESPACE"))
        return (struct job_name){HASH_OF("PMIX_NAMESPACE"),
                                 HASH_OF("PMIX_NAMESPACE", "SLURM_RESTART_COUNT")};
    /* Some jobs are one step for each node. */
    if (getenv("SLURM_STEP_ID"))
        return (struct job_name){HASH_OF("SLURM_JOB_ID"),
                                 HASH_OF("SLURM_JOB_ID", "SLURM_RESTART_COUNT", "SLURM_STEP_ID")};
    return (struct job_name){HASH_OF("MASTER_PORT", "NCCL_COMM_ID")};
}

static void name_this_task(char mark[NAME_MAX])
{
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    snprintf(mark, NAME_MAX, MARK_PREFIX "%s.%" PRIx64, host,
             HASH_OF(RECORD_RANK_VARIABLES, "LOCAL_RANK", "NODE_RANK", "FLUX_TASK_RANK"));
}

/* Unlike flock, this kind of lock turns from exclusive to shared with no gap. */
static int lock(const struct parts *parts, int command, short type)
{
    return fcntl(parts->lock, command, &(struct flock){.l_type = type}) == 0 ? 0 : errno;
}

static bool is_held(int refusal)
{
    return refusal == EAGAIN || refusal == EACCES;
}

/* The last task of a job removes the folder, perhaps while another task waits for the lock. */
static bool lock_is_gone(const struct parts *parts)
{
    struct stat held, named;
    return fstat(parts->lock, &held) != 0 || fstatat(parts->folder, LOCK_FILE, &named, 0) != 0 ||
           held.st_ino != named.st_ino;
}

static bool is_part(const char *name)
{
    const char *suffix = strrchr(name, '.');
    return suffix && strcmp(suffix, RECORD_SUFFIX) == 0;
}

static bool is_mark(const char *name)
{
    return strncmp(name, MARK_PREFIX, strlen(MARK_PREFIX)) == 0;
}

/* Moves the files of that kind to another folder, or with a `to` of -1 deletes them. */
static bool move_files(const char *from, bool (*is_wanted)(const char *name), int to)
{
    DIR *listing = opendir(from);
    bool moved = listing != NULL;
    for (struct dirent *entry; moved && (entry = readdir(listing));)
        if (is_wanted(entry->d_name))
            moved = (to < 0 ? unlinkat(dirfd(listing), entry->d_name, 0)
                            : renameat(dirfd(listing), entry->d_name, to, entry->d_name)) == 0 ||
                    errno == ENOENT;
    if (listing)
        closedir(listing);
    return moved;
}

/* A recorded process holds a lock on its own file. */
static bool is_being_written(int folder, const char *name)
{
    struct flock wanted = {.l_type = F_RDLCK};
    int fd = openat(folder, name, O_RDONLY | O_CLOEXEC);
    bool held = fd >= 0 && fcntl(fd, F_GETLK, &wanted) == 0 && wanted.l_type != F_UNLCK;
    if (fd >= 0)
        close(fd);
    return held;
}

struct parts_census parts_count(const struct parts *parts, const char *host)
{
    struct parts_census census = {0};
    DIR *listing = opendir(parts->path);
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        struct stat status;
        if (host && (strncmp(name, host, strlen(host)) != 0 || name[strlen(host)] != '.'))
            continue;
        if (!(is_part(name) || is_mark(name)) || fstatat(parts->folder, name, &status, 0) != 0)
            continue;
        if (is_mark(name)) {
            census.unfinished += status.st_size == 0;
            continue;
        }
        census.files++;
        census.unwritten += (size_t)status.st_size < sizeof(struct part_header);
        census.running += is_being_written(parts->folder, name);
    }
    if (listing)
        closedir(listing);
    return census;
}

static void earlier_folder(const struct parts *parts, char folder[PATH_MAX + sizeof PARTS_SUFFIX])
{
    sprintf(folder, "%s" PARTS_SUFFIX, parts->earlier);
}

/* Makes TRACE.N.parts, for the first N that is free. */
static int make_earlier_folder(struct parts *parts)
{
    char folder[PATH_MAX + sizeof PARTS_SUFFIX];
    for (int number = 1; number < MOST_EARLIER; number++) {
        snprintf(parts->earlier, sizeof parts->earlier, "%s.%d", parts->output, number);
        earlier_folder(parts, folder);
        if (faccessat(AT_FDCWD, parts->earlier, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
            continue;
        if (mkdir(folder, 0777) == 0)
            return open(folder, O_DIRECTORY | O_CLOEXEC);
        if (errno != EEXIST)
            break;
    }
    return -1;
}

static bool keep_earlier_recording(struct parts *parts, struct error *error)
{
    struct stat trace;
    bool has_trace = lstat(parts->output, &trace) == 0 && strncmp(parts->output, "/dev/", 5) != 0 &&
                     stat(parts->output, &trace) == 0 && S_ISREG(trace.st_mode) && trace.st_size;
    if (!has_trace && !parts_count(parts, NULL).files)
        return true;
    char folder[PATH_MAX + sizeof PARTS_SUFFIX];
    int kept = make_earlier_folder(parts);
    bool moved = kept >= 0 && move_files(parts->path, is_part, kept) &&
                 (!has_trace || rename(parts->output, parts->earlier) == 0 || errno == ENOENT);
    if (!moved)
        error_set(error, "cannot keep the earlier recording as %s: %m", parts->earlier);
    if (kept >= 0)
        close(kept);
    earlier_folder(parts, folder);
    rmdir(folder); /* if it is empty */
    return moved;
}

static bool read_job_name(const struct parts *parts, struct job_name *name)
{
    int fd = openat(parts->folder, JOB_FILE, O_RDONLY | O_CLOEXEC);
    bool whole = fd >= 0 && read(fd, name, sizeof *name) == sizeof *name;
    if (fd >= 0)
        close(fd);
    return whole;
}

static bool write_file(const struct parts *parts, const char *name, int flags, const void *bytes,
                       size_t size)
{
    int fd = openat(parts->folder, name, O_WRONLY | O_CLOEXEC | flags, 0666);
    bool written = fd >= 0 && write(fd, bytes, size) == (ssize_t)size;
    return fd >= 0 && close(fd) == 0 && written;
}

static bool make_mark(const struct parts *parts)
{
    return write_file(parts, parts->mark, O_CREAT | O_EXCL, "", 0);
}

/* No other task runs, as far as the locks show. They may show one host only. */
static bool enter_first(struct parts *parts, struct job_name ours, struct error *error)
{
    struct job_name found;
    if (ours.start && read_job_name(parts, &found) && found.start == ours.start && make_mark(parts))
        return true;
    if (!keep_earlier_recording(parts, error))
        return false;
    if (move_files(parts->path, is_mark, -1) &&
        write_file(parts, JOB_FILE, O_CREAT, &ours, sizeof ours) && make_mark(parts))
        return true;
    error_set(error, "cannot write in %s: %m", parts->path);
    parts_restore(parts);
    return false;
}

static bool enter_beside_others(struct parts *parts, struct job_name ours, struct error *error)
{
    struct job_name found;
    bool same_job = read_job_name(parts, &found) && found.job == ours.job;
    if (same_job && make_mark(parts))
        return true;
    if (same_job && errno != EEXIST)
        return error_set(error, "cannot write in %s: %m", parts->path);
    return error_set(error, "another job is being recorded to %s; give this one another output%s",
                     parts->output,
                     same_job ? ". If they are tasks of one job, give each its own RANK" : "");
}

static bool open_folder(struct parts *parts, struct error *error)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s" PARTS_SUFFIX, parts->output);
    if ((mkdir(path, 0777) != 0 && errno != EEXIST) || !realpath(path, parts->path) ||
        (parts->folder = open(path, O_DIRECTORY | O_CLOEXEC)) < 0)
        return error_set(error, "cannot make the folder %s: %m", path);
    parts->lock = openat(parts->folder, LOCK_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    return parts->lock >= 0 || error_set(error, "cannot write in %s: %m", parts->path);
}

/* Each running task holds the lock shared, so whoever gets it alone knows that no other runs. */
bool parts_enter(struct parts *parts, const char *output, struct error *error)
{
    *parts = (struct parts){.output = output};
    name_this_task(parts->mark);
    while (open_folder(parts, error)) {
        bool first = !is_held(lock(parts, F_OFD_SETLK, F_WRLCK));
        if (!first) {
            /* The holder may be a last task that is merging, and then nobody is left. */
            lock(parts, F_OFD_SETLKW, F_RDLCK);
            first = lock(parts, F_OFD_SETLK, F_WRLCK) == 0;
        }
        if (!lock_is_gone(parts)) {
            bool entered =
                (first ? enter_first : enter_beside_others)(parts, name_this_job(), error);
            lock(parts, F_OFD_SETLK, entered ? F_RDLCK : F_UNLCK);
            return entered;
        }
        close(parts->lock);
        close(parts->folder);
    }
    return false;
}

enum parts_turn parts_leave(struct parts *parts, bool finished)
{
    if (finished)
        write_file(parts, parts->mark, 0, "\n", 1);
    lock(parts, F_OFD_SETLK, F_UNLCK);
    int refusal = lock(parts, F_OFD_SETLK, F_WRLCK);
    if (is_held(refusal) || lock_is_gone(parts))
        return PARTS_NOT_LAST;
    return refusal ? PARTS_MAYBE_LAST : PARTS_LAST;
}

static void clear_bookkeeping(struct parts *parts)
{
    move_files(parts->path, is_mark, -1);
    unlinkat(parts->folder, JOB_FILE, 0);
    unlinkat(parts->folder, LOCK_FILE, 0);
    close(parts->lock); /* NFS keeps a name for an open file */
    rmdir(parts->path);
}

void parts_remove(struct parts *parts)
{
    move_files(parts->path, is_part, -1);
    clear_bookkeeping(parts);
}

void parts_restore(struct parts *parts)
{
    char folder[PATH_MAX + sizeof PARTS_SUFFIX];
    earlier_folder(parts, folder);
    if (*parts->earlier) {
        move_files(folder, is_part, parts->folder);
        rmdir(folder);
        rename(parts->earlier, parts->output);
        *parts->earlier = '\0';
    }
    clear_bookkeeping(parts);
}
