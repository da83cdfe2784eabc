/* Which plugin NCCL would load, and at which version: its loader's steps, taken again. */
#include "doctor/visit.h"

#include "common/locate.h"
#include "common/units.h"
#include "core/base/signals.h"
#include "harness/versions.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

/* Without NCCL at hand, the newest release is assumed. */
static bool is_at_least(const struct visit *visit, int release)
{
    return !visit->nccl_release || visit->nccl_release >= release;
}

void find_nccl(struct visit *visit)
{
    void *library = dlopen(visit->nccl_path ? visit->nccl_path : "libnccl.so.2", RTLD_LAZY);
    int (*get_version)(int *) = library ? dlsym(library, "ncclGetVersion") : NULL;
    int code = 0;
    if (get_version && get_version(&code) == 0) {
        /* Up to 2.8 the minor version had one digit. */
        visit->nccl_release = code < 10000 ? RELEASE(code / 100 % 10, code % 100) : code;
        state_fact(visit, "NCCL", "%d.%d.%d", visit->nccl_release / 10000,
                   visit->nccl_release / 100 % 100, visit->nccl_release % 100);
    } else if (visit->nccl_path) {
        state(visit, FINDING_FAILURE, "NCCL", "give --nccl the path of a libnccl.so.2", "%s",
              dlerror());
    } else {
        state_fact(visit, "NCCL", "not on the library path (see --nccl); assuming the newest");
    }
}

/* NCCL's kinds of plugin, each with the release that first looks for it. */
static const struct plugin_kind {
    const char *variable, *stem;
    int since;
} kinds[] = {
    {"NCCL_NET_PLUGIN", "libnccl-net", 0},
    {"NCCL_TUNER_PLUGIN", "libnccl-tuner", RELEASE(21, 5)},
    {"NCCL_PROFILER_PLUGIN", "libnccl-profiler", RELEASE(23, 4)},
    {"NCCL_ENV_PLUGIN", "libnccl-env", RELEASE(28, 7)},
    {"NCCL_GIN_PLUGIN", "libnccl-gin", RELEASE(29, 7)},
    {"NCCL_RMA_PLUGIN", "libnccl-rma", RELEASE(30, 7)},
};

struct doctor_search {
    struct visit *visit;
    const struct plugin_kind *kind;
    struct error absent; /* the names that lead to no file, each after a space */
    bool met_broken;
};

static void *try_library(struct doctor_search *search, const char *name)
{
    void *library = dlopen_keeping_signals(name, RTLD_NOW | RTLD_LOCAL);
    const char *cause = library ? NULL : dlerror();
    if (!cause)
        return library;
    if (strncmp(cause, name, strlen(name)) == 0 && cause[strlen(name)] == ':' &&
        strstr(cause, "No such file")) {
        error_set(&search->absent, "%s %s", search->absent.text, name);
        return NULL;
    }
    search->met_broken = true;
    state(search->visit, search->kind == kinds ? FINDING_FAILURE : FINDING_WARNING, "plugin",
          "put what it needs on LD_LIBRARY_PATH, or rebuild it here; ldd -r lists what is missing",
          "%s does not load, so NCCL would silently do without it: %s", name, cause);
    return NULL;
}

static void *try_candidate(struct doctor_search *search, const char *name)
{
    bool takes_files = is_at_least(search->visit, RELEASE(21, 5));
    void *library = takes_files ? try_library(search, name) : NULL;
    bool is_file = strchr(name, '/') || (strncmp(name, "lib", 3) == 0 && strstr(name, ".so"));
    if (library || (is_file && takes_files))
        return library;
    char suffixed[PATH_MAX + 32];
    snprintf(suffixed, sizeof suffixed, "%s-%s.so", search->kind->stem, name);
    return try_library(search, suffixed);
}

static void *search_as_nccl_does(struct doctor_search *search)
{
    char name[PATH_MAX];
    const char *setting = getenv(search->kind->variable);
    if (!setting || !is_at_least(search->visit, RELEASE(11, 4))) {
        snprintf(name, sizeof name, "%s.so", search->kind->stem);
        return try_library(search, name);
    }
    if (strcasecmp(setting, "none") == 0)
        return NULL;
    const char *separators = is_at_least(search->visit, RELEASE(27, 3)) ? "," : "";
    void *first = NULL;
    /* NCCL goes on to a later one if an earlier does not start, so each must load. */
    for (const char *at = setting; *at; at += *at == ',') {
        size_t length = strcspn(at, separators);
        snprintf(name, sizeof name, "%.*s", (int)length, at);
        void *library = length ? try_candidate(search, name) : NULL;
        first = first ? first : library;
        at += length;
    }
    return first;
}

static void try_other_kinds(struct visit *visit)
{
    for (const struct plugin_kind *kind = kinds + 1; kind < kinds + COUNT_OF(kinds); kind++) {
        struct doctor_search search = {visit, kind};
        if (is_at_least(visit, kind->since) && !search_as_nccl_does(&search) &&
            getenv(kind->variable) && !search.met_broken && *search.absent.text)
            state(visit, FINDING_WARNING, "plugin", "correct it, or unset it",
                  "NCCL would not find what %s names: there is no%s", kind->variable,
                  search.absent.text);
    }
}

