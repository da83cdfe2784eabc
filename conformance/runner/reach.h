/* What all the runs of a check have reached: lines, call paths, edges and warnings. */
#ifndef RAILYARD_CONFORMANCE_REACH_H
#define RAILYARD_CONFORMANCE_REACH_H

#include "harness/lines.h"
#include "harness/world.h"

/* Before the workers are started. Until then, and after reach_end, the next four do nothing. */
void reach_start(const char *plugin);
/* Before a simulated run. */
void reach_watch(struct world_options *world);
/* After it. Gives how many things it reached first, or far more often than any run before. */
uint64_t reach_novelties(const struct world_outcome *outcome);
/* 1 if no run had shown that defect. Near a defect lie its other symptoms. */
uint64_t reach_defect(const char *signature);
/* Moves out the call paths of this process's last run. */
void reach_take_sites(struct sim_sites *sites);

struct reach {
    uint64_t paths; /* call paths with their results, edges and warnings */
    struct reached_line {
        const char *source;
        int number;
        bool reached;
    } * lines; /* each once, by source and number; for the caller to free */
    size_t line_count;
};

struct reach reach_end(void);

#endif
