/* The functions that libfabric exports, each passed on to the calling rank's own copy of it. */
#include "sim/guest/guest.h"
#include "sim/guest/loader/loader.h"
#include "sim/verbs/libfabric/tap.h"
#include "sim/verbs/library/objects.h"

#include <string.h>
#include <sys/statvfs.h>

static struct library **copies;

void libfabric_start(void)
{
    copies = sim_alloc(sim_config()->ranks * sizeof *copies);
}

static void *real_function(const char *name)
{
    void *function = library_symbol(copies[sim_rank()], name);
    if (!function)
        sim_fail(SIM_UNSUPPORTED, "it calls %s, which %s lacks", name, sim_config()->libfabric);
    return function;
}

#define REAL(function) ((typeof(&(function)))real_function(#function))

void real_libfabric_load(void)
{
    copies[sim_rank()] = library_open_from(sim_config()->libfabric, NULL, false);
    if (!copies[sim_rank()])
        sim_fail(SIM_BAD_INPUT, "--libfabric: %s", guest_error());
}

static void keep_only_fabric(struct fi_info **list, const char *name)
{
    while (*list) {
        struct fi_info *info = *list;
        if (!strcmp(info->fabric_attr->name, name)) {
            list = &info->next;
            continue;
        }
        *list = info->next;
        info->next = NULL;
        REAL(fi_freeinfo)(info);
    }
}

static int get_info(uint32_t version, const char *node, const char *service, uint64_t flags,
                    const struct fi_info *hints, struct fi_info **list)
{
    tap_enter(0);
    int status = fault_hit(FAULT_FAIL, (struct fault_site){sim_rank(), -1}, FAULT_CALL_GETINFO)
                     ? -FI_ENOMEM
                     : REAL(fi_getinfo)(version, node, service, flags, hints, list);
    if (!status && !strcmp(sim_config()->profile, "efa")) {
        keep_only_fabric(list, "efa");
        status = *list ? 0 : -FI_ENODATA;
    }
    tap_leave();
    return status;
}

/* A provider's version is its release's: 2.5.1 gives 205.10. */
static void report_fabric(const struct fi_fabric_attr *attr)
{
    static bool reported;
    unsigned release = FI_MAJOR(attr->prov_version), patch = FI_MINOR(attr->prov_version) / 10;
    if (reported)
        return;
    reported = true;
    sim_report(SIM_REPORT_SETTING, -1, 0, "profile=%s", attr->name);
    sim_report(SIM_REPORT_SETTING, -1, 0, "libfabric=%u.%u.%u", release / 100, release % 100,
               patch);
}

static int open_fabric(struct fi_fabric_attr *attr, struct fid_fabric **result, void *context)
{
    tap_enter(0);
    int status = fault_hit(FAULT_FAIL, (struct fault_site){sim_rank(), -1}, FAULT_CALL_FABRIC)
                     ? -FI_ENOMEM
                     : REAL(fi_fabric)(attr, result, context);
    if (!status) {
        tap_fabric(*result);
        report_fabric(attr);
    }
    tap_leave();
    return status;
}

static int open_fabric_by_info(struct fi_info *info, struct fid_fabric **result, uint64_t flags,
                               void *context)
{
    return info && !flags ? open_fabric(info->fabric_attr, result, context) : -FI_EINVAL;
}

/* The efa fabric clears some 100 MB of buffers for each endpoint, and a short run uses few. */
static void *clear_lazily(char *memory, int byte, size_t size)
{
    return byte || !tap_is_inside() ? memset(memory, byte, size) : guest_clear(memory, size);
}

/* 1.17 opens endpoints of the shm provider although told not to use them, in the real /dev/shm and
 * under the same names in every run. It does without if there is no room. */
static int report_no_room(const char *path, struct statvfs *room)
{
    int status = statvfs(path, room);
    if (tap_is_inside())
        room->f_bavail = 0;
    return status;
}

/* None of these takes more than seven words, or returns more than one. */
#define FORWARDED(X)                                                                               \
    X(fi_version)                                                                                  \
    X(fi_dupinfo)                                                                                  \
    X(fi_freeinfo)                                                                                 \
    X(fi_strerror) X(fi_tostr) X(fi_tostr_r) X(fi_getparams) X(fi_freeparams) X(fi_open)
#define DEFINE_FORWARD(name)                                                                       \
    static long forward_##name(long a, long b, long c, long d, long e, long f, long g)             \
    {                                                                                              \
        return ((typeof(&forward_##name))real_function(#name))(a, b, c, d, e, f, g);               \
    }
#define LIST_FORWARD(name) {#name, (void *)forward_##name},

FORWARDED(DEFINE_FORWARD)

const struct sim_symbol libfabric_symbols[] = {
    {"fi_getinfo", get_info},           {"fi_fabric", open_fabric},
    {"memset", clear_lazily},           {"statvfs", report_no_room},
    {"statvfs64", report_no_room},      {"fi_fabric2", open_fabric_by_info},
    FORWARDED(LIST_FORWARD){NULL, NULL}};
