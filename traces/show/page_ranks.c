/* The pictures of ranks: who waits for whom, and where each one is. */
#include "traces/show/page.h"

#include <stdlib.h>
#include <string.h>

enum {
    BOX_WIDTH = 230,
    BOX_HEIGHT = 30,
    ROW = 52,
    MAX_ROWS = 12,
    MAX_LABEL = 34,
    MAX_HOSTS = 4096,
    MAX_OF_A_HOST = 2048
};

static void draw_box(FILE *out, int column, double y, const char *label, bool is_culprit)
{
    double x = 1 + column * (PAGE_WIDTH - BOX_WIDTH - 2) / 2.0;
    char shortened[MAX_LABEL + 4];
    snprintf(shortened, sizeof shortened, "%.*s%s", MAX_LABEL, label,
             strlen(label) > MAX_LABEL ? "..." : "");
    fputs("<g><title>", out);
    html_write(out, label);
    fprintf(
        out,
        "</title><rect class=\"box%s\" x=\"%.0f\" y=\"%.0f\" width=\"%d\" height=\"%d\" rx=\"4\"/>",
        is_culprit ? " culprit" : "", x, y - BOX_HEIGHT / 2.0, BOX_WIDTH, BOX_HEIGHT);
    page_label(out, x + BOX_WIDTH / 2.0, y + 4, "middle", shortened);
    fputs("</g>\n", out);
}

static void draw_ranks(FILE *out, int column, double y, const struct rank_list *ranks)
{
    char label[400];
    struct ranks_text list = ranks_text(ranks);
    snprintf(label, sizeof label, "%zu ranks:%s", ranks->count,
             list.text + strcspn(list.text, " "));
    draw_box(out, column, y, strlen(list.text) > MAX_LABEL ? label : list.text, false);
}

static void draw_arrow(FILE *out, int column, double from_y, double to_y, const char *label)
{
    double from = 1 + column * (PAGE_WIDTH - BOX_WIDTH - 2) / 2.0 + BOX_WIDTH;
    double to = 1 + (column + 1) * (PAGE_WIDTH - BOX_WIDTH - 2) / 2.0 - 3, bend = to - 30;
    fprintf(out, "<path class=\"arrow\" d=\"M%.0f %.0fH%.0fC%.0f %.0f %.0f %.0f %.0f %.0f\"/>\n",
            from, from_y, bend, bend + 15, from_y, bend + 10, to_y, to, to_y);
    page_label(out, from + 6, from_y - 6, "start", label);
}

/* The ranks that wait for the culprit itself, by the operation that they wait in. */
static size_t list_causes(const struct diagnosis *diagnosis, const struct finding *finding,
                          const struct wait **causes, const struct rank_list **held_up)
{
    size_t count = 0;
    for (size_t i = 0; finding->kind == FINDING_STALL && !count && i < diagnosis->traces.count;
         i++) {
        const struct stall *stall = diagnosis->traces.items[i]->stall;
        for (size_t j = 0; j < table_count(&stall->waits) && count < MAX_ROWS; j++) {
            const struct wait *wait = table_value(&stall->waits, j);
            if (wait->is_cause)
                causes[count++] = wait;
        }
        *held_up = count ? &stall->held_up : NULL;
    }
    return count;
}

static void draw_finding(FILE *out, const struct diagnosis *diagnosis,
                         const struct finding *finding)
{
    const struct wait *causes[MAX_ROWS];
    const struct rank_list *held_up = NULL;
    size_t count = list_causes(diagnosis, finding, causes, &held_up), rows = count ? count : 1;
    double middle = (double)rows * ROW / 2;
    int column = held_up && held_up->count ? 1 : 0;
    fprintf(out,
            "<svg viewBox=\"0 0 %d %zu\" role=\"img\"><defs><marker id=\"head\" viewBox=\"0 0 8 "
            "8\" refX=\"7\" refY=\"4\" "
            "markerWidth=\"8\" markerHeight=\"8\" orient=\"auto\"><path d=\"M0 0L8 4L0 "
            "8z\"/></marker></defs>\n",
            PAGE_WIDTH, rows * ROW);
    if (column)
        draw_ranks(out, 0, middle, held_up);
    for (size_t i = 0; i < rows; i++) {
        double y = ((double)i + 0.5) * ROW;
        if (column)
            draw_arrow(out, 0, middle, y, i ? "" : "held up by");
        draw_ranks(out, column, y, count ? &causes[i]->entered : &finding->waiting);
        draw_arrow(out, column, y, middle, count ? trace_op_name(causes[i]->op) : "wait for");
    }
    char label[400];
    snprintf(label, sizeof label, "%s%s%s", ranks_text(&finding->ranks).text,
             finding->hosts.count == 1 ? " on " : "",
             finding->hosts.count == 1 ? finding->hosts.items[0] : "");
    draw_box(out, column + 1, middle, label, true);
    fputs("</svg>\n", out);
}

