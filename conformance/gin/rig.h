/*
 * Drives a GIN or RMA table as NCCL's proxy does. Every rank makes the same calls. A team is a
 * collComm with its contexts, and an area is a registered window.
 */
#ifndef RAILYARD_CONFORMANCE_GIN_RIG_H
#define RAILYARD_CONFORMANCE_GIN_RIG_H

#include "common/units.h"
#include "conformance/case.h"
#include "harness/gin.h"

/* What NCCL may do, and what it may count on. A case takes those of its own rule, so that one
 * defect fails one rule. */
enum gin_liberty {
    GIN_FREE_HANDLES = 1 << 0,     /* they end at a guard page, and go when connect returns */
    GIN_CLOSE_LISTENER = 1 << 1,   /* straight after connect */
    GIN_CLOSE_DESCRIPTOR = 1 << 2, /* straight after regMrSymDmaBuf */
    GIN_FILL_QUEUES = 1 << 3,      /* post all that maxRecvs allows before any test */
    GIN_REUSE_SOURCE = 1 << 4,     /* a finished put's source is overwritten at once */
    GIN_TEST_BACKWARDS = 1 << 5,
    GIN_RESET_SIGNALS = 1 << 6,   /* they are zeroed between scripts */
    GIN_DEREGISTER_LATE = 1 << 7, /* after destroyContext, and after host memory was freed */
    GIN_SEE_OWN_DATA = 1 << 8,    /* a signal vouches for its put */
    GIN_SEE_EARLIER = 1 << 9,     /* and a strong one for all before it */
    GIN_ALL_LIBERTIES = (1 << 10) - 1,

    GIN_ONLY_TEST = 1 << 10,     /* a rank with requests open makes no progress call */
    GIN_IDLE_TARGET = 1 << 11,   /* and one with none makes no call at all */
    GIN_FLUSH_BY_PUT = 1 << 12,  /* a signal counts only after a put to oneself */
    GIN_SEE_PUT_ORDER = 1 << 13, /* a plain put of a few bytes counts as a strong signal */
    GIN_BARE_FLUSH = 1 << 14,    /* iflush gets no handle */
};

enum {
    GIN_MOST_RANKS = 64
};

struct gin_rig {
    struct rank *rank;
    const struct trial *trial;
    unsigned liberties;
    struct gin_table table;
    bool net_runs;
    void *net_context, *context;
    void *connect_context; /* what connect is given */
    int devices;
    ncclNetProperties_v12_t properties; /* of device 0 */
    enum rank_memory gpu;               /* RANK_HOST where there is none */
};

struct gin_area {
    struct gin_area *next;
    enum rank_memory kind;
    uint8_t *base;
    size_t size, lead; /* the allocation starts `lead` bytes earlier, differently on each rank */
    int descriptor;
    struct gin_handles handles;
};

struct gin_team {
    struct gin_rig *rig;
    int first, stride; /* its members among the world's ranks */
    int rank, ranks;
    int context_count;
    void *listen_comm, *coll_comm, *contexts;
    char *handles;
    struct gin_area *areas;
};

/* Loads the plugin and calls nothing. Skips the case if it lacks the table. */
struct gin_rig *gin_load(struct rank *rank, const struct trial *trial, unsigned liberties);
/* The same for a plugin that is loaded. */
struct gin_rig *gin_adopt(struct rank *rank, const struct trial *trial, struct plugin *plugin,
                          unsigned liberties);
/* Starts the net plugin, if the library has one: NCCL does that first. */
void gin_start_net(struct gin_rig *rig);
/* init and devices. False if the plugin declines, which is its right. */
bool gin_try_init(struct gin_rig *rig);
/* getProperties. Skips the case for a table that the GPU drives. */
void gin_survey(struct gin_rig *rig);
/* All of the above. Skips the case if the plugin declines. */
struct gin_rig *gin_start(struct rank *rank, const struct trial *trial, unsigned liberties);
/* Finalises the net plugin and then the table, in NCCL's order, and frees the rig. */
void gin_finish(struct gin_rig *rig);

/* Fails the case unless the call succeeded. */
void gin_require(const struct gin_rig *rig, ncclResult_t result, const char *call);

/* Splits the world into `stride` teams, and gives this rank's. v11 has one context. */
struct gin_team *gin_team_open(struct gin_rig *rig, int device, int stride, int contexts);
/* Once all ranks are ready: releases its areas too. */
void gin_team_close(struct gin_team *team);
/* The same at once, as in an abort. Errors are allowed. */
void gin_team_abort(struct gin_team *team);

/* Zeroed memory, not yet registered. */
struct gin_area *gin_area_alloc(struct gin_team *team, enum rank_memory kind, size_t size);
/* Collective. By DMA-BUF where NCCL would. */
void gin_area_register(struct gin_team *team, struct gin_area *area, uint64_t flags);
struct gin_area *gin_area_new(struct gin_team *team, enum rank_memory kind, size_t size,
                              uint64_t flags);
/* Deregisters and frees it. */
void gin_area_release(struct gin_team *team, struct gin_area *area);

void gin_progress_once(const struct gin_team *team);
/* A barrier among all ranks of the world, during which the team makes progress. */
void gin_meet(const struct gin_team *team);
/* Posts it, and fails the case without a request. */
void *gin_post(const struct gin_team *team, const struct gin_operation *operation);
bool gin_is_done(const struct gin_team *team, void *request);
/* Posts it and tests it until it is done, with progress calls unless GIN_ONLY_TEST. */
void gin_run(const struct gin_team *team, const struct gin_operation *operation);

#endif
