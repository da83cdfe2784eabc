/* The order in which a packet's bytes appear in memory. */
#include "sim/nic/packet.h"

#include <sys/param.h>

/* Where the part that lands first begins; 0 if there is no such place. It is one grain into a
 * block, which parts the flag of NCCL's LL or LL128 line from its data wherever the grain allows.
 */
static size_t choose_cut(uint64_t draw, uintptr_t address, size_t length, size_t grain)
{
    size_t first = (grain - address - 1) % GRAIN_BLOCK + 1;
    if (first >= length)
        first = (grain - address - 1) % MIN(2 * grain, GRAIN_BLOCK) + 1;
    if (first >= length)
        return 0;
    return first + GRAIN_BLOCK * (draw % ((length - first + GRAIN_BLOCK - 1) / GRAIN_BLOCK));
}

static void write_part(const struct nic_packet *packet, size_t from, size_t to)
{
    buffer_write(packet->placement.buffer, packet->offset + from, packet->bytes + from, to - from);
    sim_wake(packet->path->to.site.rank);
}

static void place_rest(struct sim_timer *timer)
{
    struct nic_packet *packet = SIM_CONTAINER(timer, struct nic_packet, timer);
    const struct nic_landing *landing = packet->placement.landing;
    bool whole = landing->still_lent(packet) && buffer_registered(packet->placement.buffer);
    if (whole)
        write_part(packet, 0, packet->placement.rest);
    landing->landed(packet, whole);
}

void packet_place(struct nic_packet *packet, const struct nic_buffer *buffer, enum nic_grain grain,
                  const struct nic_landing *landing)
{
    size_t room = buffer->length > packet->offset ? buffer->length - packet->offset : 0;
    size_t length = MIN(packet->length, room), cut = 0;
    packet->placement.buffer = buffer;
    packet->placement.landing = landing;

    const struct fault *tear =
        length ? fault_hit(FAULT_TEAR, packet->path->to.site, packet->work->kind) : NULL;
    if (tear)
        cut = choose_cut(fault_random(tear, UINT32_MAX),
                         (uintptr_t)buffer->segments[0].base + packet->offset, length, grain);
    write_part(packet, cut, length);
    /* With a cut or without: time must not depend on where the heap put a buffer. */
    packet->placement.torn = tear;
    if (!tear) {
        landing->landed(packet, true);
        return;
    }
    /* Without the promise, bytes may also be written twice. */
    packet->placement.rest = grain == GRAIN_BLOCK ? cut : length;
    sim_timer_start(&packet->timer, tear->amount, place_rest);
}
