#include "conformance/runner/crew.h"

#include "common/terminal.h"
#include "common/units.h"
#include "conformance/runner/preload.h"
#include "conformance/runner/search.h"

#include <err.h>
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_WORKERS = 64,
    HANGS_BEFORE_IMPATIENCE = 8,
    FOLLOW_UP_BITS = 16 /* of a run's place in the order, which its follow-ups count up */
};

/* Hangs may take this much of each worker's time, so that any plugin gets its verdict soon. */
#define HANG_BUDGET (60 * SECOND)
#define REMINDER_MS 60000

struct crew_member {
    pid_t pid;
    int socket;
    bool busy;
    uint64_t order, started_ns;
    struct attempt attempt;
};

struct crew {
    struct scorecard *scorecard;
    struct crew_member workers[MOST_WORKERS];
    size_t size;
    uint64_t next, total, failures;
    uint64_t hangs, hung_ns;
    struct follow_up {
        struct case_run job;
        uint64_t order;
    } * follow_ups; /* a stack */
    size_t follow_up_count;
    struct search search;
    uint64_t start_ns, cpu_ns;
};

struct crew_reply {
    struct case_finding finding;
    struct sim_sites sites;
};

static bool take_bred_job(struct crew *crew, struct crew_member *worker)
{
    struct scorecard *scorecard = crew->scorecard;
    const struct check_options *options = &scorecard->plan->options;
    uint64_t used_ns = options->counts_cpu ? crew->cpu_ns : monotonic_ns() - crew->start_ns;
    if (used_ns >= options->explore_ns || !search_next(&crew->search, &worker->attempt))
        return false;
    worker->order = (crew->total + scorecard->bred_runs++) << FOLLOW_UP_BITS;
    scorecard->planned_runs++;
    return true;
}

static bool take_planned_job(struct crew *crew, struct crew_member *worker)
{
    if (crew->next == crew->total && !crew->follow_up_count)
        return false;
    const struct check_plan *plan = crew->scorecard->plan;
    const struct follow_up *follow_up =
        crew->follow_up_count ? &crew->follow_ups[crew->follow_up_count - 1] : NULL;
    struct case_run job = follow_up ? follow_up->job : plan_job(plan, crew->next);
    attempt_prepare(plan, &job, &worker->attempt);
    worker->order = follow_up ? follow_up->order : crew->next++ << FOLLOW_UP_BITS;
    crew->follow_up_count -= follow_up != NULL;
    return true;
}

static bool take_job(struct crew *crew, struct crew_member *worker)
{
    if (crew->scorecard->stopped ||
        !(take_planned_job(crew, worker) || take_bred_job(crew, worker)))
        return false;
    const struct check_case *check = worker->attempt.job.check;
    worker->attempt.impatient = crew->hangs >= HANGS_BEFORE_IMPATIENCE;
    worker->started_ns = monotonic_ns();
    progress_show(crew->scorecard->runs, crew->scorecard->planned_runs, "%s %s%s", check->rule,
                  check->name, crew->failures ? phrase(" (%lu failed)", crew->failures).text : "");
    return true;
}

static void follow_up(struct crew *crew, const struct crew_member *worker,
                      const struct case_finding *finding)
{
    struct case_run jobs[MOST_FOLLOW_UPS];
    int count =
        plan_follow_ups(crew->scorecard->plan, &worker->attempt.job,
                        world_verdict_is_failure(finding->verdict), finding->next_round, jobs);
    if (count == 0)
        return;
    crew->follow_ups =
        reallocarray(crew->follow_ups, crew->follow_up_count + count, sizeof *crew->follow_ups);
    if (!crew->follow_ups)
        err(2, "no memory for further runs");
    for (int i = 0; i < count; i++)
        crew->follow_ups[crew->follow_up_count++] =
            (struct follow_up){jobs[i], worker->order + 1 + i};
    crew->scorecard->planned_runs += count;
}

static void take_finding(struct crew *crew, const struct crew_member *worker,
                         const struct crew_reply *reply)
{
    const struct case_finding *finding = &reply->finding;
    struct scorecard *scorecard = crew->scorecard;
    const struct check_options *options = &scorecard->plan->options;
    scorecard->runs++;
    crew->cpu_ns += finding->cpu_ns;
    bool failed = scorecard_add(scorecard, worker->order, &worker->attempt, finding);
    crew->failures += failed && !options->accepting;
    follow_up(crew, worker, finding);
    if (options->explore_ns)
        search_learn(&crew->search, &worker->attempt, finding, &reply->sites);
    if (world_cluster_failure())
        scorecard->stopped = world_cluster_failure();
    if (failed && options->fail_fast)
        scorecard->stopped = "--fail-fast stopped the check";
    /* A hang in simulated time is mostly found at once, however long a busy machine takes. */
    uint64_t taken_ns =
        strstr(finding->observed, "of simulated time") ? finding->cpu_ns : finding->wall_ns;
    if (finding->verdict != WORLD_HUNG || taken_ns < SECOND ||
        worker->attempt.job.origin != RUN_PLANNED)
        return;
    crew->hangs += failed;
    crew->hung_ns += taken_ns;
    if (crew->failures && !options->long_run && crew->hung_ns > HANG_BUDGET * MAX(crew->size, 1))
        scorecard->stopped = "too many cases hung; choose rules with --rule, or use --long";
}

static void work(const struct check_plan *plan, const struct attempt *attempt,
                 struct crew_reply *reply)
{
    attempt_run(plan, attempt, &reply->finding, NULL);
    reach_take_sites(&reply->sites);
}

