/* Lets a command that reads traces take whatever `import` takes. */
#include "traces/import/importer.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool copy_pipe(const char *path, const struct temporary *copy, struct error *error)
{
    struct input input;
    if (!input_open(&input, path, error))
        return false;
    bool copied = true;
    size_t length;
    for (const char *bytes; copied && (bytes = input_peek(&input, 1, &length), length);) {
        ssize_t written = write(copy->fd, bytes, length);
        copied = written > 0 || error_set(error, "cannot write a temporary file: %m");
        input_skip(&input, copied ? written : 0);
    }
    if (copied && (input.fault || input.cut))
        copied = input_fail(&input, error, "%s", input.fault ?: "the gzip data is cut short");
    input_close(&input);
    return copied;
}

static bool holds_trace(const char *path)
{
    struct input input;
    size_t length;
    if (!input_open(&input, path, &(struct error){0}))
        return false;
    bool holds = is_trace(input_peek(&input, TRACE_HEAD, &length));
    input_close(&input);
    return holds;
}

static bool fill(struct trace_file *file, const char *const *paths, size_t count,
                 const struct import_options *options, struct error *error)
{
    struct stat status;
    bool piped = count == 1 && (strcmp(*paths, "-") == 0 ||
                                (stat(*paths, &status) == 0 && S_ISFIFO(status.st_mode)));
    if (piped && !copy_pipe(*paths, &file->temporary, error))
        return false;
    const char *only = piped ? file->temporary.path : *paths;
    if (count == 1 && holds_trace(only)) {
        file->path = only;
        return true;
    }
    struct temporary input = file->temporary;
    if (piped && !temporary_open(&file->temporary, error)) {
        file->temporary = input;
        return false;
    }
    file->path = file->temporary.path;
    bool done = import_paths(piped ? (const char *[]){input.path} : paths, count, file->path,
                             options, &file->report, error);
    if (piped)
        close(input.fd);
    return done;
}

bool trace_file_open(struct trace_file *file, const char *const *paths, size_t count,
                     const struct import_options *options, struct error *error)
{
    *file = (struct trace_file){0};
    if (!temporary_open(&file->temporary, error))
        return false;
    if (fill(file, paths, count, options, error))
        return true;
    trace_file_close(file);
    return false;
}

void trace_file_close(struct trace_file *file)
{
    close(file->temporary.fd);
}
