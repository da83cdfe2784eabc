#include "core/native/startup/join.h"

#include "core/native/base/tree.h"
#include "core/native/context.h"
#include "core/native/driving/progress.h"
#include "core/native/onesided/barrier.h"
#include "core/native/onesided/exposure.h"
#include "core/native/startup/card.h"
#include "core/native/startup/reach.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum {
    MOST_NAMED = 12
};

struct joining {
    ry_context *context;
    struct card mine, *cards;
    struct beacon beacon;
    bool has_network;
    struct card far;
    unsigned index_on_host;
    int neighbours;
};

static bool has_no_card(const struct joining *joining, int rank)
{
    return rank != joining->context->rank && joining->cards[rank].magic == 0;
}

static bool is_neighbour(const ry_context *context, int rank)
{
    return context->remotes.sparse ? tree_joins(rank, context->rank) : rank != context->rank;
}

static bool has_not_joined(const struct joining *joining, int rank)
{
    const struct remote *remote = remote_of(joining->context, rank);
    return is_neighbour(joining->context, rank) && !(remote && remote->joined);
}

/* Writes "rank 3" or "ranks 3, 5 and 40 more". Returns how many there are. */
static int name_ranks(const struct joining *joining, bool (*missing)(const struct joining *, int),
                      struct cause *names)
{
    int count = 0;
    names->text[0] = '\0';
    for (int rank = 0; rank < joining->context->ranks; rank++)
        if (missing(joining, rank) && count++ < MOST_NAMED)
            cause_write(names, "%s%s%d", names->text, count > 1 ? ", " : "", rank);
    if (count > MOST_NAMED)
        cause_write(names, "%s and %d more", names->text, count - MOST_NAMED);
    cause_write(names, "rank%s %s", count == 1 ? "" : "s", names->text);
    return count;
}

static ry_result gather(struct joining *joining, const ry_context_options *options,
                        struct patience *patience)
{
    ry_result result;
    if (joining->context->observer)
        joining->context->observer(-1, "the other ranks to call ry_context_create");
    for (;;) {
        int64_t left = patience_left(patience);
        result = options->allgather(options->allgather_argument, &joining->mine, joining->cards,
                                    sizeof joining->mine, left);
        if (result != RY_PENDING || left == 0)
            break;
        patience_rest(patience, false);
    }
    return result == RY_PENDING ? RY_TIMED_OUT : result;
}

static ry_result explain_gathering(const struct joining *joining, ry_result result,
                                   const struct patience *patience)
{
    struct cause names;
    if (!name_ranks(joining, has_no_card, &names))
        return report(result, "the all-gather failed with %s", result_name(result));
    if (result == RY_TIMED_OUT)
        return report(result, "%s never came to the start-up, within %.3g s", names.text,
                      (double)patience->timeout_ns / 1e9);
    return report(result, "the all-gather failed with %s, having nothing from %s",
                  result_name(result), names.text);
}

static ry_result call_neighbours(ry_context *context)
{
    for (int rank = 0; rank < context->rank; rank++)
        if (is_neighbour(context, rank) && !remote_use(context, rank))
            return RY_NO_MEMORY;
    return RY_OK;
}

static ry_result check_neighbours(const struct joining *joining)
{
    ry_context *context = joining->context;
    int joined = 0;
    remotes_for_each (remote, context) {
        if (remote->gone && !remote->joined)
            return report(RY_PEER_LOST,
                          "rank %d left during the start-up, or cannot be reached: %s",
                          remote->rank, remote->why.text);
        joined += remote->neighbour && remote->joined;
    }
    if (joined < joining->neighbours || !context->remotes.sparse)
        return joined < joining->neighbours ? RY_PENDING : RY_OK;
    /* Nothing may be relayed until the whole tree stands. */
    if (!remote_of(context, context->rank)->accesses.barriers)
        barrier_enter(context);
    progress_submit(context);
    const struct gone_record *broken = &context->relay.broken;
    if (context->relay.barriers_down)
        return RY_OK;
    return broken->result && !broken->barriers
               ? report(RY_PEER_LOST, "rank %u left during the start-up", broken->rank)
               : RY_PENDING;
}

/* Each rank calls the neighbours below it. */
static ry_result connect_to_neighbours(struct joining *joining, struct patience *patience)
{
    ry_context *context = joining->context;
    for (int rank = 0; rank < context->ranks; rank++)
        joining->neighbours += is_neighbour(context, rank);
    calling_start(context);
    ry_result result = call_neighbours(context);
    if (result)
        return result;
    bool busy;
    do {
        busy = progress_poll(context);
        result = check_neighbours(joining);
    } while (result == RY_PENDING && patience_pause(patience, context, busy));
    if (result != RY_PENDING)
        return result;
    struct cause names;
    if (!name_ranks(joining, has_not_joined, &names))
        cause_write(&names, "a rank that this one does not connect to");
    return report(RY_TIMED_OUT, "%s came to the start-up but could not be reached, within %.3g s",
                  names.text, (double)patience->timeout_ns / 1e9);
}

