#include "core/native/startup/reach.h"

#include "core/base/clock.h"
#include "core/base/hash.h"
#include "core/fabric/cuda.h"
#include "core/ip/machine.h"
#include "core/ip/path.h"

#include <limits.h>
#include <stdlib.h>

int reach_open_beacon(struct beacon *beacon, const struct network *network, struct card *mine,
                      struct cause *cause)
{
    const struct ip_interfaces *interfaces = network->provider.interfaces;
    if (!interfaces || mine->ranks == 1 || !ip_interfaces_lead_out(interfaces))
        return 0;
    int error = beacon_open(beacon, interfaces, cause);
    if (!error)
        beacon_address_pack(beacon, 0, 0, mine->handle, sizeof mine->handle);
    return error;
}

const struct card *reach_find_far_rank(const struct card *cards, const struct card *mine)
{
    struct beacon_address peer;
    uint32_t own_network = hash_fold(machine_network_id());
    for (int step = 1; step < mine->ranks; step++) {
        const struct card *card = &cards[(mine->rank + step) % mine->ranks];
        if (beacon_address_unpack(&peer, card->handle, sizeof card->handle) &&
            peer.network != own_network)
            return card;
    }
    return NULL;
}

/* How many folders two paths in sysfs share: a host bridge, and then each bridge below it. */
static unsigned nearness(const char *a, const char *b)
{
    unsigned shared = 0;
    for (; a && b && *a && *a == *b; a++, b++)
        shared += *a == '/';
    return shared;
}

unsigned reach_nearest_device(const struct network *network, bool has_gpu, unsigned index_on_host)
{
    const struct device_list *devices = &network->devices;
    char *gpu = has_gpu && !network->provider.interfaces ? cuda_current_path() : NULL;
    unsigned best = 0, ties = 0, chosen = 0;
    for (unsigned i = 0; i < devices->count; i++)
        best = larger(best, nearness(gpu, devices->items[i].pci_path));
    for (unsigned i = 0; i < devices->count; i++)
        ties += nearness(gpu, devices->items[i].pci_path) == best;
    for (unsigned skipped = 0;; chosen++)
        if (nearness(gpu, devices->items[chosen].pci_path) == best &&
            skipped++ == index_on_host % larger(ties, 1))
            break;
    free(gpu);
    return chosen;
}

/* Ranks on other networks will call this one too, which a strict reverse-path filter prevents. */
static bool serves_too(const struct ip_interfaces *interfaces, const struct beacon_address *peer,
                       struct ip_path_wish wish, struct ip_path common)
{
    struct ip_path own;
    struct cause cause;
    return ip_path_find(interfaces, peer, wish, &own, &cause) == 0 && own.local == wish.local &&
           ip_path_connects(&interfaces->items[wish.local], peer->addresses[common.remote],
                            wish.timeout_ms);
}

int reach_choose_device(const struct network *network, const struct card *far, int64_t left_ns,
                        unsigned *device, struct cause *cause)
{
    const struct ip_interfaces *interfaces = network->provider.interfaces;
    if (!interfaces)
        return 0;
    /* Such an address reaches only its own link, so all ranks must be on one. */
    if (interfaces->items[0].standing == STANDING_LINK_LOCAL_6)
        *device = 0;
    struct beacon_address peer;
    if (!beacon_address_unpack(&peer, far->handle, sizeof far->handle))
        return 0;

    /* A quarter of what is left for each of three steps, so that the others still hear why. */
    size_t most_ms = left_ns < 0 ? UINT_MAX : (uint64_t)left_ns / 4 / MILLISECOND + 1;
    struct ip_path_wish wish = {0, KEEP_OWN_CHOICE,
                                smaller(network->settings.connect_timeout_ms ?: UINT_MAX, most_ms)};
    struct ip_path common;
    int error = ip_path_find(interfaces, &peer, wish, &common, cause);
    if (error)
        return cause_set(cause, error, "rank %d on %s: %s", far->rank, far->host, cause->text);
    unsigned fallback = device_of_interface(&network->devices, common.local);
    wish.local = network->devices.items[*device].first_nic;
    if (*device == fallback || (*device != 0 && serves_too(interfaces, &peer, wish, common)))
        return 0;
    log_line(&network->logger, LOG_WARNING,
             "%s does not reach rank %d on %s, so this rank uses %s. NCCL_SOCKET_IFNAME can "
             "leave an interface out",
             network->devices.items[*device].name, far->rank, far->host,
             interfaces->items[common.local].name);
    *device = fallback;
    return 0;
}
