#include "cli/cli.h"
#include "common/output.h"
#include "common/units.h"
#include "traces/collective/tuning.h"
#include "traces/nccl/ask.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static const char *library, *plugin, *log_path;
static uint64_t nodes = 2, ranks_per_node, least_bytes = 8, most_bytes = 16 * GIB;
static struct cli_list op_names;

static const enum trace_op ops[] = {TRACE_ALL_REDUCE, TRACE_ALL_GATHER, TRACE_REDUCE_SCATTER,
                                    TRACE_BROADCAST, TRACE_REDUCE};

static const struct cli_option options[] = {
    {"nccl", "libnccl.so.2", "the release to ask", .text = &library},
    {"plugin", "PLUGIN.so", "its net plugin (NCCL_NET_PLUGIN, or else its own transports)",
     .text = &plugin},
    {"nodes", "N", "so many hosts (2)", .count = &nodes, .min = 1, .max = NCCL_MOST_RANKS},
    {"ranks-per-node", "N", "on the first N GPUs of each (all)", .count = &ranks_per_node, .min = 1,
     .max = PLATFORM_MAX_GPUS},
    {"op", "all_reduce|all_gather|reduce_scatter|broadcast|reduce",
     "only this operation; may be repeated", .list = &op_names},
    {"bytes", "SIZE", "the first size (8)", .bytes = &least_bytes, .min = 1, .max = 1024 * GIB},
    {"max-bytes", "SIZE", "double it up to this (16G)", .bytes = &most_bytes, .min = 1,
     .max = 1024 * GIB},
    {"log", "FILE", "keep NCCL's own log of the first host", .output = &log_path},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard plan --nccl libnccl.so.2 --platform p5 --nodes 4 --plugin libnccl-net-railyard.so",
     "32 H100s on EFA"},
    {"NCCL_PROTO=^LL128 railyard plan --nccl libnccl.so.2 --platform ib",
     "what a setting changes, on NCCL's own InfiniBand transport"},
    {0},
};

static bool is_wanted(enum trace_op op)
{
    for (size_t i = 0; i < op_names.count; i++)
        if (!strcmp(op_names.items[i], trace_op_name(op)))
            return true;
    return !op_names.count;
}

static void list_sizes(struct nccl_question *question)
{
    uint64_t ranks = (uint64_t)question->nodes * question->ranks_per_node;
    for (size_t i = 0; i < COUNT_OF(ops); i++)
        for (uint64_t bytes = least_bytes;
             is_wanted(ops[i]) && bytes <= MAX(most_bytes, least_bytes); bytes *= 2)
            if (!op_is_split_by_member(ops[i]) || bytes >= ranks * sizeof(float))
                *PUSH(question->choices, question->count) = (struct nccl_choice){ops[i], bytes};
}

static struct error gpu_direct_reason(const struct nccl_setup *setup, const struct nccl_gpu *gpu)
{
    struct error why;
    const char *level = getenv("NCCL_NET_GDR_LEVEL");
    if (!gpu->connected)
        error_set(&why, "%s", nodes > 1 ? "other GPUs carry its traffic" : "one host needs no NIC");
    else if (!gpu->via_host)
        error_set(&why, "the network takes GPU memory, and the NIC is near enough");
    else if (setup->nics_lack_gpu_memory || !strcmp(setup->network, "Socket"))
        error_set(&why, "the network %s does not take GPU memory", setup->network);
    else if (gpu->sends_directly)
        error_set(&why, "it also uses a NIC that is too far");
    else if (gpu->receives_directly)
        error_set(&why, "only for receiving: see NCCL_NET_GDR_READ");
    else if (level)
        error_set(&why, "the NIC is further than NCCL_NET_GDR_LEVEL=%.20s allows", level);
    else
        error_set(&why, "NCCL sees no PCI switch that joins the GPU and the NIC");
    return why;
}

