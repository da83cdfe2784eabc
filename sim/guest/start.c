/* What every rank's guests find when they are loaded. */
#include "sim/gpu/cuda.h"
#include "sim/gpu/gdrcopy.h"
#include "sim/gpu/model.h"
#include "sim/guest/internal.h"
#include "sim/platform/pci.h"
#include "sim/sockets/sockets.h"

#include <stdlib.h>
#include <sys/mman.h>

void guests_prepare(void)
{
    const struct sim_config *config = sim_config();
    int descriptor = memfd_create("topology", MFD_CLOEXEC);
    FILE *file = fdopen(descriptor, "w");
    if (file) {
        pci_write_hwloc_xml(&config->platform, file);
        fflush(file);
    }
    char path[64];
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    setenv("HWLOC_XMLFILE", path, true);
    /* hwloc's plugins probe real devices, and are slow to load. */
    setenv("HWLOC_PLUGINS_PATH", "", true);
    unsetenv("HWLOC_SYNTHETIC");
    unsetenv("HWLOC_FSROOT");
    unsetenv("HWLOC_COMPONENTS");
}

/* Railyard's own libraries audit themselves wherever this name is defined. */
static void invariant_broken(const char *invariant)
{
    sim_fail(SIM_CRASH, "an invariant of the transport does not hold: %s", invariant);
}

static const struct sim_symbol audit_symbols[] = {
    {"railyard_invariant_broken", (void *)invariant_broken}, {0}};

void guests_start(const struct sim_symbol *network)
{
    const struct sim_symbol *tables[] = {
        network,        cuda_runtime_symbols, cuda_driver_symbols, lock_symbols, thread_symbols,
        local_symbols,  clock_symbols,        host_symbols,        file_symbols, descriptor_symbols,
        loader_symbols, heap_symbols,         audit_symbols};
    if (sim_config()->idle_kernels) { /* the first binding of a name stands */
        bindings_add(gpu_model_symbols);
        bindings_add(nvml_symbols);
        bindings_add(nccl_host_symbols);
    }
    bindings_add(coverage_symbols);
    bindings_add(word_symbols);
    bindings_add(socket_symbols);
    bindings_add(gdrcopy_symbols);
    bindings_add(socket_descriptor_symbols);
    bindings_add(socket_name_symbols);
    for (size_t i = 0; i < sizeof tables / sizeof *tables; i++)
        bindings_add(tables[i]);
    libraries_start();
    guest_threads_start();
    locals_start();
    spins_start();
}
