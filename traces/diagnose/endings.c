/* Processes that died, and runs that ended badly. */
#include "traces/diagnose/checks.h"

#include <stdlib.h>
#include <string.h>

enum {
    MANY_RUNS = 3,
    MAX_OF_RUNS = 16
};

static void blame_writer(struct diagnosis *diagnosis, struct finding *finding,
                         const struct trace_event *fact)
{
    if (fact->rank >= 0)
        finding_blame_ranks(diagnosis, finding, &(struct rank_list){(int64_t[]){fact->rank}, 1, 1});
    text_list_add(&finding->hosts, host_of_writer(diagnosis, fact));
    finding_cite(finding, fact->text);
}

static const char *say_blamed(struct diagnosis *diagnosis, const struct finding *finding)
{
    if (finding->ranks.count)
        return say_ranks(diagnosis, &finding->ranks, true);
    return finding->hosts.count
               ? say(diagnosis, "A process on %s", say_list(diagnosis, &finding->hosts))
               : "A process";
}

/* The ranks that said that they had been waiting, or had lost a peer. */
static struct rank_list list_victims(const struct diagnosis *diagnosis)
{
    static const enum fact_kind complaints[] = {FACT_TIMEOUT, FACT_FAILURE, FACT_PEER_GONE,
                                                FACT_REMOTE_ERROR};
    struct rank_list victims = {0};
    const struct trace_event *fact;
    for (size_t i = 0; i < COUNT_OF(complaints); i++)
        EACH_FACT (fact, diagnosis, complaints[i])
            *vector_push(&victims) = fact->rank;
    EACH_FACT (fact, diagnosis, FACT_WORK)
        if (fact->count < fact->seq)
            *vector_push(&victims) = fact->rank;
    rank_list_sort(&victims);
    return victims;
}

static bool is_sudden(const struct trace_event *exit)
{
    return exit->value && strcmp(exit->value, "SIGABRT") != 0 &&
           (strncmp(exit->value, "SIG", 3) == 0 || strcmp(exit->value, EXIT_WITH_HOST) == 0);
}

/* A launcher also kills those that ignore its SIGTERM, so after a timeout SIGKILL says little. */
static void find_deaths(struct diagnosis *diagnosis)
{
    struct rank_list victims = list_victims(diagnosis);
    const struct fact_list *exits = &diagnosis->facts[FACT_EXIT];
    const struct trace_event *fact, *first = NULL;
    size_t sudden = 0;
    EACH_FACT (fact, diagnosis, FACT_EXIT)
        sudden += is_sudden(fact);
    bool only_cause = sudden == exits->count;
    struct finding *finding = NULL;
    EACH_FACT (fact, diagnosis, FACT_EXIT) {
        bool telling = is_sudden(fact) ? only_cause || sudden == 1
                                       : exits->count == 1 && !rank_list_has(&victims, TRACE_NONE);
        if (!telling || !fact->value || (fact->rank >= 0 && rank_list_has(&victims, fact->rank)))
            continue;
        bool sure = is_sudden(fact) && only_cause;
        finding = finding
                      ?: finding_add(diagnosis, FINDING_UNRESPONSIVE,
                                     sure ? CONFIDENCE_CERTAIN : CONFIDENCE_POSSIBLE,
                                     sure ? DEPTH_PROCESS : DEPTH_SILENCE);
        first = first ?: fact;
        blame_writer(diagnosis, finding, fact);
    }
    free(victims.items);
    if (!finding)
        return;
    finding->text =
        say(diagnosis, "%s ended with %s before the others, which failed or were stopped after it.",
            say_blamed(diagnosis, finding), first->value);
    finding->advice = strcmp(first->value, "SIGKILL") == 0
                          ? "Look for the out-of-memory killer in its host's kernel log (dmesg), "
                            "and at the job's memory limit."
                      : strcmp(first->value, EXIT_WITH_HOST) == 0
                          ? "Ask the scheduler why (sinfo -R), and run without that host."
                          : "Read that rank's own output, just before it ended.";
    finding->to_settle = finding->confidence == CONFIDENCE_CERTAIN
                             ? NULL
                             : "The output of every host, with its times.";
}

/* What a rank raises once it has timed out or lost a peer is an echo. What most raise is nobody's
 * own fault. */
