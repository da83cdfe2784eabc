/* Compares like with like: the same operation on different hosts, and messages of one size on
 * different connections. */
#include "traces/diagnose/checks.h"

#include "common/quantile.h"
#include "traces/diagnose/paths.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_BYTES = 64 << 10,
    MAX_HOSTS = 1024 /* of a comm that is compared */
};

/* The usual time is the lower quartile, which holds even when half of the paths are slow. */
static const double QUICK = 0.25;

struct figures {
    double *items;
    size_t count, capacity;
};

/* The comms on one set of hosts. */
struct host_set {
    struct text_list hosts;
    struct figures ratios;
    double bandwidth;
};

struct measured {
    struct host_set *set;
    struct figures *peers; /* the times of every set, for this operation and size */
    int64_t op, bytes;
    double time_ns;
};

struct group_survey {
    struct diagnosis *diagnosis;
    struct table sets, kinds, largest;
    VECTOR(struct measured) measured;
};

static int by_text(const void *left, const void *right)
{
    return strverscmp(*(const char *const *)left, *(const char *const *)right);
}

static struct host_set *set_of(struct group_survey *groups, const struct layout *layout,
                               const struct layout_comm *comm)
{
    struct text_list hosts = {0};
    bool known = comm->size <= 8 * MAX_HOSTS;
    for (int64_t i = 0; known && i < comm->size; i++) {
        const char *host = layout->ranks[layout_member(comm, i)].host;
        known = host && hosts.count < MAX_HOSTS;
        text_list_add(&hosts, known ? say(groups->diagnosis, "%s", host) : NULL);
    }
    struct host_set *set = NULL;
    if (known && hosts.count) {
        qsort(hosts.items, hosts.count, sizeof *hosts.items, by_text);
        set = table_get(&groups->sets, hosts.items, hosts.count * sizeof *hosts.items, NULL);
    }
    if (set && !set->hosts.count)
        set->hosts = hosts;
    else
        free(hosts.items);
    return set;
}

static void gather_speeds(struct group_survey *groups, const struct summary *trace)
{
    const struct layout *layout = &trace->layout;
    struct table sets = TABLE_OF(struct host_set *);
    for (size_t i = 0; i < table_count(&trace->timings.speeds); i++) {
        const struct speed *speed = table_value(&trace->timings.speeds, i);
        if (speed->bytes < LEAST_BYTES || speed->op == TRACE_SEND || speed->members < 2)
            continue;
        bool added;
        struct host_set **set = table_get(&sets, KEY(speed->comm), &added);
        if (added)
            *set = set_of(groups, layout, &layout->comms.items[speed->comm]);
        if (!*set)
            continue;
        struct figures *peers =
            table_get(&groups->kinds,
                      KEY(speed->op, speed->bytes, speed->members, (*set)->hosts.count), NULL);
        *vector_push(peers) = speed->time_ns;
        *vector_push(&groups->measured) =
            (struct measured){*set, peers, speed->op, speed->bytes, speed->time_ns};
    }
    table_free(&sets);
}

/* Each set's slowness is the median over the largest sizes that it shares with another. */
static void compare_sets(struct group_survey *groups)
{
    struct table owners = TABLE_OF(const struct host_set *), usual = TABLE_OF(double);
    for (size_t i = 0; i < groups->measured.count; i++) {
        const struct measured *one = &groups->measured.items[i];
        const struct host_set **owner = table_get(&owners, KEY((intptr_t)one->peers), NULL);
        double *time_ns = *owner && *owner != one->set
                              ? table_get(&usual, KEY((intptr_t)one->peers), NULL)
                              : NULL;
        *owner = one->set;
        if (time_ns && *time_ns == 0) {
            quantile_of(one->peers->items, one->peers->count, 0);
            *time_ns = one->peers->items[(size_t)(QUICK * (double)(one->peers->count - 1))];
        }
    }
    for (int pass = 0; pass < 2; pass++)
        for (size_t i = 0; i < groups->measured.count; i++) {
            const struct measured *one = &groups->measured.items[i];
            const double *usual_ns = table_find(&usual, KEY((intptr_t)one->peers));
            int64_t *largest = table_get(&groups->largest, KEY((intptr_t)one->set, one->op), NULL);
            if (usual_ns && !pass) {
                *largest = one->bytes > *largest ? one->bytes : *largest;
            } else if (usual_ns && one->bytes >= *largest / 16) {
                *vector_push(&one->set->ratios) = one->time_ns / *usual_ns;
                one->set->bandwidth = fmax(one->set->bandwidth, (double)one->bytes / one->time_ns);
            }
        }
    table_free(&owners);
    table_free(&usual);
}

