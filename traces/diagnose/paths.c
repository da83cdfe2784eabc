/* A place is cleared by any quick path through it. One that is not cleared is to blame for a slow
 * path whose other places all are. */
#include "traces/diagnose/paths.h"

#include <math.h>
#include <stdlib.h>

enum {
    MAX_REPORTED = 16
};

struct place *survey_place(struct survey *survey, const char *name, const char *host, int64_t rank)
{
    survey->places.value_size = sizeof(struct place);
    bool added;
    struct place *place = table_get(&survey->places, KEY((intptr_t)name), &added);
    if (added)
        *place = (struct place){name, host, rank, .best = INFINITY};
    place->rank = place->rank == rank ? rank : TRACE_NONE;
    return place;
}

static bool is_cleared(const struct survey *survey, const struct place *place)
{
    return place->best < survey->threshold;
}

static void blame_places(struct survey *survey)
{
    for (size_t i = 0; i < survey->paths.count; i++) {
        const struct network_path *path = &survey->paths.items[i];
        for (size_t j = 0; j < path->places.count; j++) {
            struct place *place = path->places.items[j];
            place->paths++;
            place->best = fmin(place->best, path->slowness);
        }
    }
    /* Halfway to the threshold, so that two paths on either side of it show nothing. */
    double quick = (1 + survey->threshold) / 2;
    for (size_t i = 0; i < survey->paths.count; i++) {
        const struct network_path *path = &survey->paths.items[i];
        struct place *open = NULL;
        size_t doubtful = 0;
        for (size_t j = 0; j < path->places.count; j++)
            if (path->places.items[j]->best > fmax(quick, path->slowness / survey->threshold)) {
                open = path->places.items[j];
                doubtful++;
            }
        if (doubtful == 1 && !is_cleared(survey, open))
            open->blamed = true;
    }
}

static const char *say_path(struct survey *survey, const struct network_path *path)
{
    struct text_list names = {0};
    for (size_t i = 0; i < path->places.count; i++)
        *vector_push(&names) = path->places.items[i]->name;
    const char *text = say_list(survey->diagnosis, &names);
    free(names.items);
    return text;
}

static void cite_path(struct survey *survey, struct finding *finding,
                      const struct network_path *path)
{
    finding_cite(finding, say(survey->diagnosis, "%s: %.3g GB/s, %.2f times the usual time",
                              say_path(survey, path), path->bandwidth, path->slowness));
}

static void cite_quick_path(struct survey *survey, struct finding *finding)
{
    const struct network_path *usual = survey->paths.items;
    for (size_t i = 0; i < survey->paths.count; i++)
        if (fabs(survey->paths.items[i].slowness - 1) < fabs(usual->slowness - 1))
            usual = &survey->paths.items[i];
    cite_path(survey, finding, usual);
}

static bool goes_through(const struct network_path *path, const struct place *place)
{
    for (size_t i = 0; i < path->places.count; i++)
        if (path->places.items[i] == place)
            return true;
    return false;
}

static void name_place(struct finding *finding, const struct place *place)
{
    text_list_add(&finding->hosts, place->host);
    if (place->rank >= 0)
        rank_list_extend(&finding->ranks, &(struct rank_list){(int64_t[]){place->rank}, 1, 1});
}

