/* The order in which a packet's bytes appear in memory. */
#include "sim/provider/wire.h"

#include <sys/param.h>

enum {
    BLOCK = 128
};

static const struct failure interrupted = {FI_EINVAL, "its buffer went away as it was landing"};

/* The options are the initiator's: they shape the packets that it sends. */
static bool lands_by_block(const struct operation *operation)
{
    const struct endpoint *initiator = operation->link->from;
    return operation->kind == FAULT_CALL_SEND ? initiator->sends_by_block
                                              : initiator->writes_by_block;
}

/* Where the part that lands first begins; 0 if there is no such place. Without the 128-byte promise
 * it is between the data and the flag of one of NCCL's LL lines, and ahead of LL128's flag. */
static size_t choose_cut(const struct fault *tear, uintptr_t address, size_t length, bool by_block)
{
    size_t first = ((by_block ? 0 : 4) - address) % BLOCK;
    if (first >= length && !by_block)
        first = (4 - address) % 8;
    if (!first)
        first = BLOCK;
    if (first >= length)
        return 0;
    return first + BLOCK * fault_random(tear, (length - first + BLOCK - 1) / BLOCK);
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
    bool by_block = lands_by_block(operation);
    packet->placement.buffer = buffer;
    packet->placement.landed = landed;

    const struct fault *tear =
        length ? fault_hit(FAULT_TEAR, packet->link->to->object.site, operation->kind) : NULL;
    if (tear)
        cut = choose_cut(tear, (uintptr_t)buffer->segments[0].base + packet->offset, length,
                         by_block);
    write_part(packet, cut, length);
    if (!cut) {
        landed(packet);
        return;
    }
    /* Without the promise, bytes may also be written twice. */
    packet->placement.rest = by_block ? cut : length;
    sim_timer_start(&packet->timer, tear->amount, place_rest);
}