void page_draw_waits(FILE *out, const struct diagnosis *diagnosis)
{
    const char *heading = "<h2>Who waits for whom</h2>\n";
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        const struct finding *finding = diagnosis->findings.items[i];
        if (!finding->ranks.count || !finding->waiting.count)
            continue;
        fputs(heading, out);
        heading = "";
        draw_finding(out, diagnosis, finding);
    }
}

static const char *role_of_rank(const struct diagnosis *diagnosis, int64_t rank)
{
    const struct layout *layout = &diagnosis->main->layout;
    const char *role = rank < layout->rank_count && layout->ranks[rank].missing ? "missing" : "";
    for (size_t i = diagnosis->findings.count; i-- > 0;) {
        const struct finding *finding = diagnosis->findings.items[i];
        if (rank_list_has(&finding->ranks, rank))
            return "culprit";
        if (rank_list_has(&finding->suspects, rank))
            role = "suspect";
        else if (rank_list_has(&finding->waiting, rank))
            role = "waiting";
    }
    return role;
}

static const char *role_of_host(const struct diagnosis *diagnosis, const char *host)
{
    const char *role = "";
    for (size_t i = 0; i < diagnosis->findings.count; i++) {
        if (text_list_has(&diagnosis->findings.items[i]->hosts, host))
            return "culprit";
        if (text_list_has(&diagnosis->findings.items[i]->suspect_hosts, host))
            role = "suspect";
    }
    return role;
}

static void draw_host(FILE *out, const struct diagnosis *diagnosis, const struct rank_list *ranks)
{
    const char *host = diagnosis->hosts[ranks->items[0]];
    const double *slowness = host ? table_find(&diagnosis->slowness, KEY((intptr_t)host)) : NULL;
    fprintf(out, "<div class=\"host %s\">", role_of_host(diagnosis, host));
    html_write(out, host ? host : "host not known");
    if (slowness)
        fprintf(out,
                " <span class=\"faint\" title=\"its best time over the usual\">&times;%.2f</span>",
                *slowness);
    fputs("<div>", out);
    for (size_t i = 0; i < ranks->count && i < MAX_OF_A_HOST; i++)
        fprintf(out, "<i class=\"%s\" title=\"rank %lld\"></i>",
                role_of_rank(diagnosis, ranks->items[i]), (long long)ranks->items[i]);
    if (ranks->count > MAX_OF_A_HOST)
        fprintf(out, "and %zu more", ranks->count - MAX_OF_A_HOST);
    fputs("</div></div>\n", out);
}

void page_draw_hosts(FILE *out, const struct diagnosis *diagnosis)
{
    struct table hosts = TABLE_OF(struct rank_list);
    for (int64_t rank = 0; rank < diagnosis->rank_count; rank++) {
        struct rank_list *ranks = table_get(&hosts, KEY((intptr_t)diagnosis->hosts[rank]), NULL);
        *vector_push(ranks) = rank;
    }
    fputs("<h2>Hosts</h2>\n<p class=\"faint\">A square for each rank: <i class=\"culprit\"></i> "
          "culprit, "
          "<i class=\"suspect\"></i> suspect, <i class=\"waiting\"></i> waiting, <i "
          "class=\"missing\"></i> no data, "
          "<i></i> nothing to say.</p>\n<div class=\"hosts\">\n",
          out);
    for (size_t i = 0; i < table_count(&hosts); i++) {
        struct rank_list *ranks = table_value(&hosts, i);
        if (i < MAX_HOSTS || *role_of_host(diagnosis, diagnosis->hosts[ranks->items[0]]))
            draw_host(out, diagnosis, ranks);
        free(ranks->items);
    }
    fputs("</div>\n", out);
    table_free(&hosts);
}