static _Noreturn void serve(const struct check_plan *plan, int socket)
{
    struct attempt attempt;
    static struct crew_reply reply;
    while (TEMP_FAILURE_RETRY(recv(socket, &attempt, sizeof attempt, 0)) == sizeof attempt) {
        unsigned flags = attempt.job.check->flags;
        if (!(flags & CASE_COLD) || (plan->file.is_railyard && !(flags & CASE_UNLOADED)))
            preload_apply();
        work(plan, &attempt, &reply);
        TEMP_FAILURE_RETRY(send(socket, &reply, sizeof reply, MSG_NOSIGNAL));
    }
    _exit(0);
}

static bool hire(struct crew *crew, struct error *error)
{
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return error_set(error, "cannot start a worker: %m");
    fflush(NULL);
    pid_t pid = fork();
    if (pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        close(pair[0]);
        for (size_t i = 0; i < crew->size; i++)
            close(crew->workers[i].socket);
        serve(crew->scorecard->plan, pair[1]);
    }
    if (pid < 0) {
        error_set(error, "cannot start a worker: %m");
        close(pair[0]);
    } else {
        crew->workers[crew->size++] = (struct crew_member){.pid = pid, .socket = pair[0]};
    }
    close(pair[1]);
    return pid > 0;
}

static void dismiss(struct crew *crew)
{
    for (size_t i = 0; i < crew->size; i++) {
        close(crew->workers[i].socket);
        TEMP_FAILURE_RETRY(waitpid(crew->workers[i].pid, NULL, 0));
    }
}

/* Fills in whom to wait for, and says whether there is anybody. */
static bool hand_out(struct crew *crew, struct pollfd waits[])
{
    bool any = false;
    for (size_t i = 0; i < crew->size; i++) {
        struct crew_member *worker = &crew->workers[i];
        if (!worker->busy && (worker->busy = take_job(crew, worker)))
            send(worker->socket, &worker->attempt, sizeof worker->attempt, MSG_NOSIGNAL);
        waits[i] = (struct pollfd){.fd = worker->busy ? worker->socket : -1, .events = POLLIN};
        any |= worker->busy;
    }
    return any;
}

/* A slow case is no hang, but in a CI log it would look like one. */
static void name_slow_cases(const struct crew *crew)
{
    progress_clear();
    for (const struct crew_member *worker = crew->workers; worker < crew->workers + crew->size;
         worker++)
        if (worker->busy)
            fprintf(stderr, "%s %s is still running after %s\n", worker->attempt.job.check->rule,
                    worker->attempt.job.check->name,
                    duration_text((double)(monotonic_ns() - worker->started_ns)).text);
}

static bool supervise(struct crew *crew, struct error *error)
{
    struct pollfd waits[MOST_WORKERS] = {{0}};
    while (hand_out(crew, waits)) {
        long ready = TEMP_FAILURE_RETRY(poll(waits, crew->size, REMINDER_MS));
        if (ready < 0)
            return error_set(error, "cannot wait for the workers: %m");
        if (ready == 0)
            name_slow_cases(crew);
        for (size_t i = 0; i < crew->size; i++) {
            struct crew_member *worker = &crew->workers[i];
            static struct crew_reply reply;
            if (!waits[i].revents)
                continue;
            if (recv(worker->socket, &reply, sizeof reply, 0) != sizeof reply)
                return error_set(error, "a worker was killed during case %s",
                                 worker->attempt.job.check->name);
            worker->busy = false;
            take_finding(crew, worker, &reply);
        }
    }
    return true;
}

static void work_alone(struct crew *crew)
{
    struct crew_member *self = &crew->workers[0];
    static struct crew_reply reply;
    while (take_job(crew, self)) {
        work(crew->scorecard->plan, &self->attempt, &reply);
        take_finding(crew, self, &reply);
    }
}

/* With no workers, this process runs the jobs. */
static size_t wanted_size(const struct crew *crew)
{
    const struct check_options *options = &crew->scorecard->plan->options;
    if (options->world.debug || options->world.verbose || options->world.on == WORLD_CLUSTER ||
        (crew->total < 2 && !options->explore_ns))
        return 0;
    cpu_set_t cpus;
    size_t cores = sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 1;
    /* Live ranks spend much of their time asleep, on purpose. */
    size_t size = options->workers                  ? options->workers
                  : options->world.on == WORLD_LIVE ? MAX(cores, 4)
                                                    : cores;
    return MIN(size, options->explore_ns ? MOST_WORKERS : MIN(crew->total, MOST_WORKERS));
}

bool crew_run(struct scorecard *scorecard, struct error *error)
{
    static struct crew crew;
    crew = (struct crew){.scorecard = scorecard, .total = plan_job_count(scorecard->plan)};
    scorecard->planned_runs = crew.total;
    crew.start_ns = monotonic_ns();
    const struct check_options *options = &scorecard->plan->options;
    crew.search.plan = scorecard->plan;
    crew.search.corpus.random = random_seeded(options->world.seed, 0);
    if (options->covering)
        reach_start(scorecard->plan->file.path);
    size_t size = wanted_size(&crew);
    bool good = true;
    if (size == 0)
        work_alone(&crew);
    while (good && crew.size < size)
        good = hire(&crew, error);
    good = good && supervise(&crew, error);
    dismiss(&crew);
    free(crew.follow_ups);
    scorecard->kept_runs = crew.search.corpus.count;
    search_release(&crew.search);
    if (options->covering)
        scorecard->reach = reach_end();
    progress_clear();
    scorecard->wall_ns = monotonic_ns() - crew.start_ns;
    return good;
}
