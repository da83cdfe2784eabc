/*
 * Two live ranks, in the network namespaces host1 and host2, exchange messages through a plugin and
 * check every byte. Prints what happened as JSON, for links.sh to judge.
 *
 *   all_to_all PLUGIN CONNECTIONS MESSAGES LARGEST [PAUSE]
 *
 * CONNECTIONS go each way. With PAUSE, which may be 0s, only rank 0 sends, and rank 1 first stops
 * for so long.
 */
#include "conformance/audit.h"
#include "conformance/driver/crowd.h"

#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

struct rank_figures {
    struct crowd_result traffic;
    uint64_t resident_bytes;
    uint32_t libfabric;
};

static struct trial trial = {.check = &(struct check_case){.rule = "LOAD-5"}};

static uint32_t loaded_libfabric(void)
{
    void *library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
    uint32_t (*version)(void) = library ? (uint32_t(*)(void))dlsym(library, "fi_version") : NULL;
    return version ? version() : 0;
}

static void run_rank(struct rank *rank, void *crowd)
{
    int host = open(phrase("/run/netns/host%d", rank_index(rank) + 1).text, O_RDONLY | O_CLOEXEC);
    if (host < 0 || setns(host, CLONE_NEWNET) != 0)
        rank_fail(rank, "the rank enters its host's namespace", "%m");
    close(host);
    struct rank_figures report = {.traffic =
                                      crowd_run(driver_start(rank, &trial, REUSE_SENT), crowd),
                                  .libfabric = loaded_libfabric()};
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    report.resident_bytes = usage.ru_maxrss * KIB;
    rank_result(rank, &report, sizeof report);
}

static struct crowd read_arguments(int count, char **words)
{
    uint64_t connections, messages, largest, pause = 0;
    struct error error;
    if (count < 5 || count > 6)
        errx(2, "usage: all_to_all PLUGIN CONNECTIONS MESSAGES LARGEST [PAUSE]");
    if (!count_parse(words[2], &connections, &error) || !count_parse(words[3], &messages, &error) ||
        !size_parse(words[4], &largest, &error) ||
        (count == 6 && !duration_parse(words[5], &pause, &error)))
        errx(2, "%s", error.text);
    if (!connections || !messages)
        errx(2, "there must be a connection and a message");
    return (struct crowd){.connections = count == 6 ? connections : 2 * connections,
                          .messages = messages,
                          .least = largest / 8,
                          .most = largest,
                          .one_way = count == 6,
                          .paused_rank = 1,
                          .pause_ns = pause};
}

static void print_reports(const struct world_outcome *outcome)
{
    for (int rank = 0; rank < outcome->ranks; rank++) {
        const struct rank_figures *report = outcome->results[rank].data;
        printf("{\"received\": %lu, \"seconds\": %.3f, \"resident\": %lu, \"libfabric\": "
               "\"%u.%u\"}\n",
               report->traffic.received_bytes, (double)report->traffic.busy_ns / SECOND,
               report->resident_bytes, report->libfabric >> 16, report->libfabric & 0xffff);
    }
}

int main(int count, char **words)
{
    struct crowd crowd = read_arguments(count, words);
    trial.plugin = words[1];
    struct world_options options = {
        .on = WORLD_LIVE, .any_interface = true, .stall_ns = 120 * SECOND};
    struct world_outcome outcome;
    struct error error;
    audit_begin();
    if (!world_run(&options, run_rank, &crowd, &outcome, &error))
        errx(2, "%s", error.text);
    bool finished = outcome.verdict == WORLD_PASSED;
    if (finished)
        print_reports(&outcome);
    audit_end(&outcome, NULL);
    bool passed = outcome.verdict == WORLD_PASSED;
    if (!passed)
        warnx("%s: expected %s; observed %s\n%s", world_verdict_name(outcome.verdict),
              outcome.expected, outcome.observed, outcome.detail);
    world_outcome_free(&outcome);
    return !passed;
}
