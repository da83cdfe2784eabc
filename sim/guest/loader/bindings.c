/* Which names and libraries the simulator stands in for, and which it refuses. */
#include "sim/gpu/cuda.h"
#include "sim/gpu/hip.h"
#include "sim/guest/internal.h"

#include <ctype.h>
#include <dlfcn.h>
#include <link.h>
#include <search.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof *(array))

/* A guest may import these; calling one ends the run with no verdict. */
static const struct {
    const char *names, *reason;
} refusals[] = {
    {" socketpair getaddrinfo_a gethostbyname gethostbyname2 gethostbyname_r gethostbyaddr "
     "res_query res_search ",
     "simulated hosts have only TCP sockets and getaddrinfo"},
    {" fork vfork clone system popen posix_spawn posix_spawnp execv execve execvp execl execlp "
     "daemon ",
     "a simulated rank cannot start processes"},
    {" timer_create timerfd_create setitimer alarm sigwait sigwaitinfo sigtimedwait sigsuspend "
     "pause pthread_kill pthread_cancel ",
     "the simulator has no signals, cancellation or kernel timers"},
    {" thrd_create mtx_lock cnd_wait GOMP_parallel swapcontext ",
     "the simulator carries POSIX and C++ threads only"},
    {" ibv_get_device_list ibv_open_device rdma_create_event_channel ",
     "it would reach a real NIC"},
    {" cuGetExportTable ",
     "its static CUDA runtime is stripped of symbols, or uses what the fake GPU lacks"},
};

static struct {
    const char *name, *reason;
} traps[128];
static size_t trap_count;

static _Noreturn void spring(size_t trap)
{
    sim_fail(SIM_UNSUPPORTED, "it calls %s: %s", traps[trap].name, traps[trap].reason);
}

