/* The examination of one host, inside its rank. */
#ifndef RAILYARD_DOCTOR_VISIT_H
#define RAILYARD_DOCTOR_VISIT_H

#include "doctor/doctor.h"

struct visit {
    struct rank *rank;
    const char *intended_plugin, *nccl_path; /* as doctor_examine got them */
    uint64_t soft_file_limit;                /* before the harness raised it */

    bool many_hosts;
    int next, previous; /* tasks on other hosts, in a ring; on one host, this task */
    int efa_nics;
    bool has_rdma_nics;
    int nccl_release;      /* 22809 for 2.28.9; 0 without NCCL */
    char plugin[PATH_MAX]; /* the one to start; empty if there is none */
    int version;
    struct plugin *started; /* NULL unless it started and has devices */
    void *context;
    int devices;
};

/* Something that should be the same on every host. */
void state_fact(struct visit *visit, const char *topic, const char *format, ...) PRINTF_LIKE(3, 4);
/* Something that need not. `fix` is NULL at FINDING_OK. */
void state(struct visit *visit, enum finding_level level, const char *topic, const char *fix,
           const char *format, ...) PRINTF_LIKE(5, 6);

/* In this order: each leaves in the visit what the later ones need. Every task must call
 * examine_interfaces and examine_connections, in which they meet. */
void find_nccl(struct visit *visit);
void examine_settings(struct visit *visit);
void examine_hardware(struct visit *visit);
void examine_limits(struct visit *visit);
void examine_interfaces(struct visit *visit);
void examine_nccl(struct visit *visit);
void examine_plugin(struct visit *visit);
void examine_connections(struct visit *visit);

/* Whether this sysfs folder is an EFA NIC's. */
bool pci_device_is_efa(const char *folder);

#endif
