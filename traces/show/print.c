/* A diagnosis and a summary, for people. */
#include "traces/show/show.h"

#include "common/terminal.h"
#include "common/units.h"

#include <ctype.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

enum {
    MAX_ROWS = 16, /* of any list; --json has them all */
    BAR_WIDTH = 30,
    LINE_WIDTH = 100,
    LABEL_WIDTH = 12
};

static struct unit_text total_text(double bytes)
{
    return size_text(bytes < 0x1p63 ? (uint64_t)bytes : INT64_MAX);
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

static void print_sizes(FILE *out, const struct level *level)
{
    enum {
        STEP = 4
    };
    int64_t classes[SIZE_CLASSES / STEP + 1] = {0}, most = 0;
    for (int i = 0; i < SIZE_CLASSES; i++) {
        int64_t *count = &classes[(i + STEP - 1) / STEP];
        *count += level->sizes[i];
        most = *count > most ? *count : most;
    }
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        if (classes[i])
            fprintf(out, "  up to %-9s %9lld  %.*s\n", size_text(UINT64_C(1) << STEP * i).text,
                    (long long)classes[i], (int)ceil((double)classes[i] * BAR_WIDTH / (double)most),
                    "##############################");
}

static void print_level(FILE *out, const char *title, const struct level *level)
{
    if (!level->count)
        return;
    fprintf(out, "\n%-17s %9s %11s %11s %11s %11s\n", title, "count", "total", "smallest",
            "largest", "mean time");
    for (int op = 0; op < TRACE_OPS; op++) {
        const struct tally *tally = &level->ops[op];
        if (tally->count)
            fprintf(out, "  %-15s %9lld %11s %11s %11s %11s\n", trace_op_name(op),
                    (long long)tally->count, tally->sized ? total_text(tally->bytes).text : "-",
                    tally->sized ? size_text(tally->smallest).text : "-",
                    tally->sized ? size_text(tally->largest).text : "-",
                    tally->timed ? duration_text(tally->duration_ns / (double)tally->timed).text
                                 : "-");
    }
    print_sizes(out, level);
}

static bool alike(const struct summary *summary, int64_t a, int64_t b)
{
    const struct layout_rank *ranks = summary->layout.ranks;
    const struct rank_summary *x = &summary->ranks[a], *y = &summary->ranks[b];
    return ranks[a].host == ranks[b].host && ranks[a].missing == ranks[b].missing &&
           x->collectives == y->collectives && x->sends == y->sends &&
           x->bytes_sent == y->bytes_sent;
}

static void print_rank_rows(FILE *out, const struct summary *summary)
{
    fprintf(out, "\n%-15s %11s ", "rank", "collectives");
    if (summary->calls.count)
        fprintf(out, "%11s %11s ", "messages", "sent");
    fputs(" host\n", out);
    int64_t first = 0;
    for (int rows = 0; first < summary->header.ranks && rows < MAX_ROWS; rows++) {
        int64_t last = first;
        while (last + 1 < summary->header.ranks && alike(summary, first, last + 1))
            last++;
        char range[48];
        snprintf(range, sizeof range, last > first ? "%lld-%lld" : "%lld", (long long)first,
                 (long long)last);
        const struct rank_summary *counts = &summary->ranks[first];
        const struct layout_rank *rank = &summary->layout.ranks[first];
        fprintf(out, "  %-13s %11lld ", range, (long long)counts->collectives);
        if (summary->calls.count)
            fprintf(out, "%11lld %11s ", (long long)counts->sends,
                    total_text(counts->bytes_sent).text);
        fprintf(out, " %s%s\n", rank->host ? rank->host : "-", rank->missing ? " (no data)" : "");
        first = last + 1;
    }
    if (first < summary->header.ranks)
        fprintf(out, "  and %lld more\n", (long long)(summary->header.ranks - first));
}

void show_print_contents(FILE *out, const struct summary *summary)
{
    print_level(out, "operation", &summary->collectives);
    print_level(out, "call", &summary->calls);
    if (summary->failed_calls || summary->cancelled_calls)
        fprintf(out, "  %lld failed, %lld cancelled\n", (long long)summary->failed_calls,
                (long long)summary->cancelled_calls);
    if (summary->collectives.count || summary->calls.count)
        print_rank_rows(out, summary);
}

/* Only a terminal gets its lines wrapped, so that a script can search for a whole sentence. */
static void print_field(FILE *out, const char *label, const char *text)
{
    size_t room = isatty(fileno(out)) ? LINE_WIDTH - LABEL_WIDTH - 2 : SIZE_MAX;
    for (; text && *text; label = "") {
        size_t length = strlen(text);
        const char *space = length > room ? memrchr(text, ' ', room) : NULL;
        length = space ? (size_t)(space - text) : length;
        fprintf(out, "  %-*s%.*s\n", LABEL_WIDTH, label, (int)length, text);
        text += length + strspn(text + length, " ");
    }
}

static void print_finding(FILE *out, const struct finding *finding)
{
    fprintf(out, "\n%s",
            colour(out, finding->confidence == CONFIDENCE_POSSIBLE ? COLOUR_YELLOW : COLOUR_RED));
    for (const char *at = finding_kind_name(finding->kind); *at; at++)
        fputc(toupper((unsigned char)*at), out);
    fprintf(out, "%s (%s)\n", colour(out, COLOUR_OFF), confidence_name(finding->confidence));
    print_field(out, "cause", finding->text);
    for (size_t i = 0; i < finding->evidence.count; i++)
        print_field(out, i ? "" : "evidence", finding->evidence.items[i]);
    if (finding->suspects.count)
        print_field(out, "suspects", ranks_text(&finding->suspects).text);
    if (finding->ranks.count && !finding->hosts.count)
        print_field(out, "host", "Not in these files: give the job's NCCL_DEBUG=INFO log too.");
    print_field(out, "try", finding->advice);
    print_field(out, "to be sure", finding->to_settle);
}

void show_print_findings(FILE *out, const struct diagnosis *diagnosis, const char *title)
{
    const struct summary *main = diagnosis->main;
    fprintf(out, "%s: ", title);
    if (diagnosis->rank_count > 1 || main->collectives.count || main->calls.count)
        fprintf(out, "%lld rank%s, ", (long long)diagnosis->rank_count,
                plural(diagnosis->rank_count));
    fprintf(out, "from %s", main->header.source);
    for (size_t i = 1; i < diagnosis->traces.count && i < MAX_ROWS; i++)
        if (strcmp(diagnosis->traces.items[i]->header.source,
                   diagnosis->traces.items[i - 1]->header.source) != 0 &&
            diagnosis->traces.items[i] != main)
            fprintf(out, ", %s", diagnosis->traces.items[i]->header.source);
    if (main->last_ns > main->first_ns)
        fprintf(out, ", over %s", duration_text((double)(main->last_ns - main->first_ns)).text);
    fputc('\n', out);
    for (size_t i = 0; i < diagnosis->findings.count; i++)
        print_finding(out, diagnosis->findings.items[i]);
    if (!diagnosis->findings.count)
        fprintf(out, "\n%sNo findings.%s\n", colour(out, COLOUR_GREEN), colour(out, COLOUR_OFF));
    if (diagnosis->notes.count)
        fputc('\n', out);
    for (size_t i = 0; i < diagnosis->notes.count; i++)
        print_field(out, "note", diagnosis->notes.items[i]);
}
