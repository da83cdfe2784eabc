/* A summary and its diagnosis, for people. */
#include "traces/show/summary.h"

#include "common/terminal.h"
#include "common/units.h"

#include <math.h>
#include <string.h>

enum {
    MAX_ROWS = 16, /* of any list; --json has them all */
    BAR_WIDTH = 30
};

static struct unit_text total_text(double bytes)
{
    return size_text(bytes < 0x1p63 ? (uint64_t)bytes : INT64_MAX);
}

static const char *plural(size_t count)
{
    return count == 1 ? "" : "s";
}

/* "ranks 0-7, 9" */
static void print_ranks(FILE *out, const struct rank_list *list)
{
    const int64_t *ranks = list->items;
    fprintf(out, "rank%s ", plural(list->count));
    size_t first = 0;
    for (int runs = 0; first < list->count && runs < MAX_ROWS; runs++) {
        size_t last = first;
        while (last + 1 < list->count && ranks[last + 1] == ranks[last] + 1)
            last++;
        last = last - first < 2 ? first : last;
        fprintf(out, "%s%lld", first ? ", " : "", (long long)ranks[first]);
        if (last > first)
            fprintf(out, "-%lld", (long long)ranks[last]);
        first = last + 1;
    }
    if (first < list->count)
        fprintf(out, " and %zu more", list->count - first);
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

static void print_wait(FILE *out, const struct summary *summary, const struct wait *wait)
{
    fprintf(out, "  %s", trace_op_name(wait->op));
    if (wait->seq >= 0)
        fprintf(out, " #%lld", (long long)wait->seq);
    if (wait->bytes > 0)
        fprintf(out, " of %s", size_text(wait->bytes).text);
    const struct layout_comm *comm =
        wait->comm < 0 ? NULL : &summary->layout.comms.items[wait->comm];
    if (comm && comm->name)
        fprintf(out, " in group %s", comm->name);
    else if (comm)
        fprintf(out, " in comm %lld", (long long)wait->comm);
    fputs("\n    entered by  ", out);
    print_ranks(out, &wait->entered);
    if (wait->absent.count) {
        fputs("\n    waits for   ", out);
        print_ranks(out, &wait->absent);
    }
    if (wait->different.count) {
        fprintf(out, "\n    mismatch    %s of %s on ", trace_op_name(wait->different_op),
                wait->different_bytes < 0 ? "unknown size" : size_text(wait->different_bytes).text);
        print_ranks(out, &wait->different);
    }
    fputc('\n', out);
}

/* The causes or, if there are none, what is unfinished. Collectives come before transfers. */
static void print_waits(FILE *out, const struct summary *summary, size_t most)
{
    const struct stall *stall = summary->stall;
    size_t count = 0;
    for (int transfers = 0; transfers < 2; transfers++)
        for (size_t i = 0; i < table_count(&stall->waits); i++) {
            const struct wait *wait = table_value(&stall->waits, i);
            if ((wait->is_cause || !stall->stalled.count) &&
                transfers == (wait->op >= TRACE_SEND) && count++ < most)
                print_wait(out, summary, wait);
        }
    if (count > most)
        fprintf(out, "  and %zu more\n", count - most);
}

static void print_stalled(FILE *out, const struct summary *summary)
{
    const struct stall *stall = summary->stall;
    fprintf(out, "\n%sSTALLED%s the others wait for ", colour(out, COLOUR_RED),
            colour(out, COLOUR_OFF));
    print_ranks(out, &stall->stalled);
    fputc('\n', out);
    bool hosts_known = true;
    for (size_t i = 0; i < stall->stalled.count && i < MAX_ROWS; i++) {
        const struct layout_rank *rank = &summary->layout.ranks[stall->stalled.items[i]];
        fprintf(out, "  rank %lld on %s%s\n", (long long)stall->stalled.items[i],
                rank->host ? rank->host : "an unknown host",
                rank->missing ? ": it left no file, so it died or its file was not collected" : "");
        hosts_known &= rank->host != NULL;
    }
    print_waits(out, summary, MAX_ROWS);
    if (stall->held_up.count) {
        fputs("  held up in turn: ", out);
        print_ranks(out, &stall->held_up);
        fputc('\n', out);
    }
    if (stall->is_deadlock)
        fputs(
            "  These ranks wait for the others too: operations were issued in different orders.\n",
            out);
    if (!stall->trusts_silence)
        fputs("  A log shows only what was issued: check that these ranks' logs are whole.\n", out);
    if (!hosts_known)
        fputs("  For the hosts, import the job's NCCL_DEBUG=INFO logs along with these files.\n",
              out);
}

void summary_print(FILE *out, const struct summary *summary, const char *title)
{
    const struct trace_header *header = &summary->header;
    fprintf(out, "%s: %lld rank%s, from %s", title, (long long)header->ranks, plural(header->ranks),
            header->source);
    if (summary->last_ns > summary->first_ns)
        fprintf(out, ", over %s",
                duration_text((double)(summary->last_ns - summary->first_ns)).text);
    fputc('\n', out);
    for (const char *note = header->note; note && *note; note += strspn(note, "\n")) {
        int length = strcspn(note, "\n");
        fprintf(out, "  %.*s\n", length, note);
        note += length;
    }
    print_level(out, "operation", &summary->collectives);
    print_level(out, "call", &summary->calls);
    if (summary->failed_calls || summary->cancelled_calls)
        fprintf(out, "  %lld failed, %lld cancelled\n", (long long)summary->failed_calls,
                (long long)summary->cancelled_calls);
    print_rank_rows(out, summary);
    if (summary->stall->stalled.count) {
        print_stalled(out, summary);
    } else if (table_count(&summary->stall->waits)) {
        fputs("\nNo rank is missing from these unfinished operations. If the job is stuck, look "
              "for a\n"
              "mismatch below, or at the network and the GPUs.\n",
              out);
        print_waits(out, summary, MAX_ROWS / 4);
    } else {
        fputs("\nNobody is waiting.\n", out);
    }
}
