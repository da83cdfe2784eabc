#include "traces/predict/limit.h"

#define NUDGE 1.05

const char *limit_name(enum time_limit limit)
{
    static const char *const names[LIMITS] = {"latency", "kernel",       "nvlink",     "proxy",
                                              "nic",     "leaf-uplinks", "pod-uplinks"};
    return names[limit];
}

/* The NIC stands for every link of the network. */
static double slowed_ns(const struct traffic *traffic, struct platform platform,
                        struct timing timing, enum time_limit limit, double factor)
{
    if (limit == LIMIT_LATENCY) {
        platform.latency_us *= factor;
        platform.hop_latency_us *= factor;
        platform.intra_latency_us *= factor;
        platform.host_launch_us *= factor;
        platform.kernel_launch_us *= factor;
        platform.kernel_step_us *= factor;
        platform.kernel_ll128_us *= factor;
        platform.kernel_simple_us *= factor;
        platform.kernel_fence_us *= factor;
    } else if (limit == LIMIT_KERNEL) {
        platform.kernel_copy_gbps /= factor;
        platform.kernel_ll_us *= factor;
    } else if (limit == LIMIT_NVLINK) {
        platform.intra_gbps /= factor;
    } else if (limit == LIMIT_PROXY) {
        platform.proxy_us *= factor;
        platform.message_overhead_us *= factor;
        platform.proxy_ll_gbps /= factor;
        platform.proxy_p2p_gbps /= factor;
    } else {
        platform.nic_gbps /= factor;
        platform.stream_gbps /= factor;
        platform.message_gap_us *= factor;
    }
    struct speeds speeds = speeds_of(&platform);
    return formula_estimate(traffic, &speeds, timing).ns;
}

static enum time_limit tightest_link(const struct traffic *traffic)
{
    enum time_limit tightest = LIMIT_NIC;
    double most = NUDGE * traffic->load.device / traffic->site->rails;
    for (int tier = 0; tier < TIERS; tier++)
        if (traffic->load.uplinks[tier] > most) {
            most = traffic->load.uplinks[tier];
            tightest = LIMIT_LEAF_UPLINKS + tier;
        }
    return tightest;
}

enum time_limit limit_of(const struct traffic *traffic, const struct platform *platform,
                         struct timing timing)
{
    enum time_limit found = LIMIT_LATENCY;
    double most_ns = 0;
    for (enum time_limit limit = 0; limit <= LIMIT_NIC; limit++) {
        double ns = slowed_ns(traffic, *platform, timing, limit, NUDGE) -
                    slowed_ns(traffic, *platform, timing, limit, 1 / NUDGE);
        if (ns > most_ns) {
            most_ns = ns;
            found = limit;
        }
    }
    return found == LIMIT_NIC ? tightest_link(traffic) : found;
}
