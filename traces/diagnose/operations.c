/* Mismatches and stalls, from the operations that each rank issued. */
#include "traces/diagnose/checks.h"

#include "traces/import/names.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_MISMATCHES = 8
};

/* "broadcast of 9000000 float16 (17.2 MiB) from rank 0" */
static const char *say_signature(struct diagnosis *diagnosis, const struct signature *signature)
{
    const struct datatype *type = datatype_named(signature->datatype);
    const char *text = trace_op_name(signature->op);
    if (signature->bytes >= 0 && type)
        text =
            say(diagnosis, "%s of %lld %s (%s)", text, (long long)(signature->bytes / type->size),
                type->name, size_text(signature->bytes).text);
    else if (signature->bytes >= 0)
        text = say(diagnosis, "%s of %lld bytes", text, (long long)signature->bytes);
    if (signature->root >= 0)
        text = say(diagnosis, "%s with root %lld", text, (long long)signature->root);
    return text;
}

static const char *what_differs(const struct signature *a, const struct signature *b)
{
    bool types = a->datatype && b->datatype && a->datatype != b->datatype;
    if (a->op != b->op && !op_is_transfer(a->op))
        return "operation";
    if (a->bytes != b->bytes)
        return types ? "size and type" : "size";
    return types ? "type" : "root";
}

void diagnose_divergences(struct diagnosis *diagnosis, const struct summary *trace)
{
    for (size_t i = 0; i < trace->divergences.found.count && i < MAX_MISMATCHES; i++) {
        const struct divergence *found = &trace->divergences.found.items[i];
        const struct side *most = &found->sides.items[0], *other = most + 1;
        bool counted = trace->layout.comms.items[found->comm].matching == MATCHED_BY_WINDOW;
        struct finding *finding =
            finding_add(diagnosis, FINDING_MISMATCH,
                        counted ? CONFIDENCE_LIKELY : CONFIDENCE_CERTAIN, DEPTH_DIVERGENCE);
        struct rank_list culprits = {0};
        bool decided = divergence_culprits(found, &culprits);
        finding_blame_ranks(diagnosis, finding, &culprits);
        free(culprits.items);
        for (size_t j = 0; j < found->sides.count; j++) {
            const struct side *side = &found->sides.items[j];
            finding_cite(finding,
                         say(diagnosis, "%s: #%lld is %s", ranks_text(&side->ranks).text,
                             (long long)found->seq, say_signature(diagnosis, &side->signature)));
            if (!decided)
                rank_list_extend(&finding->suspects, &side->ranks);
        }
        if (decided)
            rank_list_extend(&finding->waiting, &most->ranks);
        finding->text = say(
            diagnosis,
            "%s issued %s as #%lld of %s, where %s issued %s: a mismatch of %s. What went wrong "
            "later is its echo.%s",
            say_ranks(diagnosis, &other->ranks, true), say_signature(diagnosis, &other->signature),
            (long long)found->seq, say_comm(diagnosis, trace, found->comm),
            ranks_text(&most->ranks).text, say_signature(diagnosis, &most->signature),
            what_differs(&most->signature, &other->signature),
            decided ? "" : " No side is a majority, so either may be the wrong one.");
        finding->advice = ADVISE_ON_MISMATCH;
        finding->to_settle = counted ? ASK_FOR_DUMPS : NULL;
    }
    for (size_t i = 0; i < trace->layout.comms.count; i++)
        if (trace->layout.comms.items[i].out_of_step && diagnosis->notes.count < 32)
            text_list_add(&diagnosis->notes,
                          say(diagnosis,
                              "The ranks of %s show one sequence out of step: lines are "
                              "missing, or began at different times. They were not compared.",
                              say_comm(diagnosis, trace, i)));
}

/* "all_to_all #45265 of 20 MiB in group 72" */
static const char *say_wait(struct diagnosis *diagnosis, const struct summary *trace,
                            const struct wait *wait)
{
    const char *text = trace_op_name(wait->op);
    if (wait->seq >= 0)
        text = say(diagnosis, "%s #%lld", text, (long long)wait->seq);
    if (wait->bytes > 0)
        text = say(diagnosis, "%s of %s", text, size_text(wait->bytes).text);
    return wait->comm < 0
               ? text
               : say(diagnosis, "%s in %s", text, say_comm(diagnosis, trace, wait->comm));
}

