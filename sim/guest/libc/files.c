/* The files in which a guest looks for its host's hardware. Other paths are the real ones. */
#include "sim/guest/internal.h"
#include "sim/platform/pci.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    REAL_FILE = -2,
    SAID = -3, /* stands for a file that holds `said` */
    RANDOM_FILE_BYTES = 64 << 10
};

static const struct guest_files *face_files;
static char said[128];

void guests_answer_files(const struct guest_files *files)
{
    face_files = files;
}

static int file_holding(const void *bytes, size_t size)
{
    int descriptor = memfd_create("simulated", MFD_CLOEXEC);
    if (pwrite(descriptor, bytes, size, 0) != (ssize_t)size)
        sim_fail(SIM_UNSUPPORTED, "the simulator cannot make a file: %m");
    return descriptor;
}

int guest_file_saying(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(said, sizeof said, format, arguments);
    va_end(arguments);
    return SAID;
}

static int made_real(int descriptor)
{
    return descriptor == SAID ? file_holding(said, strlen(said)) : descriptor;
}

/* A tenth of a short run would go on making and closing real files. */
static FILE *stream_of_said(void)
{
    FILE *stream = fmemopen(NULL, sizeof said, "w+");
    if (!stream)
        sim_fail(SIM_UNSUPPORTED, "the simulator cannot make a file: %m");
    fputs(said, stream);
    rewind(stream);
    return stream;
}

static bool starts(const char *path, const char *prefix)
{
    return !strncmp(path, prefix, strlen(prefix));
}

static bool is_hardware(const char *path)
{
    return starts(path, "/sys/bus/pci/") || starts(path, "/sys/class/pci_bus/") ||
           starts(path, "/sys/devices/pci") || starts(path, "/sys/class/infiniband") ||
           starts(path, "/sys/devices/virtual/dmi/") || starts(path, "/sys/class/dmi/") ||
           starts(path, "/dev/infiniband/") || starts(path, "/dev/nvidia") ||
           starts(path, "/sys/class/net/") || starts(path, "/proc/kallsyms") ||
           starts(path, "/dev/gdrdrv");
}

/* The GPU, NIC or switch that the path names last, by address or by its RDMA device's name. */
static bool function_named(const char *path, struct pci_function *found)
{
    const struct platform *platform = &sim_config()->platform;
    bool is_first_nic =
        starts(path, "/sys/class/net/eth0/") && sim_config()->interface == SIM_SOCKETS;
    unsigned bus = is_first_nic ? pci_nic(platform, 0).bus : UINT_MAX,
             slot = pci_nic(platform, 0).slot;
    for (const char *part = path; (part = strchr(part, '/')); part++)
        if (part[1] == '0' || part[1] == *PCI_NIC_NAME)
            sscanf(part + 1, part[1] == '0' ? "0000:%x:%x" : PCI_NIC_NAME, &bus, &slot);
    if (bus == UINT_MAX)
        return false;
    for (int i = 0; i < platform->nics + platform->gpus; i++) {
        *found = i < platform->nics ? pci_nic(platform, i) : pci_gpu(platform, i - platform->nics);
        if (found->bus == bus && found->slot == slot)
            return true;
    }
    for (int i = 0; i < platform->pci_switches && !platform->pci_flat; i++)
        if ((*found = pci_switch(platform, i)).bus == bus)
            return true;
    return false;
}

static int open_hardware(const char *path)
{
    const char *leaf = basename(path);
    const struct platform *platform = &sim_config()->platform;
    struct pci_function function;
    bool is_named = function_named(path, &function);
    if (!strcmp(leaf, "product_name"))
        return guest_file_saying("%s\n", platform->instance);
    if (!strcmp(leaf, "max_link_speed") || !strcmp(leaf, "current_link_speed"))
        return guest_file_saying("%.1f GT/s PCIe\n", is_named ? function.gts : 32);
    if (!strcmp(leaf, "max_link_width") || !strcmp(leaf, "current_link_width"))
        return guest_file_saying("%d\n", is_named ? function.lanes : 16);
    if (!strcmp(path, "/sys/class/infiniband_verbs/abi_version"))
        return guest_file_saying("6\n");
    if (is_named) {
        if (!strcmp(leaf, "speed"))
            return guest_file_saying("%.0f\n", 1000 * platform->nic_gbps);
        if (!strcmp(leaf, "vendor") || !strcmp(leaf, "device"))
            return guest_file_saying("0x%04x\n", *leaf == 'v' ? function.vendor : function.device);
        if (!strcmp(leaf, "class"))
            return guest_file_saying("0x%06x\n", function.class);
        if (!strcmp(leaf, "numa_node"))
            return guest_file_saying("%d\n", function.package);
        if (!strcmp(leaf, "node_guid"))
            return guest_file_saying("0000:%04x:0000:%02x00\n", sim_host_of(sim_rank()),
                                     function.bus);
    }
    errno = ENOENT;
    return -1;
}