static bool resolve_intended(const struct visit *visit, char path[PATH_MAX])
{
    struct error error;
    return visit->intended_plugin ? realpath(visit->intended_plugin, path) != NULL
                                  : locate_library(LOCATE_PLUGIN, path, &error);
}

static struct error how_to_select(const struct visit *visit, const char *path)
{
    struct error fix = {"install the plugin on this host"};
    if (*path && is_at_least(visit, RELEASE(21, 5)))
        error_set(&fix, "export NCCL_NET_PLUGIN=%s", path);
    else if (*path)
        error_set(&fix, "link libnccl-net.so, on LD_LIBRARY_PATH, to %s", path);
    return fix;
}

/* Leaves in the visit the plugin to start: the one that NCCL finds, or else the intended one. */
static void *find_plugin(struct visit *visit)
{
    char intended[PATH_MAX];
    if (!resolve_intended(visit, intended))
        *intended = '\0';
    struct doctor_search search = {visit, kinds};
    struct error fix = how_to_select(visit, intended);
    const char *setting = getenv("NCCL_NET_PLUGIN");
    bool refused = setting && strcasecmp(setting, "none") == 0;
    void *library = search_as_nccl_does(&search);
    struct link_map *map;

    if (library && dlinfo(library, RTLD_DI_LINKMAP, &map) == 0 &&
        realpath(map->l_name, visit->plugin)) {
        state_fact(visit, "plugin", "%s", visit->plugin);
        if (visit->intended_plugin && strcmp(visit->plugin, intended) != 0)
            state(visit, FINDING_FAILURE, "plugin", fix.text, "NCCL would load that, and not %s",
                  visit->intended_plugin);
        return library;
    }
    if (!search.met_broken && (!setting || refused))
        state(visit, FINDING_WARNING, "plugin", fix.text,
              "NCCL would not find one, and would use its own transports: %s",
              refused ? "NCCL_NET_PLUGIN is none" : "NCCL_NET_PLUGIN is not set");
    else if (!search.met_broken)
        state(
            visit, FINDING_FAILURE, "plugin", fix.text,
            "NCCL would not find NCCL_NET_PLUGIN=%s, and would silently do without: there is no%s",
            setting, search.absent.text);
    if (!*intended)
        return NULL;
    library = try_library(&search, intended);
    memcpy(visit->plugin, intended, PATH_MAX);
    return library;
}

static const char *const *find_table(struct visit *visit, void *library)
{
    int release = visit->nccl_release ? visit->nccl_release : STILL_LOADED;
    for (visit->version = PLUGIN_NEWEST; visit->version >= PLUGIN_OLDEST; visit->version--) {
        const struct plugin_version *known = plugin_version(visit->version);
        char symbol[32];
        snprintf(symbol, sizeof symbol, PLUGIN_SYMBOL_FORMAT, visit->version);
        if (known->first_release <= release && release <= known->last_release &&
            dlsym(library, symbol))
            return dlsym(library, symbol);
    }
    return NULL;
}

static void check_network_name(struct visit *visit, const char *name)
{
    const char *wanted = getenv("NCCL_NET");
    struct error fix;
    error_set(&fix, "export NCCL_NET='%s'", name);
    if (wanted && strcasecmp(wanted, name) != 0)
        state(visit, FINDING_FAILURE, "NCCL_NET", fix.text,
              "it asks for '%s', so NCCL would pass over this plugin", wanted);
    else if (!wanted && visit->has_rdma_nics)
        state(visit, FINDING_WARNING, "NCCL_NET", fix.text,
              "not set: should the plugin fail to start, NCCL would silently use sockets");
}

static void check_for_forgetful_loader(struct visit *visit)
{
    if (visit->nccl_release >= RELEASE(28, 3) && visit->nccl_release <= RELEASE(29, 7) &&
        getenv("NCCL_NET_PLUGIN") && !getenv("NCCL_NET_PLUGIN_REF_COUNT"))
        state(visit, FINDING_WARNING, "NCCL", "export NCCL_NET_PLUGIN_REF_COUNT=1",
              "this release forgets NCCL_NET_PLUGIN once a process has freed its communicators");
}

static void describe_libfabric(struct visit *visit, void *library, const char *name)
{
    /* Railyard's opens libfabric itself. */
    void *opened =
        strcmp(name, "Railyard") == 0 ? dlopen_keeping_signals("libfabric.so.1", RTLD_NOW) : NULL;
    uint32_t (*get_version)(void) = dlsym(opened ? opened : library, "fi_version");
    Dl_info place;
    if (get_version && dladdr(get_version, &place))
        state_fact(visit, "libfabric", "%u.%u, %s", get_version() >> 16, get_version() & 0xffff,
                   place.dli_fname);
}

void examine_nccl(struct visit *visit)
{
    check_for_forgetful_loader(visit);
    try_other_kinds(visit);
    void *library = find_plugin(visit);
    const char *const *table = library ? find_table(visit, library) : NULL;
    if (library && !table)
        state(visit, FINDING_FAILURE, "ABI", "use a plugin built for this release of NCCL",
              "%s exports no version that this NCCL loads", visit->plugin);
    if (!table) {
        *visit->plugin = '\0';
        return;
    }
    const char *name = *table ? *table : "";
    state_fact(visit, "ABI", "v%d of the network '%s'", visit->version, name);
    check_network_name(visit, name);
    describe_libfabric(visit, library, name);
}