static void write_log(void *argument, enum log_level level, const char *line)
{
    const ry_context *context = argument;
    if (context->embedding.on)
        log_line(&context->embedding.logger, level, "GIN: %s", line);
    else if (level == LOG_WARNING || context->network.settings.verbose)
        fprintf(stderr, "railyard: rank %d: %s\n", context->rank, line);
}

static ry_result open_network(struct joining *joining, const ry_context_options *options)
{
    ry_context *context = joining->context;
    struct settings settings;
    struct cause cause;
    int error = settings_read(&settings, &cause);
    if (error)
        return report_cause(error, &cause);
    settings.has_windows = true;
    context->remotes.sparse = (unsigned)context->ranks > settings.mesh_ranks;
    if (options->provider)
        snprintf(settings.provider, sizeof settings.provider, "%s", options->provider);
    if (options->transport)
        snprintf(settings.transport, sizeof settings.transport, "%s", options->transport);

    struct network *network = &context->network;
    error = network_open(network, &settings, (struct logger){write_log, context}, &cause);
    joining->has_network = !error;
    joining->mine.ranks = context->ranks;
    if (!error)
        error = reach_open_beacon(&joining->beacon, network, &joining->mine, &cause);
    return error ? report_cause(error, &cause) : RY_OK;
}

static ry_result open_endpoint(struct joining *joining, struct patience *patience)
{
    ry_context *context = joining->context;
    struct network *network = &context->network;
    struct endpoint *endpoint;
    struct cause cause;
    unsigned device = context->embedding.on ? context->embedding.device % network->devices.count
                                            : reach_nearest_device(network, context->gpu.cuda,
                                                                   joining->index_on_host);
    int error =
        reach_choose_device(network, &joining->far, patience_left(patience), &device, &cause);
    if (!error)
        error = endpoint_open(network, device, &endpoint, &cause);
    if (error)
        return report_cause(error, &cause);
    log_line(&network->logger, LOG_INFO, "%s", network->summary);
    context->endpoint = endpoint;
    context->eager_limit = endpoint->record_max - NATIVE_HEADER_MAX;
    return RY_OK;
}

static ry_result listen_for_peers(struct joining *joining, struct patience *patience)
{
    ry_context *context = joining->context;
    ry_result result = open_endpoint(joining, patience);
    if (result)
        return result;
    struct cause cause;
    context_lock(context);
    exposures_open(context);
    int error = listener_open(context->endpoint, joining->mine.handle, sizeof joining->mine.handle,
                              &context->calling.listener, &cause);
    return context_leave(context, error ? report_cause(error, &cause) : RY_OK);
}

static ry_result learn_places(struct joining *joining)
{
    ry_context *context = joining->context;
    for (int rank = 0; rank < context->ranks; rank++) {
        bool local = joining->cards[rank].host_id == joining->mine.host_id;
        context->remotes.local[rank / 8] |= local << rank % 8;
        joining->index_on_host += local && rank < context->rank;
    }
    const struct card *far = context->network.provider.interfaces
                                 ? reach_find_far_rank(joining->cards, &joining->mine)
                                 : NULL;
    if (far)
        joining->far = *far;
    return RY_OK;
}

static ry_result learn_handles(struct joining *joining)
{
    return calling_keep_handles(joining->context, joining->cards) ? RY_OK : report_no_memory();
}

/* A rank that could not open its network or endpoint still sends a card, so that the others can say
 * why. The cards take memory only from when they come until they have been read. */
static ry_result exchange_cards(struct joining *joining, const ry_context_options *options,
                                struct patience *patience, ry_result opened,
                                ry_result (*learn)(struct joining *))
{
    ry_context *context = joining->context;
    size_t size = context->ranks * sizeof *joining->cards;
    joining->cards = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (joining->cards == MAP_FAILED)
        return report_no_memory();
    card_write(&joining->mine, context, opened);
    ry_result result = gather(joining, options, patience);
    if (opened)
        result = report(opened, "%s", joining->mine.reason);
    else if (result)
        result = explain_gathering(joining, result, patience);
    for (int rank = 0; !result && rank < context->ranks; rank++)
        result = card_check(&joining->cards[rank], rank, &joining->mine);
    if (!result)
        result = learn(joining);
    munmap(joining->cards, size);
    return result;
}

ry_result join(ry_context *context, const ry_context_options *options, struct patience *patience)
{
    struct joining joining = {.context = context};
    ry_result result =
        exchange_cards(&joining, options, patience, open_network(&joining, options), learn_places);
    if (!result)
        result = exchange_cards(&joining, options, patience, listen_for_peers(&joining, patience),
                                learn_handles);
    beacon_close(&joining.beacon);
    if (joining.has_network && !context->endpoint)
        network_close(&context->network);
    if (result)
        return result;
    context_lock(context);
    return context_leave(context, connect_to_neighbours(&joining, patience));
}
