/* What NCCL's RAS reported: processes that do not answer, and counts of launches that differ. */
#include "traces/diagnose/checks.h"

#include <stdlib.h>
#include <string.h>

/* One kind of operation on one communicator, in one report. */
struct launches {
    const struct trace_event *lowest, *highest;
    int64_t values, ranks;
};

struct ras_process {
    const struct trace_event *fact, *behind_in, *usual;
    int64_t behind;                     /* in so many communicators */
    const struct trace_event *ahead_in; /* of most ranks */
    bool waits, out_of_order;
};

struct ras_reading {
    struct diagnosis *diagnosis;
    int64_t report; /* the latest */
    struct table launches, processes;
};

/* Text and JSON spell a communicator's hash differently. */
static int64_t comm_of(const struct trace_event *fact)
{
    return fact->value ? (int64_t)strtoull(fact->value, NULL, 16) : 0;
}

/* Before 2.26 all kinds are counted together. */
static const char *launched_name(const struct trace_event *fact)
{
    return fact->op ? trace_op_name(fact->op) : "collective";
}

static void blame_process(struct diagnosis *diagnosis, struct finding *finding,
                          const struct trace_event *fact)
{
    const char *host = host_at(diagnosis, fact->address);
    int64_t rank = fact->rank >= 0 ? fact->rank : rank_of_process(diagnosis, host, fact->pid);
    if (rank >= 0)
        finding_blame_ranks(diagnosis, finding, &(struct rank_list){&rank, 1, 1});
    if (rank < 0 || !diagnosis->hosts[rank])
        text_list_add(&finding->hosts, host            ? host
                                       : fact->address ? say(diagnosis, "%s", fact->address)
                                                       : NULL);
    finding_cite(finding, fact->text);
}

static const char *say_culprits(struct diagnosis *diagnosis, const struct finding *finding)
{
    return finding->ranks.count ? say_ranks(diagnosis, &finding->ranks, true)
                                : say(diagnosis, "A process on %s",
                                      finding->hosts.count ? say_list(diagnosis, &finding->hosts)
                                                           : "an unknown host");
}

static void find_unreachable(struct ras_reading *reading)
{
    struct diagnosis *diagnosis = reading->diagnosis;
    struct finding *finding = NULL;
    const struct trace_event *fact;
    bool dead = false;
    EACH_FACT (fact, diagnosis, FACT_UNREACHABLE) {
        if (fact->id != reading->report)
            continue;
        finding =
            finding
                ?: finding_add(diagnosis, FINDING_UNRESPONSIVE, CONFIDENCE_CERTAIN, DEPTH_PROCESS);
        blame_process(diagnosis, finding, fact);
        dead |= fact->state == TRACE_FAILED;
    }
    if (!finding)
        return;
    finding->text =
        say(diagnosis, "%s does not answer NCCL's RAS%s. The rest will wait for it.",
            say_culprits(diagnosis, finding),
            dead ? ", and is taken for dead" : ": it has died, is frozen, or is cut off");
    finding->advice = "Check that the process still runs, and its host's kernel log (dmesg) for "
                      "Xid errors or the out-of-memory killer.";
}

static struct launches *launches_of(struct ras_reading *reading, const struct trace_event *fact,
                                    int64_t report)
{
    return table_find(&reading->launches, KEY(report, comm_of(fact), fact->op));
}

/* Returns 1 if an earlier report shows the job to be moving, -1 if still, and 0 without one. */
static int count_launches(struct ras_reading *reading)
{
    const struct trace_event *fact;
    EACH_FACT (fact, reading->diagnosis, FACT_LAUNCHED) {
        if (fact->group < 0)
            continue;
        struct launches *launches =
            table_get(&reading->launches, KEY(fact->id, comm_of(fact), fact->op), NULL);
        if (!launches->values++)
            launches->lowest = launches->highest = fact;
        launches->ranks += fact->group % TRACE_MAX_RANKS;
        launches->lowest = fact->count < launches->lowest->count ? fact : launches->lowest;
        launches->highest = fact->count > launches->highest->count ? fact : launches->highest;
    }
    int motion = 0;
    for (size_t i = 0; i < table_count(&reading->launches) && motion <= 0; i++) {
        const struct launches *earlier = table_value(&reading->launches, i);
        const struct launches *latest = launches_of(reading, earlier->lowest, reading->report);
        if (latest && latest != earlier)
            motion = latest->lowest->count != earlier->lowest->count ? 1 : -1;
    }
    return motion;
}

