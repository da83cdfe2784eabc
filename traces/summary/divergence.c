/* Each operation keeps only the signature that was seen first, and each rank only the first place
 * where it differs from that. That is enough to tell every side of the earliest disagreement. */
#include "traces/summary/divergence.h"

#include "common/random.h"
#include "traces/import/names.h"

#include <stdlib.h>
#include <string.h>

enum {
    BLOCK = 64,
    TAIL = 4,
    MAX_FOUND = 64
};

/* Signatures are numbered from 1, and 0 is none. */
struct block {
    uint32_t first_seen[BLOCK];
};

/* A comm's collectives, or one rank's sends to another. */
struct call_series {
    int64_t comm, sender, first_dissent;
    VECTOR(struct party *) parties;
};

struct party {
    struct call_series *series;
    int64_t rank, first, last, count;
    int64_t first_dissent, dissents, other_operations;
    uint32_t dissent, tail[TAIL];
    uint64_t repertoire; /* a bit, by hash, for each signature that it has issued */
    struct block *block;
    int64_t block_number;
};

void divergences_init(struct divergences *divergences, struct layout *layout, const char *source)
{
    bool from_log = strcmp(source, "nccl-log") == 0;
    *divergences = (struct divergences){layout,
                                        from_log,
                                        from_log || strcmp(source, "record") == 0,
                                        TABLE_OF(struct party),
                                        TABLE_OF(struct call_series),
                                        TABLE_OF(struct block),
                                        .signatures = TABLE_OF(uint32_t)};
}

void divergences_free(struct divergences *divergences)
{
    for (size_t i = 0; i < table_count(&divergences->series); i++)
        free(((struct call_series *)table_value(&divergences->series, i))->parties.items);
    for (size_t i = 0; i < divergences->found.count; i++) {
        struct divergence *found = &divergences->found.items[i];
        for (size_t j = 0; j < found->sides.count; j++)
            free(found->sides.items[j].ranks.items);
        free(found->sides.items);
    }
    free(divergences->found.items);
    table_free(&divergences->parties);
    table_free(&divergences->series);
    table_free(&divergences->blocks);
    table_free(&divergences->signatures);
}

static struct signature signature_numbered(const struct divergences *divergences, uint32_t number)
{
    struct signature signature;
    memcpy(&signature, table_key(&divergences->signatures, number - 1), sizeof signature);
    return signature;
}

/* Above NCCL, the members of an all-to-all, gather or scatter rightly give different sizes. */
static struct signature signature_of(const struct divergences *divergences,
                                     const struct trace_event *event)
{
    bool uneven = event->op == TRACE_ALL_TO_ALL || event->op == TRACE_GATHER ||
                  event->op == TRACE_SCATTER || event->op == TRACE_BARRIER || !event->op;
    uneven &= !divergences->from_log;
    return (struct signature){event->op == TRACE_RECV ? TRACE_SEND : event->op,
                              uneven ? TRACE_NONE : event->bytes, event->root,
                              uneven || op_is_transfer(event->op) ? NULL : event->datatype};
}

static bool agree(const struct signature *a, const struct signature *b)
{
    return (a->op == b->op || !a->op || !b->op) &&
           (a->bytes == b->bytes || a->bytes < 0 || b->bytes < 0) &&
           (a->root == b->root || a->root < 0 || b->root < 0) &&
           (!a->datatype || !b->datatype || strcmp(a->datatype, b->datatype) == 0);
}

static uint32_t number_of(struct divergences *divergences, struct signature signature)
{
    signature.datatype = layout_text(divergences->layout, signature.datatype);
    uint32_t *number = table_get(&divergences->signatures, &signature, sizeof signature, NULL);
    return *number ? *number : (*number = table_count(&divergences->signatures));
}

static struct party *party_of(struct divergences *divergences, const struct trace_event *event)
{
    int64_t sender = TRACE_NONE, receiver = TRACE_NONE;
    if (op_is_transfer(event->op)) {
        sender = event->op == TRACE_SEND ? event->rank : event->peer;
        receiver = event->op == TRACE_SEND ? event->peer : event->rank;
    }
    bool added;
    struct party *party =
        table_get(&divergences->parties, KEY(event->comm, event->rank, sender, receiver), &added);
    if (!added)
        return party;
    struct call_series *series =
        table_get(&divergences->series, KEY(event->comm, sender, receiver), &added);
    if (added)
        *series = (struct call_series){event->comm, sender, .first_dissent = INT64_MAX};
    *party = (struct party){series, event->rank, .last = -1, .first_dissent = INT64_MAX};
    return *vector_push(&series->parties) = party;
}

static uint32_t *first_seen(struct divergences *divergences, struct party *party, int64_t seq)
{
    if (!party->block || party->block_number != seq / BLOCK) {
        party->block_number = seq / BLOCK;
        party->block =
            table_get(&divergences->blocks, KEY((intptr_t)party->series, seq / BLOCK), NULL);
    }
    return &party->block->first_seen[seq % BLOCK];
}

