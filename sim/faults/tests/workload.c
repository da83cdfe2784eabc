#include "sim/faults/tests/workload.h"

#include "common/locate.h"
#include "common/payload.h"
#include "common/unit/unit.h"
#include "conformance/audit.h"
#include "harness/plugin.h"
#include "harness/world.h"
#include "sim/faults/spec.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define SECOND 1000000000ULL

enum {
    SLOTS = 4,
    SLOT_BYTES = 300000,
    ABORTED_KEY = 1 << 20,
    POISON_KEY = 1 << 21,
    POISONED_EVERY = 4096, /* a late stripe is longer than this */
};

enum traffic_direction {
    OUT,
    IN
};

/* One end of a connection. A buffer is poisoned whenever the plugin should not touch it. */
struct workload_end {
    void *comm, *registration;
    char *memory;
    void *requests[SLOTS];
    bool flushing, failed;
    unsigned posted, finished, key;
    int id; /* the same at both ends */
};

struct workload_job {
    struct rank *rank;
    struct plugin *plugin;
    void *context;
    enum rank_memory kind;
    bool may_fail, aborts, failed;
    struct workload_end kept[2], aborted[2];
    char scratch[SLOT_BYTES];
};

static uint64_t mix(uint64_t seed, uint64_t salt)
{
    uint64_t bits;
    payload_fill(&bits, sizeof bits, seed, 8 * salt);
    return bits;
}

static size_t size_of(const struct workload_job *job, unsigned message)
{
    static const size_t sizes[] = {8, SLOT_BYTES, 0, 20000, 200001, 3000, 8, 70000};
    uint64_t seed = rank_seed(job->rank);
    return sizes[(seed ? mix(seed, 100 + message) : message) % 8];
}

static bool succeeded(struct workload_job *job, struct workload_end *end, ncclResult_t result,
                      const char *call)
{
    if (result == ncclSuccess)
        return true;
    bool is_aborted = end == &job->aborted[OUT] || end == &job->aborted[IN];
    if (!job->may_fail && !is_aborted)
        rank_fail(job->rank, "every call succeeds", "%s gave %s: %s", call,
                  plugin_result_name(result), plugin_last_warning(job->plugin));
    job->failed |= !is_aborted;
    if (end)
        end->failed = true;
    return false;
}

static char *slot_of(const struct workload_end *end, unsigned message)
{
    return end->memory + (size_t)(message % SLOTS) * SLOT_BYTES;
}

static void poison(struct workload_job *job, char *slot)
{
    for (size_t at = 0; at < SLOT_BYTES; at += POISONED_EVERY)
        rank_write(job->rank, job->kind, slot + at, &(uint64_t){POISON_KEY}, 8);
}

static void expect_poison(struct workload_job *job, const char *slot)
{
    for (uint64_t at = 0, found; at < SLOT_BYTES; at += POISONED_EVERY) {
        rank_read(job->rank, job->kind, &found, slot + at, 8);
        if (found != POISON_KEY)
            rank_fail(job->rank, "a finished buffer stays untouched", "byte %" PRIu64 " changed",
                      at);
    }
}

static void post(struct workload_job *job, struct workload_end *end,
                 enum traffic_direction direction)
{
    void *slot = slot_of(end, end->posted), **request = &end->requests[end->posted % SLOTS];
    size_t size = size_of(job, end->posted);
    if (direction == IN) {
        succeeded(job, end,
                  plugin_irecv(job->plugin, end->comm, 1, &slot, &(size_t){SLOT_BYTES}, &(int){0},
                               &end->registration, request),
                  "irecv");
    } else {
        succeeded(job, end,
                  plugin_isend(job->plugin, end->comm, slot, size, 0, end->registration, request),
                  "isend");
    }
    if (end->failed || !*request)
        return;
    (direction == OUT ? audit_send_posted : audit_receive_posted)(end->id, end->posted++, size);
}

static void fill(struct workload_job *job, struct workload_end *end, unsigned message)
{
    size_t size = size_of(job, message);
    payload_fill(job->scratch, size, end->key + message, 0);
    rank_write(job->rank, job->kind, slot_of(end, message), job->scratch, size);
}

