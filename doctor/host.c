/* The host itself: NICs and limits. */
#include "doctor/visit.h"

#include "common/units.h"

#include <glob.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#define ENOUGH_LOCKED_BYTES (4 * GIB)
#define ENOUGH_SHARED_BYTES GIB

enum {
    AMAZON_VENDOR = 0x1d0f,
    EFA_DEVICES = 0xefa0, /* and the next fifteen */
    ENOUGH_FILES = 16384,
    USUAL_SOFT_FILES = 1024,
};

static unsigned long read_number(const char *folder, const char *name)
{
    char path[PATH_MAX], line[32] = "";
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    bool read = file && fgets(line, sizeof line, file);
    if (file)
        fclose(file);
    return read ? strtoul(line, NULL, 0) : 0;
}

bool pci_device_is_efa(const char *folder)
{
    return read_number(folder, "vendor") == AMAZON_VENDOR &&
           (read_number(folder, "device") & ~0xfUL) == EFA_DEVICES;
}

static int count_paths(const char *pattern, bool (*counts)(const char *path))
{
    glob_t found = {0};
    int count = 0;
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++)
        count += !counts || counts(found.gl_pathv[i]);
    globfree(&found);
    return count;
}

static bool is_usable(const char *path)
{
    return access(path, R_OK | W_OK) == 0;
}

void examine_hardware(struct visit *visit)
{
    int efa = count_paths("/sys/bus/pci/devices/*", pci_device_is_efa);
    int driven = count_paths("/sys/class/infiniband/*/device", pci_device_is_efa);
    int usable = count_paths("/dev/infiniband/uverbs*", is_usable);
    int others = count_paths("/sys/class/infiniband/*", NULL) - driven;
    visit->efa_nics = efa;
    visit->has_rdma_nics = efa + others > 0;
    state_fact(visit, "RDMA NICs", "%d EFA, %d other", efa, others);
    if (driven < efa)
        state(visit, FINDING_FAILURE, "RDMA NICs", "load the driver (modprobe efa), and read dmesg",
              "%d of %d EFA NICs have no driver", efa - driven, efa);
    else if (usable < efa)
        state(visit, FINDING_FAILURE, "RDMA NICs",
              "in a container, pass /dev/infiniband in; otherwise check its permissions",
              "only %d of %d EFA NICs can be opened in /dev/infiniband", usable, efa);
}

static void examine_locked_memory(struct visit *visit)
{
    struct rlimit limit;
    getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur >= ENOUGH_LOCKED_BYTES) {
        state(visit, FINDING_OK, "locked memory", NULL, "%s",
              limit.rlim_cur == RLIM_INFINITY ? "unlimited" : size_text(limit.rlim_cur).text);
        return;
    }
    state(visit, visit->has_rdma_nics ? FINDING_FAILURE : FINDING_WARNING, "locked memory",
          "ulimit -l unlimited; for Docker --ulimit memlock=-1, for slurmd LimitMEMLOCK=infinity",
          "limited to %s, too little for RDMA NICs%s", size_text(limit.rlim_cur).text,
          visit->has_rdma_nics ? "" : "; harmless without them");
}

static void examine_open_files(struct visit *visit)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    const char *fix = "ulimit -n 131072; for Docker --ulimit nofile=131072, for slurmd "
                      "LimitNOFILE=131072";
    if (limit.rlim_max < ENOUGH_FILES)
        state(visit, limit.rlim_max < USUAL_SOFT_FILES ? FINDING_FAILURE : FINDING_WARNING,
              "open files", fix, "limited to %" PRIu64 ": a job with many peers will run out",
              (uint64_t)limit.rlim_max);
    else if (visit->soft_file_limit < USUAL_SOFT_FILES)
        state(visit, FINDING_WARNING, "open files", fix,
              "the soft limit is %" PRIu64 ": NCCL raises it, and other programs may not",
              visit->soft_file_limit);
    else
        state(visit, FINDING_OK, "open files", NULL, "up to %" PRIu64, (uint64_t)limit.rlim_max);
}

static void examine_shared_memory(struct visit *visit)
{
    const char *fix = "for Docker --shm-size=8g or --ipc=host; otherwise clear it, or "
                      "mount -o remount,size=8G /dev/shm";
    struct statvfs status;
    if (statvfs("/dev/shm", &status) != 0 || access("/dev/shm", W_OK) != 0) {
        state(visit, FINDING_FAILURE, "/dev/shm", fix, "missing or not writable");
        return;
    }
    uint64_t room = (uint64_t)status.f_bavail * status.f_frsize;
    if (room < ENOUGH_SHARED_BYTES && status.f_blocks > 0)
        state(visit, FINDING_WARNING, "/dev/shm", fix,
              "only %s free: NCCL's ranks on one host share their buffers there",
              size_text(room).text);
    else
        state(visit, FINDING_OK, "/dev/shm", NULL, "%s free", size_text(room).text);
}

void examine_limits(struct visit *visit)
{
    examine_locked_memory(visit);
    examine_open_files(visit);
    examine_shared_memory(visit);
}
