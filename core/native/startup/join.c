#include "core/native/startup/join.h"

#include "core/native/context.h"
#include "core/native/driving/dispatch.h"
#include "core/native/driving/progress.h"
#include "core/native/messages/message.h"
#include "core/native/onesided/exposure.h"
#include "core/native/startup/card.h"
#include "core/native/startup/reach.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_NAMED = 12
};

struct joining {
    ry_context *context;
    struct card mine, *cards;
    struct beacon beacon;
    bool has_network;
    struct listener *listener;
    struct connection **strangers; /* accepted, and yet to say who they are; one a rank */
};

static bool has_no_card(const struct joining *joining, int rank)
{
    return rank != joining->context->rank && joining->cards[rank].magic == 0;
}

static bool has_not_joined(const struct joining *joining, int rank)
{
    return !remote_of(joining->context, rank)->joined;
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

static bool take_join(struct connection *connection, unsigned type, const void *body, size_t size)
{
    struct joining *joining = connection->client;
    ry_context *context = joining->context;
    const struct join_record *record = body;
    if (type != NATIVE_JOIN || size != sizeof *record || record->secret != joining->mine.secret ||
        record->rank >= (uint64_t)context->ranks || remote_of(context, record->rank)->joined ||
        remote_of(context, record->rank)->connection)
        return false;
    for (int i = 0; i < context->ranks; i++)
        if (joining->strangers[i] == connection)
            joining->strangers[i] = NULL;
    struct remote *remote = remote_of(context, record->rank);
    remote->connection = connection;
    remote->joined = true;
    connection->client = remote;
    connection->handlers = &remote_handlers;
    return true;
}

static void ignore_end(struct connection *connection)
{
    (void)connection;
}

static const struct connection_handlers stranger_handlers = {take_join, ignore_end};

static void accept_strangers(struct joining *joining)
{
    for (int i = 0; i < joining->context->ranks; i++) {
        struct connection **place = &joining->strangers[i];
        if (*place && (*place)->state == CONNECTION_ENDED) {
            connection_close(*place);
            *place = NULL;
        }
        if (!*place && !(*place = listener_accept(joining->listener, &stranger_handlers, joining)))
            return;
    }
}

/* Each rank connects to those below it. */
static ry_result call_lower_ranks(struct joining *joining)
{
    ry_context *context = joining->context;
    for (int rank = 0; rank < context->ranks; rank++) {
        struct remote *remote = remote_of(context, rank);
        const struct card *card = &joining->cards[rank];
        remote->messages.credit = message_allowance(card->room);
        struct cause cause;
        int error = rank < context->rank
                        ? handshake_connect(context->endpoint, card->handle, sizeof card->handle,
                                            &remote_handlers, remote, &remote->connection, &cause)
                        : 0;
        if (error) {
            cause_write(&cause, "cannot connect to rank %d on %s: %s", rank, card->host,
                        cause.text);
            return report_cause(error, &cause);
        }
    }
    return RY_OK;
}

static ry_result introduce(struct joining *joining)
{
    ry_context *context = joining->context;
    ry_result result = RY_OK;
    for (int rank = 0; rank < context->ranks; rank++) {
        struct remote *remote = remote_of(context, rank);
        if (remote->joined)
            continue;
        if (remote->gone)
            return report(RY_PEER_LOST, "rank %d on %s left during the start-up: %s", rank,
                          joining->cards[rank].host, remote->why.text);
        if (remote->connection && remote->connection->state == CONNECTION_OPEN) {
            struct join_record record = {joining->cards[rank].secret, context->rank};
            remote->joined = remote_send(remote, NATIVE_JOIN, &record, sizeof record);
        }
        if (!remote->joined)
            result = RY_PENDING;
    }
    return result;
}

static ry_result connect_all(struct joining *joining, struct patience *patience)
{
    ry_context *context = joining->context;
    ry_result result = call_lower_ranks(joining);
    if (result)
        return result;
    bool busy;
    do {
        accept_strangers(joining);
        busy = progress_poll(context);
        result = introduce(joining);
        progress_submit(context);
    } while (result == RY_PENDING && patience_pause(patience, context, busy));
    if (result != RY_PENDING)
        return result;
    struct cause names;
    name_ranks(joining, has_not_joined, &names);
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

static ry_result open_endpoint(struct joining *joining, unsigned index_on_host,
                               struct patience *patience)
{
    ry_context *context = joining->context;
    struct network *network = &context->network;
    struct endpoint *endpoint;
    struct cause cause;
    unsigned device = (context->embedding.on ? context->embedding.device : index_on_host) %
                      network->devices.count;
    int error = reach_choose_device(network, joining->cards, &joining->mine,
                                    patience_left(patience), &device, &cause);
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
    unsigned index_on_host = 0;
    for (int rank = 0; rank < context->ranks; rank++) {
        bool local = joining->cards[rank].host_id == joining->mine.host_id;
        remote_of(context, rank)->local = local;
        index_on_host += local && rank < context->rank;
    }
    ry_result result = open_endpoint(joining, index_on_host, patience);
    if (result)
        return result;
    struct cause cause;
    context_lock(context);
    exposures_open(context);
    int error = listener_open(context->endpoint, joining->mine.handle, sizeof joining->mine.handle,
                              &joining->listener, &cause);
    return context_leave(context, error ? report_cause(error, &cause) : RY_OK);
}

/* A rank that could not open its network or endpoint still sends a card, so that the others can say
 * why. */
static ry_result exchange_cards(struct joining *joining, const ry_context_options *options,
                                struct patience *patience, ry_result opened)
{
    ry_context *context = joining->context;
    card_write(&joining->mine, context, opened);
    memset(joining->cards, 0, context->ranks * sizeof *joining->cards);
    ry_result result = gather(joining, options, patience);
    if (opened)
        return report(opened, "%s", joining->mine.reason);
    if (result)
        return explain_gathering(joining, result, patience);
    for (int rank = 0; !result && rank < context->ranks; rank++)
        result = card_check(&joining->cards[rank], rank, &joining->mine);
    return result;
}

ry_result join(ry_context *context, const ry_context_options *options, struct patience *patience)
{
    struct joining joining = {
        .context = context,
        .cards = calloc(context->ranks, sizeof *joining.cards),
        .strangers = calloc(context->ranks, sizeof *joining.strangers),
    };
    ry_result result = joining.cards && joining.strangers ? RY_OK : report_no_memory();
    if (!result)
        result = exchange_cards(&joining, options, patience, open_network(&joining, options));
    if (!result)
        result = exchange_cards(&joining, options, patience, listen_for_peers(&joining, patience));
    beacon_close(&joining.beacon);
    if (joining.has_network && !context->endpoint)
        network_close(&context->network);
    if (joining.listener) {
        context_lock(context);
        if (!result)
            result = connect_all(&joining, patience);
        for (int i = 0; i < context->ranks; i++)
            if (joining.strangers[i])
                connection_close(joining.strangers[i]);
        listener_close(joining.listener);
        context_unlock(context);
    }
    free(joining.cards);
    free(joining.strangers);
    return result;
}
