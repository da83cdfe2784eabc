#include "sim/provider/objects/address.h"

#include "sim/engine/map.h"
#include "sim/provider/objects/object.h"

#include <netinet/in.h>

enum {
    FIRST_PORT = 1024,
    FIRST_IP = 0x0a000001
};

struct efa_address {
    uint8_t prefix[12];
    uint32_t nic;
    uint16_t queue_pair, padding;
    uint32_t queue_key;
    uint64_t reserved;
};

/* The last field is padding in a real one, where an endpoint's number is soon given out again. */
struct cxi_address {
    uint32_t process : 9, nic : 23;
    uint16_t virtual_network, generation;
};

static const uint8_t link_local[12] = {0xfe, 0x80};

static struct given_addresses {
    uint32_t count;
    struct map queue_pairs; /* in use */
} * by_nic;

static uint32_t nic_count(void)
{
    return sim_host_count() * sim_config()->platform.nics;
}

struct endpoint_name address_new(const struct fake_profile *profile, const struct sim_nic *nic)
{
    if (!by_nic)
        by_nic = sim_alloc(nic_count() * sizeof *by_nic);
    struct given_addresses *given = &by_nic[nic->id];
    uint32_t number = FIRST_PORT + given->count++;
    uint16_t queue_pair = 0;
    while (map_get(&given->queue_pairs, queue_pair) && profile->id != PROFILE_TCP)
        queue_pair++;
    map_put(&given->queue_pairs, queue_pair, given);
    if (profile->id == PROFILE_TCP && number > UINT16_MAX)
        unsupported("ports for more than 64,512 endpoints on one interface in one run");
    return (struct endpoint_name){nic, number, queue_pair};
}

void address_release(struct endpoint_name address)
{
    map_put(&by_nic[address.nic->id].queue_pairs, address.queue_pair, NULL);
}

void address_write(const struct fake_profile *profile, struct endpoint_name address, void *bytes)
{
    if (profile->id == PROFILE_TCP) {
        struct sockaddr_in name = {.sin_family = AF_INET,
                                   .sin_port = htons(address.number),
                                   .sin_addr = {htonl(FIRST_IP + address.nic->id)}};
        memcpy(bytes, &name, sizeof name);
        return;
    }
    if (profile->id == PROFILE_CXI) {
        struct cxi_address name = {address.number % 512, address.nic->id, 1, address.number / 512};
        memcpy(bytes, &name, sizeof name);
        return;
    }
    struct efa_address name = {.nic = htonl(address.nic->id),
                               .queue_pair = address.queue_pair,
                               .queue_key = address.number};
    memcpy(name.prefix, link_local, sizeof link_local);
    memcpy(bytes, &name, sizeof name);
}

static const struct sim_nic *find_nic(uint32_t id)
{
    return id < nic_count() ? sim_nic_by_id((int)id) : NULL;
}

bool address_read(const struct fake_profile *profile, const void *bytes,
                  struct endpoint_name *address)
{
    if (profile->id == PROFILE_TCP) {
        struct sockaddr_in name;
        memcpy(&name, bytes, sizeof name);
        *address = (struct endpoint_name){find_nic(ntohl(name.sin_addr.s_addr) - FIRST_IP),
                                          ntohs(name.sin_port)};
        return name.sin_family == AF_INET && name.sin_addr.s_addr;
    }
    if (profile->id == PROFILE_CXI) {
        struct cxi_address name;
        memcpy(&name, bytes, sizeof name);
        *address =
            (struct endpoint_name){find_nic(name.nic), name.generation * 512U + name.process};
        return true;
    }
    struct efa_address name;
    memcpy(&name, bytes, sizeof name);
    *address = (struct endpoint_name){find_nic(ntohl(name.nic)), name.queue_key, name.queue_pair};
    return address->nic && !memcmp(name.prefix, link_local, sizeof link_local);
}