static void find_exceptions(struct diagnosis *diagnosis)
{
    struct rank_list victims = list_victims(diagnosis), raisers = {0};
    const struct trace_event *fact, *first = NULL;
    EACH_FACT (fact, diagnosis, FACT_EXCEPTION) {
        if (fact->rank < 0 ? victims.count > 0 : rank_list_has(&victims, fact->rank))
            continue;
        first = first && first->rank >= 0 ? first : fact;
        if (fact->rank >= 0)
            *vector_push(&raisers) = fact->rank;
    }
    rank_list_sort(&raisers);
    if (first) {
        bool few = raisers.count == 1 || 2 * (int64_t)raisers.count < diagnosis->rank_count;
        struct finding *finding = finding_add(diagnosis, FINDING_CUT_SHORT, CONFIDENCE_LIKELY,
                                              raisers.count && few ? DEPTH_PROCESS : DEPTH_TIMEOUT);
        if (few)
            finding_blame_ranks(diagnosis, finding, &raisers);
        finding_cite(finding, first->text);
        finding->text = say(diagnosis, "%s ended with %s.%s",
                            raisers.count ? say_ranks(diagnosis, &raisers, true) : "A process",
                            first->value ?: "an exception",
                            few ? " Timeouts and lost connections that follow are its echo." : "");
        finding->advice = "Read the traceback above that line. After a CUDA error, look for Xid "
                          "lines in that host's dmesg.";
        finding->to_settle = "The output of every host, with its times.";
    }
    free(victims.items);
    free(raisers.items);
}

static void find_gpu_errors(struct diagnosis *diagnosis)
{
    const struct fact_list *errors = &diagnosis->facts[FACT_GPU_ERROR];
    if (!errors->count)
        return;
    if (!job_failed(diagnosis) && !diagnosis->facts[FACT_PEER_GONE].count) {
        text_list_add(&diagnosis->notes,
                      say(diagnosis, "Also: %s", errors->items[0]->text ?: "a CUDA call failed"));
        return;
    }
    struct finding *finding =
        finding_add(diagnosis, FINDING_CUT_SHORT, CONFIDENCE_LIKELY, DEPTH_PROCESS);
    for (size_t i = 0; i < errors->count; i++)
        blame_writer(diagnosis, finding, errors->items[i]);
    finding->text = say(diagnosis, "%s failed in CUDA: %s.", say_blamed(diagnosis, finding),
                        errors->items[0]->value ?: "an error");
    finding->advice = "Check that GPU's free memory and its Xid lines in dmesg, and that the "
                      "driver suits this NCCL's CUDA.";
}

static void find_latecomers(struct diagnosis *diagnosis)
{
    const struct fact_list *absent = &diagnosis->facts[FACT_NEVER_JOINED];
    if (!absent->count)
        return;
    struct finding *finding =
        finding_add(diagnosis, FINDING_STALL, CONFIDENCE_POSSIBLE, DEPTH_SILENCE);
    for (size_t i = 0; i < absent->count; i++)
        blame_writer(diagnosis, finding, absent->items[i]);
    finding->text =
        say(diagnosis,
            "%s never began to make the communicator, so the others cannot finish making it.",
            say_blamed(diagnosis, finding));
    finding_cite(finding,
                 say(diagnosis,
                     "%lld of %lld ranks logged \"Init START\", and none \"Init COMPLETE\"",
                     (long long)absent->items[0]->count, (long long)absent->items[0]->size));
    finding->advice = "Check that its process was started, and can reach rank 0's address.";
    finding->to_settle = "That rank's own log.";
}

static void report_runs(struct diagnosis *diagnosis, enum fact_kind fact_kind,
                        enum finding_kind kind, const char *advice)
{
    const struct fact_list *facts = &diagnosis->facts[fact_kind];
    for (size_t i = 0; i < facts->count && i < MAX_OF_RUNS; i++) {
        const char *sentence = facts->items[i]->value ?: finding_kind_name(kind);
        bool doubtful = kind == FINDING_CUT_SHORT && !facts->items[i]->text;
        struct finding *finding = finding_add(
            diagnosis, kind, doubtful ? CONFIDENCE_LIKELY : CONFIDENCE_CERTAIN, DEPTH_APART);
        finding->text = say(diagnosis, "%s%s", sentence,
                            *sentence && sentence[strlen(sentence) - 1] == '.' ? "" : ".");
        finding_cite(finding, facts->items[i]->text);
        finding->advice = advice;
        finding->to_settle = doubtful ? "The rest of its output, if this is only a part." : NULL;
    }
    if (facts->count > MAX_OF_RUNS)
        text_list_add(&diagnosis->notes, say(diagnosis, "%zu more runs are %s.",
                                             facts->count - MAX_OF_RUNS, finding_kind_name(kind)));
}

/* Many runs that failed are one finding. A host is its culprit if it is in all, with three
 * partners. */
