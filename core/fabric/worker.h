/* On tcp the CPU copies every byte, and one core cannot fill a fast link. A worker is a thread that
 * does the copying of one port, as a NIC's engine would. The provider locks a whole domain, so the
 * port has a NIC to itself.
 *
 * A worker runs none of our handlers: it posts the writes that it is given, and keeps completions
 * for worker_poll. While it sleeps, or has no processor, worker_poll does its work. All functions
 * here are for the NIC's owner, one thread at a time. */
#ifndef RAILYARD_CORE_FABRIC_WORKER_H
#define RAILYARD_CORE_FABRIC_WORKER_H

#include "core/fabric/nic.h"

#include <sched.h>

enum {
    WORKER_BYTES_LEAST = 32 * 1024 /* a shorter copy is not worth waking one */
};

struct write_order {
    struct fid_ep *port;
    void *start;
    size_t size;
    fi_addr_t to;
    uint64_t address, key, completion_data;
    struct operation *operation;
};

/* Opens `like` once more, with a worker that runs on `cpus`. NULL if either cannot be had. */
struct nic *worker_open(const struct nic *like, const cpu_set_t *cpus);
/* Ends the thread, and forgets the writes that it has not posted. Polls still work. */
void worker_stop(struct worker *worker);
/* Closes its NIC too. */
void worker_close(struct worker *worker);

/* Data is about to flow. */
void worker_wake(struct worker *worker);
/* With `may_queue` the write can be posted later. If the provider refuses it then, it completes
 * with -EAGAIN. */
int worker_write(struct worker *worker, const struct write_order *order, bool may_queue);
/* As nic_poll. A sleeping worker's NIC is read only if `expecting`, which saves a system call. */
int worker_poll(struct worker *worker, bool expecting);

void worker_hold(struct worker *worker);
void worker_release(struct worker *worker);

/* These enclose every other call of libfabric on a NIC that may have a worker. */
static inline void nic_hold(const struct nic *nic)
{
    if (nic->worker)
        worker_hold(nic->worker);
}

static inline void nic_release(const struct nic *nic)
{
    if (nic->worker)
        worker_release(nic->worker);
}

#endif
