#include "harness/runtime/watchdog.h"

#include <glob.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_RANKS_LISTED = 16
};

uint64_t watchdog_quiet_ns(struct watchdog *watchdog, struct ledger *ledger, uint64_t now_ns)
{
    uint64_t advances = 0, elapsed = watchdog->looked_ns ? now_ns - watchdog->looked_ns : 0;
    for (struct ledger_slot *slot = ledger->slots; slot < ledger->slots + ledger->ranks; slot++) {
        advances += slot->advances;
        if (slot->call)
            slot->call_age_ns += elapsed;
        if (slot->state < RANK_RETURNED && slot->rest_until_ns > now_ns)
            watchdog->moved_ns = now_ns;
    }
    if (advances != watchdog->advances)
        *watchdog = (struct watchdog){advances, now_ns};
    watchdog->looked_ns = now_ns;
    return now_ns - watchdog->moved_ns;
}

static bool is_waiting(const struct ledger_slot *slot)
{
    return slot->state < RANK_RETURNED && slot->awaited_since == slot->advances;
}

int watchdog_awaited_peer(const struct ledger_slot *slot)
{
    return is_waiting(slot) ? slot->awaited_peer : -1;
}

/* Follows the waits to a rank that waits for nobody alive, or into a circle. */
static int root_of_waits(const struct ledger *ledger)
{
    int rank = 0;
    while (rank + 1 < ledger->ranks && ledger->slots[rank].state >= RANK_RETURNED)
        rank++;
    for (int steps = 0; steps < ledger->ranks; steps++) {
        int peer = watchdog_awaited_peer(&ledger->slots[rank]);
        if (peer < 0 || peer >= ledger->ranks || ledger->slots[peer].state >= RANK_RETURNED)
            break;
        rank = peer;
    }
    /* In a circle, one that waits on the network tells more than one at a barrier. */
    for (int steps = 0; steps < ledger->ranks; steps++) {
        const struct ledger_slot *slot = &ledger->slots[rank];
        int peer = watchdog_awaited_peer(slot);
        if (peer < 0 || peer >= ledger->ranks || !strstr(slot->awaited, "out-of-band"))
            break;
        rank = peer;
    }
    return rank;
}

static void describe(FILE *out, const struct ledger *ledger, int rank)
{
    const struct ledger_slot *slot = &ledger->slots[rank];
    const char *call = slot->call;
    fprintf(out, "rank %d", rank);
    if (slot->state >= RANK_RETURNED) {
        fputs(slot->state == RANK_DIED ? " was killed on purpose" : " has finished", out);
        return;
    }
    if (!is_waiting(slot))
        fputs(call ? " is" : " is running", out);
    else if (slot->awaited_peer >= 0)
        fprintf(out, " waits for rank %d: %s", slot->awaited_peer, slot->awaited);
    else
        fprintf(out, " waits for %s", slot->awaited);
    if (call)
        fprintf(out, "%s in the plugin's %s", is_waiting(slot) ? "," : "", call);
}

/* A rank that polls is nearly always in some call. This finds one that stays in the same. */
static int stuck_in_a_call(const struct ledger *ledger, int first, uint64_t limit_ns)
{
    for (int i = 0; i < ledger->ranks; i++) {
        const struct ledger_slot *slot = &ledger->slots[(first + i) % ledger->ranks];
        if (slot->call && slot->state == RANK_RUNNING && slot->call_age_ns >= limit_ns / 2)
            return (first + i) % ledger->ranks;
    }
    return -1;
}

void watchdog_report(struct ledger *ledger, uint64_t now_ns, uint64_t limit_ns, const char *cause,
                     const char *more)
{
    struct verdict verdict = {WORLD_HUNG, root_of_waits(ledger), .time_ns = now_ns,
                              .expected = "every rank finishes", .observed = cause};
    int stuck = stuck_in_a_call(ledger, verdict.rank, limit_ns);
    verdict.rank = stuck < 0 ? verdict.rank : stuck;
    verdict.call = stuck < 0 ? NULL : ledger->slots[stuck].call;
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (out) {
        fprintf(out, "%s; ", cause);
        describe(out, ledger, verdict.rank);
        fputs(stuck < 0 ? "" : ", which does not return", out);
        fputc('\0', out);
        for (int i = 0; i < ledger->ranks && i < MAX_RANKS_LISTED; i++) {
            describe(out, ledger, (verdict.rank + i) % ledger->ranks);
            fputc('\n', out);
        }
        if (ledger->ranks > MAX_RANKS_LISTED)
            fprintf(out, "and %d more ranks\n", ledger->ranks - MAX_RANKS_LISTED);
        fputs(more ? more : "", out);
        fclose(out);
        verdict.observed = text;
        verdict.detail = text + strlen(text) + 1;
    }
    ledger_write_verdict(ledger, &verdict);
    free(text);
}

uint64_t watchdog_starved_ns(pid_t process)
{
    char pattern[64], line[128];
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/schedstat", process);
    glob_t threads = {0};
    glob(pattern, GLOB_NOSORT, NULL, &threads);
    uint64_t total = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        FILE *file = fopen(threads.gl_pathv[i], "re");
        if (!file)
            continue;
        const char *second_field = fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;
        total += second_field ? strtoull(second_field, NULL, 10) : 0;
        fclose(file);
    }
    globfree(&threads);
    return total;
}
