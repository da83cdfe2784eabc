#include "core/native/onesided/access.h"

#include "core/native/collectives/collective.h"
#include "core/native/context.h"
#include "core/native/onesided/atomic.h"
#include "core/native/onesided/barrier.h"
#include "core/native/onesided/sequencer.h"

ry_result access_describe(const ry_context *context, const ry_place *place, size_t length,
                          const ry_options *options, struct access *access)
{
    ry_result result =
        window_check_range(context, place->window, place->peer, place->offset, length);
    if (!result && options->signal_window)
        result = window_check_signal(context, options->signal_window, place->peer,
                                     options->signal_offset);
    if (result)
        return result;
    *access = (struct access){.window = place->window->id,
                              .offset = place->offset,
                              .length = length,
                              .unordered = options->flags & RY_UNORDERED,
                              .confirmed = options->flags & RY_BLOCKING};
    if (options->signal_window)
        access->signal = (struct signal){options->signal_window->id, options->signal_offset,
                                         options->signal_add};
    return RY_OK;
}

static ry_request *create_on_sequencer(ry_comm *comm, enum request_kind kind, int peer,
                                       ry_request *parent)
{
    struct sequencer *sequencer = sequencer_of(comm, peer);
    ry_request *request = sequencer ? request_create(comm, &access_ops[kind], peer, parent) : NULL;
    if (request)
        request->sequencer = sequencer;
    return request;
}

ry_result access_make(ry_comm *comm, enum request_kind kind, int peer, const struct access *access,
                      const void *buffer, size_t length, ry_request *parent, ry_request **made)
{
    ry_request *request = *made = create_on_sequencer(comm, kind, peer, parent);
    if (!request)
        return RY_NO_MEMORY;
    request->access = *access;
    request->status.length = access->length;
    return request_set_buffer(request, buffer, length);
}

ry_result access_make_signal(ry_comm *comm, const ry_place *place, uint64_t add, bool confirmed,
                             ry_request **made)
{
    ry_result result =
        window_check_signal(comm->context, place->window, place->peer, place->offset);
    if (result)
        return result;
    const struct access access = {.window = place->window->id,
                                  .confirmed = confirmed,
                                  .signal = {place->window->id, place->offset, add}};
    return access_make(comm, REQUEST_PUT, place->peer, &access, NULL, 0, NULL, made);
}

ry_result access_make_atomic(ry_comm *comm, const ry_place *place,
                             const struct atomic_update *update, void *previous,
                             const ry_options *options, ry_request **made)
{
    if (!atomic_is_valid(update))
        return report(RY_INVALID, "there is no such ry_atomic_op");
    if (place->offset % update->width)
        return report(RY_INVALID, "the atomic's offset %zu is not a multiple of %d", place->offset,
                      update->width);
    struct access access;
    ry_result result = access_describe(comm->context, place, update->width, options, &access);
    if (result)
        return result;
    result = access_make(comm, REQUEST_ATOMIC, place->peer, &access, previous,
                         previous ? update->width : 0, NULL, made);
    if (result)
        return result;
    (*made)->atomic.op = update->op;
    (*made)->atomic.operand = update->operand;
    (*made)->atomic.compare = update->compare;
    return RY_OK;
}

ry_result access_make_sync(ry_comm *comm, enum request_kind kind, int peer, ry_request **made)
{
    if (peer != RY_ALL_PEERS) {
        ry_result result = team_translate(comm->team, &peer);
        if (result)
            return result;
        *made = create_on_sequencer(comm, kind, peer, NULL);
        return *made ? RY_OK : RY_NO_MEMORY;
    }
    bool barrier = kind == REQUEST_BARRIER;
    if (barrier && comm->team->id) {
        ry_result result =
            collective_make(comm, &(struct collective_call){COLLECTIVE_BARRIER}, NULL, NULL, made);
        if (result)
            return result;
    } else if (!(*made = request_create(comm, barrier ? &barrier_ops : &bundle_ops, -1, NULL))) {
        return RY_NO_MEMORY;
    }
    list_for_each (sequencer, &comm->used_sequencers, struct sequencer, of_comm)
        if (!create_on_sequencer(comm, barrier ? REQUEST_FLUSH : kind, sequencer->remote->rank,
                                 *made))
            return RY_NO_MEMORY;
    return RY_OK;
}
