/* Finds out what a file is, in a live rank, because loading it runs its constructors. */
#include "common/locate.h"
#include "harness/versions.h"
#include "harness/world.h"

#include <dlfcn.h>
#include <elf.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Also notes a plugin that opens libfabric at run time, and so only names its functions. */
static bool examine_bytes(const char *path, struct plugin_file *file, struct error *error)
{
    struct stat status;
    if (!realpath(path, file->path) || stat(file->path, &status) != 0 || access(path, R_OK) != 0)
        return error_set(error, "%s: %m", path);
    if (!S_ISREG(status.st_mode) || status.st_size < (off_t)sizeof(Elf64_Ehdr))
        return error_set(error, "%s is not a shared library", path);
    int fd = open(file->path, O_RDONLY | O_CLOEXEC);
    const char *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    close(fd);
    if (bytes == MAP_FAILED)
        return error_set(error, "cannot read %s", path);
    bool is_elf = memcmp(bytes, ELFMAG, SELFMAG) == 0;
    file->uses_libfabric = memmem(bytes, status.st_size, "fi_getinfo", sizeof "fi_getinfo");
    munmap((void *)bytes, status.st_size);
    return is_elf || error_set(error, "%s is not a shared library", path);
}

static void examine_library(struct rank *rank, void *argument)
{
    struct plugin_file file = *(struct plugin_file *)argument;
    struct error error;
    void *library = rank_library_open(rank, file.path, &error);
    if (!library)
        rank_fail(rank, "it loads", "%s", error.text);
    file.uses_libfabric |= dlsym(library, "fi_getinfo") != NULL;
    for (int version = 1; version <= PLUGIN_MAX_VERSIONS; version++) {
        char symbol[32];
        snprintf(symbol, sizeof symbol, PLUGIN_SYMBOL_FORMAT, version);
        const char *const *table = dlsym(library, symbol);
        if (table)
            file.versions[file.version_count++] = version;
        if (table && plugin_abi(version)) {
            file.newest = version;
            snprintf(file.name, sizeof file.name, "%s", *table ? *table : "");
        }
    }
    rank_result(rank, &file, sizeof file);
}

bool plugin_inspect(const char *path, struct plugin_file *file, struct error *error)
{
    char ours[PATH_MAX] = "";
    if (!locate_library(LOCATE_PLUGIN, ours, error) && !path)
        return false;
    path = path ? path : ours;
    *file = (struct plugin_file){0};
    struct world_outcome outcome;
    if (!examine_bytes(path, file, error) ||
        !world_run(&(struct world_options){.on = WORLD_LIVE, .ranks = 1}, examine_library, file,
                   &outcome, error))
        return false;
    bool loaded = outcome.verdict == WORLD_PASSED && outcome.results[0].size == sizeof *file;
    if (loaded)
        memcpy(file, outcome.results[0].data, sizeof *file);
    else
        error_set(error, "cannot load %s: %s", path, outcome.observed);
    world_outcome_free(&outcome);
    if (!loaded)
        return false;

    file->is_ours = strcmp(file->path, ours) == 0;
    if (file->version_count == 0)
        return error_set(error, "%s is no NCCL net plugin: it exports no ncclNetPlugin_vN", path);
    return file->newest ||
           error_set(error, "%s exports version %d of the interface, and Railyard knows %d to %d",
                     path, file->versions[0], PLUGIN_OLDEST, PLUGIN_NEWEST);
}

bool plugin_file_exports(const struct plugin_file *file, int version)
{
    for (int i = 0; i < file->version_count; i++)
        if (file->versions[i] == version)
            return true;
    return false;
}
