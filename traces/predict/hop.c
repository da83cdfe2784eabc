#include "traces/predict/hop.h"

#include <sys/param.h>

enum {
    HEADER_BYTES = 128,
    POLL_NS = 150,
    POLLS_A_MESSAGE = 3, /* that find nothing, among an exchange's many connections */
};

void usage_add(struct usage *usage, const struct usage *more, double times)
{
    for (enum time_limit limit = 0; limit < LIMITS; limit++)
        usage->ns[limit] += times * more->ns[limit];
}

double usage_ns(const struct usage *usage)
{
    double most = 0;
    for (enum time_limit limit = 0; limit < LIMITS; limit++)
        most = MAX(most, usage->ns[limit]);
    return most;
}

struct transit {
    bool eager;
    double flight_ns; /* from the post until the receiver knows */
    double nic_ns;    /* of one device */
    double cpu_ns;
};

/* A short message goes at once, on credit; a long one waits for the advert of its receive, and is
 * done when its arrival has been confirmed. */
static struct transit transit_of(const struct speeds *speeds, int rails, uint32_t bytes)
{
    const struct platform *platform = speeds->platform;
    const struct manners *manners = &speeds->manners;
    bool eager = bytes <= manners->eager_bytes;
    int stripes = MIN(MAX((int)(bytes / manners->least_stripe), 1), rails);
    double stripe = (double)bytes / stripes + HEADER_BYTES,
           piece = MIN(stripe, manners->piece_bytes);
    double gap_ns = 1000 * platform->message_gap_us, post_ns = 1000 * platform->message_overhead_us;
    double piece_ns = gap_ns + 8 * piece / platform->nic_gbps,
           serial_ns = piece_ns * stripe / piece;
    double lag_ns =
        platform->stream_gbps > 0 ? MAX(8 * piece / platform->stream_gbps - piece_ns, 0) : 0;
    double control_ns = eager ? 0 : gap_ns + 8.0 * HEADER_BYTES / platform->nic_gbps;
    double latency_ns = 1000 * platform->latency_us + POLL_NS;
    int posts = manners->announces && !eager ? 2 * stripes : stripes;
    int trips = bytes / stripes > manners->rendezvous_above ? 3 : 1;
    return (struct transit){
        .eager = eager,
        .flight_ns = posts * post_ns + serial_ns + lag_ns + trips * latency_ns,
        .nic_ns = eager ? serial_ns : (stripes * serial_ns + control_ns) / rails,
        .cpu_ns = post_ns * (eager ? 1 : posts + 2),
    };
}

static void cross_network(struct hop *hop, const struct traffic *traffic, const struct task *task,
                          const struct speeds *speeds, uint32_t bytes)
{
    const struct platform *platform = speeds->platform;
    const struct load *load = &traffic->load;
    struct transit transit = transit_of(speeds, traffic->site->rails, bytes);
    double switch_ns =
        1000 * platform->hop_latency_us * load->extra_hops / MAX(load->network_hops, 1);
    double flight_ns = transit.flight_ns + switch_ns;
    double reply_ns = transit_of(speeds, 1, 0).flight_ns + switch_ns;
    double proxy_ns = proxy_send_ns(&speeds->gpu, task->route, task->protocol, bytes);
    double flush_ns = bytes && task->protocol == PROTOCOL_SIMPLE ? speeds->gpu.flush_ns : 0;
    bool advertised = task->route == ROUTE_EXCHANGE && traffic->site->exchanges_advertise;
    double advert_ns = advertised && transit.eager ? 1000 * platform->message_overhead_us : 0;
    double polls_ns = task->route == ROUTE_EXCHANGE
                          ? POLLS_A_MESSAGE * (CALL_NS + NIC_POLL_NS * traffic->site->rails)
                          : 0;
    double parts = MAX(traffic->parts, 1), *busy = hop->round.ns;

    hop->network_ns = proxy_ns + flight_ns + flush_ns;
    hop->wait_ns = transit.eager ? 0 : reply_ns;
    hop->drain_ns = proxy_ns + (transit.eager ? 0 : flight_ns + reply_ns);
    double send_slot_ns = hop->sync_ns + hop->sending_ns + hop->drain_ns;
    double receive_slot_ns =
        (hop->wait_ns ? reply_ns + flight_ns : 0) + flush_ns + hop->sync_ns + hop->landing_ns;
    busy[LIMIT_LATENCY] =
        MAX(busy[LIMIT_LATENCY], MAX(send_slot_ns, receive_slot_ns) / task->depth);
    busy[LIMIT_KERNEL] = MAX(busy[LIMIT_KERNEL], MAX(flush_ns, hop->sync_ns + hop->landing_ns));
    busy[LIMIT_PROXY] = parts * load->proxy * MAX(proxy_ns, transit.cpu_ns + advert_ns + polls_ns);
    busy[LIMIT_NIC] = parts * load->device * transit.nic_ns;
    for (int tier = 0; tier < TIERS; tier++)
        busy[LIMIT_LEAF_UPLINKS + tier] =
            parts * load->uplinks[tier] * 8 * (bytes + HEADER_BYTES) / platform->nic_gbps;
    hop->own_ns = MAX(MAX(hop->own_ns, busy[LIMIT_KERNEL]), MAX(proxy_ns, transit.nic_ns));
    hop->shared_ns = MAX(proxy_ns, transit.nic_ns);
}

struct hop hop_of(const struct traffic *traffic, const struct task *task,
                  const struct speeds *speeds, uint64_t payload)
{
    const struct gpu_costs *gpu = &speeds->gpu;
    bool local_only = !traffic->load.proxy || task == &traffic->local_task;
    bool local = local_only || (task->route == ROUTE_CHANNEL && traffic->nvlink_load > 0);
    struct step step = {.payload = payload, .message = message_bytes(task->protocol, payload)};
    double nvlink_load = local ? traffic->nvlink_load : 0;
    struct hop hop = {
        .sync_ns = gpu->step_ns[task->protocol],
        .copy_ns = kernel_copy_ns(gpu, task, step, nvlink_load, false),
        .sending_ns = kernel_copy_ns(gpu, task, step, 0, false),
        .landing_ns = kernel_copy_ns(gpu, task, step, nvlink_load, true),
    };
    hop.own_ns = hop.sync_ns + hop.copy_ns;
    hop.round.ns[hop.copy_ns > hop.sending_ns ? LIMIT_NVLINK : LIMIT_KERNEL] = hop.own_ns;
    if (local)
        hop.round.ns[LIMIT_LATENCY] = (2 * hop.own_ns + gpu->nvlink_ns) / task->depth;
    if (!local_only)
        cross_network(&hop, traffic, task, speeds, step.message);
    return hop;
}
