#include "traces/predict/predict.h"

#include "traces/import/import.h"
#include "traces/replay/report.h"

#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

struct work {
    const struct job *job;
    const struct predict_options *options;
    struct speeds speeds;
    struct prediction *prediction;
    struct table rows, ratios;
    uint64_t *repeats; /* for each shape, as are the next */
    double *shape_ns, *low_ns, *high_ns;
};

bool predict_load(struct job *job, const char *const *paths, size_t count, int ranks_per_node,
                  struct error *error)
{
    struct trace_file file;
    if (!trace_file_open(&file, paths, count, &(struct import_options){0}, error))
        return false;
    bool loaded =
        job_load(job, file.path, &(struct job_options){JOB_COLLECTIVES, ranks_per_node}, error);
    trace_file_close(&file);
    return loaded;
}

struct timing timing_of(const struct job *job)
{
    return (struct timing){job->benchmark ? job->iterations : 0, job->timed_on_first_rank};
}

/* What NCCL chose for the recorded comm says nothing of one of another size. */
static struct shape shape_at(const struct site *site, const struct job *job, struct shape shape)
{
    if (site->comm.size == job->comms[shape.comm].size)
        return shape;
    shape.algorithm = ALGORITHM_ANY;
    shape.protocol = PROTOCOL_ANY;
    shape.channels = 0;
    shape.root %= site->comm.size;
    shape.target %= site->comm.size;
    return shape;
}

static void add_to_row(struct work *work, size_t shape, struct predicted_row own)
{
    struct prediction *prediction = work->prediction;
    uint32_t *number = index_at(&work->rows, KEY(own.op, own.bytes, own.ranks, own.nodes));
    if (*number == NO_INDEX) {
        *number = prediction->row_count;
        *PUSH(prediction->rows, prediction->row_count) = own;
    }
    struct predicted_row *row = &prediction->rows[*number];
    own.count = row->count + work->repeats[shape];
    own.measured = row->measured;
    if (prediction->nodes == work->job->node_count && !work->options->faults->count) {
        own.measured.total_ns += work->job->measured[shape].total_ns;
        own.measured.count += work->job->measured[shape].count;
    }
    if (own.estimate.ns > row->estimate.ns)
        *row = own;
    row->count = own.count;
    row->measured = own.measured;
}

static bool time_shape(struct work *work, const struct site *site, size_t number,
                       struct shape chosen, struct error *error)
{
    const struct job *job = work->job;
    struct traffic traffic = traffic_of(site, chosen);
    const struct shape *shape = &traffic.shape;
    if (traffic.load.cut)
        return error_set(error, "the faults leave %s no way between some of its ranks",
                         trace_op_name(shape->op));
    struct predicted_row row = {
        .op = shape->op,
        .bytes = shape->bytes,
        .ranks = shape->op == TRACE_SEND ? 2 : site->graph.size,
        .nodes = shape->op == TRACE_SEND ? 1 + (traffic.load.proxy > 0) : site->graph.node_count,
        .schedule = traffic.schedule,
        .limit = limit_of(&traffic, work->options->platform, timing_of(job)),
        .estimate = quick_estimate(&traffic, &work->speeds, timing_of(job), &work->ratios),
    };
    row.range = range_of(&traffic, &work->speeds, timing_of(job), row.estimate);
    work->shape_ns[number] = row.estimate.ns;
    work->low_ns[number] = row.range.low_ns;
    work->high_ns[number] = row.range.high_ns;
    if (shape->bytes || shape->op == TRACE_BARRIER)
        add_to_row(work, number, row);
    return true;
}

static int by_comm(const void *left, const void *right, void *shapes)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
    const struct shape *all = shapes;
    if (all[a].comm != all[b].comm)
        return all[a].comm < all[b].comm ? -1 : 1;
    return (a > b) - (a < b);
}

