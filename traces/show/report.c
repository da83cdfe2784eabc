/* A diagnosis as JSON. */
#include "traces/show/show.h"

#include "traces/text/json.h"

#include <stdlib.h>

static json_t *number_or_null(int64_t number)
{
    return number < 0 ? json_null() : json_integer(number);
}

static json_t *ranks_json(const struct rank_list *ranks)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ranks->count; i++)
        json_array_append_new(list, json_integer(ranks->items[i]));
    return list;
}

static json_t *total_json(double bytes)
{
    return json_integer(bytes < 0x1p63 ? (json_int_t)bytes : INT64_MAX);
}

static json_t *level_json(const struct level *level, bool as_bytes)
{
    json_t *object = json_object();
    for (int op = 0; op < TRACE_OPS; op++) {
        const struct tally *tally = &level->ops[op];
        if (as_bytes ? tally->sized : tally->count)
            json_object_set_new(object, trace_op_name(op),
                                as_bytes ? total_json(tally->bytes) : json_integer(tally->count));
    }
    return object;
}

static json_t *waits_json(const struct summary *summary)
{
    json_t *list = json_array();
    for (size_t i = 0; i < table_count(&summary->stall->waits); i++) {
        const struct wait *wait = table_value(&summary->stall->waits, i);
        if (!wait->is_cause && !wait->different.count)
            continue;
        const char *group = wait->comm < 0 ? NULL : summary->layout.comms.items[wait->comm].name;
        json_array_append_new(
            list, json_pack("{ss so so so so so so so}", "op", trace_op_name(wait->op), "comm",
                            number_or_null(wait->comm), "group", json_text(group), "seq",
                            number_or_null(wait->seq), "bytes", number_or_null(wait->bytes),
                            "entered", ranks_json(&wait->entered), "absent",
                            ranks_json(&wait->absent), "mismatched", ranks_json(&wait->different)));
    }
    return list;
}

static json_t *each_rank_json(const struct summary *summary)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < summary->header.ranks; i++) {
        const struct rank_summary *rank = &summary->ranks[i];
        const struct layout_rank *place = &summary->layout.ranks[i];
        if (rank->collectives || rank->sends || rank->receives || place->host || place->missing)
            json_array_append_new(
                list, json_pack("{sI so sb sI sI so}", "rank", (json_int_t)i, "host",
                                json_text(place->host), "missing", place->missing, "collectives",
                                (json_int_t)rank->collectives, "messages", (json_int_t)rank->sends,
                                "bytes_sent", total_json(rank->bytes_sent)));
    }
    return list;
}

static json_t *texts_json(const struct text_list *texts)
{
    json_t *list = json_array();
    for (size_t i = 0; i < texts->count; i++)
        json_array_append_new(list, json_text(texts->items[i]));
    return list;
}

static json_t *findings_json(const struct diagnosis *diagnosis)
{
    json_t *list = json_array();
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct finding *finding = diagnosis->findings.items[i];
        json_array_append_new(
            list, json_pack("{ss so so so ss so so so so so}", "kind",
                            finding_kind_name(finding->kind), "ranks", ranks_json(&finding->ranks),
                            "hosts", texts_json(&finding->hosts), "text", json_text(finding->text),
                            "confidence", confidence_name(finding->confidence), "evidence",
                            texts_json(&finding->evidence), "advice", json_text(finding->advice),
                            "to_settle", json_text(finding->to_settle), "suspect_ranks",
                            ranks_json(&finding->suspects), "suspect_hosts",
                            texts_json(&finding->suspect_hosts)));
    }
    return list;
}

/* Whichever evidence shows it: the ranks that the others wait for. */
static struct rank_list stalled_ranks(const struct diagnosis *diagnosis)
{
    struct rank_list ranks = {0};
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct finding *finding = diagnosis->findings.items[i];
        if (finding->depth != DEPTH_APART)
            rank_list_extend(&ranks, &finding->ranks);
    }
    return ranks;
}

json_t *show_json(const struct diagnosis *diagnosis)
{
    const struct summary *summary = diagnosis->main;
    const struct level *top = summary->collectives.count ? &summary->collectives : &summary->calls;
    struct rank_list stalled = stalled_ranks(diagnosis);
    json_t *hosts = json_array();
    for (size_t i = 0; i < stalled.count; i++)
        json_array_append_new(hosts, json_text(diagnosis->hosts[stalled.items[i]]));
    json_t *report = json_pack(
        "{so so sI so so so so so so so sb so so}", "findings", findings_json(diagnosis), "notes",
        texts_json(&diagnosis->notes), "ranks", (json_int_t)summary->header.ranks, "source",
        json_text(summary->header.source), "operations", level_json(top, false), "operation_bytes",
        level_json(top, true), "calls", level_json(&summary->calls, false), "call_bytes",
        level_json(&summary->calls, true), "stalled_ranks", ranks_json(&stalled), "stalled_hosts",
        hosts, "deadlock", summary->stall->is_deadlock, "waits", waits_json(summary), "by_rank",
        each_rank_json(summary));
    free(stalled.items);
    return report;
}
