/* Finds the place that slow paths have in common: a host among runs, or a NIC among connections. */
#ifndef RAILYARD_TRACES_DIAGNOSE_PATHS_H
#define RAILYARD_TRACES_DIAGNOSE_PATHS_H

#include "traces/diagnose/finding.h"

struct place {
    const char *name, *host;
    int64_t rank; /* or TRACE_NONE */
    int64_t paths, slow_paths;
    double best; /* the least slowness of its paths */
    bool blamed;
};

struct network_path {
    VECTOR(struct place *) places;
    double slowness;  /* its time over that of the quicker paths */
    double bandwidth; /* in GB/s */
};

struct survey {
    struct diagnosis *diagnosis;
    struct table places;
    VECTOR(struct network_path) paths;
    const char *path_name; /* "runs", "connections" */
    double threshold;      /* the slowness from which a path is slow */
    double lone_threshold; /* likewise, where no one place explains it; 0 to leave those out */
};

struct place *survey_place(struct survey *survey, const char *name, const char *host, int64_t rank);
/* Adds the findings, and frees the survey. */
void survey_conclude(struct survey *survey);

#endif
