#include "traces/replay/wire.h"

#include <inttypes.h>

enum {
    LONGEST_ALWAYS_COPIED = 64 << 10
};

void wiring_require(struct wiring *wiring, const struct wire *wire, const char *call,
                    ncclResult_t result)
{
    if (result == ncclSuccess)
        return;
    char where[80] = "";
    if (wire)
        snprintf(where, sizeof where, ", on channel %d %s rank %d", wire->channel,
                 wire->sends ? "to" : "from", wire->peer);
    const char *warning = plugin_last_warning(wiring->plugin);
    rank_fail(wiring->player->rank, "every call of the plugin succeeds",
              "%s gave %s on rank %d%s%s%s", call, plugin_result_name(result),
              wiring->player->index, where, *warning ? ": " : "", warning);
}

static struct replayed_message *message_at(const struct wire *wire, uint64_t position)
{
    return &wire->messages[position % wire->capacity];
}

static char *take_slot(struct slot_pool *pool)
{
    return pool->base + pool->free_slots[--pool->free_count] * pool->slot_bytes;
}

static void return_slot(struct slot_pool *pool, struct replayed_message *message)
{
    if (message->slot)
        pool->free_slots[pool->free_count++] = (message->slot - pool->base) / pool->slot_bytes;
    message->slot = NULL;
}

/* A refused send keeps its filled slot for the retry. */
static bool post_send(struct wiring *wiring, struct wire *wire,
                      const struct replayed_message *wanted)
{
    struct player *player = wiring->player;
    struct replayed_message *message = message_at(wire, wire->posted);
    bool direct = wire->has_pattern && wanted->size > LONGEST_ALWAYS_COPIED &&
                  wanted->size <= PATTERN_STRETCH;
    if (!message->slot) {
        if (!direct && !wire->pool->free_count)
            return false;
        *message = *wanted;
        message->slot = direct ? NULL : take_slot(wire->pool);
        if (!direct)
            painter_fill(&player->painter, message->slot, message->size, message->key, 0);
    }
    char *data = direct ? pattern_at(&player->stage->pattern, message->key, 0) : message->slot;
    wiring_require(wiring, wire, "isend",
                   plugin_isend(wiring->plugin, wire->comm, data, message->size, message->tag,
                                direct ? wire->pattern_handle : wire->slots_handle,
                                &message->request));
    if (message->request)
        player_count_send(player, wire->device, message->size);
    return message->request;
}

static bool post_receive(struct wiring *wiring, struct wire *wire,
                         const struct replayed_message *wanted, int count)
{
    if (wire->pool->free_count < (uint32_t)count)
        return false;
    void *buffers[PLUGIN_MAX_GROUP], *handles[PLUGIN_MAX_GROUP], *request = NULL;
    size_t sizes[PLUGIN_MAX_GROUP];
    int tags[PLUGIN_MAX_GROUP];
    for (int i = 0; i < count; i++) {
        struct replayed_message *message = message_at(wire, wire->posted + i);
        *message = wanted[i];
        buffers[i] = message->slot = take_slot(wire->pool);
        handles[i] = wire->slots_handle;
        sizes[i] = message->size;
        tags[i] = message->tag;
    }
    wiring_require(
        wiring, wire, "irecv",
        plugin_irecv(wiring->plugin, wire->comm, count, buffers, sizes, tags, handles, &request));
    message_at(wire, wire->posted)->request = request;
    for (int i = count; !request && i-- > 0;)
        return_slot(wire->pool, message_at(wire, wire->posted + i));
    return request;
}

bool wire_post(struct wiring *wiring, struct wire *wire, const struct replayed_message *messages,
               int count)
{
    if (wire->posted - wire->retired + count > wire->capacity)
        return false;
    if (!(wire->sends ? post_send(wiring, wire, messages)
                      : post_receive(wiring, wire, messages, count)))
        return false;
    message_at(wire, wire->posted)->group = count;
    wire->posted += count;
    return true;
}

static void take_lengths(struct wiring *wiring, struct wire *wire, uint64_t first, const int *sizes)
{
    for (int i = 0; i < message_at(wire, first)->group; i++) {
        struct replayed_message *message = message_at(wire, first + i);
        bool known = message->length != ANY_LENGTH;
        if (known ? (uint64_t)sizes[i] != message->length : (uint64_t)sizes[i] > message->size)
            rank_fail(wiring->player->rank, "a receive reports the length that was sent",
                      "receive %" PRIu64 " on rank %d, from rank %d on channel %d, reports %d "
                      "bytes, %s %" PRIu64,
                      message->number, wiring->player->index, wire->peer, wire->channel, sizes[i],
                      known ? "not" : "in a buffer of", known ? message->length : message->size);
        message->length = sizes[i];
    }
}

