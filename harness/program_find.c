#include "harness/program.h"

#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A position-independent executable has the same ELF type, but names an interpreter. */
static bool is_shared_object(const char *path)
{
    ElfW(Ehdr) header;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file < 0)
        return false;
    bool shared = read(file, &header, sizeof header) == sizeof header &&
                  memcmp(header.e_ident, ELFMAG, SELFMAG) == 0 && header.e_type == ET_DYN;
    for (int i = 0; shared && i < header.e_phnum; i++) {
        ElfW(Phdr) segment;
        shared = pread(file, &segment, sizeof segment, header.e_phoff + i * sizeof segment) ==
                     sizeof segment &&
                 segment.p_type != PT_INTERP;
    }
    close(file);
    return shared;
}

static bool is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

static bool search_path(const char *name, char path[PATH_MAX])
{
    for (const char *folder = getenv("PATH"); folder && *folder; folder += *folder == ':') {
        int length = (int)strcspn(folder, ":");
        snprintf(path, PATH_MAX, "%.*s/%s", length, folder, name);
        if (length && is_file(path) && access(path, X_OK) == 0)
            return true;
        folder += length;
    }
    return false;
}

bool program_find(struct program *program, char **arguments, int count, struct error *error)
{
    const char *name = arguments[0];
    *program = (struct program){.arguments = arguments, .argument_count = count};
    if (strchr(name, '/') || !search_path(name, program->path)) {
        if (!realpath(name, program->path))
            return error_set(error, "%s: %m", name);
        if (!is_file(program->path))
            return error_set(error, "%s is not a file", name);
    }
    program->is_shared_object = is_shared_object(program->path);
    if (!program->is_shared_object && access(program->path, X_OK) != 0)
        return error_set(error, "%s is neither executable nor a shared object", name);
    return true;
}
