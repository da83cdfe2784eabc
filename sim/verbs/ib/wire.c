/* How packets find their queue pair. */
#include "sim/engine/map.h"
#include "sim/verbs/ib/packet.h"

#include <stdlib.h>

enum {
    FIRST_NUMBER = 0x100,
    FIRST_HIGH_NUMBER = 0xe00000
};

static struct map by_number, counts;

static uint64_t key_of(const struct sim_nic *nic, uint32_t number)
{
    return (uint64_t)nic->id << 32 | number;
}

/* Each NIC counts for itself, so those of one host give the same numbers, as real ones do. */
void ib_give_number(struct ib_qp *qp)
{
    const struct ib_device *device = qp->object.context->device;
    const struct sim_nic *nic = device->end.nic;
    uintptr_t count = (uintptr_t)map_get(&counts, nic->id);
    map_put(&counts, nic->id, (void *)(count + 1));
    qp->ibv.qp_num = (ib_is_odd(device, ODD_HIGH_NUMBERS) ? FIRST_HIGH_NUMBER : FIRST_NUMBER) +
                     nic->host % 64 * 0x1000 + count;
    map_put(&by_number, key_of(nic, qp->ibv.qp_num), qp);
}

static bool fits_port(const struct ib_packet *packet, const struct ib_qp *qp)
{
    enum ibv_mtu most = port_mtu(qp->object.context->device);
    return packet->mtu <= most || packet->nic.length <= 128U << most;
}

static void arrived(struct nic_packet *nic)
{
    struct ib_packet *packet = SIM_CONTAINER(nic, struct ib_packet, nic);
    struct ib_qp *qp = map_get(&by_number, key_of(nic->path->to.nic, packet->number));
    if (!qp || qp->attr.qp_state < IBV_QPS_RTR || qp->attr.qp_state == IBV_QPS_ERR ||
        qp->ibv.qp_type != packet->from->ibv.qp_type || !fits_port(packet, qp) ||
        !fits_port(packet, packet->from)) {
        free(packet);
        return;
    }
    packet->to = qp;
    packet->life = qp->life;
    if (packet->kind == PACKET_REQUEST)
        responder_hear(packet);
    else
        requester_hear(packet);
}

/* Only the requester's timer tells of a loss. */
static void lost(struct nic_packet *nic, bool silently)
{
    (void)silently;
    free(SIM_CONTAINER(nic, struct ib_packet, nic));
}

void ib_route(struct ib_qp *qp, const struct sim_nic *nic)
{
    static const struct nic_protocol protocol = {arrived, lost};
    struct nic_end own = qp->object.context->device->end;
    qp->has_route = nic;
    qp->path = (struct nic_path){&protocol, own, own, qp->path.last_due};
    if (!nic)
        return;
    const struct ib_qp *peer = map_get(&by_number, key_of(nic, qp->attr.dest_qp_num));
    int rank = peer ? ib_rank_of(peer) : nic->host * sim_config()->ranks_per_host;
    qp->path.to = (struct nic_end){nic, {rank, faults_rail_of(nic->index)}};
}

struct ib_packet *ib_packet_new(struct ib_qp *from, enum ib_packet_kind kind, uint32_t psn,
                                size_t length, const struct nic_work *work)
{
    struct ib_packet *packet = sim_resize(NULL, sizeof *packet + length);
    *packet = (struct ib_packet){{&from->path, &packet->work, .ordered = true,
                                  .acknowledges = kind > PACKET_ANSWER, .carries_data = length,
                                  .bytes = packet->bytes, .length = length},
                                 *work,
                                 kind,
                                 from,
                                 .life = from->life,
                                 .number = from->has_route ? from->attr.dest_qp_num : 0,
                                 .psn = psn,
                                 .mtu = from->attr.path_mtu};
    return packet;
}