/* Whether a flush is now pending. */
static bool start_flush(struct wiring *wiring, struct wire *wire, uint64_t first, int *sizes)
{
    struct replayed_message *head = message_at(wire, first);
    void *buffers[PLUGIN_MAX_GROUP], *handles[PLUGIN_MAX_GROUP];
    bool any_bytes = false;
    for (int i = 0; i < head->group; i++) {
        buffers[i] = message_at(wire, first + i)->slot;
        handles[i] = wire->slots_handle;
        any_bytes |= sizes[i] > 0;
    }
    head->request = NULL;
    if (any_bytes && !head->flagged && wiring->player->painter.memory == RANK_DEVICE)
        wiring_require(wiring, wire, "iflush",
                       plugin_iflush(wiring->plugin, wire->comm, head->group, buffers, sizes,
                                     handles, &head->request));
    return head->flushing = head->request;
}

static void check_payload(struct wiring *wiring, const struct wire *wire,
                          const struct replayed_message *message)
{
    struct player *player = wiring->player;
    struct painter painter = player->painter;
    painter.patient = message->flagged;
    uint64_t wrong = painter_check(&painter, message->slot, message->length, message->key, 0);
    if (wrong < message->length)
        rank_fail(player->rank, "every byte arrives as it was sent",
                  "receive %" PRIu64 " on rank %d, from rank %d on channel %d, is wrong from byte "
                  "%" PRIu64 " of the %" PRIu64 " that it reports",
                  message->number, player->index, wire->peer, wire->channel, wrong,
                  message->length);
}

static bool test_request(struct wiring *wiring, struct wire *wire, uint64_t first)
{
    struct replayed_message *head = message_at(wire, first);
    int done = 0, sizes[PLUGIN_MAX_GROUP];
    bool receiving = !wire->sends && !head->flushing;
    for (int i = 0; i < head->group; i++)
        sizes[i] = -1;
    wiring_require(
        wiring, wire, "test",
        plugin_test(wiring->plugin, head->request, &done, head->flushing ? NULL : sizes));
    if (!done)
        return false;
    if (receiving) {
        take_lengths(wiring, wire, first, sizes);
        if (start_flush(wiring, wire, first, sizes))
            return true;
    }
    for (int i = 0; i < head->group; i++) {
        struct replayed_message *message = message_at(wire, first + i);
        if (!wire->sends)
            check_payload(wiring, wire, message);
        return_slot(wire->pool, message);
        message->done = true;
        wiring->finished(wire, message);
    }
    return true;
}

static bool is_oldest_of_its_tag(const struct wire *wire, uint64_t position)
{
    for (uint64_t before = wire->retired; before < position; before++)
        if (!message_at(wire, before)->done &&
            message_at(wire, before)->tag == message_at(wire, position)->tag)
            return false;
    return true;
}

bool wire_poll(struct wiring *wiring, struct wire *wire)
{
    if (!wire_is_busy(wire))
        return false;
    bool advanced = test_request(wiring, wire, wire->retired);
    for (uint64_t at = wire->retired + 1; wire->sends && wire->several_tags && at < wire->posted;
         at++)
        if (!message_at(wire, at)->done && is_oldest_of_its_tag(wire, at))
            advanced |= test_request(wiring, wire, at);
    while (wire_is_busy(wire) && message_at(wire, wire->retired)->done)
        wire->retired++;
    return advanced;
}

void wire_describe_wait(struct wiring *wiring, const struct wire *wire, const char *during)
{
    const struct player *player = wiring->player;
    const struct replayed_message *oldest = message_at(wire, wire->retired);
    const char *what = wire->sends ? "send" : "receive";
    int seat = player->stage->seat_of[wire->peer];
    if (wire_is_busy(wire))
        rank_waiting(player->rank, seat, "%s%s %" PRIu64 " of %" PRIu64 " bytes on channel %d%s",
                     oldest->flushing ? "the flush of " : "", what, oldest->number, oldest->size,
                     wire->channel, during);
    else
        rank_waiting(player->rank, seat, "the plugin to accept a %s on channel %d%s", what,
                     wire->channel, during);
}