static int open_simulated(const char *path)
{
    if (!thread_current || !path)
        return REAL_FILE;
    int descriptor;
    if (face_files && face_files->open(path, &descriptor))
        return descriptor;
    if (is_hardware(path))
        return open_hardware(path);
    if (!strcmp(path, "/proc/sys/kernel/random/boot_id"))
        return guest_file_saying("00000000-0000-4000-8000-%012x\n", sim_host_of(sim_rank()));
    if (strcmp(path, "/dev/urandom") != 0 && strcmp(path, "/dev/random") != 0)
        return REAL_FILE;
    static uint64_t words[RANDOM_FILE_BYTES / sizeof(uint64_t)];
    struct sim_random stream;
    guest_getrandom(&stream, sizeof stream);
    for (size_t i = 0; i < sizeof words / sizeof *words; i++)
        words[i] = sim_random_next(&stream);
    return file_holding(words, sizeof words);
}

static bool fails_with(int error)
{
    return guest_call_fails(FAULT_CALL_FILE, error);
}

/* What is made up for NCCL alone is not there for a plugin that only asks whether it exists. */
static int open_for_use(const char *path)
{
    int descriptor;
    if (fails_with(EMFILE))
        return -1;
    if (thread_current && sim_config()->idle_kernels && nccl_host_open(path, &descriptor))
        return descriptor;
    return open_simulated(path);
}

static int fake_open(const char *path, int flags, mode_t mode)
{
    int descriptor = open_for_use(path);
    return descriptor == REAL_FILE ? open(path, flags, mode) : made_real(descriptor);
}

static int fake_access(const char *path, int mode)
{
    int descriptor = open_simulated(path);
    if (descriptor == SAID)
        return 0;
    return descriptor == REAL_FILE ? access(path, mode) : descriptor < 0 ? -1 : close(descriptor);
}

static FILE *fake_fopen(const char *path, const char *mode)
{
    int descriptor = open_for_use(path);
    if (descriptor == REAL_FILE)
        return fopen(path, mode);
    if (descriptor == SAID && !bindings_have_fileno())
        return stream_of_said();
    return descriptor == -1 ? NULL : fdopen(made_real(descriptor), mode);
}

static int fake_memfd_create(const char *name, unsigned flags)
{
    return fails_with(EMFILE) ? -1 : memfd_create(name, flags);
}

static FILE *fake_fdopen(int descriptor, const char *mode)
{
    return fails_with(ENOMEM) ? NULL : fdopen(descriptor, mode);
}

static int fake_fflush(FILE *file)
{
    return fails_with(ENOSPC) ? EOF : fflush(file);
}

static char *fake_realpath(const char *path, char *resolved)
{
    struct pci_function function;
    if (!path || !is_hardware(path))
        return realpath(path, resolved);
    char own[PATH_MAX];
    if (face_files && face_files->resolve && face_files->resolve(path, own))
        return resolved ? memcpy(resolved, own, strlen(own) + 1) : strdup(own);
    if (!function_named(path, &function)) {
        errno = ENOENT;
        return NULL;
    }
    if (!resolved)
        resolved = sim_alloc(PATH_MAX);
    if (starts(path, "/sys/class/infiniband/") && !strcmp(basename(path), "driver"))
        snprintf(resolved, PATH_MAX, "/sys/bus/pci/drivers/efa");
    else if (!strcmp(basename(path), "subsystem"))
        snprintf(resolved, PATH_MAX, "/sys/bus/pci");
    else
        pci_path(function, resolved, PATH_MAX);
    return resolved;
}

const struct sim_symbol file_symbols[] = {
    FAKE(open),
    FAKE_AS(open64, fake_open),
    FAKE_AS(__open_2, fake_open),
    FAKE_AS(__open64_2, fake_open),
    FAKE(access),
    FAKE(fopen),
    FAKE_AS(fopen64, fake_fopen),
    FAKE(memfd_create),
    FAKE(fdopen),
    FAKE(fflush),
    FAKE(realpath),
    FAKE_AS(__realpath_chk, fake_realpath),
    {NULL, NULL},
};
