/* A training job for the simulator, which writes each rank's trace lines on that rank's own clock.
 *
 * Arguments: FOLDER KIND WIDTH SEED SLOW_RANK SLOWDOWN. WIDTH is the size of a tensor-parallel
 * group, or of a pipeline stage. Comm 0 has every rank; then come the rows of WIDTH neighbours, and
 * then the columns. Rank 0 leaves the job's time in FOLDER/time. */
#include "common/random.h"

#include <math.h>
#include <railyard.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    STEPS = 12,
    LAYERS = 2,
    MICROBATCHES = 4,
    CHUNK = 64 << 10,
    WORK_NS = 3000000 /* in a step */
};

struct job_ring {
    int comm, first, stride, size;
    long seq;
};

struct trainer {
    ry_comm *comm;
    int rank, ranks, width;
    struct job_ring world, row, column;
    FILE *trace;
    long long clock_error_ns, calls;
    struct random random;
    double pace, jitter;
    char outgoing[CHUNK], incoming[CHUNK];
};

static void require(ry_result result)
{
    if (result == RY_OK)
        return;
    fprintf(stderr, "%s\n", ry_last_error());
    exit(1);
}

static long long now(const struct trainer *trainer)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000LL + time.tv_nsec + trainer->clock_error_ns;
}

/* Normal jitter, and now and then a pause such as a garbage collection's. */
static void work(struct trainer *trainer, double share)
{
    struct random *random = &trainer->random;
    double normal =
        sqrt(-2 * log(1 - random_fraction(random))) * cos(2 * M_PI * random_fraction(random));
    double ns = share * WORK_NS * trainer->pace * fmax(1 + trainer->jitter * normal, 0.5);
    if (random_chance(random, 0.03 * share))
        ns += WORK_NS * (0.1 + 0.4 * random_fraction(random));
    nanosleep(&(struct timespec){0, (long)ns}, NULL);
}

/* Sends to one rank while receiving from another. Either may be -1. */
static void exchange(struct trainer *trainer, int to, int from)
{
    ry_request *requests[2];
    long long ids[2];
    size_t count = 0;
    for (int sends = 0; sends < 2; sends++) {
        int peer = sends ? to : from;
        if (peer < 0)
            continue;
        fprintf(trainer->trace,
                "{\"type\":\"call\",\"rank\":%d,\"id\":%lld,\"op\":\"%s\",\"peer\":%d,\"bytes\":%d,"
                "\"time_ns\":%lld}\n",
                trainer->rank, ids[count] = trainer->calls++, sends ? "send" : "recv", peer, CHUNK,
                now(trainer));
        require(sends ? ry_send(trainer->comm, trainer->outgoing, CHUNK, peer, 0, NULL,
                                &requests[count++])
                      : ry_recv(trainer->comm, trainer->incoming, CHUNK, peer, 0, NULL,
                                &requests[count++]));
    }
    while (count) {
        size_t done;
        require(ry_wait_any(trainer->comm, requests, count, RY_FOREVER, &done, NULL));
        fprintf(trainer->trace, "{\"type\":\"done\",\"rank\":%d,\"id\":%lld,\"time_ns\":%lld}\n",
                trainer->rank, ids[done], now(trainer));
        require(ry_request_release(requests[done]));
        requests[done] = requests[--count];
        ids[done] = ids[count];
    }
}

static void log_operation(struct trainer *trainer, const char *op, int comm, const char *key,
                          long number, int bytes, long long start)
{
    fprintf(trainer->trace,
            "{\"type\":\"collective\",\"rank\":%d,\"comm\":%d,\"op\":\"%s\",\"%s\":%ld,\"bytes\":%"
            "d,\"time_ns\":%lld,\"duration_ns\":%lld}\n",
            trainer->rank, comm, op, key, number, bytes, start, now(trainer) - start);
}

static void collective(struct trainer *trainer, struct job_ring *ring, const char *op)
{
    long long start = now(trainer);
    int position = (trainer->rank - ring->first) / ring->stride;
    int hops = (ring->size - 1) * (strcmp(op, "all_reduce") == 0 ? 2 : 1);
    for (int hop = 0; hop < hops; hop++)
        exchange(trainer, ring->first + (position + 1) % ring->size * ring->stride,
                 ring->first + (position + ring->size - 1) % ring->size * ring->stride);
    if (hops)
        log_operation(trainer, op, ring->comm, "seq", ring->seq++, CHUNK * ring->size, start);
}

