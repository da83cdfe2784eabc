/* Plays a rank's collectives in turn, and times them. */
#include "traces/replay/proxy.h"

#include <stdlib.h>
#include <sys/param.h>

#define MOST_REPEATED_BYTES 1e9

struct performance {
    struct proxy proxy;
    struct player *player;
    struct measurement *shapes;
};

static void entry_ended(struct proxy *proxy, size_t entry, uint64_t start_ns, uint64_t end_ns)
{
    struct performance *performance = (struct performance *)proxy;
    struct player *player = performance->player;
    if (!rank_is_simulated(player->rank))
        proxy->gpu.end_ns = end_ns = MAX(end_ns, rank_now_ns(player->rank));
    uint32_t shape = player->stage->job->operations[player->part->entries[entry].operation];
    performance->shapes[shape].total_ns += end_ns - start_ns;
    performance->shapes[shape].count++;
    if (player->stage->options->timeline)
        player_tell(player,
                    (struct player_report){PLAYED_ENTRY, entry, start_ns, end_ns - start_ns, 0, 0});
}

static int by_value(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

/* Of runs back to back: when the last ended, and when the CPU can launch the next. */
struct series {
    uint64_t end_ns, launch_ns;
};

static uint64_t run_again(struct proxy *proxy, size_t entry, struct series *series)
{
    uint64_t before_ns = series->end_ns;
    proxy_run_batch(proxy, entry, MAX(before_ns, series->launch_ns));
    series->launch_ns += (uint64_t)proxy->gpu.costs->host_launch_ns;
    series->end_ns = proxy->gpu.end_ns;
    return series->end_ns - before_ns;
}

static uint64_t median_time(struct proxy *proxy, size_t entry, int iterations,
                            struct series *series)
{
    uint64_t *times = store_zeroed(iterations, sizeof *times);
    for (int i = 0; i < iterations; i++)
        times[i] = run_again(proxy, entry, series);
    qsort(times, iterations, sizeof *times, by_value);
    uint64_t median_ns = times[iterations / 2];
    free(times);
    return median_ns;
}

int runs_to_play(const struct plan *plan, uint32_t shape)
{
    enum trace_op op = plan->job->shapes[shape].op;
    double affordable = MOST_REPEATED_BYTES / (plan_network_bytes(plan, shape) + 1);
    int runs = (int)MIN(runs_until_steady(op), MAX(affordable, 1));
    return MIN(runs, plan->job->iterations);
}

/* The mean of nccl-tests' runs. Those that are not played count as the later ones that are. */
static uint64_t mean_time(struct proxy *proxy, size_t entry, uint32_t shape, struct series *series)
{
    int runs = runs_to_play(proxy->gpu.plan, shape), iterations = proxy->gpu.plan->job->iterations;
    int early = runs / 2;
    double early_ns = 0, late_ns = 0;
    for (int i = 0; i < runs; i++)
        *(i < early ? &early_ns : &late_ns) += run_again(proxy, entry, series);
    return (early_ns + late_ns * (iterations - early) / (runs - early)) / iterations;
}

/* Each operation starts on all ranks at once, and its iterations follow back to back. */
static void play_benchmark(struct performance *performance)
{
    struct player *player = performance->player;
    struct proxy *proxy = &performance->proxy;
    const struct replay_options *options = player->stage->options;
    const struct job *job = player->stage->job;
    for (size_t operation = 0, next = 0; operation < job->operation_count; operation++) {
        uint32_t shape = job->operations[operation];
        size_t entry = next;
        next += job_takes_part(job, &job->shapes[shape], player->index);
        if (options->skipped && options->skipped[shape])
            continue;
        rank_barrier(player->rank);
        if (entry == next)
            continue;
        uint64_t now_ns = rank_now_ns(player->rank);
        struct series series = {now_ns, now_ns};
        uint64_t ns = options->as_measured
                          ? mean_time(proxy, entry, shape, &series)
                          : median_time(proxy, entry, options->iterations, &series);
        proxy_drain(proxy, series.end_ns);
        player_tell(player, (struct player_report){
                                .kind = PLAYED_SHAPE, .index = shape, .ns = ns, .count = 1});
    }
}

static uint64_t play_once(struct performance *performance, uint64_t origin_ns)
{
    struct player *player = performance->player;
    const struct job_rank *part = player->part;
    uint64_t clock_ns = origin_ns;
    for (size_t first = 0; first < part->entry_count; first += job_batch_length(part, first)) {
        int64_t issue_ns = part->entries[first].issue_ns;
        if (player->stage->options->paced && issue_ns > (int64_t)(clock_ns - origin_ns)) {
            clock_ns = origin_ns + issue_ns;
            proxy_pause(&performance->proxy, clock_ns);
        }
        proxy_run_batch(&performance->proxy, first, clock_ns);
        clock_ns = performance->proxy.gpu.end_ns;
    }
    return clock_ns;
}

static void play_application(struct performance *performance)
{
    struct player *player = performance->player;
    uint64_t start_ns = rank_now_ns(player->rank), end_ns = start_ns;
    for (int i = 0; i < player->stage->options->iterations; i++)
        end_ns = play_once(performance, end_ns);
    proxy_drain(&performance->proxy, end_ns);
    player_tell(player, (struct player_report){PLAYED_RUN, 0, start_ns, end_ns - start_ns, 0, 0});
    for (size_t i = 0; i < player->stage->job->shape_count; i++) {
        const struct measurement *shape = &performance->shapes[i];
        if (shape->count)
            player_tell(player, (struct player_report){PLAYED_SHAPE, i, 0, shape->total_ns,
                                                       shape->count, 0});
    }
}

void play_collectives(struct player *player)
{
    struct performance performance = {.proxy.entry_ended = entry_ended, .player = player};
    NEW_ARRAY(performance.shapes, player->stage->job->shape_count);
    proxy_open(&performance.proxy, player);
    if (player->stage->options->warm)
        proxy_warm_up(&performance.proxy);
    if (player->stage->job->benchmark)
        play_benchmark(&performance);
    else
        play_application(&performance);
    proxy_close(&performance.proxy);
    free(performance.shapes);
}
