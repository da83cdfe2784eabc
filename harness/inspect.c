/* Finds out what a file is. Loading it runs its constructors, so that is done in a live rank. */
#include "common/locate.h"
#include "core/base/signals.h"
#include "harness/builtin.h"
#include "harness/exports.h"
#include "harness/no_gpu.h"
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

/* By name, to include a plugin that opens its network's library at run time. */
static void examine_plugin(Elf *elf, const char *bytes, size_t size, struct plugin_file *file)
{
    file->uses_libfabric = memmem(bytes, size, "fi_getinfo", sizeof "fi_getinfo");
    file->needs_cxi =
        memmem(bytes, size, "\0cxi", sizeof "\0cxi") && !memmem(bytes, size, "efa", sizeof "efa");
    file->uses_verbs = memmem(bytes, size, "ibv_create_cq", strlen("ibv_create_cq"));
    file->uses_sockets = exports_needs(elf, "listen");
    exports_read(elf, file);
}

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
    elf_version(EV_CURRENT);
    Elf *elf = elf_memory((char *)bytes, status.st_size); /* which only reads them */
    bool known =
        memcmp(bytes, ELFMAG, SELFMAG) == 0 || error_set(error, "%s is not a shared library", path);
    if (known && exports_needs(elf, "__asan_init") && !dlsym(RTLD_DEFAULT, "__asan_init"))
        known = error_set(
            error,
            "%s is built with AddressSanitizer, whose runtime must be loaded first: run "
            "with LD_PRELOAD=$(cc -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0",
            path);
    if (known && builtin_is_nccl(elf))
        known = builtin_inspect(elf, file, error);
    else if (known)
        examine_plugin(elf, bytes, status.st_size, file);
    elf_end(elf);
    munmap((void *)bytes, status.st_size);
    return known;
}

static void examine_library(struct rank *rank, void *argument)
{
    struct plugin_file *file = argument;
    struct error error;
    void *library = no_gpu_open(rank, file->path, &error);
    file->finds_no_gpu = no_gpu_stands_in();
    if (!library)
        rank_fail(rank, "it loads", "%s", error.text);
    if (file->nccl_release) {
        rank_result(rank, file, sizeof *file);
        return;
    }
    Dl_info place;
    /* Our own plugin opens libfabric at run time. */
    void *linked = file->is_railyard ? rank_library_open(rank, "libfabric.so.1", &error) : library;
    if (linked && dladdr(dlsym(linked, "fi_getinfo"), &place)) {
        file->uses_libfabric = true;
        if (strncmp(basename(place.dli_fname), "libfabric.so", strlen("libfabric.so")) == 0)
            snprintf(file->libfabric, sizeof file->libfabric, "%s", place.dli_fname);
    }
    file->version_count = 0;
    for (int version = 1; version <= PLUGIN_MAX_VERSIONS; version++) {
        char symbol[32];
        snprintf(symbol, sizeof symbol, PLUGIN_SYMBOL_FORMAT, version);
        const char *const *table = dlsym(library, symbol);
        if (table)
            file->versions[file->version_count++] = version;
        if (table && plugin_abi(version)) {
            file->newest = version;
            snprintf(file->name, sizeof file->name, "%s", *table ? *table : "");
        }
    }
    for (const struct interface_symbol *symbol = interface_symbols; symbol->name; symbol++)
        if (dlsym(library, symbol->name))
            file->tables[symbol->interface] |= 1U << symbol->version;
    rank_result(rank, file, sizeof *file);
}

/* Before live runs: false with one line if this host cannot load it. */
static bool plugin_try_loading(struct plugin_file *file, struct error *error)
{
    struct world_outcome outcome;
    if (!world_run(&(struct world_options){.on = WORLD_LIVE, .ranks = 1}, examine_library, file,
                   &outcome, error))
        return false;
    const struct plugin_file *loaded =
        outcome.verdict == WORLD_PASSED ? outcome.results[0].data : NULL;
    bool loads = loaded != NULL;
    if (loads)
        *file = *loaded;
    else
        error_set(error, "cannot load %s: %s", file->path, outcome.observed);
    world_outcome_free(&outcome);
    return loads;
}

