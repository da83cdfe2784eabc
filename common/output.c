#include "common/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_OUTPUTS = 16
};

struct output {
    FILE *stream;
    pid_t owner;
    char path[PATH_MAX];
    char temporary[PATH_MAX + 8]; /* empty when written directly */
};

static struct output outputs[MAX_OUTPUTS];

static struct output *find_output(const FILE *stream)
{
    for (size_t i = 0; i < MAX_OUTPUTS; i++)
        if (outputs[i].stream == stream)
            return &outputs[i];
    return NULL;
}

static mode_t new_file_mode(void)
{
    mode_t mask = umask(0);
    umask(mask);
    return 0666 & ~mask;
}

static FILE *open_temporary(struct output *output, mode_t mode)
{
    snprintf(output->temporary, sizeof output->temporary, "%s.XXXXXX", output->path);
    int fd = mkostemp(output->temporary, O_CLOEXEC);
    if (fd < 0)
        return NULL;
    fchmod(fd, mode);
    return fdopen(fd, "w");
}

/* Also /dev/stdout when that is redirected to a file, which a rename would cut off. */
static bool is_standard_output(const char *path)
{
    struct stat named, standard;
    return strcmp(path, "-") == 0 ||
           (stat(path, &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
            named.st_dev == standard.st_dev && named.st_ino == standard.st_ino);
}

static FILE *open_stream(struct output *output, const char *path)
{
    struct stat status;
    errno = *path ? ENAMETOOLONG : ENOENT;
    if (!*path || snprintf(output->path, PATH_MAX, "%s", path) >= PATH_MAX)
        return NULL;
    if (is_standard_output(path))
        return stdout;
    if (stat(path, &status) != 0)
        return open_temporary(output, new_file_mode());
    if (!S_ISREG(status.st_mode) || status.st_nlink == 0)
        return fopen(path, "we");
    if (access(path, W_OK) != 0 || !realpath(path, output->path))
        return NULL;
    return open_temporary(output, status.st_mode & 0777);
}

FILE *output_open(const char *path, struct error *error)
{
    struct output *output = find_output(NULL);
    if (!output) {
        error_set(error, "cannot write %s: more than %d files at once", path, MAX_OUTPUTS);
        return NULL;
    }
    *output = (struct output){.owner = getpid()};
    output->stream = open_stream(output, path);
    if (!output->stream)
        error_set(error, "cannot write %s: %m", path);
    return output->stream;
}

static bool close_stream(FILE *stream)
{
    errno = EIO;
    bool written = fflush(stream) == 0 && !ferror(stream);
    return (stream == stdout || fclose(stream) == 0) && written;
}

bool output_commit(FILE *stream, struct error *error)
{
    struct output *output = find_output(stream);
    bool done = close_stream(stream) &&
                (!*output->temporary || rename(output->temporary, output->path) == 0);
    if (!done)
        error_set(error, "cannot write %s: %m", output->path);
    if (!done && *output->temporary)
        unlink(output->temporary);
    output->stream = NULL;
    return done;
}

void output_discard(FILE *stream)
{
    if (!stream)
        return;
    struct output *output = find_output(stream);
    close_stream(stream);
    if (*output->temporary)
        unlink(output->temporary);
    output->stream = NULL;
}

bool output_check(const char *path, struct error *error)
{
    /* Opening and closing a pipe would end its reader. */
    struct stat status;
    if (stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return true;
    FILE *stream = output_open(path, error);
    bool writable = stream != NULL;
    output_discard(stream);
    return writable;
}

void output_remove_unfinished(void)
{
    for (size_t i = 0; i < MAX_OUTPUTS; i++)
        if (outputs[i].stream && *outputs[i].temporary && outputs[i].owner == getpid())
            unlink(outputs[i].temporary);
}

bool temporary_open(struct temporary *temporary, struct error *error)
{
    char path[PATH_MAX];
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : P_tmpdir;
    snprintf(path, sizeof path, "%s/railyard-XXXXXX", folder);
    sigset_t all, former;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &former); /* for the moment in which it has a name */
    temporary->fd = mkostemp(path, O_CLOEXEC);
    if (temporary->fd >= 0)
        unlink(path);
    sigprocmask(SIG_SETMASK, &former, NULL);
    if (temporary->fd < 0)
        return error_set(error, "cannot make a temporary file in %s: %m", folder);
    snprintf(temporary->path, sizeof temporary->path, "/proc/self/fd/%d", temporary->fd);
    return true;
}
