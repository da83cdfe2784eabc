/* What must be known of a cloud instance type with EFA, because the host does not tell it. */
#ifndef RAILYARD_CORE_FABRIC_INSTANCE_H
#define RAILYARD_CORE_FABRIC_INSTANCE_H

#include <stdbool.h>

enum instance_trait {
    INSTANCE_GPU_DIRECT = 1 << 0,      /* its NICs can reach GPU memory */
    INSTANCE_HIDES_SWITCHES = 1 << 1,  /* each host bridge that a guest sees is a PCI switch */
    INSTANCE_WRITES_IN_ORDER = 1 << 2, /* whole 128-byte blocks, though its NICs do not say so */
    /* What suits NCCL there. */
    INSTANCE_LARGE_BUFFERS = 1 << 3,
    INSTANCE_NVLS = 1 << 4,
    INSTANCE_ONE_NIC_A_GPU = 1 << 5, /* of the two devices under a switch with two GPUs */
};

struct instance {
    char name[64];
    unsigned traits;
    int latency_us; /* with which NCCL chooses well; more than the wire's */
    int nic_mbps;   /* where old drivers or libraries report less; else 0 */
};

/* For a product name such as "p5.48xlarge". One that is not known gets no traits. */
struct instance instance_named(const char *name);
struct instance instance_of_host(void);

#endif
