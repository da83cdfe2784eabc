/* A guest's own use of the dynamic linker, and of exit. */
#include "sim/guest/internal.h"

#include <dlfcn.h>
#include <string.h>

static char simulator_handle;
static bool error_unread;

static void *failed(void)
{
    error_unread = true;
    return NULL;
}

void *guest_dlopen(const char *name, int flags)
{
    if (!name || (sim_config()->idle_kernels && !strcmp(name, "libnvidia-ml.so.1")))
        return &simulator_handle;
    if (binding_opens(name))
        return &simulator_handle;
    /* libfabric would use GDRCopy for its own small copies, which is not modelled. */
    const char *caller = library_holding(__builtin_return_address(0)) ?: "";
    if (strstr(name, "libgdrapi") && !strstr(basename(caller), "libfabric"))
        return &simulator_handle;
    /* These would talk to a real driver or daemon; a guest must expect to find them missing. */
    static const char *const absent[] = {"libgdrapi", "libnvidia-ml", "liblttng",  "libibverbs",
                                         "libefa",    "libnrt",       "libamdhip", "libmlx5"};
    for (size_t i = 0; i < sizeof absent / sizeof *absent; i++)
        if (!strncmp(basename(name), absent[i], strlen(absent[i]))) {
            guest_error_set("%s: simulated hosts do not have it", name);
            return failed();
        }
    if (binding_replaces(name))
        return &simulator_handle;
    if (!library_is_shared(name))
        return library_open_from(name, __builtin_return_address(0), flags & RTLD_NOLOAD)
                   ?: failed();
    void *handle = dlopen(name, flags & ~RTLD_GLOBAL);
    if (!handle)
        guest_error_set("%s: cannot be opened", name);
    return handle ? handle : failed();
}

void *guest_dlsym(void *handle, const char *name)
{
    void *address = binding_for(name);
    if (handle == &simulator_handle || handle == RTLD_NEXT)
        handle = RTLD_DEFAULT;
    if (!address && (handle == RTLD_DEFAULT || library_is_private(handle)))
        address = library_symbol(handle, name);
    if (!address && !library_is_private(handle))
        address = dlsym(handle, name);
    if (!address)
        guest_error_set("undefined symbol: %s", name);
    return address ? address : failed();
}

int guest_dlclose(void *handle)
{
    if (library_is_private(handle))
        library_close(handle);
    return 0;
}

static int fake_dlinfo(void *handle, int request, void *answer)
{
    if (handle == &simulator_handle)
        handle = dlopen(NULL, RTLD_LAZY);
    return dlinfo(library_is_private(handle) ? library_handle(handle) : handle, request, answer);
}

static const char *fake_dlerror(void)
{
    bool unread = error_unread;
    error_unread = false;
    return unread ? guest_error() : NULL;
}

static _Noreturn void fake_exit(int status)
{
    bool is_program = library_symbol(NULL, "main");
    if (is_program && status == 0)
        guest_exit();
    sim_fail(SIM_CRASH, "called exit(%d)", status);
}

/* GCC 14's code calls this, which older C++ runtimes lack. */
static _Noreturn void fake___cxa_call_terminate(void)
{
    sim_fail(SIM_CRASH, "called std::terminate for an exception that may not pass");
}

/* Loading the real libfabric takes a fifth of a second, so only a call brings it in. */
static void *real_libfabric(const char *name)
{
    void *library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_LOCAL);
    void *function = library ? dlsym(library, name) : NULL;
    if (!function)
        sim_fail(SIM_UNSUPPORTED, "it calls %s, for which libfabric must be installed", name);
    return function;
}

static char *fake_fi_tostr(const void *data, int type)
{
    return ((typeof(&fake_fi_tostr))real_libfabric("fi_tostr"))(data, type);
}

static char *fake_fi_tostr_r(char *text, size_t size, const void *data, int type)
{
    return ((typeof(&fake_fi_tostr_r))real_libfabric("fi_tostr_r"))(text, size, data, type);
}

const struct sim_symbol loader_symbols[] = {
    FAKE_AS(dlopen, guest_dlopen),
    FAKE_AS(dlsym, guest_dlsym),
    FAKE_AS(dlvsym, guest_dlsym),
    FAKE_AS(dlclose, guest_dlclose),
    FAKE(dlinfo),
    FAKE(dlerror),
    FAKE(exit),
    FAKE_AS(_exit, fake_exit),
    FAKE_AS(_Exit, fake_exit),
    FAKE_AS(quick_exit, fake_exit),
    FAKE(__cxa_call_terminate),
    FAKE(fi_tostr),
    FAKE(fi_tostr_r),
    {NULL, NULL},
};