static void verify(struct workload_job *job, struct workload_end *end)
{
    size_t size = size_of(job, end->finished);
    char *slot = slot_of(end, end->finished);
    rank_peek(job->rank, job->kind, job->scratch, slot, size);
    size_t wrong = payload_check(job->scratch, size, end->key + end->finished, 0);
    if (wrong < size)
        rank_fail(job->rank, "every byte arrives", "message %u of %zu B is wrong from byte %zu",
                  end->finished, size, wrong);
    poison(job, slot);
}

static void test_oldest(struct workload_job *job, struct workload_end *end,
                        enum traffic_direction direction)
{
    void *slot = slot_of(end, end->finished), **request = &end->requests[end->finished % SLOTS];
    int done = 0, size = 0;
    ncclResult_t result = plugin_test(job->plugin, *request, &done, &size);
    if (result != ncclSuccess && direction == IN && audit_was_send_done(end->id, end->finished))
        audit_lost("message %u on connection %d: %s", end->finished, end->id,
                   plugin_last_warning(job->plugin));
    if (result != ncclSuccess && end->flushing)
        audit_flush_failed();
    if (!succeeded(job, end, result, "test") || !done)
        return;
    rank_advanced(job->rank);
    if (direction == OUT)
        audit_send_done(end->id, end->finished);
    if (direction == IN && !end->flushing) {
        if ((size_t)size != size_of(job, end->finished))
            rank_fail(job->rank, "the size sent", "%d B for message %u", size, end->finished);
        *request = NULL;
        if (job->kind == RANK_DEVICE && size)
            result =
                plugin_iflush(job->plugin, end->comm, 1, &slot, &size, &end->registration, request);
        if (result != ncclSuccess)
            audit_flush_failed();
        if (!succeeded(job, end, result, "iflush"))
            return;
        end->flushing = *request;
        if (end->flushing)
            return;
    }
    end->flushing = false;
    if (direction == IN)
        verify(job, end);
    else
        fill(job, end, end->finished + SLOTS);
    end->finished++;
}

/* Returns whether there is more to do. */
static bool step(struct workload_job *job, struct workload_end *ends, unsigned total)
{
    bool busy = false;
    for (enum traffic_direction direction = OUT; direction <= IN; direction++) {
        struct workload_end *end = &ends[direction];
        if (!end->failed && end->posted < total && end->posted - end->finished < SLOTS)
            post(job, end, direction);
        if (!end->failed && end->finished < end->posted)
            test_oldest(job, end, direction);
        busy |= !end->failed && end->finished < total;
    }
    return busy;
}

static void close_ends(struct workload_job *job, struct workload_end *ends)
{
    for (enum traffic_direction direction = OUT; direction <= IN; direction++) {
        struct workload_end *end = &ends[direction];
        if (!end->comm)
            continue;
        if (ends == job->aborted)
            audit_aborted();
        if (plugin_deregister(job->plugin, end->comm, end->registration) != ncclSuccess)
            rank_fail(job->rank, "deregMr succeeds", "%s", plugin_last_warning(job->plugin));
        for (unsigned slot = 0; end->memory && slot < SLOTS; slot++)
            poison(job, slot_of(end, slot));
        if ((direction == IN ? plugin_close_recv : plugin_close_send)(job->plugin, end->comm))
            rank_fail(job->rank, "closing succeeds", "%s", plugin_last_warning(job->plugin));
        end->comm = NULL;
        end->failed = true;
    }
}

static void equip(struct workload_job *job, struct workload_end *end,
                  enum traffic_direction direction, unsigned key)
{
    int ranks = rank_count(job->rank);
    end->key = key;
    end->id =
        (rank_index(job->rank) + (direction == IN ? ranks - 1 : 0)) % ranks + (key ? ranks : 0);
    audit_connected(0);
    end->memory = rank_alloc(job->rank, job->kind, SLOTS * SLOT_BYTES);
    for (unsigned slot = 0; slot < SLOTS; slot++)
        direction == IN ? poison(job, slot_of(end, slot)) : fill(job, end, slot);
    succeeded(job, NULL,
              plugin_register(job->plugin, end->comm, end->memory, SLOTS * SLOT_BYTES,
                              job->kind == RANK_DEVICE ? NCCL_PTR_CUDA : NCCL_PTR_HOST,
                              &end->registration),
              "regMr");
}

/* As NCCL's abort does, one rank's error reaches the others out of band. */
static bool is_over(struct workload_job *job, bool connected)
{
    for (int other = 0; job->may_fail && other < rank_count(job->rank); other++) {
        ssize_t heard = rank_try_receive(job->rank, other, &(char){0}, 1);
        /* A listener cannot know that a peer died before calling; once connected, it must. */
        job->failed |= heard == 1 || (heard == RANK_PEER_GONE && !connected);
    }
    return job->failed;
}

