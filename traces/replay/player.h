/* What a rank of a replay has, whichever level it plays. */
#ifndef RAILYARD_TRACES_REPLAY_PLAYER_H
#define RAILYARD_TRACES_REPLAY_PLAYER_H

#include "traces/collective/gpu.h"
#include "traces/replay/pattern.h"
#include "traces/replay/replay.h"
#include "traces/replay/window.h"

/* Made before the world starts. Simulated ranks share one copy. */
struct stage {
    const struct job *job;
    const struct plan *plan;
    const struct replay_options *options;
    struct pattern pattern;
    bool shared_source;
    struct gpu_costs costs;
    struct window_plan windows;

    /* The simulator fills its nodes evenly and in order, so a world may have idle ranks. */
    int *seat_of;      /* the world's rank, for each of the job */
    int *rank_at;      /* the inverse, or -1 */
    struct gpu **gpus; /* simulated only, as is the next: for each rank of the job */
    struct gpu_queue queue;
};

/* A rank's result is a series of these. */
struct player_report {
    enum {
        PLAYED_RUN,     /* from `start_ns` for `ns` */
        PLAYED_END,     /* the rank played all of its part */
        PLAYED_DEVICE,  /* `count` messages and `bytes` sent on device `index` */
        PLAYED_WARM_UP, /* `count` messages */
        PLAYED_SHAPE,   /* `count` operations of shape `index` took `ns` */
        PLAYED_ENTRY,   /* for the timeline, as is the next */
        PLAYED_CALL,
    } kind;
    uint32_t index;
    uint64_t start_ns, ns;
    uint64_t count, bytes;
};

struct player {
    struct stage *stage;
    struct rank *rank;
    int index; /* in the job */
    const struct job_rank *part;
    struct painter painter;
    struct rail_use devices[PLATFORM_MAX_NICS];

    uint64_t quiet_since_ns; /* 0 while things advance */
    bool described;
};

void player_tell(struct player *player, struct player_report record);
void player_count_send(struct player *player, int device, uint64_t bytes);
void player_advanced(struct player *player);
/* Lets time pass after a fruitless round. True once, when the wait has grown long enough to be
 * described with rank_waiting; the caller polls again before it waits on. */
bool player_idle(struct player *player, uint64_t deadline_ns);

/* How many of nccl-tests' runs of a shape a replay plays. */
int runs_to_play(const struct plan *plan, uint32_t shape);

void play_collectives(struct player *player);
void play_plugin_calls(struct player *player);
void play_scenario(struct player *player);
void play_native_calls(struct player *player);

#endif
