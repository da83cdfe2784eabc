/* What PyTorch's watchdog printed: each rank's operation that timed out, and how far it had got. */
#include "traces/diagnose/checks.h"

#include "traces/import/names.h"

#include <stdlib.h>
#include <string.h>

enum {
    LEAST_WITNESSES = 3 /* before a rank is named only for its silence */
};

/* One rank in one process group. */
struct witness {
    const char *group; /* NULL if its lines do not say */
    int64_t rank, position;
    const struct trace_event *timeout, *work;
};

struct hearing {
    struct diagnosis *diagnosis;
    VECTOR(struct witness) witnesses;
    struct rank_list timed_out;
    struct arena inferred;
    bool ranks_known;
};

static bool is_timeout(const struct witness *witness)
{
    return witness->timeout && witness->timeout->state != TRACE_FAILED;
}

/* Sends and receives, alone or coalesced, are numbered by each rank apart. */
static bool is_numbered_alike(const struct trace_event *timeout)
{
    return timeout && timeout->seq >= 0 && timeout->op < TRACE_SEND &&
           (timeout->op || fact_named(timeout->name) == FACT_WORK);
}

static struct witness *witness_for(struct hearing *hearing, struct table *index, const char *group,
                                   const struct trace_event *fact)
{
    bool added;
    size_t *at = table_get(index, KEY((intptr_t)group, fact->rank, fact->position), &added);
    if (added) {
        *at = hearing->witnesses.count;
        *vector_push(&hearing->witnesses) =
            (struct witness){group, fact->rank, .position = fact->position};
    }
    return &hearing->witnesses.items[*at];
}

/* A timeout's line names no group, but the status line that follows it does. */
static void gather_witnesses(struct hearing *hearing)
{
    struct diagnosis *diagnosis = hearing->diagnosis;
    struct table index = TABLE_OF(size_t), groups = TABLE_OF(struct text_list);
    const struct trace_event *fact;
    EACH_FACT (fact, diagnosis, FACT_WORK) {
        const char *group = fact->value ? say(diagnosis, "%s", fact->value) : NULL;
        struct witness *witness = witness_for(hearing, &index, group, fact);
        if (!witness->work || fact->seq > witness->work->seq)
            witness->work = fact;
        text_list_add(table_get(&groups, KEY(fact->position), NULL), group);
    }
    EACH_FACT (fact, diagnosis, FACT_TIMEOUT) {
        const struct text_list *candidates = table_get(&groups, KEY(fact->position), NULL);
        struct witness *witness = NULL;
        for (size_t i = 0; i < candidates->count && !witness; i++) {
            intptr_t group = (intptr_t)candidates->items[i];
            const size_t *at = table_find(&index, KEY(group, fact->rank, fact->position));
            if (!at && fact->rank < 0)
                at = table_find(&index, KEY(group, fact->position, fact->position));
            struct witness *known = at ? vector_at(&hearing->witnesses, *at) : NULL;
            const struct trace_event *work = known ? known->work : NULL;
            if (work && work->count < fact->seq && fact->seq <= work->seq)
                witness = known;
        }
        witness = witness ? witness : witness_for(hearing, &index, NULL, fact);
        if (!witness->timeout || fact->seq < witness->timeout->seq)
            witness->timeout = fact;
    }
    for (size_t i = 0; i < table_count(&groups); i++)
        free(((struct text_list *)table_value(&groups, i))->items);
    table_free(&groups);
    table_free(&index);
}

/* With only status lines, a rank waits in the first operation that it has not completed. */
static void infer_timeouts(struct hearing *hearing)
{
    for (size_t i = 0; i < hearing->witnesses.count; i++) {
        struct witness *witness = &hearing->witnesses.items[i];
        if (witness->work->count >= witness->work->seq)
            continue;
        struct trace_event *timeout = arena_take(&hearing->inferred, sizeof *timeout);
        *timeout = *witness->work;
        timeout->seq = witness->work->count < 0 ? 1 : witness->work->count + 1;
        timeout->count = TRACE_NONE;
        witness->timeout = timeout;
    }
}

/* Without a prefix, a rank's number in its group is taken for its rank, if no line shows otherwise.
 */
