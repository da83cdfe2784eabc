/* The order in which a packet's bytes appear in memory. */
#include "sim/provider/wire.h"

#include <sys/param.h>

enum {
    BLOCK = 128,
    CACHE_LINE = 64,
    HALF_LL_LINE = 4,
};

static const struct failure interrupted = {FI_EINVAL, "its buffer went away as it was landing"};

/* The size of what lands whole. A NIC writes cache lines; software copies as it likes. */
static size_t grain_of(const struct operation *operation)
{
    /* The options are the initiator's: they shape the packets that it sends. */
    const struct endpoint *initiator = operation->link->from;
    bool sends = operation->kind == FAULT_CALL_SEND;
    if (sends ? initiator->sends_by_block : initiator->writes_by_block)
        return BLOCK;
    enum profile_id profile = initiator->profile->id;
    return profile == PROFILE_TCP || (sends && profile == PROFILE_EFA) ? HALF_LL_LINE : CACHE_LINE;
}

/* Where the part that lands first begins; 0 if there is no such place. It is one grain into a
 * block, which parts the flag of NCCL's LL or LL128 line from its data wherever the grain allows.
 */
static size_t choose_cut(uint64_t draw, uintptr_t address, size_t length, size_t grain)
{
    size_t first = (grain - address - 1) % BLOCK + 1;
    if (first >= length)
        first = (grain - address - 1) % MIN(2 * grain, BLOCK) + 1;
    if (first >= length)
        return 0;
    return first + BLOCK * (draw % ((length - first + BLOCK - 1) / BLOCK));
}

static void write_part(const struct packet *packet, size_t from, size_t to)
{
    buffer_write(packet->placement.buffer, packet->offset + from, packet->bytes + from, to - from,
                 packet->operation->context.call);
    sim_wake(packet->link->to->object.site.rank);
}

static void place_rest(struct sim_timer *timer)
{
    struct packet *packet = packet_of_timer(timer);
    const struct operation *operation = packet->operation;
    const struct endpoint *owner = packet->link->to;
    /* The buffer may have gone back to its owner in between. */
    bool lent = operation->kind == FAULT_CALL_READ ? !operation->done : !operation->refused;
    if (owner->alive && lent && buffer_registered(packet->placement.buffer))
        write_part(packet, 0, packet->placement.rest);
    else
        packet->failure = &interrupted;
    packet->placement.landed(packet);
}

void place(struct packet *packet, const struct buffer *buffer, void (*landed)(struct packet *))
{
    const struct operation *operation = packet->operation;
    size_t room = buffer->length > packet->offset ? buffer->length - packet->offset : 0;
    size_t length = MIN(packet->length, room), cut = 0;
    size_t grain = grain_of(operation);
    packet->placement.buffer = buffer;
    packet->placement.landed = landed;

    const struct fault *tear =
        length ? fault_hit(FAULT_TEAR, packet->link->to->object.site, operation->kind) : NULL;
    if (tear)
        cut = choose_cut(fault_random(tear, UINT32_MAX),
                         (uintptr_t)buffer->segments[0].base + packet->offset, length, grain);
    write_part(packet, cut, length);
    /* With a cut or without: time must not depend on where the heap put a buffer. */
    packet->placement.torn = tear;
    if (!tear) {
        landed(packet);
        return;
    }
    /* Without the promise, bytes may also be written twice. */
    packet->placement.rest = grain == BLOCK ? cut : length;
    sim_timer_start(&packet->timer, tear->amount, place_rest);
}