static json_t *print_gpu(FILE *out, const struct nccl_setup *setup, int index)
{
    const struct nccl_gpu *gpu = &setup->gpus[index];
    bool direct = gpu->connected && !gpu->via_host;
    struct error why = gpu_direct_reason(setup, gpu), names = {""};
    json_t *nics = json_array();
    for (int nic = 0; nic < PLATFORM_MAX_NICS; nic++)
        if (gpu->nics >> nic & 1) {
            json_array_append_new(nics, json_pack("{s:i, s:o}", "device", nic, "name",
                                                  cli_json_text(setup->nic_names[nic])));
            error_set(&names, "%s%s%s", names.text, *names.text ? "," : "", setup->nic_names[nic]);
        }
    if (nodes > 1)
        fprintf(out, "  %3d  %-22s %-4s %6.0f  %s: %s%s\n", index, names.text, gpu->path, gpu->gbps,
                direct           ? "yes"
                : gpu->connected ? "no"
                                 : "-",
                why.text, gpu->relayed ? "; also sends through another GPU (PXN)" : "");
    return json_pack("{s:i, s:o, s:s, s:f, s:b, s:o, s:b}", "gpu", index, "nics", nics, "path",
                     gpu->path, "net_gbps", gpu->gbps, "gpu_direct", direct, "why",
                     cli_json_text(why.text), "pxn", gpu->relayed);
}

static bool is_same(const struct nccl_choice *a, const struct nccl_choice *b)
{
    return a->op == b->op && a->algorithm == b->algorithm && a->protocol == b->protocol;
}

/* A line for each stretch of sizes with one algorithm and protocol. */
static json_t *print_choices(FILE *out, const struct nccl_question *question)
{
    json_t *list = json_array();
    const struct nccl_choice *first = question->choices, *end = first + question->count;
    fprintf(out, "\n  %-14s %9s %9s  %-14s %-8s %s\n", "operation", "from", "to", "algorithm",
            "protocol", "channels");
    for (const struct nccl_choice *choice = first; choice < end; choice++) {
        json_array_append_new(
            list,
            json_pack("{s:s, s:I, s:s?, s:s?, s:i, s:o}", "op", trace_op_name(choice->op), "bytes",
                      (json_int_t)choice->bytes, "algorithm", choice->algorithm, "protocol",
                      choice->protocol, "channels", choice->channels, "nccl_estimate_us",
                      choice->estimate_us > 0 ? json_real(choice->estimate_us) : json_null()));
        if (choice + 1 < end && is_same(choice, choice + 1))
            continue;
        fprintf(out, "  %-14s %9s %9s  %-14s %-8s %d", trace_op_name(choice->op),
                size_text(first->bytes).text, size_text(choice->bytes).text,
                choice->algorithm ?: "not logged", choice->protocol ?: "", first->channels);
        fprintf(out, first->channels == choice->channels ? "\n" : " to %d\n", choice->channels);
        first = choice + 1;
    }
    return list;
}

static json_t *print_variables(FILE *out, const char *text)
{
    json_t *variables = json_object();
    for (const char *line = text, *end; (end = strchr(line, '\n')); line = end + 1) {
        struct error name, value;
        int length = (int)strcspn(line, "=");
        error_set(&name, "%.*s", length, line);
        error_set(&value, "%.*s", (int)(end - line) - length - 1, line + length + 1);
        fprintf(out, "%s  %s=%s\n",
                line == text ? "\nSet during start-up, by the plugin or from nccl.conf:\n" : "",
                name.text, value.text);
        json_object_set_new(variables, name.text, cli_json_text(value.text));
    }
    return variables;
}

/* Each once, though every rank may have said it. */
static json_t *print_warnings(FILE *out, const char *log)
{
    static const char label[] = " NCCL WARN ";
    json_t *warnings = json_array();
    for (const char *at = log; (at = strstr(at, label)); at++) {
        size_t length = strcspn(at, "\n");
        struct error text;
        error_set(&text, "%.*s", (int)(length - strlen(label)), at + strlen(label));
        if (memmem(log, at - log, at, length))
            continue;
        fprintf(out, "Warning: %s\n", text.text);
        json_array_append_new(warnings, cli_json_text(text.text));
    }
    return warnings;
}

