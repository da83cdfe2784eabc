/* A real libfabric, whose efa provider finds the simulated device behind libibverbs and libefa. */
#include "sim/face.h"

#include "sim/guest/guest.h"
#include "sim/guest/loader/loader.h"
#include "sim/verbs/libfabric/tap.h"
#include "sim/verbs/library/objects.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static bool holds(const char *bytes, size_t size, const char *name)
{
    return memmem(bytes, size, name, strlen(name) + 1);
}

/* By the names in the file, since loading it here would run its providers on the real host. */
static const char *objection(const char *bytes, size_t size, const char *profile)
{
    if (bytes == MAP_FAILED || !holds(bytes, size, "fi_getinfo") ||
        !holds(bytes, size, "fi_param_define"))
        return "is not libfabric; name its libfabric.so.1";
    if (!holds(bytes, size, "efadv_query_device"))
        return "was built without the efa provider";
    if (!strcmp(profile, "efa-direct") && !holds(bytes, size, profile))
        return "has no efa-direct, which came with libfabric 2.1";
    if (*profile && strcmp(profile, "efa") != 0 && strcmp(profile, "efa-direct") != 0)
        return "runs only with --provider efa or efa-direct";
    return NULL;
}

static bool check(const struct sim_config *config, char *error, size_t size)
{
    struct stat status;
    int descriptor = open(config->libfabric, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0 || fstat(descriptor, &status)) {
        snprintf(error, size, "--libfabric %s: %m", config->libfabric);
        return false;
    }
    char *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    close(descriptor);
    const char *reason = objection(bytes, status.st_size, config->profile);
    if (bytes != MAP_FAILED)
        munmap(bytes, status.st_size);
    if (!reason && !strcmp(config->platform.profile, "tcp"))
        reason = "needs a platform with EFA";
    if (reason)
        snprintf(error, size, "--libfabric %s %s", config->libfabric, reason);
    return !reason;
}

/* Each would reach past the simulator: to real sockets, to shared memory between real processes,
 * or into the C library's own code, which the registration cache patches. */
static void prepare(void)
{
    setenv("FI_PROVIDER", "efa", true);
    setenv("FI_EFA_ENABLE_SHM_TRANSFER", "0", true);
    setenv("FI_MR_CACHE_MONITOR", "disabled", true);
}

/* The provider opens this for each NIC in case getrandom should fail, which here it never does. */
static bool open_unread_file(const char *path, int *descriptor)
{
    if (!tap_is_inside() || strcmp(path, "/dev/urandom") != 0)
        return false;
    *descriptor = guest_file_saying("%s", "");
    return true;
}

static void start(void)
{
    const struct sim_symbol *tables[] = {device_verbs, memory_verbs, cq_verbs, qp_verbs};
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        bindings_add(tables[i]);
    bindings_stand_in(
        " libibverbs libefa librdmacm libpsm2 libpsm_infinipath libnl-3 libnl-route-3 ",
        " ibv efadv rdma psm psm2 nl nla nlmsg ");
    static const struct guest_files files = {.open = open_unread_file};
    guests_answer_files(&files);
    /* What libfabric does without memory is not the plugin's to answer for. */
    guests_spare(tap_is_inside);
    resources_start();
    taps_start();
    libfabric_start();
}

static void release(int rank)
{
    while (!TAILQ_EMPTY(qps_of_rank(rank)))
        srd_destroy(TAILQ_FIRST(qps_of_rank(rank)));
}

static void describe(int rank, FILE *out)
{
    const struct efa_qp *qp;
    TAILQ_FOREACH (qp, qps_of_rank(rank), of_rank)
        srd_describe(qp, out);
}

const struct face verbs_face = {.symbols = libfabric_symbols,
                                .check = check,
                                .prepare = prepare,
                                .start = start,
                                .start_rank = real_libfabric_load,
                                .release = release,
                                .describe = describe,
                                .report_leaks = taps_report_leaks};