/* Returns the first cause. Collectives come before transfers. */
static const struct wait *cite_waits(struct diagnosis *diagnosis, const struct summary *trace,
                                     struct finding *finding)
{
    const struct wait *first = NULL;
    size_t cited = 0;
    for (int transfers = 0; transfers < 2; transfers++)
        for (size_t i = 0; i < table_count(&trace->stall->waits) && cited < 6; i++) {
            const struct wait *wait = table_value(&trace->stall->waits, i);
            if (!wait->is_cause || transfers != op_is_transfer(wait->op))
                continue;
            first = first ? first : wait;
            cited++;
            finding_cite(finding,
                         say(diagnosis, "%s: entered by %s, waits for %s",
                             say_wait(diagnosis, trace, wait), ranks_text(&wait->entered).text,
                             ranks_text(&wait->absent).text));
        }
    if (trace->stall->held_up.count)
        finding_cite(finding, say(diagnosis, "held up in turn: %s",
                                  ranks_text(&trace->stall->held_up).text));
    return first;
}

enum absence {
    IDLE,   /* its own evidence shows that it did not come */
    SILENT, /* it left none */
    INSIDE, /* it has not come out of an earlier operation */
    ABSENCES
};

static enum absence absence_of(const struct summary *trace, int64_t rank)
{
    if (rank_list_has(&trace->stall->inside, rank))
        return INSIDE;
    return trace->layout.ranks[rank].missing ? SILENT : IDLE;
}

static bool share_a_host(const struct diagnosis *diagnosis, const struct rank_list *a,
                         const struct rank_list *b)
{
    struct table hosts = {0};
    bool shared = false;
    for (size_t i = 0; i < a->count; i++)
        table_get(&hosts, KEY((intptr_t)diagnosis->hosts[a->items[i]]), NULL);
    for (size_t i = 0; i < b->count; i++)
        shared |= table_find(&hosts, KEY((intptr_t)diagnosis->hosts[b->items[i]])) != NULL;
    table_free(&hosts);
    return shared;
}

/* Whether some unfinished collective is theirs alone, so that one of them may hold up the rest. */
static bool hold_each_other(const struct stall *stall, const struct rank_list *ranks)
{
    for (size_t i = 0; i < table_count(&stall->waits); i++) {
        const struct wait *wait = table_value(&stall->waits, i);
        size_t theirs = 0;
        for (size_t j = 0; j < wait->entered.count; j++)
            theirs += rank_list_has(ranks, wait->entered.items[j]);
        if (theirs > 1 && (int64_t)theirs == stall->layout->comms.items[wait->comm].size)
            return true;
    }
    return false;
}

/* When most are absent, the few that went on are as likely to be wrong, or files were left out. A
 * log does not show whether a rank that lags is itself held in the operation before. */
static bool may_accuse(const struct diagnosis *diagnosis, const struct stall *stall,
                       const struct rank_list *absent, enum absence absence)
{
    size_t others = stall->waiting.count + (absence == INSIDE ? 0 : stall->inside.count);
    if (stall->is_deadlock)
        return stall->majority > 0;
    if (absence == INSIDE)
        return absent->count == 1 ||
               (2 * absent->count < others && !hold_each_other(stall, absent));
    if (!stall->trusts_silence && absent->count == others)
        return others == 1 || !share_a_host(diagnosis, absent, &stall->waiting);
    return absent->count <= others * (absence == IDLE && stall->trusts_silence ? 2 : 1);
}

