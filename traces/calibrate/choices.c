#include "traces/calibrate/choices.h"

#include "common/terminal.h"
#include "common/units.h"
#include "traces/calibrate/fit.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

enum {
    PASSES = 2
};

enum nccl_unknown {
    RELEASE,
    NICS,
    LL128,
    CPU,
    PLUGIN,
    PROTOCOL,
    ALGORITHM,
    NVLS,
    CHANNELS,
    NIC_RATE,
    SETTINGS
};

/* Option 0 is the platform as given. Another must lower the cost by this factor to be believed. */
static const struct {
    int options;
    double handicap;
} settings[SETTINGS] = {
    [RELEASE] = {4, 1.01},  [NICS] = {3, 1.05},     [LL128] = {2, 1.01},    [CPU] = {2, 1.01},
    [PLUGIN] = {4, 1.1},    [PROTOCOL] = {2, 1.1},  [ALGORITHM] = {3, 1.2}, [NVLS] = {2, 1.05},
    [CHANNELS] = {3, 1.15}, [NIC_RATE] = {2, 0.95},
};

/* aws-ofi-nccl on EFA reports a long latency, and from p5 on enlarges NCCL's buffers. */
static void as_with_aws_ofi_nccl(struct platform *platform, int option)
{
    static const double latencies_us[] = {75, 35, 150};
    platform->nccl_latency_us = latencies_us[option - 1];
    if (nccl_settings_of(platform).gpu < GPU_HOPPER || platform->nccl_buffer_kib)
        return;
    platform->nccl_buffer_kib = 8192;
    platform->nccl_p2p_chunk_kib = platform->nccl_nvls_chunk_kib = 512;
}

static int usual_channels(const struct calibration *calibration, const struct platform *platform)
{
    const struct calibration_point *point = &calibration->points[calibration->point_count - 1];
    struct site *site = site_open(point->job, point->shape->comm, 0, platform, NULL);
    int channels = site->graph.channels;
    site_close(site);
    return channels;
}

/* The nearest platform may have had quite another NIC, by whose rate NCCL would choose. */
static bool correct_nic_rate(struct platform *platform)
{
    static const double rates[] = {10, 25, 50, 100, 200, 400, 800};
    double reached = platform->nic_gbps / platform->nccl_nic_gbps;
    size_t i = 0;
    while (i + 1 < COUNT_OF(rates) && 1.1 * rates[i] < platform->nic_gbps)
        i++;
    platform->nccl_nic_gbps = rates[i];
    return reached < 0.52 || reached > 1.3;
}

/* False if the platform has been given that setting, or cannot have it. */
static bool apply(const struct calibration *calibration, struct platform *platform,
                  enum nccl_unknown setting, int option)
{
    static const int releases[] = {22105, 21805, 20804};
    static const int firsts[GPU_KINDS] = {[GPU_HOPPER] = 21600, [GPU_BLACKWELL] = 22500};
    const struct platform *given = &calibration->platform;
    switch (setting) {
    case RELEASE:
        platform->nccl_version = releases[option - 1];
        return !given->nccl_version &&
               platform->nccl_version >= firsts[nccl_settings_of(given).gpu];
    case NICS: /* twice as many, at the same rate or at half */
        platform->nics *= 2;
        platform->nccl_nic_gbps /= option;
        return calibration->guessed && given->gpus % platform->nics == 0;
    case LL128:
        platform->nccl_ll128 = false;
        return given->nccl_ll128;
    case CPU:
        snprintf(platform->cpu, sizeof platform->cpu, strcmp(given->cpu, "amd") ? "amd" : "intel");
        return true;
    case PLUGIN:
        as_with_aws_ofi_nccl(platform, option);
        return !given->nccl_latency_us;
    case PROTOCOL:
        snprintf(platform->nccl_protocol, sizeof platform->nccl_protocol, "Simple");
        return !*given->nccl_protocol;
    case ALGORITHM:
        snprintf(platform->nccl_algorithm, sizeof platform->nccl_algorithm,
                 option == 1 ? "ring" : "tree");
        return !*given->nccl_algorithm;
    case NVLS:
        platform->nccl_nvls = false;
        return given->nccl_nvls;
    case NIC_RATE:
        return correct_nic_rate(platform);
    default:
        platform->nccl_channels = usual_channels(calibration, platform) * (option == 1 ? 4 : 1) / 2;
        return !given->nccl_channels && platform->nccl_channels <= JOB_MAX_CHANNELS;
    }
}

struct choice_search {
    const struct calibration *calibration;
    struct table tried; /* of the least handicap with which each traffic was fitted */
    int options[SETTINGS];
    struct platform best;
    double cost;
};

static void try_options(struct choice_search *search, const int *options)
{
    const struct platform *given = &search->calibration->platform;
    struct platform platform = *given;
    double handicap = 1;
    for (int i = 0; i < FIT_FIGURES; i++)
        *figure_in(&platform, i) = figure_value(&search->best, i);
    for (enum nccl_unknown setting = 0; setting < SETTINGS; setting++) {
        if (options[setting] && !apply(search->calibration, &platform, setting, options[setting]))
            return;
        handicap *= options[setting] ? settings[setting].handicap : 1;
    }
    struct fit fit;
    fit_open(&fit, search->calibration, &platform);
    double *least = table_get(&search->tried, KEY(fit_fingerprint(&fit)), NULL);
    if (!*least || handicap < *least) {
        *least = handicap;
        struct platform base = *given;
        base.nic_gbps /= MAX(options[NICS], 1);
        double cost = handicap * fit_solve(&fit, &base, &platform, !isfinite(search->cost));
        if (cost < search->cost) {
            search->cost = cost;
            search->best = platform;
            memcpy(search->options, options, sizeof search->options);
        }
    }
    fit_close(&fit);
}

/* Changes one setting after another, for as long as that helps. */
static void descend(struct choice_search *search, int release)
{
    int options[SETTINGS] = {[RELEASE] = release};
    try_options(search, options);
    for (int round = 0; isfinite(search->cost) && round < PASSES * (SETTINGS - 1); round++) {
        enum nccl_unknown setting = RELEASE + 1 + round % (SETTINGS - 1);
        memcpy(options, search->options, sizeof options);
        for (options[setting] = 0; options[setting] < settings[setting].options; options[setting]++)
            try_options(search, options);
    }
}

/* A release moves every boundary between choices, and may look wrong until the other settings are
 * right. So each has a descent of its own. */
void choices_search(struct calibration *calibration)
{
    struct choice_search best = {.cost = INFINITY, .best = calibration->platform};
    for (int release = 0; release < settings[RELEASE].options; release++) {
        struct choice_search search = {calibration, TABLE_OF(double), .best = calibration->platform,
                                       .cost = INFINITY};
        progress_show(release, settings[RELEASE].options, "fitting");
        if (!release || !calibration->platform.nccl_version)
            descend(&search, release);
        table_free(&search.tried);
        best = search.cost < best.cost ? search : best;
    }
    progress_clear();
    struct fit fit;
    fit_open(&fit, calibration, &best.best);
    fit_refine(&fit, &calibration->platform, &best.best);
    fit_close(&fit);
    calibration->platform = best.best;
}