static bool inspect(const char *path, bool needs_net, struct plugin_file *file, struct error *error)
{
    char ours[PATH_MAX] = "";
    if (!locate_library(LOCATE_PLUGIN, ours, error) && !path)
        return false;
    path = path ? path : ours;
    *file = (struct plugin_file){0};
    if (!examine_bytes(path, file, error))
        return false;
    file->is_ours = strcmp(file->path, ours) == 0;
    file->is_railyard = file->is_ours || strcmp(file->name, "Railyard") == 0;
    world_note_input(file->path);
    /* The tables, or the calls to libfabric, may be in a library that this one needs. */
    bool is_plain = file->uses_libfabric || file->uses_verbs || file->nccl_release;
    if ((!is_plain || file->version_count == 0) && !plugin_try_loading(file, error))
        return false;
    if (file->version_count == 0 && !needs_net &&
        file->tables[INTERFACE_GIN] | file->tables[INTERFACE_TUNER])
        return true;
    if (file->version_count == 0)
        return error_set(error, "%s is no NCCL net plugin: it exports no ncclNetPlugin_vN", path);
    return file->newest ||
           error_set(error, "%s exports version %d of the interface, and Railyard knows %d to %d",
                     path, file->versions[0], PLUGIN_OLDEST, PLUGIN_NEWEST);
}

bool plugin_inspect(const char *path, struct plugin_file *file, struct error *error)
{
    return inspect(path, true, file, error);
}

bool plugin_inspect_any(const char *path, struct plugin_file *file, struct error *error)
{
    return inspect(path, false, file, error);
}

bool plugin_prepare_live(struct plugin_file *file, struct error *error)
{
    if (!plugin_try_loading(file, error))
        return false;
    /* It reads its settings at its first call, so every rank still starts it afresh. */
    if (*file->libfabric)
        dlopen_keeping_signals(file->libfabric, RTLD_NOW | RTLD_LOCAL);
    return true;
}

static void open_library(struct rank *rank, void *path)
{
    struct error error;
    if (!rank_library_open(rank, path, &error))
        rank_fail(rank, "it loads", "%s", error.text);
}

bool plugin_loads_in(struct plugin_file *file, const struct world_options *world,
                     struct error *error)
{
    if (world->net && !file->nccl_release)
        return error_set(error, "--net chooses a transport of libnccl.so, and %.800s is a plugin",
                         file->path);
    if (world->on != WORLD_SIM)
        return plugin_try_loading(file, error);
    struct world_options alone = *world;
    alone.ranks = 1;
    alone.faults = NULL;
    alone.debug = false;
    struct world_outcome outcome;
    if (!world_run(&alone, open_library, file->path, &outcome, error))
        return false;
    bool loads = outcome.verdict == WORLD_PASSED ||
                 error_set(error, "cannot load %s: %s", file->path, outcome.observed);
    world_outcome_free(&outcome);
    return loads;
}

bool plugin_can_be_simulated(const struct plugin_file *file)
{
    return file->uses_libfabric || file->uses_verbs || file->uses_sockets || file->nccl_release;
}

enum sim_interface plugin_interface(const struct plugin_file *file, const char *net)
{
    if (file->uses_libfabric || !plugin_can_be_simulated(file))
        return SIM_LIBFABRIC;
    bool verbs = file->nccl_release ? !builtin_net_is_socket(net) : file->uses_verbs;
    return verbs ? SIM_VERBS : SIM_SOCKETS;
}

void plugin_suit_world(const struct plugin_file *file, struct world_options *world)
{
    if (world->on != WORLD_SIM)
        return;
    world->interface = plugin_interface(file, world->net);
    if (!world->platform && world->interface != SIM_LIBFABRIC)
        world->platform = world->interface == SIM_VERBS ? "ib" : "tcp";
    if (file->uses_libfabric && file->needs_cxi && !world->provider && !world->libfabric)
        world->provider = "cxi";
}

bool host_has_libfabric(void)
{
    static bool asked, has;
    static char name[] = "libfabric.so.1";
    struct world_options alone = {.on = WORLD_LIVE, .ranks = 1};
    struct world_outcome outcome;
    struct error error;
    if (!asked && world_run(&alone, open_library, name, &outcome, &error)) {
        has = outcome.verdict == WORLD_PASSED;
        world_outcome_free(&outcome);
    }
    asked = true;
    return has;
}

bool plugin_file_exports(const struct plugin_file *file, int version)
{
    for (int i = 0; i < file->version_count; i++)
        if (file->versions[i] == version)
            return true;
    return false;
}

unsigned plugin_file_versions(const struct plugin_file *file, enum plugin_interface interface)
{
    unsigned versions = file->tables[interface];
    for (int version = PLUGIN_OLDEST; interface == INTERFACE_NET && version <= PLUGIN_NEWEST;
         version++)
        versions |= (unsigned)plugin_file_exports(file, version) << version;
    return versions;
}
