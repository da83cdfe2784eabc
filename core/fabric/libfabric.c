#include "core/fabric/libfabric.h"

#include "core/base/signals.h"

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

static struct {
    __typeof__(fi_version) *version;
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_strerror) *strerror;
    __typeof__(fi_tostr_r) *tostr;
    int error;
    struct cause cause;
} libfabric;

/* As the dynamic linker would, so that a preloaded library comes first. Each function's newest
 * version will do: libfabric allocates its own structures, and they only ever grow at the end. */
static void *function_of(void *library, const char *name)
{
    void *function = dlsym(RTLD_DEFAULT, name) ?: dlsym(library, name);
    if (!function)
        libfabric.error = cause_set(&libfabric.cause, -ENOSYS, "libfabric.so.1 lacks %s", name);
    return function;
}

static void open_library(void)
{
    /* Never unloaded: libinfinipath would then put back the handlers that it found at the start. */
    void *library = dlopen_keeping_signals("libfabric.so.1", RTLD_NOW | RTLD_NODELETE);
    if (!library) {
        libfabric.error =
            cause_set(&libfabric.cause, -ENOSYS, "cannot load libfabric: %.280s", dlerror());
        return;
    }
    libfabric.version = function_of(library, "fi_version");
    libfabric.getinfo = function_of(library, "fi_getinfo");
    libfabric.dupinfo = function_of(library, "fi_dupinfo");
    libfabric.freeinfo = function_of(library, "fi_freeinfo");
    libfabric.fabric = function_of(library, "fi_fabric");
    libfabric.strerror = function_of(library, "fi_strerror");
    libfabric.tostr = function_of(library, "fi_tostr_r");
}

int libfabric_load(struct cause *cause)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, open_library);
    if (libfabric.error)
        *cause = libfabric.cause;
    return libfabric.error;
}

uint32_t fi_version(void)
{
    return libfabric.version();
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info)
{
    return libfabric.getinfo(version, node, service, flags, hints, info);
}

struct fi_info *fi_dupinfo(const struct fi_info *info)
{
    return libfabric.dupinfo(info);
}

void fi_freeinfo(struct fi_info *info)
{
    libfabric.freeinfo(info);
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context)
{
    return libfabric.fabric(attr, fabric, context);
}

char *fi_tostr_r(char *text, size_t size, const void *data, enum fi_type type)
{
    return libfabric.tostr(text, size, data, type);
}

const char *fi_strerror(int errnum)
{
    return libfabric.strerror(errnum);
}
