/* Moves a payload too large for a record. The source offers it; the sink pulls it piece by piece
 * and then says that it has finished. Either end may stage its pieces through memory of ours, with
 * several in flight so that copies overlap the network. */
#ifndef RAILYARD_CORE_NATIVE_PIPELINE_PIPELINE_H
#define RAILYARD_CORE_NATIVE_PIPELINE_PIPELINE_H

#include "core/endpoint/bulk/gpu_flush.h"
#include "core/endpoint/bulk/landing.h"
#include "core/endpoint/bulk/transfer.h"
#include "core/native/base/remote.h"
#include "core/native/base/request.h"

enum {
    PIECES_IN_FLIGHT = 4
};

struct pipeline;

/* Runs in a chore, once nothing touches the buffer. The pipeline is freed afterwards. */
typedef void pipeline_callback(struct pipeline *pipeline);

struct pipeline {
    struct chore chore;
    struct list of_remote, pieces;
    struct remote *remote;
    enum direction direction;
    uint64_t id;
    struct extent buffer;
    struct region *region; /* acquired when a piece first needs it */
    unsigned piece_count, pieces_ended;
    ry_result result;
    pipeline_callback *finished;

    /* Whose it is: a request at the origin, a window at the target, or a message that a receive
     * gave up. */
    struct prefetch *prefetch;
    ry_request *request;
    ry_window *window;
    struct signal signal;

    /* A source. */
    bool delayed, begun, ended;
    void *snapshot;

    /* A sink. */
    struct pull_offer offer;
    size_t asked, arrived;
    enum {
        GPU_FLUSH_NEEDLESS,
        GPU_FLUSH_NEEDED,
        GPU_FLUSH_STARTED
    } flushing;
    struct gpu_flush gpu_flush;
};

struct piece {
    struct list of_pipeline;
    struct pipeline *pipeline;
    struct pull_record pull;
    enum {
        PIECE_WAITING, /* for its source to be ready, or for a record with its bytes */
        PIECE_COPYING, /* to or from its slot */
        PIECE_MOVING,  /* in a landing or transfer */
    } state;
    struct staging_slot *slot;
    union {
        struct landing landing;
        struct transfer transfer;
    };
};

struct pipelines {
    struct pool pool, pieces;
    struct slots ids;
    struct staging staging; /* for host buffers */
};

void pipelines_init(struct pipelines *pipelines);
void pipelines_free(ry_context *context);

/* NULL without memory. */
struct pipeline *source_open(struct remote *remote, const struct extent *buffer,
                             pipeline_callback *finished, struct pull_offer *offer);
/* A source that finishes the request. */
bool source_open_for(ry_request *request, struct pull_offer *offer);
void source_resume(struct pipeline *pipeline);
/* Takes back an offer of which nothing has left. There is no callback. */
bool source_withdraw(struct pipeline *pipeline);
bool source_take_pull(struct remote *remote, const void *body, size_t size);
bool source_take_finish(struct remote *remote, const void *body, size_t size);

/* `buffer` is no longer than the offer. Without memory, declines it and returns NULL. */
struct pipeline *sink_open(struct remote *remote, const struct pull_offer *offer,
                           const struct extent *buffer, pipeline_callback *finished);
void sink_answer(struct remote *remote, const struct pull_offer *offer, ry_result result);
bool sink_take_piece(struct remote *remote, const void *body, size_t size);

/* For a staged one: goes on in another buffer, at least as long, which has the same bytes. */
void pipeline_move(struct pipeline *pipeline, const struct extent *buffer);
/* A number that changes while it advances. */
uint64_t pipeline_progress(const struct pipeline *pipeline);

void pipelines_fail(struct remote *remote);
void pipelines_cancel_gpu_flushes(struct remote *remote);

/* The rest is for source.c and sink.c. */

struct pipeline *pipeline_create(struct remote *remote, enum direction direction,
                                 const struct extent *buffer, void (*advance)(struct chore *),
                                 pipeline_callback *finished);
void pipeline_destroy(struct pipeline *pipeline);
struct pipeline *pipeline_find(const struct remote *remote, enum direction direction, uint64_t id);
/* Keeps the first failure, and has the pipeline looked at. */
void pipeline_note(struct pipeline *pipeline, ry_result result);

struct piece *piece_create(struct pipeline *pipeline, const struct pull_record *pull);
void piece_destroy(struct piece *piece);
/* Whether the pipeline could have a slot now. If not, it is polled, or has failed. */
bool pipeline_slot_is_free(struct pipeline *pipeline);
void piece_take_slot(struct piece *piece);
/* Where the fabric finds the piece: its slot, or the pipeline's buffer, registered on first use.
 */
ry_result piece_span(struct piece *piece, struct span *span);

#endif
