#include "core/native/startup/card.h"

#include "core/endpoint/transport.h"
#include "core/ip/machine.h"
#include "core/native/context.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

void card_write(struct card *card, const ry_context *context, ry_result failure)
{
    card->magic = CARD_MAGIC;
    card->native_version = NATIVE_WIRE_VERSION;
    card->wire_version = WIRE_VERSION;
    card->rank = context->rank;
    card->ranks = context->ranks;
    card->failure = failure;
    gethostname(card->host, sizeof card->host - 1);
    card->host_id = machine_host_id();
    if (failure)
        snprintf(card->reason, sizeof card->reason, "%.255s", report_last());
    if (failure || !context->endpoint)
        return;
    card->rails = context->endpoint->rail_count;
    card->sparse = context->remotes.sparse;
    card->eager_limit = context->eager_limit;
    snprintf(card->provider, sizeof card->provider, "%s", context->network.provider.name);
    snprintf(card->transport, sizeof card->transport, "%s", context->network.transport->name);
}

static void make_printable(char *text, size_t size)
{
    char copy[HANDLE_SIZE_FULL];
    memcpy(copy, text, size);
    wire_text(text, size, copy, strnlen(copy, size));
}

static ry_result check_fabric(const struct card *card, int rank, const struct card *mine)
{
    /* The transport first, since it may have decided the provider. */
    if (strcmp(card->transport, mine->transport) != 0)
        return report(RY_MISMATCH, "rank %d on %s uses transport %s, but rank %d uses %s", rank,
                      card->host, card->transport, mine->rank, mine->transport);
    if (strcmp(card->provider, mine->provider) != 0)
        return report(RY_MISMATCH, "rank %d on %s uses provider %s, but rank %d uses %s", rank,
                      card->host, card->provider, mine->rank, mine->provider);
    if (card->rails != mine->rails)
        return report(RY_MISMATCH, "rank %d on %s has %u rails, but rank %d has %u", rank,
                      card->host, card->rails, mine->rank, mine->rails);
    if (card->eager_limit != mine->eager_limit)
        return report(RY_MISMATCH,
                      "rank %d on %s has an eager limit of %zu B, but rank %d of %zu B", rank,
                      card->host, card->eager_limit, mine->rank, mine->eager_limit);
    if (card->sparse != mine->sparse)
        return report(RY_MISMATCH, "rank %d on %s and rank %d differ in RAILYARD_MESH_RANKS", rank,
                      card->host, mine->rank);
    return RY_OK;
}

ry_result card_check(struct card *card, int rank, const struct card *mine)
{
    if (card->magic != CARD_MAGIC)
        return report(RY_MISMATCH, "the all-gather gave no Railyard card for rank %d", rank);
    if (card->native_version != mine->native_version || card->wire_version != mine->wire_version)
        return report(RY_MISMATCH, "rank %d speaks wire version %u.%u, but rank %d speaks %u.%u",
                      rank, card->wire_version, card->native_version, mine->rank,
                      mine->wire_version, mine->native_version);
    make_printable(card->host, sizeof card->host);
    make_printable(card->provider, sizeof card->provider);
    make_printable(card->transport, sizeof card->transport);
    if (card->rank != rank || card->ranks != mine->ranks)
        return report(RY_MISMATCH, "rank %d of %d, on %s, calls itself rank %d of %d", rank,
                      mine->ranks, card->host, card->rank, card->ranks);
    if (!card->failure)
        return check_fabric(card, rank, mine);
    make_printable(card->reason, sizeof card->reason);
    return report(RY_PEER_LOST, "rank %d on %s could not start: %s", rank, card->host,
                  card->reason);
}