static bool time_comm(struct work *work, const uint32_t *numbers, size_t count, struct error *error)
{
    const struct job *job = work->job;
    const struct predict_options *options = work->options;
    struct site *site = site_open(job, job->shapes[*numbers].comm, options->nodes,
                                  options->platform, options->faults);
    struct shape *shapes = store_zeroed(count, sizeof *shapes);
    for (size_t i = 0; i < count; i++)
        shapes[i] = shape_at(site, job, job->shapes[numbers[i]]);
    bool timed = !options->nccl || consult_site(options->nccl, site, shapes, count, error);
    for (size_t i = 0; timed && i < count; i++)
        timed = time_shape(work, site, numbers[i], shapes[i], error);
    free(shapes);
    site_close(site);
    return timed;
}

static bool time_shapes(struct work *work, struct error *error)
{
    const struct job *job = work->job;
    uint32_t *order = store_zeroed(job->shape_count, sizeof *order);
    for (size_t i = 0; i < job->shape_count; i++)
        order[i] = i;
    qsort_r(order, job->shape_count, sizeof *order, by_comm, job->shapes);
    bool timed = true;
    for (size_t first = 0, end = 0; timed && first < job->shape_count; first = end) {
        while (end < job->shape_count &&
               job->shapes[order[end]].comm == job->shapes[order[first]].comm)
            end++;
        timed = time_comm(work, order + first, end - first, error);
    }
    free(order);
    return timed;
}

static void compare(struct prediction *prediction)
{
    double *errors = store_zeroed(prediction->row_count, sizeof *errors), held = 0;
    size_t count = 0;
    for (size_t i = 0; i < prediction->row_count; i++) {
        const struct predicted_row *row = &prediction->rows[i];
        if (!row->measured.count)
            continue;
        double measured_ns = row_measured_ns(row);
        errors[count++] = fabs(row->estimate.ns / measured_ns - 1);
        held += measured_ns >= row->range.low_ns && measured_ns <= row->range.high_ns;
    }
    prediction->median_error = median_of(errors, count);
    prediction->worst_error = count ? errors[count - 1] : NAN;
    prediction->in_range = count ? held / count : NAN;
    free(errors);
}

static void time_steps(struct work *work)
{
    struct prediction *prediction = work->prediction;
    prediction->has_steps = true;
    prediction->step = step_time_of(work->job, work->shape_ns);
    prediction->step_range = (struct time_range){step_time_of(work->job, work->low_ns).ns,
                                                 step_time_of(work->job, work->high_ns).ns};
}

bool predict(const struct job *job, const struct predict_options *options,
             struct prediction *prediction, struct error *error)
{
    int nodes = options->nodes ?: job->node_count;
    int64_t ranks = (int64_t)job->rank_count * nodes / job->node_count;
    if ((int64_t)job->widest_node * nodes > PREDICT_MAX_RANKS)
        return error_set(error, "%d nodes of %d ranks are over the limit of %d ranks", nodes,
                         job->widest_node, PREDICT_MAX_RANKS);
    *prediction = (struct prediction){.ranks = (int)ranks, .nodes = nodes};
    struct work work = {job, options, speeds_of(options->platform), prediction,
                        .ratios = TABLE_OF(double)};
    NEW_ARRAY(work.repeats, job->shape_count);
    NEW_ARRAY(work.shape_ns, 3 * job->shape_count);
    work.low_ns = work.shape_ns + job->shape_count;
    work.high_ns = work.low_ns + job->shape_count;
    for (size_t i = 0; i < job->operation_count; i++)
        work.repeats[job->operations[i]]++;
    bool timed = time_shapes(&work, error);
    if (timed)
        compare(prediction);
    if (timed && !job->benchmark)
        time_steps(&work);
    if (!timed)
        prediction_free(prediction);
    table_free(&work.rows);
    table_free(&work.ratios);
    free(work.repeats);
    free(work.shape_ns);
    return timed;
}

void prediction_free(struct prediction *prediction)
{
    free(prediction->rows);
}