static void tell_failure(struct workload_job *job)
{
    for (int other = 0; job->failed && other < rank_count(job->rank); other++)
        rank_send(job->rank, other, "", 1);
}

static bool all_are_well(struct workload_job *job)
{
    bool well[3];
    tell_failure(job);
    rank_all_gather(job->rank, &(bool){!job->failed}, sizeof(bool), well);
    for (int other = 0; other < rank_count(job->rank); other++)
        job->failed |= !well[other];
    return !job->failed;
}

static void connect_ends(struct workload_job *job, struct workload_end *ends, unsigned key)
{
    char mine[128] = "", handles[3][128];
    void *listener = NULL;
    ncclNetDeviceHandle_t *device = NULL;
    if (!job->failed)
        succeeded(job, NULL, plugin_listen(job->plugin, job->context, 0, mine, &listener),
                  "listen");
    bool going = all_are_well(job);
    rank_all_gather(job->rank, mine, sizeof mine, handles);
    char *next = handles[(rank_index(job->rank) + 1) % rank_count(job->rank)];
    rank_waiting(job->rank, -1, "its connections");
    while (going && !(ends[OUT].comm && ends[IN].comm) && !is_over(job, false)) {
        if (!ends[OUT].comm)
            succeeded(job, NULL,
                      plugin_connect(job->plugin, job->context, 0, next, &ends[OUT].comm, &device),
                      "connect");
        if (!ends[IN].comm)
            succeeded(job, NULL, plugin_accept(job->plugin, listener, &ends[IN].comm, &device),
                      "accept");
        rank_idle(job->rank);
    }
    if (listener)
        plugin_close_listen(job->plugin, listener);
    for (enum traffic_direction direction = OUT; direction <= IN && !job->failed; direction++)
        equip(job, &ends[direction], direction, key);
    all_are_well(job);
}

static void stream(struct workload_job *job, unsigned total)
{
    uint64_t patience = mix(rank_seed(job->rank), 10 + rank_index(job->rank)) % 60;
    unsigned rounds = 0;
    while (!is_over(job, true) && step(job, job->kept, total)) {
        if (job->aborted[OUT].comm && (!patience-- || !step(job, job->aborted, total)))
            close_ends(job, job->aborted);
        if (++rounds % 1024 == 0)
            rank_waiting(job->rank, -1, "send %u and receive %u of %u", job->kept[OUT].finished,
                         job->kept[IN].finished, total);
        rank_idle(job->rank);
    }
    close_ends(job, job->aborted);
    all_are_well(job);
}

static void expect_untouched(struct workload_job *job, const struct workload_end *end)
{
    for (unsigned slot = 0; end->memory && slot < SLOTS; slot++)
        expect_poison(job, slot_of(end, slot));
}

static void live(struct workload_job *job)
{
    uint64_t seed = rank_seed(job->rank), steps = 0;
    unsigned total = seed ? 4 + mix(seed, 1) % 20 : 6;
    connect_ends(job, job->kept, 0);
    if (job->aborts)
        connect_ends(job, job->aborted, ABORTED_KEY);
    stream(job, total);
    rank_counter(job->rank, "fabric_steps", &steps);
    rank_result(job->rank, &steps, sizeof steps);

    /* Long enough for what a dead rail held to come out of it. */
    rank_sleep(job->rank, seed % 4 == 1 ? 0 : 4 * SECOND);
    if (!job->failed)
        expect_untouched(job, &job->kept[IN]);
    stream(job, total + 3);
    close_ends(job, job->kept);
}

/* Under a fatal fault it may say how many messages which peer never confirmed. */
static void finalize(struct workload_job *job)
{
    ncclResult_t result = plugin_finalize(job->plugin, job->context);
    const char *warning = plugin_last_warning(job->plugin);
    bool tells_of_loss = result == ncclRemoteError && strstr(warning, " to sim-host-") &&
                         strstr(warning, "may not have arrived");
    if (result != ncclSuccess &&
        !(tells_of_loss && (job->may_fail || audit_judges_closing_error(warning))))
        rank_fail(job->rank, "finalize succeeds", "%s", warning);
}