/* All of one host's slow places make one finding. */
static void report_host(struct survey *survey, size_t first)
{
    const struct place *place = table_value(&survey->places, first);
    struct finding *finding =
        finding_add(survey->diagnosis, FINDING_SLOW_HOST, CONFIDENCE_LIKELY, DEPTH_APART);
    struct text_list names = {0};
    int64_t paths = 0;
    double least = INFINITY;
    for (size_t i = first; i < table_count(&survey->places); i++) {
        struct place *other = table_value(&survey->places, i);
        if (!other->blamed || (other != place && (!place->host || other->host != place->host)))
            continue;
        other->blamed = false;
        other->slow_paths = other->paths;
        paths += other->paths;
        least = fmin(least, other->best);
        text_list_add(&names, other->name);
        name_place(finding, other);
        for (size_t j = 0; j < survey->paths.count && finding->evidence.count < 5; j++)
            if (goes_through(&survey->paths.items[j], other))
                cite_path(survey, finding, &survey->paths.items[j]);
    }
    cite_quick_path(survey, finding);
    finding->confidence = paths > 1 ? CONFIDENCE_CERTAIN : CONFIDENCE_LIKELY;
    finding->text = say(survey->diagnosis,
                        "%s: slow in all %s with it (%lld of %zu), which take %.1f times as long "
                        "as the others, or more.",
                        say_list(survey->diagnosis, &names), survey->path_name, (long long)paths,
                        survey->paths.count, least);
    finding->advice = "Check its NICs' rate and error counters (ibstat, ethtool -S), their PCIe "
                      "width (lspci -vv), and GPUDirect there. Run without it meanwhile.";
    finding->to_settle =
        paths > 1
            ? NULL
            : "A run of it with another partner: the fault may be on the way between the two.";
    free(names.items);
}

/* Slow paths that no blamed place explains. */
static void report_lone_path(struct survey *survey, const struct network_path *path)
{
    bool cleared = path->places.count == 2;
    for (size_t i = 0; i < path->places.count; i++) {
        if (path->places.items[i]->slow_paths)
            return;
        cleared &= is_cleared(survey, path->places.items[i]);
    }
    struct finding *finding =
        finding_add(survey->diagnosis, FINDING_SLOW_HOST,
                    cleared ? CONFIDENCE_LIKELY : CONFIDENCE_POSSIBLE, DEPTH_APART);
    for (size_t i = 0; i < path->places.count; i++) {
        const struct place *place = path->places.items[i];
        text_list_add(&finding->suspect_hosts, place->host);
        if (place->rank >= 0)
            *vector_push(&finding->suspects) = place->rank;
    }
    rank_list_sort(&finding->suspects);
    finding->text =
        say(survey->diagnosis, "The %s %s takes %.1f times as long as the others. %s",
            cleared ? "link between" : "path through", say_path(survey, path), path->slowness,
            cleared ? "Each end is quick with other partners, so neither is to blame."
                    : "The evidence does not tell which of them is slow.");
    cite_path(survey, finding, path);
    cite_quick_path(survey, finding);
    finding->advice = cleared ? "Check the switches and cables on the route between them, and what "
                                "else uses that route."
                              : "Run each of them with a partner that is known to be quick.";
    finding->to_settle = "nccl-tests on more pairs of these hosts, given together.";
}

void survey_conclude(struct survey *survey)
{
    struct diagnosis *diagnosis = survey->diagnosis;
    size_t before = diagnosis->findings.count, blamed = 0, slow = 0;
    blame_places(survey);
    for (size_t i = 0; i < table_count(&survey->places); i++) {
        const struct place *place = table_value(&survey->places, i);
        blamed += place->blamed;
        double *slowness = table_get(&diagnosis->slowness, KEY((intptr_t)place->host), NULL);
        *slowness = fmax(*slowness, place->best);
    }
    /* If most are slow, it is the rest that are unusual. */
    for (size_t i = 0;
         2 * blamed <= table_count(&survey->places) && i < table_count(&survey->places); i++)
        if (((struct place *)table_value(&survey->places, i))->blamed &&
            diagnosis->findings.count < before + MAX_REPORTED)
            report_host(survey, i);
    for (size_t i = 0; i < survey->paths.count; i++)
        slow += survey->paths.items[i].slowness >= survey->threshold;
    /* Many slow paths without a common place are the network's shape, such as its spine. */
    bool few = 2 * slow <= survey->paths.count && survey->paths.count >= 3;
    for (size_t i = 0; few && survey->lone_threshold > 0 && i < survey->paths.count; i++)
        if (survey->paths.items[i].slowness >= survey->lone_threshold &&
            diagnosis->findings.count < before + MAX_REPORTED)
            report_lone_path(survey, &survey->paths.items[i]);
    for (size_t i = 0; i < survey->paths.count; i++)
        free(survey->paths.items[i].places.items);
    free(survey->paths.items);
    table_free(&survey->places);
}