static void settle_witnesses(struct hearing *hearing)
{
    struct text_list groups = {0};
    bool only_world = true;
    for (size_t i = 0; i < hearing->witnesses.count; i++) {
        const struct witness *witness = &hearing->witnesses.items[i];
        only_world &= witness->rank < 0 || witness->rank == witness->position;
        if (witness->timeout)
            text_list_add(&groups, witness->group);
    }
    only_world &= groups.count <= 1;
    hearing->ranks_known = true;
    for (size_t i = 0; i < hearing->witnesses.count; i++) {
        struct witness *witness = &hearing->witnesses.items[i];
        if (only_world && witness->rank < 0 && witness->position < hearing->diagnosis->rank_count)
            witness->rank = witness->position;
        if (only_world && !witness->group)
            witness->group = groups.count ? groups.items[0] : say(hearing->diagnosis, "0");
        hearing->ranks_known &= witness->rank >= 0;
        if (is_timeout(witness) && witness->rank >= 0)
            *vector_push(&hearing->timed_out) = witness->rank;
    }
    rank_list_sort(&hearing->timed_out);
    free(groups.items);
}

static int by_group_and_position(const void *left, const void *right)
{
    const struct witness *a = left, *b = right;
    int order = strcmp(a->group ?: "", b->group ?: "");
    return order ? order : (a->position > b->position) - (a->position < b->position);
}

/* Older versions number each rank's own groups, so that several groups go by one name. */
static bool is_one_group(const struct witness *first, size_t count)
{
    int64_t stride = 0;
    for (size_t i = 1; i < count; i++) {
        int64_t places = first[i].position - first[i - 1].position,
                ranks = first[i].rank - first[i - 1].rank;
        if (!places && !ranks)
            continue;
        bool has_guid = first->group && *first->group != '#';
        if (!places || (!has_guid && (ranks % places || (stride && ranks / places != stride))))
            return false;
        stride = ranks / places;
    }
    return true;
}

static bool same_operation(const struct trace_event *a, const struct trace_event *b)
{
    bool uneven = a->op == TRACE_ALL_TO_ALL || a->op == TRACE_GATHER || a->op == TRACE_SCATTER;
    return a->op == b->op && (uneven || a->count == b->count || a->count < 0 || b->count < 0);
}

/* The timeout that more than half of those at `seq` share, or else any. Any seq if it is negative.
 */
static const struct trace_event *usual_timeout(const struct witness *first, size_t count,
                                               int64_t seq)
{
    const struct trace_event *usual = NULL;
    int64_t lead = 0;
    for (size_t i = 0; i < count; i++) {
        const struct trace_event *timeout = first[i].timeout;
        if (!is_numbered_alike(timeout) || (seq < 0 ? !is_timeout(&first[i]) : timeout->seq != seq))
            continue;
        usual = lead ? usual : timeout;
        lead += timeout->seq == usual->seq && (seq < 0 || same_operation(timeout, usual)) ? 1 : -1;
    }
    return usual;
}

static const char *say_operation(struct diagnosis *diagnosis, const struct trace_event *timeout)
{
    const char *name = timeout->op ? trace_op_name(timeout->op) : "an operation";
    return timeout->count < 0
               ? name
               : say(diagnosis, "%s of %lld elements", name, (long long)timeout->count);
}

static void report_mismatch(struct diagnosis *diagnosis, const struct rank_list *sides,
                            const struct trace_event *usual, const struct trace_event *other)
{
    bool decided = sides[0].count > sides[1].count;
    struct finding *finding =
        finding_add(diagnosis, FINDING_MISMATCH, CONFIDENCE_CERTAIN, DEPTH_DIVERGENCE);
    if (decided)
        finding_blame_ranks(diagnosis, finding, &sides[1]);
    else
        rank_list_extend(&finding->suspects, &sides[1]);
    rank_list_extend(decided ? &finding->waiting : &finding->suspects, &sides[0]);
    finding->text =
        say(diagnosis, "%s issued %s as #%lld, where %s issued %s.%s",
            say_ranks(diagnosis, &sides[1], true), say_operation(diagnosis, other),
            (long long)usual->seq, ranks_text(&sides[0]).text, say_operation(diagnosis, usual),
            decided ? "" : " No side is a majority, so either may be the wrong one.");
    finding_cite(finding, other->text);
    finding_cite(finding, usual->text);
    finding->advice = ADVISE_ON_MISMATCH;
}