static json_t *print_report(FILE *out, const struct platform *platform,
                            const struct nccl_question *question, const struct nccl_answer *answer)
{
    const struct nccl_setup *setup = &answer->setup;
    char release[32];
    snprintf(release, sizeof release, "%d.%d.%d", answer->version / 10000,
             answer->version / 100 % 100, answer->version % 100);
    fprintf(out, "NCCL %s on %d simulated host%s of %s with %d ranks each, over the network %s\n",
            release, question->nodes, nodes > 1 ? "s" : "", platform->name,
            question->ranks_per_node, setup->network);
    fprintf(out,
            "%d channels, %d for NVLS, and %d for sends and receives (%d a peer). Its rings carry "
            "%.0f Gbit/s\n",
            setup->channels, setup->nvls_channels, setup->p2p_channels,
            setup->p2p_channels_per_peer, setup->ring_gbps);
    if (nodes > 1)
        fprintf(out, "\n  %3s  %-22s %-4s %6s  %s\n", "GPU", "NICs", "path", "Gbit/s", "GPUDirect");
    json_t *gpus = json_array();
    double net_gbps = INFINITY;
    for (int i = 0; i < setup->gpu_count; i++) {
        json_array_append_new(gpus, print_gpu(out, setup, i));
        net_gbps = MIN(net_gbps, setup->gpus[i].gbps);
    }
    json_t *report =
        json_pack("{s:s, s:o, s:i, s:i, s:o, s:b, s:f, s:f, s:i, s:i, s:i, s:i, s:o}", "nccl",
                  release, "platform", cli_json_text(platform->name), "nodes", question->nodes,
                  "ranks", question->nodes * question->ranks_per_node, "network",
                  cli_json_text(setup->network), "gpu_direct", nccl_setup_is_direct(setup),
                  "net_gbps", net_gbps, "ring_gbps", setup->ring_gbps, "channels", setup->channels,
                  "nvls_channels", setup->nvls_channels, "p2p_channels", setup->p2p_channels,
                  "p2p_channels_per_peer", setup->p2p_channels_per_peer, "gpus", gpus);
    json_object_set_new(report, "choices", print_choices(out, question));
    json_object_set_new(report, "variables", print_variables(out, answer->variables));
    json_object_set_new(report, "warnings", print_warnings(out, answer->log));
    return report;
}

static void write_log(FILE *out, const void *log)
{
    fputs(log, out);
}

static int conclude(const struct cli_call *call, const struct platform *platform,
                    const struct nccl_question *question, const struct nccl_answer *answer)
{
    struct error error;
    json_t *report = print_report(call->out, platform, question, answer);
    return cli_finish(call, report,
                      nccl_took_plugin(question, answer, &error) ? CLI_OK
                                                                 : cli_failed("%s", error.text));
}

static int run(const struct cli_call *call)
{
    struct error error;
    struct platform platform;
    if (!library)
        return cli_bad_input("give --nccl: the path of a libnccl.so.2");
    if (!platform_load(&platform, call->world.platform ?: WORLD_DEFAULT_PLATFORM, error.text,
                       sizeof error.text))
        return cli_bad_input("%s", error.text);
    struct nccl_question question = {library, plugin, (int)nodes,
                                     (int)ranks_per_node ?: platform.gpus};
    struct nccl_answer answer;
    list_sizes(&question);
    enum nccl_result result = nccl_ask(&call->world, &question, &answer, &error);
    int status = result == NCCL_ANSWERED ? conclude(call, &platform, &question, &answer)
                 : result == NCCL_FAILED ? cli_failed("%s", error.text)
                                         : cli_bad_input("%s", error.text);
    if (answer.log)
        status = cli_write_report(log_path, write_log, answer.log, status);
    free(answer.log);
    free(question.choices);
    return status;
}

CLI_COMMAND(.name = "plan", .summary = "Show what an NCCL would choose on other machines",
            .description =
                "Starts that release of NCCL, as it is, on the platform's simulated GPUs and NICs. "
                "It shows each GPU's NICs, whether it has GPUDirect and why, the channels, and the "
                "algorithm and protocol for each size.\n"
                "NCCL reads its variables, topology file and tuner plugin as it would in a job. No "
                "kernel runs, so there are no times: predict gives those.",
            .options = options, .examples = examples,
            .shared = CLI_PROVIDER | CLI_PLATFORM | CLI_LIBFABRIC | CLI_VERBOSE | CLI_DEBUG |
                      CLI_JSON,
            .default_world = WORLD_SIM, .run = run);