/* In a job that is moving, the counts are spread over several values. */
static void sort_processes(struct ras_reading *reading)
{
    const struct trace_event *fact;
    EACH_FACT (fact, reading->diagnosis, FACT_LAUNCHED) {
        const struct launches *launches = launches_of(reading, fact, reading->report);
        if (fact->id != reading->report || fact->group >= 0 || !launches || launches->values != 2)
            continue;
        struct ras_process *process =
            table_get(&reading->processes,
                      KEY((intptr_t)fact->address, fact->pid, fact->device,
                          fact->pid < 0 ? fact->position : 0),
                      NULL);
        const struct trace_event *own =
            fact->count == launches->lowest->count ? launches->lowest : launches->highest;
        bool few = 2 * own->group <= launches->ranks;
        process->waits |= own == launches->highest;
        if (few && own == launches->highest) {
            process->ahead_in = own;
            process->fact = process->fact ?: fact;
        } else if (few) {
            process->behind += !process->behind_in || comm_of(process->behind_in) != comm_of(fact);
            process->behind_in = own;
            process->usual = launches->highest;
            process->fact = fact;
        }
        process->out_of_order |= process->ahead_in && process->behind_in &&
                                 comm_of(process->ahead_in) == comm_of(process->behind_in);
    }
}

static bool reports_misuse(const struct diagnosis *diagnosis)
{
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, FACT_COMM_ERROR)
        if (fact->text && strstr(fact->text, "Invalid usage"))
            return true;
    return false;
}

/* More of one operation and fewer of another is a mismatch. So is more, once NCCL objects. */
static bool find_strays(struct ras_reading *reading)
{
    struct diagnosis *diagnosis = reading->diagnosis;
    struct finding *finding = NULL;
    bool misuse = reports_misuse(diagnosis);
    for (size_t i = 0; i < table_count(&reading->processes); i++) {
        const struct ras_process *process = table_value(&reading->processes, i);
        if (!process->out_of_order && !(process->ahead_in && misuse))
            continue;
        finding = finding
                      ?: finding_add(diagnosis, FINDING_MISMATCH, CONFIDENCE_LIKELY,
                                     DEPTH_UNPLACED_DIVERGENCE);
        const struct launches *launches = launches_of(reading, process->ahead_in, reading->report);
        if (2 * process->ahead_in->group < launches->ranks)
            blame_process(diagnosis, finding, process->fact);
        finding_cite(finding, launches->highest->text);
        finding_cite(finding, launches->lowest->text);
        finding->text = say(
            diagnosis,
            "%s launched more of %s than the others%s: they have not issued the same operations.",
            finding->hosts.count ? say_culprits(diagnosis, finding) : "Half of the ranks",
            launched_name(process->ahead_in),
            process->out_of_order
                ? say(diagnosis, ", and fewer of %s", launched_name(process->behind_in))
                : "");
        finding->advice = ADVISE_ON_MISMATCH;
        finding->to_settle = ASK_FOR_DUMPS;
    }
    return finding != NULL;
}

/* Those that wait for the culprit in one communicator fall behind in their others. So it is the one
 * that waits nowhere, and is behind in the most. */