static void find_mismatch(struct hearing *hearing, const struct witness *first, size_t count)
{
    const struct trace_event *usual = usual_timeout(first, count, -1), *other = NULL;
    for (size_t i = 0; !usual && i < count; i++)
        usual = is_numbered_alike(first[i].timeout) ? first[i].timeout : NULL;
    if (!usual)
        return;
    usual = usual_timeout(first, count, usual->seq);
    struct rank_list sides[2] = {0};
    for (size_t i = 0; i < count; i++) {
        const struct trace_event *timeout = first[i].timeout;
        if (!is_numbered_alike(timeout) || timeout->seq != usual->seq)
            continue;
        other = same_operation(timeout, usual) ? other : timeout;
        *vector_push(&sides[!same_operation(timeout, usual)]) = first[i].rank;
    }
    rank_list_sort(&sides[0]);
    rank_list_sort(&sides[1]);
    if (other)
        report_mismatch(hearing->diagnosis, sides, usual, other);
    free(sides[0].items);
    free(sides[1].items);
}

/* Ranks that had finished all that they enqueued, and had not enqueued what the others wait in. */
static void find_idle(struct hearing *hearing, const struct witness *first, size_t count)
{
    const struct trace_event *usual = usual_timeout(first, count, -1), *shown = NULL;
    struct rank_list idle = {0}, waiting = {0};
    for (size_t i = 0; usual && i < count; i++) {
        const struct trace_event *work = first[i].work;
        if (first[i].timeout || (work && work->seq >= usual->seq)) {
            *vector_push(&waiting) = first[i].rank;
        } else if (work && work->count >= work->seq &&
                   !rank_list_has(&hearing->timed_out, first[i].rank)) {
            *vector_push(&idle) = first[i].rank;
            shown = work;
        }
    }
    rank_list_sort(&idle);
    if (shown && idle.count <= 2 * waiting.count) {
        struct diagnosis *diagnosis = hearing->diagnosis;
        struct finding *finding =
            finding_add(diagnosis, FINDING_STALL, CONFIDENCE_CERTAIN, DEPTH_PROCESS);
        finding_blame_ranks(diagnosis, finding, &idle);
        rank_list_extend(&finding->waiting, &waiting);
        finding->text = say(diagnosis, "%s never enqueued %s #%lld, in which %s timed out.",
                            say_ranks(diagnosis, &idle, true),
                            usual->op ? trace_op_name(usual->op) : "operation",
                            (long long)usual->seq, ranks_text(&finding->waiting).text);
        finding_cite(finding, shown->text);
        finding_cite(finding, usual->text);
        finding->advice = ADVISE_ON_STALL;
    }
    free(idle.items);
    free(waiting.items);
}

/* Where the job's size is not known, only gaps below the highest rank that speaks can be seen. If
 * all that speak are of one smaller group, its members follow from their stride. */
static void list_silent(const struct hearing *hearing, int64_t seq, struct rank_list *silent)
{
    struct rank_list heard = {0};
    const struct witness *low = NULL, *high = NULL;
    bool one_group = true;
    for (size_t i = 0; i < hearing->witnesses.count; i++) {
        const struct witness *witness = &hearing->witnesses.items[i];
        if (witness->timeout || (witness->work && (witness->work->count < witness->work->seq ||
                                                   witness->work->seq >= seq)))
            *vector_push(&heard) = witness->rank;
        if (!witness->timeout)
            continue;
        one_group &= !low || (witness->group == low->group && witness->position > high->position);
        low = low ? low : witness;
        high = witness;
    }
    const struct trace_event *fact;
    EACH_FACT (fact, hearing->diagnosis, FACT_FAILURE)
        *vector_push(&heard) = fact->rank < 0 ? fact->position : fact->rank;
    rank_list_sort(&heard);
    int64_t first = 0, stride = 1, end = hearing->diagnosis->rank_count;
    if (one_group && low != high && high->rank > low->rank && high->rank != high->position) {
        stride = (high->rank - low->rank) / (high->position - low->position) ?: 1;
        first = low->rank - low->position * stride;
        end = high->rank;
    }
    for (int64_t rank = first; first >= 0 && rank < end; rank += stride)
        if (!rank_list_has(&heard, rank))
            *vector_push(silent) = rank;
    free(heard.items);
}

