/*
 * Drives a plugin as NCCL does, and fails the case at the first thing that NCCL could not bear.
 * Every rank makes the same calls; each acts only on the ends of connections that are its own.
 */
#ifndef RAILYARD_CONFORMANCE_DRIVER_H
#define RAILYARD_CONFORMANCE_DRIVER_H

#include "common/random.h"
#include "common/units.h"
#include "conformance/case.h"
#include "harness/plugin.h"

enum {
    MAX_GROUP = 8, /* buffers in one receive, and tags on one connection */
    NCCL_STEPS = 8 /* requests that NCCL keeps outstanding */
};

/* Liberties that the contract gives NCCL. A case takes those of its own rule, so that one defect
 * fails one rule; the generator takes them all. */
enum hostility {
    STALE_REQUEST = 1 << 0,   /* *request holds junk on entry */
    STALE_DONE = 1 << 1,      /* so does *done */
    GUARD_HANDLES = 1 << 2,   /* handles start as junk; they and arrays end at a guard page */
    FREE_HANDLES = 1 << 3,    /* a handle is unmapped once connect has finished */
    CLOSE_LISTENERS = 1 << 4, /* straight after accept */
    NULL_ARGUMENTS = 1 << 5,  /* devComm and the array of profiler handles are NULL */
    REUSE_ARRAYS = 1 << 6,    /* the arrays given to irecv are overwritten when it returns */
    REUSE_SENT = 1 << 7,      /* a finished send's buffer is overwritten at once */
    OMIT_SIZES = 1 << 8,      /* every other request is tested with NULL for its sizes */
    CONSUME = 1 << 9,         /* irecvConsumed follows each receive */
    FREE_LENT = 1 << 10,      /* an abort unmaps buffers that requests still name */
    ALL_HOSTILITY = (1 << 11) - 1,
};

struct driver {
    struct rank *rank;
    const struct trial *trial;
    int index; /* of the rank */
    unsigned hostility;
    bool tolerant; /* an error from a connection or a transfer is recorded, and fails nothing */

    struct plugin *plugin;
    const struct plugin_abi *abi;
    void *context;
    int device_count;
    struct plugin_properties properties; /* of device 0 */
    unsigned start_warnings, survived_warnings;
    int max_group; /* maxRecvs, up to MAX_GROUP */

    struct driven_link *links; /* the open ones, newest first */
    int links_made;
    uint32_t last_done_id; /* in a scenario */
    bool sent_size_was_wrong;
};

/* Loads the plugin and calls nothing. */
struct driver *driver_load(struct rank *rank, const struct trial *trial, unsigned hostility);
/* init, devices and getProperties. */
void driver_init(struct driver *driver);
/* Both of the above. */
struct driver *driver_start(struct rank *rank, const struct trial *trial, unsigned hostility);
/* Since then: what a plugin says of its host at start-up is no word on what happens later. */
unsigned driver_warnings(const struct driver *driver);
/* Closes all connections, and finalises. */
void driver_leave(struct driver *driver);
/* The same, once the other ranks are ready to. */
void driver_finalize(struct driver *driver);
/* The same, and frees the driver. */
void driver_finish(struct driver *driver);
void driver_unload(struct driver *driver);
void driver_reload(struct driver *driver);

/* Whether it did. If so, what the call warned of is no cause of a later error. */
bool driver_succeeded(struct driver *driver, ncclResult_t result);
/* Fails the case unless the call succeeded. */
void driver_require(struct driver *driver, ncclResult_t result, const char *call);

/* Long enough for a message to cross an idle fabric many times. No verdict may rest on it. */
uint64_t driver_moment(const struct driver *driver);
/* Long enough for anything that a working plugin is going to do. */
uint64_t driver_patience(const struct driver *driver);
uint64_t driver_deadline(const struct driver *driver, uint64_t ns);
/* For the condition of a polling loop: idles, and says whether there is time left. */
bool driver_idle_before(struct driver *driver, uint64_t deadline);

/* True on every rank if it is true on any. */
bool driver_any(struct driver *driver, bool mine);

/* The device that makeVDevice makes of devices 0 and 1. Skips the case if there is none. */
int driver_merge_first_two(struct driver *driver);

bool driver_has_gpu(const struct driver *driver);
/* Each skips the case, with the reason, unless the plugin has the feature. */
void driver_need_gpu(struct driver *driver);
void driver_need_groups(struct driver *driver);

/* This rank's share of a counter of the simulator; 0 in a live world. */
uint64_t driver_counter(const struct driver *driver, const char *name);
uint64_t driver_rail_bytes(const struct driver *driver, int rail);

/* Starts a fault on the simulator. */
void driver_inject(struct driver *driver, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