static bool find_laggards(struct ras_reading *reading, bool still)
{
    struct diagnosis *diagnosis = reading->diagnosis;
    const struct ras_process *worst = NULL;
    for (size_t i = 0; i < table_count(&reading->processes); i++) {
        const struct ras_process *process = table_value(&reading->processes, i);
        if (process->behind && !process->waits && (!worst || process->behind > worst->behind))
            worst = process;
    }
    if (!worst)
        return false;
    struct finding *finding = finding_add(
        diagnosis, FINDING_STALL, still ? CONFIDENCE_CERTAIN : CONFIDENCE_LIKELY, DEPTH_BEHIND);
    for (size_t i = 0; i < table_count(&reading->processes); i++) {
        const struct ras_process *process = table_value(&reading->processes, i);
        if (process->behind == worst->behind && !process->waits)
            blame_process(diagnosis, finding, process->fact);
    }
    finding_cite(finding, worst->behind_in->text);
    finding_cite(finding, worst->usual->text);
    finding->text = say(
        diagnosis, "%s is %lld %s behind: it has launched %lld, where %lld other%s launched %lld.",
        say_culprits(diagnosis, finding),
        (long long)(worst->usual->count - worst->behind_in->count), launched_name(worst->usual),
        (long long)worst->behind_in->count, (long long)worst->usual->group,
        worst->usual->group == 1 ? " has" : "s have", (long long)worst->usual->count);
    finding->advice = ADVISE_ON_STALL;
    finding->to_settle = still ? NULL
                               : "A second report, some seconds later: in a job that is moving, "
                                 "counts differ by chance.";
    return true;
}

/* A few ranks ahead may have gone astray, or be the only ones that are not stuck. */
static bool find_leaders(struct ras_reading *reading)
{
    struct finding *finding = NULL;
    for (size_t i = 0; i < table_count(&reading->processes); i++) {
        const struct ras_process *process = table_value(&reading->processes, i);
        if (!process->ahead_in)
            continue;
        finding = finding
                      ?: finding_add(reading->diagnosis, FINDING_STALL, CONFIDENCE_POSSIBLE,
                                     DEPTH_TIMEOUT);
        finding->text = say(reading->diagnosis,
                            "A few ranks have launched more of %s than the rest. Either they "
                            "issued one too many, or the rest are held in the operation before.",
                            launched_name(process->ahead_in));
        finding_cite(finding,
                     launches_of(reading, process->ahead_in, reading->report)->lowest->text);
        finding_cite(finding, process->ahead_in->text);
        finding_cite(finding, process->fact->text);
        finding->advice = "Take a second report: if the counts have risen, the job is moving.";
        finding->to_settle = ASK_FOR_DUMPS;
    }
    return finding != NULL;
}

static void report_errors(struct ras_reading *reading)
{
    const struct trace_event *fact;
    struct finding *finding = NULL;
    EACH_FACT (fact, reading->diagnosis, FACT_COMM_ERROR) {
        if (fact->id != reading->report)
            continue;
        bool misuse = reports_misuse(reading->diagnosis);
        finding = finding
                      ?: finding_add(reading->diagnosis,
                                     misuse ? FINDING_MISMATCH : FINDING_NETWORK_ERROR,
                                     CONFIDENCE_POSSIBLE, DEPTH_TIMEOUT);
        finding->text = "A communicator has failed. The rank that reports the error may only be "
                        "the first to have noticed it.";
        finding->advice = "Read that rank's warnings, under NCCL_DEBUG=WARN.";
        finding->to_settle = "The job's log.";
        finding_cite(finding, fact->text);
        if (fact->rank >= 0)
            rank_list_extend(&finding->suspects,
                             &(struct rank_list){(int64_t[]){fact->rank}, 1, 1});
    }
}

void diagnose_ras(struct diagnosis *diagnosis)
{
    struct ras_reading reading = {diagnosis, TRACE_NONE, TABLE_OF(struct launches),
                                  TABLE_OF(struct ras_process)};
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, FACT_RAS_REPORT)
        reading.report = fact->id > reading.report ? fact->id : reading.report;
    find_unreachable(&reading);
    report_errors(&reading);
    int motion = count_launches(&reading);
    sort_processes(&reading);
    if (motion > 0)
        text_list_add(&diagnosis->notes, "The counts rose between RAS reports: the job is moving.");
    else if (!find_strays(&reading) && !find_laggards(&reading, motion < 0) &&
             !find_leaders(&reading) && table_count(&reading.launches))
        text_list_add(
            &diagnosis->notes,
            "RAS shows counts that differ, but no few ranks behind the rest. That is usual "
            "in a job that is moving: take a second report, and give both.");
    table_free(&reading.launches);
    table_free(&reading.processes);
}
