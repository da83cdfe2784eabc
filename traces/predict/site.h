/* One comm on one platform's hosts, perhaps on more or fewer of them than in its trace. */
#ifndef RAILYARD_TRACES_PREDICT_SITE_H
#define RAILYARD_TRACES_PREDICT_SITE_H

#include "sim/faults/switching.h"
#include "traces/collective/graph.h"

struct site {
    struct job job; /* has only the comm's ranks, numbered as its members */
    struct job_comm comm;
    struct graph graph;
    struct nccl_settings settings; /* the platform's */
    struct switches switches;
    int hosts;
    int rails; /* of one device */
    double nic_mbps;
    /* A receiver that has had a long message advertises until many short ones have come, which on
     * the many connections of an exchange is seldom. */
    bool exchanges_advertise;
    bool star_is_oversubscribed;
    const struct fault_list *faults; /* lasting ones only; may be NULL */
};

/* Grows or shrinks the comm as if the whole job had that many nodes; 0 leaves it as it is.
 * It keeps its ranks on each node, and a comm inside one node of several stays there. */
struct site *site_open(const struct job *job, uint32_t comm, int nodes,
                       const struct platform *platform, const struct fault_list *faults);
/* The same comm with the same channels, on fewer nodes of another platform and with no fault. */
struct site *site_shrunk(const struct site *site, int nodes, const struct platform *platform);
/* Forgets what the trace says of NCCL's release, rings and channels. 0 channels are the model's. */
void site_choose_anew(struct site *site, int channels);
void site_close(struct site *site);

/* The hosts up to the last that has a member. */
int site_host_count(const struct site *site);
int site_device(const struct site *site, int member);
int site_sending_device(const struct site *site, int from, int to);
/* What the faults leave of a NIC's bandwidth, and of a switch's uplinks. */
double site_nic_share(const struct site *site, int host, int nic);
double site_uplink_share(const struct site *site, enum tier tier, int number);

/* Refuses faults whose lasting effect on time the quick model cannot tell. */
bool site_faults_check(const struct fault_list *faults, const struct platform *platform, int hosts,
                       struct error *error);

#endif
