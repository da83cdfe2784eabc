#include "cli/cli.h"
#include "common/output.h"
#include "traces/launch/launch.h"
#include "traces/show/summary.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *timeline;

static const struct cli_option options[] = {
    {"timeline", "FILE", "also write a timeline, for ui.perfetto.dev", .output = &timeline},
    {0},
};

static const struct cli_example examples[] = {
    {"railyard show job.trace", "what it holds, and who is stuck"},
    {"railyard show job.trace --timeline job.json", "and a track for each rank and rail"},
    {0},
};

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
                            number_or_null(wait->comm), "group", cli_json_text(group), "seq",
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
            json_array_append_new(list,
                                  json_pack("{sI so sb sI sI so}", "rank", (json_int_t)i, "host",
                                            cli_json_text(place->host), "missing", place->missing,
                                            "collectives", (json_int_t)rank->collectives,
                                            "messages", (json_int_t)rank->sends, "bytes_sent",
                                            total_json(rank->bytes_sent)));
    }
    return list;
}

static json_t *summary_json(const struct summary *summary)
{
    const struct level *top = summary->collectives.count ? &summary->collectives : &summary->calls;
    const struct stall *stall = summary->stall;
    json_t *hosts = json_array();
    for (size_t i = 0; i < stall->stalled.count; i++)
        json_array_append_new(hosts,
                              cli_json_text(summary->layout.ranks[stall->stalled.items[i]].host));
    return json_pack(
        "{sI so so so so so so so sb so so}", "ranks", (json_int_t)summary->header.ranks, "source",
        cli_json_text(summary->header.source), "operations", level_json(top, false),
        "operation_bytes", level_json(top, true), "calls", level_json(&summary->calls, false),
        "call_bytes", level_json(&summary->calls, true), "stalled_ranks",
        ranks_json(&stall->stalled), "stalled_hosts", hosts, "deadlock", stall->is_deadlock,
        "waits", waits_json(summary), "by_rank", each_rank_json(summary));
}

static int show(const struct cli_call *call, const char *path, const char *title)
{
    struct summary summary;
    struct error error;
    int status;
    if (summary_read(&summary, path, &error) &&
        (!timeline || summary_write_timeline(&summary, path, timeline, &error))) {
        summary_print(timeline && strcmp(timeline, "-") == 0 ? stderr : call->out, &summary, title);
        status = call->json ? cli_finish(call, summary_json(&summary), CLI_OK) : CLI_OK;
    } else {
        status = cli_bad_input("%s", error.text);
    }
    summary_free(&summary);
    return status;
}

static int show_folder(const struct cli_call *call, const char *folder)
{
    struct import_report report;
    struct error error;
    struct temporary trace;
    if (!temporary_open(&trace, &error))
        return cli_bad_input("%s", error.text);
    int status = import_paths(&folder, 1, trace.path, &(struct import_options){0}, &report, &error)
                     ? show(call, trace.path, folder)
                     : cli_bad_input("%s", error.text);
    close(trace.fd);
    return status;
}

static bool is_newer(const struct stat *a, const struct stat *b)
{
    return a->st_mtim.tv_sec != b->st_mtim.tv_sec ? a->st_mtim.tv_sec > b->st_mtim.tv_sec
                                                  : a->st_mtim.tv_nsec > b->st_mtim.tv_nsec;
}

static int run(const struct cli_call *call)
{
    const char *path = call->arguments[0];
    char parts[PATH_MAX];
    snprintf(parts, sizeof parts, "%s" LAUNCH_PARTS_SUFFIX, path);
    struct stat trace, other;
    bool exists = stat(path, &trace) == 0;
    if (exists && S_ISDIR(trace.st_mode))
        return show_folder(call, path);
    if (stat(parts, &other) == 0 && (!exists || is_newer(&other, &trace)))
        return show_folder(call, parts);
    if (timeline && (strcmp(path, "-") == 0 || (exists && !S_ISREG(trace.st_mode))))
        return cli_bad_input("--timeline reads the trace twice, so it needs a file and not a pipe");
    return show(call, path, path);
}

CLI_COMMAND(.name = "show", .summary = "Summarise a trace, and say who is stuck",
            .arguments = "TRACE",
            .description =
                "Prints a trace's operations, sizes and ranks. For a stuck job it names "
                "the ranks that the others wait for, their hosts, and the collective.\n"
                "TRACE may be a recording that has not ended, or a folder that `railyard "
                "import` reads.",
            .min_arguments = 1, .max_arguments = 1, .options = options, .examples = examples,
            .shared = CLI_JSON, .run = run);
