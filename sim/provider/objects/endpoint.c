#include "sim/provider/objects/endpoint.h"

#include "sim/provider/transfers/packet.h"

#include <sys/param.h>

static struct map by_address, by_id;
static uint64_t last_id;

static uint64_t address_key(struct endpoint_name address)
{
    return (uint64_t)(address.nic ? address.nic->id : -1) << 32 | address.number;
}

struct fake_endpoint *endpoint_new(struct fake_domain *domain, struct endpoint_name address)
{
    struct fake_endpoint *endpoint = keep(sizeof *endpoint);
    endpoint->domain = domain;
    endpoint->profile = domain->profile;
    endpoint->carrier = domain->carrier;
    endpoint->id = ++last_id;
    endpoint->address = address;
    endpoint->transmit_exclusion = endpoint->receive_exclusion = &domain->exclusion;
    TAILQ_INIT(&endpoint->outstanding);
    for (size_t i = 0; i < 2; i++) {
        TAILQ_INIT(&endpoint->posted[i]);
        TAILQ_INIT(&endpoint->unexpected[i]);
    }
    STAILQ_INIT(&endpoint->links);
    TAILQ_INIT(&endpoint->inbox);
    TAILQ_INIT(&endpoint->datagram.outbox);
    TAILQ_INIT(&endpoint->datagram.starved);
    TAILQ_INIT(&endpoint->due_links);
    map_put(&by_address, address_key(address), endpoint);
    map_put(&by_id, endpoint->id, endpoint);
    return endpoint;
}

struct fake_endpoint *endpoint_find(struct fake_domain *domain, struct endpoint_name address)
{
    struct fake_endpoint *endpoint = map_get(&by_address, address_key(address));
    if (endpoint)
        return endpoint;
    endpoint = endpoint_new(domain, address);
    endpoint->object.site = domain->object.site;
    if (!address.nic)
        endpoint->address.nic = domain->nic;
    return endpoint;
}

bool endpoint_is_alive(uint64_t id)
{
    const struct fake_endpoint *endpoint = map_get(&by_id, id);
    return endpoint && endpoint->alive;
}

static struct peer_link *link_new(struct fake_endpoint *from, struct fake_endpoint *to)
{
    struct peer_link *link = keep(sizeof *link);
    link->from = from;
    link->to = to;
    link->path = (struct nic_path){&from->carrier->protocol,
                                   {from->address.nic, from->object.site},
                                   {to->address.nic, to->object.site}};
    TAILQ_INIT(&link->waiting);
    if (from->profile->id == PROFILE_TCP) {
        TAILQ_INIT(&link->stream.arrived);
        TAILQ_INIT(&link->stream.socket.unsent);
    }
    map_put(&from->link_index, to->id, link);
    STAILQ_INSERT_TAIL(&from->links, link, of_endpoint);
    return link;
}

struct peer_link *endpoint_link(struct fake_endpoint *from, struct fake_endpoint *to)
{
    struct peer_link *link = map_get(&from->link_index, to->id);
    if (link)
        return link;
    link = link_new(from, to);
    link->back = from == to ? link : link_new(to, from);
    link->back->back = link;
    return link;
}

void endpoint_defer(struct fake_endpoint *endpoint, struct packet *packet)
{
    if (packet) {
        TAILQ_INSERT_TAIL(&endpoint->inbox, packet, entry);
        endpoint->inbox_count++;
    }
    if (!endpoint->awaits_call)
        TAILQ_INSERT_TAIL(&endpoint->domain->awaiting, endpoint, awaiting_entry);
    endpoint->awaits_call = true;
    sim_wake(endpoint->object.site.rank);
}

struct packet *endpoint_next_deferred(struct fake_endpoint *endpoint)
{
    struct packet *packet = packet_pop(&endpoint->inbox);
    endpoint->inbox_count -= packet != NULL;
    return packet;
}

void endpoint_stop_awaiting(struct fake_endpoint *endpoint)
{
    if (endpoint->awaits_call)
        TAILQ_REMOVE(&endpoint->domain->awaiting, endpoint, awaiting_entry);
    endpoint->awaits_call = false;
}

void endpoints_progress(struct fake_domain *domain, const struct cq *cq)
{
    for (struct fake_endpoint *endpoint = TAILQ_FIRST(&domain->awaiting), *next; endpoint;
         endpoint = next) {
        next = TAILQ_NEXT(endpoint, awaiting_entry);
        if (domain->profile->id != PROFILE_TCP && endpoint->transmit_cq != cq &&
            endpoint->receive_cq != cq)
            continue;
        endpoint_stop_awaiting(endpoint);
        endpoint->carrier->progress(endpoint);
    }
}

void endpoint_copy_name(const struct fake_endpoint *endpoint, void *name, size_t *size)
{
    char bytes[ADDRESS_MAX];
    address_write(endpoint->profile, endpoint->address, bytes);
    if (name)
        memcpy(name, bytes, MIN(*size, endpoint->profile->address_size));
    *size = endpoint->profile->address_size;
}
