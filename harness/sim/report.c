#include "harness/sim/report.h"

#include "sim/engine/events.h"
#include "sim/engine/thread.h"
#include "sim/face.h"
#include "sim/guest/guest.h"
#include "sim/sockets/sockets.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum {
    MOST_RANKS = 4
};

static void print_event(FILE *out, const char *indent, const struct sim_event *event)
{
    fprintf(out, "%s%.3f us  rank %d: %s", indent, (double)event->time / SIM_US, event->rank,
            event->what);
    if (event->peer >= 0)
        fprintf(out, ", peer %d", event->peer);
    if (event->nic >= 0)
        fprintf(out, ", NIC %d", event->nic);
    if (event->bytes)
        fprintf(out, ", %" PRIu64 " B", event->bytes);
    if (event->detail)
        fprintf(out, ", %#" PRIx64, event->detail);
    fputc('\n', out);
}

static void print_threads(FILE *out, const struct sim_process *process)
{
    if (process->ended)
        fputs(process->killed ? "  was killed\n" : "  has returned\n", out);
    else if (process->stalled_until > sim_now())
        fputs("  is stalled\n", out);
    for (const struct sim_thread *thread = process->threads; thread; thread = thread->next)
        if (thread->state == THREAD_BLOCKED && thread->blocked_in &&
            !sim_timer_running(&thread->timer) &&
            strcmp(thread->blocked_in, GUEST_WAITS_FOR_EVENTS) != 0)
            fprintf(out, "  thread %d is blocked in %s\n", thread->number, thread->blocked_in);
}

static void print_operations(FILE *out, int rank)
{
    char *text = NULL, *rest;
    size_t size;
    FILE *lines = open_memstream(&text, &size);
    if (!lines)
        return;
    if (face_of_run()->describe)
        face_of_run()->describe(rank, lines);
    sockets_describe(rank, lines);
    fclose(lines);
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        fprintf(out, "  %s\n", line);
    free(text);
}

static void print_events(FILE *out, int rank, int peer)
{
    struct recent_events recent = events_between(rank, peer);
    if (recent.count && peer >= 0)
        fprintf(out, "  last fabric events between it and rank %d, as progress stopped\n", peer);
    else if (recent.count)
        fputs("  its last fabric events, as progress stopped\n", out);
    for (size_t i = 0; i < recent.count; i++)
        print_event(out, "    ", &recent.events[i]);
    if (!recent.later)
        return;
    fprintf(out, "  %" PRIu64 " fabric events since, ending with\n", recent.later);
    print_event(out, "    ", &recent.last);
}

static void print_rank(FILE *out, int rank, int peer, bool with_events)
{
    fprintf(out, "rank %d, on host %d\n", rank, sim_host_of(rank));
    long heading_end = ftell(out);
    print_threads(out, process_of(rank));
    print_operations(out, rank);
    if (with_events)
        print_events(out, rank, peer);
    if (ftell(out) == heading_end)
        fputs("  has nothing outstanding on the fabric\n", out);
}

static int peer_of(const struct world_host *host, int rank)
{
    int peer = process_of(rank)->ended ? -1 : host->awaited_peer(rank);
    return peer < sim_config()->ranks ? peer : -1;
}

static sim_time last_heard(int rank, int peer)
{
    struct recent_events recent = events_between(rank, peer);
    return recent.count ? recent.events[recent.count - 1].time : 0;
}

/* A hang spreads from where it began, so that is the wait that fell silent first. One for a rank
 * that itself waits for nobody goes before any other. */
static int nearest_cause(const struct world_host *host, const bool *shown)
{
    int best = -1;
    uint64_t best_score = UINT64_MAX;
    for (int rank = 0; rank < sim_config()->ranks; rank++) {
        int peer = peer_of(host, rank);
        uint64_t class = peer < 0 ? 2 : peer_of(host, peer) >= 0;
        uint64_t score = class << 62 | last_heard(rank, peer);
        if (!shown[rank] && !process_of(rank)->ended && score < best_score) {
            best = rank;
            best_score = score;
        }
    }
    return best;
}

char *hang_report(const struct world_host *host)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    if (events_first_fault())
        print_event(out, "first fault or error, simulated at ", events_first_fault());

    bool *shown = sim_alloc(sim_config()->ranks * sizeof *shown);
    for (int count = 0, rank; count < MOST_RANKS && (rank = nearest_cause(host, shown)) >= 0;) {
        int peer = peer_of(host, rank);
        print_rank(out, rank, peer, true);
        shown[rank] = true;
        count++;
        if (peer < 0 || shown[peer])
            continue;
        print_rank(out, peer, peer_of(host, peer), peer_of(host, peer) != rank);
        shown[peer] = true;
        count++;
    }
    free(shown);
    fclose(out);
    return text;
}
