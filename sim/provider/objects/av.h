/* Address vectors. */
#ifndef RAILYARD_SIM_PROVIDER_OBJECTS_AV_H
#define RAILYARD_SIM_PROVIDER_OBJECTS_AV_H

#include "sim/provider/objects/domain.h"

struct av {
    struct fid_av fid;
    struct object object;
    struct fake_domain *domain;
    bool is_table; /* which promises the lowest free index */
    struct av_entry {
        struct fake_endpoint *peer;
        unsigned insertions; /* 0 once removed */
    } * entries;
    size_t count, capacity, live;
    struct map indexes; /* a peer's index + 1, by its id */
};

int av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **result,
            void *context);

/* Null, after a report of misuse, unless the address is in the vector. */
struct fake_endpoint *av_peer(const struct av *av, fi_addr_t address, const char *call);
/* FI_ADDR_NOTAVAIL unless the peer is in the vector. */
fi_addr_t av_address_of(const struct av *av, const struct fake_endpoint *peer);

/* EFA keeps one address handle for each remote NIC, shared by a domain's vectors. */
bool av_domain_knows(const struct fake_domain *domain, const struct sim_nic *nic);

#endif
