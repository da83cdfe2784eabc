/* What a rank of a scenario holds. Every function fails the run on a wrong byte, and on an error
 * that no abort excuses. */
#ifndef RAILYARD_TRACES_REPLAY_SCENE_H
#define RAILYARD_TRACES_REPLAY_SCENE_H

#include "harness/plugin_end.h"
#include "traces/replay/player.h"

enum {
    SCENE_HANDLE_BYTES = 256
};

struct scene_end {
    struct plugin_end plugin;
    uint32_t link;
    int seat; /* of the peer */
    bool has_handle, peer_connected;
    bool established; /* at both ends */
    bool given_up;    /* after an error, a close or the peer's abort: its calls are over */
    bool failed;
    _Alignas(16) char handle[SCENE_HANDLE_BYTES];
};

/* What has become of one call. */
struct act {
    enum {
        ACT_NEW,
        ACT_ISSUED,
        ACT_POSTED,
        ACT_FLUSHING,
        ACT_OVER
    } state;
    uint32_t head;     /* the first buffer of its receive, which stands for all */
    uint32_t previous; /* the request that finishes before it, or NO_INDEX */
    bool awaited;      /* it has another half, and so have those before it */
    bool filled, registered;
    void *request;
    char *memory; /* of a region, or of a transfer that names none */
    void *mhandle;
};

struct scene {
    struct player *player;
    const struct call *calls;
    struct act *acts;
    struct scene_end *ends; /* two for each link, the sender's first */
    uint32_t next;          /* the call to issue */
    uint32_t *active;       /* those issued and not over */
    size_t active_count;
    int64_t shift_ns; /* from the trace's clock to the world's */
    int ranks_done;

    struct plugin *plugin;
    void *context;
    struct plugin_properties properties;
    int device_count;
};

static inline const struct call_step *scene_step_of(const struct scene *scene,
                                                    const struct call *call)
{
    return &scene->player->stage->job->call_steps[call->target];
}

static inline struct scene_end *scene_end_of(const struct scene *scene, const struct call *call)
{
    return &scene->ends[2 * call->link + !scene_step_of(scene, call)->sends];
}

/* Starts the plugin; and closes what is open, and ends it. Both are collective. */
void scene_open(struct scene *scene);
void scene_finish(struct scene *scene);
/* Whether the call succeeded. If not, and that is excused, the end is given up. */
bool scene_check(struct scene *scene, struct scene_end *end, const char *call, ncclResult_t result);

/* These three say whether anything advanced. */
bool scene_read_mail(struct scene *scene);
bool scene_connect(struct scene *scene, struct scene_end *end);
bool scene_transfer(struct scene *scene, uint32_t position);

void scene_tell_done(struct scene *scene);
void scene_listen(struct scene *scene, struct scene_end *end);
/* Deregisters first, as NCCL does. */
void scene_close(struct scene *scene, struct scene_end *end, bool aborts);
/* Both take the position of the call that owns the memory. */
void scene_register(struct scene *scene, uint32_t position);
void scene_deregister(struct scene *scene, uint32_t position);

#endif