bool divergences_add(struct divergences *divergences, const struct trace_event *event)
{
    bool transfer = op_is_transfer(event->op);
    if (transfer && (!divergences->pairs_transfers || event->seq < 0 || event->peer < 0 ||
                     event->peer == event->rank))
        return true;
    struct party *party = party_of(divergences, event);
    int64_t seq = event->seq < 0 ? party->count : event->seq;
    uint32_t *first = first_seen(divergences, party, seq), own = *first;
    struct signature signature = signature_of(divergences, event);
    bool is_new = !*first;
    if (is_new)
        own = *first = number_of(divergences, signature);
    /* The parts of a coalesced collective share its number. */
    if (seq <= party->last)
        return is_new || transfer;
    struct signature seen = signature_numbered(divergences, *first);
    if (!agree(&seen, &signature)) {
        own = number_of(divergences, signature);
        party->other_operations += seen.op != signature.op;
        if (!party->dissents++) {
            party->first_dissent = seq;
            party->dissent = own;
        }
        if (seq < party->series->first_dissent)
            party->series->first_dissent = seq;
    }
    party->first = party->count ? party->first : seq;
    party->last = seq;
    party->tail[party->count++ % TAIL] = own;
    party->repertoire |= UINT64_C(1) << random_scramble(own) % 64;
    return is_new || transfer;
}

static bool end_alike(const struct party *a, const struct party *b)
{
    for (int64_t i = 1; i <= TAIL && i <= a->count && i <= b->count; i++)
        if (a->tail[(a->count - i) % TAIL] != b->tail[(b->count - i) % TAIL])
            return false;
    return true;
}

/* Lines that were lost, or windows that began apart, put one and the same sequence out of step. */
static bool is_out_of_step(const struct divergences *divergences, enum matching matching,
                           const struct party *a, const struct party *b)
{
    int64_t dissents = a->dissents > b->dissents ? a->dissents : b->dissents;
    bool shifted = a->last != b->last;
    bool pervasive = dissents > 2 && 8 * dissents > a->count && a->repertoire == b->repertoire;
    if (matching == MATCHED_BY_SEQ)
        return !divergences->from_log && pervasive && dissents > 4 * TAIL;
    /* No job goes on past a wrong operation to another, so such a profile has lost events. */
    bool lossy = shifted || a->other_operations + b->other_operations > 1;
    if (matching == MATCHED_BY_WINDOW && (pervasive || (lossy && !divergences->from_log)))
        return true;
    return shifted && end_alike(a, b);
}

static void take_side(struct divergence *found, struct signature signature, int64_t rank)
{
    size_t i = 0;
    while (i < found->sides.count && i < MAX_FOUND &&
           memcmp(&found->sides.items[i].signature, &signature, sizeof signature) != 0)
        i++;
    struct side *side = vector_at(&found->sides, i);
    side->signature = signature;
    *vector_push(&side->ranks) = rank;
}

static int by_following(const void *left, const void *right)
{
    const struct rank_list *a = &((const struct side *)left)->ranks;
    const struct rank_list *b = &((const struct side *)right)->ranks;
    if (a->count != b->count)
        return a->count < b->count ? 1 : -1;
    return (a->items[0] > b->items[0]) - (a->items[0] < b->items[0]);
}

static void record(struct divergences *divergences, const struct call_series *series)
{
    int64_t seq = series->first_dissent;
    struct divergence *found = vector_push(&divergences->found);
    *found = (struct divergence){series->comm, .seq = seq};
    for (size_t i = 0; i < series->parties.count; i++) {
        struct party *party = series->parties.items[i];
        if (party->first > seq || party->last < seq)
            continue;
        struct signature signature = signature_numbered(
            divergences,
            party->first_dissent == seq ? party->dissent : *first_seen(divergences, party, seq));
        if (series->sender >= 0 && party->rank != series->sender)
            signature.op = TRACE_RECV;
        take_side(found, signature, party->rank);
    }
    for (size_t i = 0; i < found->sides.count; i++)
        rank_list_sort(&found->sides.items[i].ranks);
    qsort(found->sides.items, found->sides.count, sizeof(struct side), by_following);
}

void divergences_finish(struct divergences *divergences)
{
    for (size_t i = 0; i < table_count(&divergences->series); i++) {
        const struct call_series *series = table_value(&divergences->series, i);
        struct layout_comm *comm = &divergences->layout->comms.items[series->comm];
        const struct party *agreeing = NULL, *differing = NULL;
        for (size_t j = 0; series->first_dissent < INT64_MAX && j < series->parties.count; j++) {
            const struct party *party = series->parties.items[j];
            if (party->first_dissent == series->first_dissent)
                differing = party;
            else if (party->first <= series->first_dissent && party->last >= series->first_dissent)
                agreeing = party;
        }
        if (!agreeing || !differing || comm->matching == MATCHED_BY_GUESS)
            continue;
        if (is_out_of_step(divergences, comm->matching, agreeing, differing))
            comm->out_of_step = true;
        else if (divergences->found.count < MAX_FOUND)
            record(divergences, series);
    }
}

bool divergence_culprits(const struct divergence *divergence, struct rank_list *ranks)
{
    const struct side *sides = divergence->sides.items;
    size_t others = 0;
    for (size_t i = 1; i < divergence->sides.count; i++)
        others += sides[i].ranks.count;
    for (size_t i = 1; others < sides[0].ranks.count && i < divergence->sides.count; i++)
        rank_list_extend(ranks, &sides[i].ranks);
    return others < sides[0].ranks.count;
}