static void report_timeouts(struct hearing *hearing)
{
    struct diagnosis *diagnosis = hearing->diagnosis;
    const struct witness *all = hearing->witnesses.items;
    const struct trace_event *usual = usual_timeout(all, hearing->witnesses.count, -1);
    for (size_t i = 0; !usual && i < hearing->witnesses.count; i++)
        usual = is_timeout(&all[i]) ? all[i].timeout : NULL;
    if (!usual)
        return;
    struct finding *finding =
        finding_add(diagnosis, FINDING_STALL, CONFIDENCE_POSSIBLE, DEPTH_TIMEOUT);
    struct rank_list silent = {0};
    finding_cite(finding, usual->text);
    for (size_t i = 0; hearing->ranks_known && i < hearing->witnesses.count; i++)
        if (is_timeout(&all[i]) && all[i].timeout->seq >= 0 && all[i].timeout->seq != usual->seq) {
            finding_cite(finding, all[i].timeout->text);
            *vector_push(&finding->suspects) = all[i].rank;
        }
    rank_list_sort(&finding->suspects);
    rank_list_extend(&finding->waiting, &hearing->timed_out);
    if (hearing->ranks_known)
        list_silent(hearing, usual->seq, &silent);
    const char *waited =
        say(diagnosis, "%s timed out in %s (#%lld)%s",
            hearing->ranks_known ? say_ranks(diagnosis, &hearing->timed_out, true) : "Some ranks",
            say_operation(diagnosis, usual), (long long)usual->seq,
            finding->suspects.count ? " or in other operations" : "");
    bool adjacent =
        silent.count && silent.items[silent.count - 1] - silent.items[0] < (int64_t)silent.count;
    size_t speaking = hearing->timed_out.count +
                      (silent.count == 1 && hearing->witnesses.count > hearing->timed_out.count);
    finding->to_settle = ASK_FOR_DUMPS;
    /* A rank may have left a broadcast or a reduce that others are stuck in, unless it is the root.
     */
    bool needed = !op_has_root(usual->op) || (silent.count && silent.items[0] == 0);
    if (needed && adjacent && speaking >= LEAST_WITNESSES * silent.count &&
        (silent.count == 1 || silent.count % 4 == 0)) {
        finding->depth = DEPTH_SILENCE;
        finding->suspects.count = 0;
        finding_blame_ranks(diagnosis, finding, &silent);
        finding->text = say(diagnosis,
                            "%s. Only %s reports no timeout, so it probably never entered, unless "
                            "its lines are missing here.",
                            waited, say_ranks(diagnosis, &silent, false));
        finding->advice = ADVISE_ON_STALL;
    } else {
        finding->text = say(diagnosis, "%s. These lines do not show for whom they waited.", waited);
        if (silent.count)
            finding_cite(finding, say(diagnosis, "no timeout from %s", ranks_text(&silent).text));
        finding->advice = silent.count ? "Give the output of every rank and host: the culprit is "
                                         "usually one that reports no timeout."
                                       : "If every rank entered it, run with NCCL_DEBUG=WARN and "
                                         "look at the network and the GPUs.";
    }
    free(silent.items);
}

void diagnose_watchdog(struct diagnosis *diagnosis)
{
    struct hearing hearing = {.diagnosis = diagnosis};
    gather_witnesses(&hearing);
    if (!hearing.witnesses.count)
        return;
    if (!diagnosis->facts[FACT_TIMEOUT].count)
        infer_timeouts(&hearing);
    settle_witnesses(&hearing);
    struct witness *all = hearing.witnesses.items;
    qsort(all, hearing.witnesses.count, sizeof *all, by_group_and_position);
    for (size_t first = 0, end = 0; hearing.ranks_known && first < hearing.witnesses.count;
         first = end) {
        while (end < hearing.witnesses.count && all[end].group == all[first].group)
            end++;
        if (is_one_group(all + first, end - first)) {
            find_mismatch(&hearing, all + first, end - first);
            find_idle(&hearing, all + first, end - first);
        }
    }
    report_timeouts(&hearing);
    free(all);
    free(hearing.timed_out.items);
    arena_free(&hearing.inferred);
}
