#include "traces/collective/kernel.h"

#include <sys/param.h>

static double ns_a_byte(double gbps)
{
    return gbps > 0 ? 8 / gbps : 0;
}

struct gpu_costs gpu_costs_of(const struct platform *platform)
{
    double step_ns = 1000 * platform->kernel_step_us;
    return (struct gpu_costs){
        .launch_ns = 1000 * platform->kernel_launch_us,
        .host_launch_ns = 1000 * platform->host_launch_us,
        .step_ns = {step_ns, step_ns + 1000 * platform->kernel_ll128_us,
                    step_ns + 1000 * platform->kernel_simple_us},
        .nvlink_ns = 1000 * platform->intra_latency_us,
        .flush_ns = 1000 * platform->kernel_fence_us,
        .copy_ns_a_byte = ns_a_byte(platform->kernel_copy_gbps),
        .nvlink_ns_a_byte = ns_a_byte(platform->intra_gbps),
        .ll_word_ns = 1000 * platform->kernel_ll_us,
        .streams = *platform->gpu,
        .proxy_ns = 1000 * platform->proxy_us,
        .proxy_ll_ns_a_byte = ns_a_byte(platform->proxy_ll_gbps),
        .proxy_p2p_ns_a_byte = ns_a_byte(platform->proxy_p2p_gbps),
    };
}

double task_nvlink_load(const struct task *task, const struct job *job, int rank)
{
    int count = 0;
    for (int i = 0; i < task->output_count; i++)
        count += job->ranks[task->outputs[i]].node == job->ranks[rank].node;
    return (double)count * task->nvlinks;
}

double kernel_copy_ns(const struct gpu_costs *costs, const struct task *task, struct step step,
                      double nvlink_load, bool from_network)
{
    double copy = costs->copy_ns_a_byte * task->copies;
    double ns = step.message * MAX(copy, nvlink_load * costs->nvlink_ns_a_byte);
    if (!from_network || task->protocol != PROTOCOL_LL)
        return ns;
    return MAX(ns, costs->ll_word_ns * divide_up(step.payload, (uint64_t)8 * task->threads));
}

/* LL's buffers are in the host's memory, and the proxy reads every flag before it sends. */
double proxy_send_ns(const struct gpu_costs *costs, enum route route, enum protocol protocol,
                     uint32_t bytes)
{
    if (route != ROUTE_CHANNEL)
        return costs->proxy_ns + bytes * costs->proxy_p2p_ns_a_byte;
    return costs->proxy_ns + (protocol == PROTOCOL_LL ? bytes * costs->proxy_ll_ns_a_byte : 0);
}
