/* Chooses a libfabric provider and lists its NICs. */
#ifndef RAILYARD_CORE_FABRIC_PROVIDER_H
#define RAILYARD_CORE_FABRIC_PROVIDER_H

#include "core/base/settings.h"
#include "core/fabric/instance.h"

#include <stdbool.h>
#include <stdint.h>

struct fi_info;
struct ip_interfaces;

/* How a transport moves bulk data. Plain messages are always asked for. */
enum provider_feature {
    FEATURE_WRITES, /* with at least 32 bits of completion data */
    FEATURE_TAGS,
};

struct provider {
    char name[32];                    /* as RAILYARD_PROVIDER spells it */
    struct fi_info *infos;            /* one for each usable NIC */
    struct fi_info *spares;           /* interfaces for a peer that those do not reach */
    struct ip_interfaces *interfaces; /* the two lists in turn; NULL unless it uses the host's IP */
    enum provider_feature feature;
    bool is_efa;
    struct instance instance; /* zeroed unless it is efa */
    bool emulates_writes;     /* with sends and copies, on a NIC that has none */
    bool uses_sockets;
    /* No connection stands between two ports, and a dead peer shows as an error: efa and cxi. */
    bool sends_datagrams;
    /* FI_MR_ENDPOINT: peers reach a registration only through the port that it is bound to. */
    bool binds_regions;
    bool writes_lack_data; /* so a write's target learns of it from a record */
    /* Both ends of a pair of addresses share state, such as message numbers. If one end removed the
     * other's address, what they sent afterwards would be dropped, or abort the process. */
    bool remembers_peers;
    /* A domain keeps a long send whose port has closed, and the next poll of it crashes. So a port
     * for those needs an annex: see domain_open_annex. */
    bool keeps_closed_sends;
    /* Until it has heard from a peer, it has that peer's NIC read a long write, able or not. */
    bool assumes_reads;
    bool keeps_order;       /* of datagrams, so one that is lost holds up all behind it */
    bool sends_when_polled; /* a post only queues, and each poll sends one message */
    bool direct_access;     /* its NICs serve reads and writes by themselves, and that is wanted */
    bool device_memory;
    bool dma_buf;
    bool places_in_order; /* bulk data lands whole in each aligned 128 bytes */
    bool needs_descriptors;
    bool virtual_addresses;
    bool writes_consume_receives;
    size_t completion_data_size;
    uint64_t tag_mask;
    size_t inject_size;
    size_t message_max; /* of one write or tagged message */
};

/* The providers to try when none is named, best first. Ends with NULL. */
extern const char *const provider_preference[];

/* -ENOENT, most often with no cause, if that provider is absent or lacks the feature. -ENODEV if it
 * has no NIC that the settings allow. */
int provider_find(struct provider *provider, const char *name, enum provider_feature feature,
                  const struct settings *settings, struct cause *cause);
void provider_release(struct provider *provider);

#endif
