/* Starts the plugin as NCCL would, and says what it offers. */
#include "doctor/visit.h"

#include "common/units.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_DEVICES = 256
};

struct offer {
    struct error names; /* each after a space */
    struct plugin_properties first;
    int devices, on_efa;
    uint64_t speed_mbps;
};

static bool read_offer(struct plugin *plugin, struct offer *offer)
{
    if (plugin_devices(plugin, &offer->devices) != ncclSuccess || offer->devices < 1)
        return false;
    for (int device = 0; device < offer->devices && device < MAX_DEVICES; device++) {
        struct plugin_properties properties;
        if (plugin_properties(plugin, device, 0, &properties) != ncclSuccess || !properties.name)
            return false;
        if (device == 0)
            offer->first = properties;
        error_set(&offer->names, "%s %s", offer->names.text, properties.name);
        offer->speed_mbps += properties.speed;
        offer->on_efa += properties.pci_path && pci_device_is_efa(properties.pci_path);
    }
    return true;
}

static void check_efa_is_used(struct visit *visit, const struct offer *offer)
{
    static const char *const selectors[] = {"FI_PROVIDER", "RAILYARD_PROVIDER",
                                            "RAILYARD_INTERFACES"};
    if (visit->efa_nics == 0 || offer->on_efa > 0)
        return;
    struct error fix = {"use a libfabric with the efa provider: fi_info -p efa must list the NICs"};
    for (size_t i = 0; i < COUNT_OF(selectors); i++) {
        const char *value = getenv(selectors[i]);
        if (value && !strstr(value, "efa"))
            error_set(&fix, "unset %s, which is '%s'", selectors[i], value);
    }
    state(visit, FINDING_FAILURE, "devices", fix.text,
          "this host has %d EFA NICs, and the plugin would silently fall back to%s",
          visit->efa_nics, offer->names.text);
}

static void describe_gpu_path(struct visit *visit, int support)
{
    bool has_gpu = rank_has_device(visit->rank);
    if (!has_gpu && access("/dev/nvidiactl", F_OK) == 0)
        state(visit, FINDING_WARNING, "GPU path",
              "put libcuda.so.1 and libcudart.so on LD_LIBRARY_PATH; in a container, pass the GPUs "
              "in",
              "there is an NVIDIA driver, but CUDA finds no GPU");
    if (support & NCCL_PTR_CUDA)
        state_fact(visit, "GPU path", "direct%s",
                   support & NCCL_PTR_DMABUF ? ", with DMA-BUF" : "");
    else
        state_fact(visit, "GPU path", has_gpu ? "through host memory" : "no GPU; host memory only");
    if (has_gpu && visit->efa_nics > 0 && !(support & NCCL_PTR_CUDA))
        state(visit, FINDING_WARNING, "GPU path",
              "use a libfabric built with CUDA, and leave RAILYARD_GPU_DIRECT unset",
              "the NICs will not reach GPU memory, which costs a copy of every byte");
}

void examine_plugin(struct visit *visit)
{
    struct error error;
    struct offer offer = {0};
    struct plugin *plugin = plugin_open(visit->rank, visit->plugin, visit->version, &error);
    if (!plugin)
        rank_fail(visit->rank, "the plugin loads", "%s", error.text);
    if (plugin_init(plugin, &visit->context, 1, NCCL_NET_TRAFFIC_CLASS_UNDEF) != ncclSuccess ||
        !read_offer(plugin, &offer)) {
        state(visit, FINDING_FAILURE, "devices", "--verbose shows the plugin's whole log",
              "the plugin does not start, so NCCL would silently do without it: %s",
              *plugin_last_warning(plugin) ? plugin_last_warning(plugin) : "it gave no reason");
        return;
    }
    visit->started = plugin;
    visit->devices = offer.devices;
    state_fact(visit, "devices", "%d, with %g Gbit/s in all", offer.devices,
               (double)offer.speed_mbps / 1000);
    state(visit, FINDING_OK, "device names", NULL, "%s", offer.names.text + 1);
    check_efa_is_used(visit, &offer);
    describe_gpu_path(visit, offer.first.ptr_support);
}