static void transfer(struct trainer *trainer, bool sends, int peer)
{
    if (peer < 0 || peer >= trainer->ranks)
        return;
    long long start = now(trainer);
    exchange(trainer, sends ? peer : -1, sends ? -1 : peer);
    log_operation(trainer, sends ? "send" : "recv", 0, "peer", peer, CHUNK, start);
}

static void step(struct trainer *trainer, const char *kind)
{
    if (strcmp(kind, "ddp") == 0) {
        work(trainer, 1);
        collective(trainer, &trainer->world, "all_reduce");
    } else if (strcmp(kind, "fsdp") == 0) {
        for (int layer = 0; layer < LAYERS; layer++) {
            collective(trainer, &trainer->world, "all_gather");
            work(trainer, 1.0 / LAYERS);
        }
        collective(trainer, &trainer->world, "reduce_scatter");
    } else if (strcmp(kind, "tensor") == 0) {
        for (int layer = 0; layer < LAYERS; layer++) {
            work(trainer, 1.0 / LAYERS);
            collective(trainer, &trainer->row, "all_reduce");
        }
        collective(trainer, &trainer->column, "all_reduce");
    } else {
        for (int i = 0; i < 2 * MICROBATCHES; i++) {
            int ahead = i < MICROBATCHES ? trainer->width : -trainer->width;
            transfer(trainer, false, trainer->rank - ahead);
            work(trainer, (i < MICROBATCHES ? 1.0 : 2.0) / 3 / MICROBATCHES);
            transfer(trainer, true, trainer->rank + ahead);
        }
        collective(trainer, &trainer->row, "all_reduce");
    }
}

static FILE *create(const char *folder, const char *name, int number)
{
    char path[4096];
    snprintf(path, sizeof path, number < 0 ? "%s/%s" : "%s/%s%d", folder, name, number);
    FILE *file = fopen(path, "w");
    if (!file) {
        perror(path);
        exit(1);
    }
    return file;
}

__attribute__((visibility("default"))) int main(int count, char **words)
{
    if (count != 7)
        return 2;
    ry_context *context;
    struct trainer *trainer = calloc(1, sizeof *trainer);
    require(trainer ? ry_context_create(NULL, &context) : RY_NO_MEMORY);
    require(ry_comm_create(context, &trainer->comm));
    int rank = trainer->rank = ry_rank(context), ranks = trainer->ranks = ry_ranks(context);
    int width = trainer->width = atoi(words[3]);
    uint64_t seed = strtoull(words[4], NULL, 10);
    trainer->world = (struct job_ring){0, 0, 1, ranks};
    trainer->row = (struct job_ring){1 + rank / width, rank - rank % width, 1, width};
    trainer->column =
        (struct job_ring){1 + ranks / width + rank % width, rank % width, width, ranks / width};
    struct random shared = random_seeded(seed, 0);
    trainer->jitter = 0.01 + 0.07 * random_fraction(&shared);
    trainer->random = random_seeded(seed, rank + 1);
    trainer->clock_error_ns = (long long)random_below(&trainer->random, 5000000000);
    trainer->pace = 0.98 + 0.04 * random_fraction(&trainer->random);
    trainer->pace *= rank == atoi(words[5]) ? atof(words[6]) : 1;
    trainer->trace = create(words[1], "rank", rank);
    collective(trainer, &trainer->world, "all_gather");
    long long start = now(trainer);
    for (int i = 0; i < STEPS; i++)
        step(trainer, words[2]);
    FILE *time = rank ? NULL : create(words[1], "time", -1);
    bool written =
        !time || (fprintf(time, "%lld\n", now(trainer) - start) > 0 && fclose(time) == 0);
    written &= fclose(trainer->trace) == 0;
    require(ry_context_close(context, RY_FOREVER));
    require(ry_context_destroy(context));
    free(trainer);
    return !written;
}
