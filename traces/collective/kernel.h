/* What the steps of NCCL's kernels and proxy thread cost, for replay and the quick model alike. */
#ifndef RAILYARD_TRACES_COLLECTIVE_KERNEL_H
#define RAILYARD_TRACES_COLLECTIVE_KERNEL_H

#include "traces/collective/task.h"

/* All zero for a live run, where only the real clock counts. */
struct gpu_costs {
    double launch_ns;
    double host_launch_ns;        /* between the earliest starts of runs back to back */
    double step_ns[PROTOCOL_ANY]; /* to synchronise with the neighbours, once for each message */
    double nvlink_ns;             /* until the next GPU of the node sees a message */
    double flush_ns;              /* until a Simple message from the network may be read */
    double copy_ns_a_byte;        /* of one channel */
    double nvlink_ns_a_byte;      /* of all of a GPU's channels together */
    double ll_word_ns;            /* for a thread to read 8 bytes of LL from the host's memory */
    bool streams;                 /* LL and LL128 pass a line on as soon as they have it */

    double proxy_ns; /* to send one message, while the rank's others wait */
    double proxy_ll_ns_a_byte, proxy_p2p_ns_a_byte;
};

struct gpu_costs gpu_costs_of(const struct platform *platform);

/* Bytes over NVLink for each byte of the rank's message. */
double task_nvlink_load(const struct task *task, const struct job *job, int rank);

/* A step's time without step_ns. `nvlink_load` is the sum over the GPU's tasks if it uses NVLink.
 */
double kernel_copy_ns(const struct gpu_costs *costs, const struct task *task, struct step step,
                      double nvlink_load, bool from_network);

static inline bool kernel_streams(const struct gpu_costs *costs, const struct task *task)
{
    return costs->streams && task->protocol != PROTOCOL_SIMPLE;
}

double proxy_send_ns(const struct gpu_costs *costs, enum route route, enum protocol protocol,
                     uint32_t bytes);

#endif