static void explain_absence(struct diagnosis *diagnosis, const struct summary *trace,
                            struct finding *finding, enum absence absence, const char *operation)
{
    const char *who = say_ranks(diagnosis, &finding->ranks, false);
    finding->advice = ADVISE_ON_STALL;
    finding->text =
        say(diagnosis, "The others wait for %s, which never issued %s.", who, operation);
    if (trace->stall->is_deadlock) {
        finding->confidence = CONFIDENCE_LIKELY;
        finding->depth = DEPTH_BEHIND;
        finding->text = say(
            diagnosis, "%s They wait for each other: operations were issued in different orders.",
            finding->text);
        finding->advice = "Make every rank issue its groups' operations in one order.";
    } else if (absence == SILENT) {
        finding->confidence = CONFIDENCE_LIKELY;
        finding->depth = DEPTH_BEHIND;
        finding->text = say(diagnosis,
                            "The others wait in %s for %s, which left no file: it died or froze, "
                            "or its file was not collected.",
                            operation, who);
        finding->advice = "Look at that host's kernel log (dmesg) and the launcher's output for "
                          "how the process ended.";
        finding->to_settle = "That rank's own dump or log.";
    } else if (absence == INSIDE) {
        finding->confidence = CONFIDENCE_POSSIBLE;
        finding->depth = DEPTH_SILENCE;
        finding->text = say(diagnosis,
                            "The others wait in %s for %s, still inside an earlier "
                            "operation that lacks nobody.",
                            operation, who);
        finding->advice =
            "Check its GPU (nvidia-smi, Xid lines in dmesg) and the links into its host.";
        finding->to_settle = "The job's log under NCCL_DEBUG=WARN, and a report from ncclras.";
    } else if (!trace->stall->trusts_silence) {
        finding->confidence = CONFIDENCE_LIKELY;
        finding->depth = DEPTH_SILENCE;
        finding->to_settle = "A log shows only what was issued, so check that this one is whole "
                             "and that the job had stopped. Or: " ASK_FOR_DUMPS;
    }
}

static void note_unfinished(struct diagnosis *diagnosis, const struct summary *trace)
{
    if (table_count(&trace->stall->waits))
        text_list_add(
            &diagnosis->notes,
            say(diagnosis,
                "No rank is missing from the unfinished operations, such as %s. If the job "
                "is stuck, look at the network and the GPUs.",
                say_wait(diagnosis, trace, table_value(&trace->stall->waits, 0))));
}

void diagnose_waits(struct diagnosis *diagnosis, const struct summary *trace)
{
    const struct stall *stall = trace->stall;
    if (trace->divergences.found.count)
        return;
    if (!stall->stalled.count) {
        note_unfinished(diagnosis, trace);
        return;
    }
    enum absence absence = ABSENCES;
    for (size_t i = 0; i < stall->stalled.count; i++)
        if (absence_of(trace, stall->stalled.items[i]) < absence)
            absence = absence_of(trace, stall->stalled.items[i]);
    struct finding *finding =
        finding_add(diagnosis, FINDING_STALL, CONFIDENCE_CERTAIN, DEPTH_PROCESS);
    struct rank_list absent = {0};
    for (size_t i = 0; i < stall->stalled.count; i++) {
        int64_t rank = stall->stalled.items[i];
        *vector_push(absence_of(trace, rank) == absence ? &absent : &finding->suspects) = rank;
    }
    const struct wait *wait = cite_waits(diagnosis, trace, finding);
    const char *operation = say_wait(diagnosis, trace, wait);
    if (op_is_transfer(wait->op))
        operation = say(diagnosis, "the other half of %s", operation);
    rank_list_extend(&finding->waiting, &stall->waiting);
    if (may_accuse(diagnosis, stall, &absent, absence)) {
        finding_blame_ranks(diagnosis, finding, &absent);
        explain_absence(diagnosis, trace, finding, absence, operation);
    } else {
        rank_list_extend(&finding->suspects, &absent);
        rank_list_extend(&finding->suspects, &wait->entered);
        finding->confidence = CONFIDENCE_POSSIBLE;
        finding->depth = DEPTH_TIMEOUT;
        finding->text =
            say(diagnosis,
                "%s entered %s, and %s %s. The evidence does not tell whether those went astray or "
                "these are stuck.",
                say_ranks(diagnosis, &wait->entered, true), say_wait(diagnosis, trace, wait),
                ranks_text(&wait->absent).text, absence == SILENT ? "left no file" : "did not");
        finding->advice = "Look for an operation that only some ranks issue, as under `if rank == "
                          "0` or with uneven batches.";
        finding->to_settle = ASK_FOR_DUMPS;
    }
    free(absent.items);
}