static void run_rank(struct rank *rank, void *argument)
{
    struct workload_job *job = calloc(1, sizeof *job);
    struct plugin_properties properties = {0};
    struct error error;
    char path[PATH_MAX];
    uint64_t seed = rank_seed(rank), leaked;
    job->rank = rank;
    job->may_fail = *(bool *)argument;
    job->aborts = seed && mix(seed, 2) % 2;
    if (!locate_library(LOCATE_PLUGIN, path, &error) ||
        !(job->plugin = plugin_open(rank, path, 0, &error)))
        rank_fail(rank, "our plugin loads", "%s", error.text);
    bool started = succeeded(job, NULL, plugin_init(job->plugin, &job->context, 1, -1), "init");
    if (started)
        plugin_properties(job->plugin, 0, 0, &properties);
    job->kind = properties.ptr_support & NCCL_PTR_CUDA && seed && mix(seed, 3) % 2 ? RANK_DEVICE
                                                                                   : RANK_HOST;
    live(job);
    if (started)
        finalize(job);
    rank_counter(rank, "leaked_objects", &leaked);
    rank_barrier(rank);
    expect_untouched(job, &job->kept[IN]);
    expect_untouched(job, &job->aborted[IN]);
    free(job);
}

static void print_failure(const struct workload_trial *trial, const struct world_outcome *outcome)
{
    printf("\nTRIAL='%s %s %" PRIu64 " %s' %s on rank %d: expected %s; observed %s\n",
           trial->transport, trial->profile, trial->seed, trial->faults,
           world_verdict_name(outcome->verdict), outcome->rank, outcome->expected,
           outcome->observed);
    for (size_t i = 0; getenv("TRIAL") && i < outcome->entry_count; i++)
        if (outcome->entries[i].kind == WORLD_FAULT)
            printf("struck: %s\n", outcome->entries[i].text);
    if (getenv("TRIAL"))
        printf("%s%s", outcome->detail, outcome->output);
    fflush(stdout);
}

struct trial_result trial_run(const struct workload_trial *trial)
{
    char transport[64], reason[FAULT_ERROR_MAX];
    snprintf(transport, sizeof transport, "RAILYARD_TRANSPORT=%s", trial->transport);
    struct fault_list faults = {0};
    CU_ASSERT_FATAL(fault_list_parse(&faults, trial->faults, reason));
    bool may_fail = fault_list_severity(&faults) == FAULT_FATAL;
    struct world_options options = {
        .provider = trial->profile,
        .platform = "p5",
        .seed = trial->seed,
        .faults = (const char *[]){trial->faults, NULL},
        .ranks = trial->seed % 5 == 2 ? 3 : 2,
        .environment =
            (const char *[]){transport,
                             strcmp(trial->transport, "rdma") ? NULL : "RAILYARD_RAILS=4", NULL},
        /* A write lost on a rail that still answers is only given up after 10 s and more. */
        .stall_ns = 60 * SECOND + fault_list_delay_ns(&faults),
        .fail_on_misuse = true,
        .verbose = getenv("TRIAL"),
        .debug = getenv("TRIAL") && getenv("DEBUG"),
    };
    struct world_outcome outcome;
    struct error error;
    audit_begin();
    CU_ASSERT_FATAL(world_run(&options, run_rank, &may_fail, &outcome, &error));
    audit_end(&outcome, NULL);
    struct trial_result result = {.passed = outcome.verdict == WORLD_PASSED ||
                                            outcome.verdict == WORLD_SKIPPED,
                                  .digest = outcome.digest};
    if (!result.passed)
        print_failure(trial, &outcome);
    if (outcome.results[0].size)
        result.steps = *(const uint64_t *)outcome.results[0].data;
    for (size_t i = 0; i < outcome.entry_count; i++)
        result.warnings += outcome.entries[i].kind == WORLD_LOG && outcome.entries[i].rank == 0 &&
                           strstr(outcome.entries[i].text, "going on over");
    world_outcome_free(&outcome);
    return result;
}

bool trial_run_named(void)
{
    const char *text = getenv("TRIAL");
    struct workload_trial trial;
    char seed[32];
    if (!text)
        return false;
    CU_ASSERT_FATAL(sscanf(text, "%15s %15s %31s %255s", trial.transport, trial.profile, seed,
                           trial.faults) == 4);
    trial.seed = strtoull(seed, NULL, 10);
    CU_ASSERT(trial_run(&trial).passed);
    return true;
}
