/* NICs and switches, timed by the rules of sim/net: a NIC sends one parcel at a time, and parcels
 * that meet share each link evenly. */
#ifndef RAILYARD_TRACES_PREDICT_SKETCH_FABRIC_H
#define RAILYARD_TRACES_PREDICT_SKETCH_FABRIC_H

#include "common/random.h"
#include "traces/predict/site.h"
#include "traces/predict/sketch/agenda.h"

struct parcel {
    struct alarm alarm;
    struct parcel *next;
    int from, to; /* NICs, numbered through all hosts */
    uint32_t bytes;
    uint64_t posted_ns;
};

struct fabric_link {
    double bytes_a_ns;
    int flows;
};

struct sketch_fabric {
    struct agenda *agenda;
    const struct site *site;
    const struct platform *platform;
    /* The parcel has left its NIC, and will arrive then. */
    void (*left)(struct parcel *parcel, uint64_t arrival_ns);

    struct fabric_nic *nics, **flows;
    int flow_count;
    struct fabric_link core, (*uplinks[TIERS])[2];
    bool can_fill[TIERS];
};

/* Its first four fields are set. */
void fabric_open(struct sketch_fabric *fabric);
void fabric_close(struct sketch_fabric *fabric);
void fabric_send(struct sketch_fabric *fabric, struct parcel *parcel);
uint64_t fabric_latency_ns(const struct sketch_fabric *fabric, int from, int to);
double fabric_bytes_a_ns(const struct sketch_fabric *fabric, int nic);

#endif