/* A trap has no argument to tell it its name, so each name gets a function. */
// clang-format off
#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define SIXTY_FOUR(X, n) EIGHT(X, n##0) EIGHT(X, n##1) EIGHT(X, n##2) EIGHT(X, n##3) \
                         EIGHT(X, n##4) EIGHT(X, n##5) EIGHT(X, n##6) EIGHT(X, n##7)
#define DEFINE_TRAP(octal) static void trap_##octal(void) { spring(octal); }
#define LIST_TRAP(octal) trap_##octal,
SIXTY_FOUR(DEFINE_TRAP, 00) SIXTY_FOUR(DEFINE_TRAP, 01)
static void (*const trap_functions[])(void) = {SIXTY_FOUR(LIST_TRAP, 00) SIXTY_FOUR(LIST_TRAP, 01)};
// clang-format on

static void *trap_for(const char *name, const char *reason)
{
    size_t trap = 0;
    while (trap < trap_count && strcmp(traps[trap].name, name) != 0)
        trap++;
    if (trap == COUNT(traps))
        traps[--trap].name = "a function that the simulator lacks";
    if (trap == trap_count) {
        traps[trap_count++].name = strdup(name);
        traps[trap].reason = reason;
    }
    return (void *)trap_functions[trap];
}

static bool listed(const char *list, const char *word, size_t length)
{
    const char *end = list + strlen(list);
    for (const char *at = list; length && (at = memmem(at, end - at, word, length)); at++)
        if (at > list && at[-1] == ' ' && at[length] == ' ')
            return true;
    return false;
}

static bool library_listed(const char *list, const char *file)
{
    file = basename(file);
    const char *suffix = strstr(file, ".so");
    return suffix && listed(list, file, suffix - file);
}

/* LTTng would start threads and look for its daemon, so its tracepoints simply stay off. */
static bool is_tracer(const char *name, const char *prefix)
{
    return !strncmp(name, prefix, strlen(prefix)) && !strncmp(name + strlen(prefix), "lttng", 5);
}

static void *tracer_does_nothing(void)
{
    return NULL;
}

static void *tracer_registers(void *probe)
{
    return probe;
}

static const char *face_libraries = "", *face_prefixes = "";

void bindings_stand_in(const char *libraries, const char *prefixes)
{
    face_libraries = libraries;
    face_prefixes = prefixes;
}

bool binding_opens(const char *file)
{
    return sim_config()->interface == SIM_VERBS && library_listed(" libibverbs ", file);
}

bool binding_replaces(const char *file)
{
    return library_listed(face_libraries, file) ||
           library_listed(" libfabric libcudart libcuda ", file) || hip_take_library(file) ||
           is_tracer(basename(file), "lib");
}

bool library_is_shared(const char *file)
{
    return library_listed(" ld-linux-x86-64 libc libm libdl librt libpthread libutil libstdc++ "
                          "libgcc_s libatomic libasan libubsan libhwloc libnuma libz ",
                          file);
}

static struct hsearch_data replacements;

void bindings_add(const struct sim_symbol *symbols)
{
    ENTRY *found;
    if (!replacements.size)
        hcreate_r(1024, &replacements);
    for (; symbols->name; symbols++)
        hsearch_r((ENTRY){(char *)symbols->name, symbols->address}, ENTER, &found, &replacements);
}

static void *replacement(const char *name)
{
    ENTRY *found;
    return hsearch_r((ENTRY){(char *)name, NULL}, FIND, &found, &replacements) ? found->data : NULL;
}

static bool is_cuda(const char *name)
{
    name += strncmp(name, "__cuda", 6) ? 0 : 2;
    return !strncmp(name, "cu", 2) && isupper(name[strncmp(name, "cuda", 4) ? 2 : 4]);
}

/* cuMemAlloc_v2 and cudaMemcpy_ptds are later or per-thread forms of the same call. */
void *binding_of_fake_cuda(const char *name)
{
    char plain[128];
    snprintf(plain, sizeof plain, "%.*s", (int)strcspn(name + 2, "_") + 2, name);
    return replacement(plain);
}

static void *binding_of_fake_hip(const char *name)
{
    char twin[128];
    void *address = hip_find_call(name, twin, sizeof twin) ?: replacement(twin);
    return address ? address : trap_for(name, "the fake GPU lacks it");
}

static bool has_fileno;

bool bindings_have_fileno(void)
{
    return has_fileno;
}

void *binding_for(const char *name)
{
    if (hip_is_call(name))
        return binding_of_fake_hip(name);
    has_fileno |= !strncmp(name, "fileno", 6);
    void *address = replacement(name);
    if (!address && is_cuda(name))
        address = binding_of_fake_cuda(name);
    if (address)
        return address;
    for (size_t i = 0; i < COUNT(refusals); i++)
        if (listed(refusals[i].names, name, strlen(name)))
            return trap_for(name, refusals[i].reason);
    if (listed(face_prefixes, name, strcspn(name, "_")))
        return trap_for(strncmp(name, "ibv_", 4) != 0 && strncmp(name, "efadv_", 6) != 0 &&
                                strncmp(name, "mlx5dv_", 7) != 0
                            ? "another provider's library"
                            : name,
                        "the simulated device lacks it");
    if (is_tracer(name, ""))
        return strcmp(name, "lttng_ust_probe_register") != 0 ? (void *)tracer_does_nothing
                                                             : (void *)tracer_registers;
    if (is_cuda(name) || (sim_config()->idle_kernels && !strncmp(name, "nvml", 4)))
        return trap_for(name, "the fake GPU lacks it");
    return strncmp(name, "fi_", 3) ? NULL : trap_for(name, "the fake provider lacks it");
}

void *cuda_entry_point(const char *name)
{
    return is_cuda(name) ? binding_for(name) : NULL;
}

static void rebind(const struct link_map *map, const Elf64_Rela *relocation, const char *name)
{
    if (!listed(" pthread_create pthread_join pthread_detach pthread_cond_wait pthread_cond_signal "
                "pthread_cond_broadcast pthread_once __cxa_thread_atexit_impl clock_gettime "
                "gettimeofday nanosleep syscall fopen fopen64 get_nprocs ",
                name, strlen(name)))
        return;
    uintptr_t slot = map->l_addr + relocation->r_offset;
    mprotect((void *)(slot - slot % getpagesize()), getpagesize(), PROT_READ | PROT_WRITE);
    *(void **)slot = replacement(name);
}

void bind_cxx_runtime(void)
{
    static bool bound;
    struct link_map *map;
    void *runtime = bound ? NULL : dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    if (!runtime || dlinfo(runtime, RTLD_DI_LINKMAP, &map))
        return;
    bound = has_fileno = true;
    Elf64_Xword values[DT_NUM] = {0};
    for (const Elf64_Dyn *entry = map->l_ld; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag < DT_NUM)
            values[entry->d_tag] = entry->d_un.d_val;
    const Elf64_Sym *symbols = (const Elf64_Sym *)values[DT_SYMTAB];
    const Elf64_Rela *calls = (const Elf64_Rela *)values[DT_JMPREL];
    for (size_t i = 0; i < values[DT_PLTRELSZ] / sizeof *calls; i++)
        rebind(map, &calls[i],
               (const char *)values[DT_STRTAB] + symbols[ELF64_R_SYM(calls[i].r_info)].st_name);
}