static void report_failed_runs(struct diagnosis *diagnosis, const char *advice)
{
    struct table counts = TABLE_OF(size_t);
    struct text_list hosts = {0};
    size_t runs = diagnosis->facts[FACT_CUT_SHORT].count, most = 0;
    struct finding *finding =
        finding_add(diagnosis, FINDING_CUT_SHORT, CONFIDENCE_CERTAIN, DEPTH_APART);
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, FACT_CUT_SHORT) {
        finding_cite(finding, fact->value);
        const char *ends[] = {host_at(diagnosis, fact->host), host_at(diagnosis, fact->address)};
        for (int i = 0; i < 1 + (ends[0] != ends[1]) && ends[i]; i++) {
            size_t count = ++*(size_t *)table_get(&counts, KEY((intptr_t)ends[i]), NULL);
            most = count > most ? count : most;
            text_list_add(&hosts, ends[i]);
        }
    }
    const char *tally = "";
    for (size_t i = 0; i < hosts.count; i++) {
        size_t count = *(size_t *)table_value(&counts, i);
        if (count == runs && hosts.count > 3)
            finding_blame_host(diagnosis, finding, hosts.items[i]);
        else if (most < runs && count > 1 && 2 * count > most)
            text_list_add(&finding->suspect_hosts, hosts.items[i]);
        if (count > 1 && 2 * count > most && strlen(tally) < 200)
            tally = say(diagnosis, "%s, %zu with %s", tally, count, hosts.items[i]);
    }
    finding->text = say(diagnosis, "%zu runs stopped or failed%s.", runs, tally);
    finding->advice = advice;
    table_free(&counts);
    free(hosts.items);
}

/* So that a job that failed never looks healthy. */
static void report_failure(struct diagnosis *diagnosis)
{
    const struct fact_list *facts = diagnosis->facts;
    if (facts[FACT_CUT_SHORT].count ||
        !(facts[FACT_FAILURE].count + facts[FACT_EXIT].count + facts[FACT_EXCEPTION].count +
          facts[FACT_TIMEOUT].count + facts[FACT_WORK].count))
        return;
    struct finding *finding =
        finding_add(diagnosis, FINDING_CUT_SHORT, CONFIDENCE_CERTAIN, DEPTH_FAILURE);
    const struct trace_event *fact;
    const char *cause = NULL;
    EACH_FACT (fact, diagnosis, FACT_FAILURE)
        if (fact->value) {
            cause = cause ?: fact->value;
            finding_cite(finding, fact->text);
            text_list_add(&finding->suspect_hosts, host_of_writer(diagnosis, fact));
        }
    EACH_FACT (fact, diagnosis, FACT_FAILURE)
        finding_cite(finding, fact->text);
    EACH_FACT (fact, diagnosis, FACT_TIMEOUT)
        finding_cite(finding, fact->text);
    EACH_FACT (fact, diagnosis, FACT_WORK)
        finding_cite(finding, fact->text);
    EACH_FACT (fact, diagnosis, FACT_EXIT)
        finding_cite(finding, fact->text);
    bool misplaced = cause && strcmp(cause, FAILURE_AFTER_WARNING) != 0;
    finding->depth = misplaced ? DEPTH_PROCESS : DEPTH_FAILURE;
    finding->text = cause ? say(diagnosis, "The job failed: %s.", cause)
                          : "The job failed, and these lines do not show which rank failed first.";
    finding->advice =
        misplaced
            ? "Check how the launcher gives GPUs to ranks (CUDA_VISIBLE_DEVICES, the local rank)."
        : cause ? "Mend what the first warning names. Later ones are often its echo."
                : "Run it with NCCL_DEBUG=WARN, and give the output of every host.";
}

void diagnose_endings(struct diagnosis *diagnosis)
{
    find_deaths(diagnosis);
    find_exceptions(diagnosis);
    find_gpu_errors(diagnosis);
    find_latecomers(diagnosis);
    report_failure(diagnosis);
    report_runs(
        diagnosis, FACT_WRONG_VALUES, FINDING_WRONG_VALUES,
        "Its times mean nothing until this is mended. Try NCCL_PROTO=^LL128, then "
        "NCCL_NET_GDR_LEVEL=LOC and NCCL_P2P_DISABLE=1, to find the path that corrupts data.");
    const char *again =
        "Run it again with NCCL_DEBUG=INFO. If it hangs, take a report from ncclras meanwhile.";
    if (diagnosis->facts[FACT_CUT_SHORT].count >= MANY_RUNS)
        report_failed_runs(diagnosis, again);
    else
        report_runs(diagnosis, FACT_CUT_SHORT, FINDING_CUT_SHORT, again);
    report_runs(
        diagnosis, FACT_SEPARATE_JOBS, FINDING_SEPARATE_JOBS,
        "If they were meant as one job, check how it is launched (nccl-tests needs MPI=1). To "
        "compare two runs, use --against.");
}