static void survey_groups(struct diagnosis *diagnosis, bool benchmarks)
{
    struct group_survey groups = {diagnosis, TABLE_OF(struct host_set), TABLE_OF(struct figures),
                                  .largest = TABLE_OF(int64_t)};
    for (size_t i = 0; i < diagnosis->traces.count; i++) {
        const struct summary *trace = diagnosis->traces.items[i];
        if (benchmarks ? !trace->timings.ranks : diagnosis->lateness.timings == &trace->timings)
            gather_speeds(&groups, trace);
    }
    compare_sets(&groups);
    /* An application's operations also compete with its kernels and each other. */
    struct survey survey = {diagnosis, .path_name = benchmarks ? "runs" : "groups",
                            .threshold = benchmarks ? 1.2 : 1.6,
                            .lone_threshold = benchmarks ? 1.5 : 0};
    for (size_t i = 0; i < table_count(&groups.sets); i++) {
        struct host_set *set = table_value(&groups.sets, i);
        struct network_path path = {.slowness = median_of(set->ratios.items, set->ratios.count),
                                    .bandwidth = set->bandwidth};
        for (size_t j = 0; set->ratios.count && j < set->hosts.count; j++)
            *vector_push(&path.places) =
                survey_place(&survey, set->hosts.items[j], set->hosts.items[j], TRACE_NONE);
        if (set->ratios.count)
            *vector_push(&survey.paths) = path;
        free(set->hosts.items);
        free(set->ratios.items);
    }
    survey_conclude(&survey);
    for (size_t i = 0; i < table_count(&groups.kinds); i++)
        free(((struct figures *)table_value(&groups.kinds, i))->items);
    table_free(&groups.sets);
    table_free(&groups.kinds);
    table_free(&groups.largest);
    free(groups.measured.items);
}

void diagnose_slow_groups(struct diagnosis *diagnosis)
{
    survey_groups(diagnosis, true);
    survey_groups(diagnosis, false);
}

static struct place *nic_of(struct survey *survey, const struct timed_link *link, int end,
                            bool one_host)
{
    struct diagnosis *diagnosis = survey->diagnosis;
    long long rank = link->ranks[end], device = link->devices[end];
    const char *host = diagnosis->hosts[rank];
    const char *name = host && !one_host && device >= 0
                           ? say(diagnosis, "NIC %lld of %s", device, host)
                       : device >= 0 ? say(diagnosis, "NIC %lld of rank %lld", device, rank)
                       : host        ? say(diagnosis, "rank %lld's NIC on %s", rank, host)
                                     : say(diagnosis, "rank %lld's NIC", rank);
    return survey_place(survey, name, host, rank);
}

static bool is_within_a_host(const struct diagnosis *diagnosis, const struct timed_link *link)
{
    const char *host = diagnosis->hosts[link->ranks[0]];
    return host && host == diagnosis->hosts[link->ranks[1]];
}

/* Each connection is judged at the size that carries most of its bytes. */
static void add_links(struct survey *survey, const struct links *links,
                      const struct figures *classes, bool one_host)
{
    const struct link_speed *all = links->speeds.items, *best = NULL;
    for (size_t i = 0; i < links->speeds.count; i++) {
        if (classes[all[i].size_class].count >= 3 && (!best || all[i].bytes > best->bytes) &&
            one_host == is_within_a_host(survey->diagnosis, all[i].link))
            best = &all[i];
        if (!best || (i + 1 < links->speeds.count && all[i + 1].link == best->link))
            continue;
        const struct figures *class = &classes[best->size_class];
        struct network_path *path = vector_push(&survey->paths);
        path->slowness =
            best->ns_per_byte / class->items[(size_t)(QUICK * (double)(class->count - 1))];
        path->bandwidth = 1 / best->ns_per_byte;
        for (int end = 0; end < 2; end++)
            *vector_push(&path->places) = nic_of(survey, best->link, end, one_host);
        best = NULL;
    }
}

void diagnose_slow_links(struct diagnosis *diagnosis, const struct summary *trace)
{
    const struct links *links = &trace->links;
    struct figures classes[64] = {0};
    bool one_host = true;
    for (size_t i = 0; i < links->speeds.count; i++)
        one_host &= is_within_a_host(diagnosis, links->speeds.items[i].link);
    for (size_t i = 0; i < links->speeds.count; i++)
        if (one_host == is_within_a_host(diagnosis, links->speeds.items[i].link))
            *vector_push(&classes[links->speeds.items[i].size_class]) =
                links->speeds.items[i].ns_per_byte;
    /* The more the quicker half differ among themselves, the more it takes to stand out. */
    double scatter = 1;
    for (size_t i = 0; i < COUNT_OF(classes); i++) {
        quantile_of(classes[i].items, classes[i].count, 0);
        if (classes[i].count >= 3)
            scatter = fmax(scatter, classes[i].items[(classes[i].count - 2) / 2] /
                                        classes[i].items[classes[i].count / 16]);
    }
    /* Within one host there is no NIC, and the times are those of its processors. */
    double threshold = fmax(one_host ? 3 : 1.3, pow(scatter, 1.5));
    struct survey survey = {diagnosis, .path_name = "connections", .threshold = threshold,
                            .lone_threshold = 2 * threshold};
    add_links(&survey, links, classes, one_host);
    survey_conclude(&survey);
    for (size_t i = 0; i < COUNT_OF(classes); i++)
        free(classes[i].items);
}
