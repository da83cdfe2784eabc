/* A face offers the simulated NICs through one interface, such as libfabric's. It translates calls
 * and reports their misuse; packets, time and faults belong to the layers below it. */
#ifndef RAILYARD_SIM_FACE_H
#define RAILYARD_SIM_FACE_H

#include "sim/sim.h"

#include <stdio.h>

/* Any function but `check` may be null. */
struct face {
    /* What guests get in place of the interface's library. Ends with a null name. */
    const struct sim_symbol *symbols;
    /* Before the run, and maybe in another process: can it offer what the configuration asks? */
    bool (*check)(const struct sim_config *config, char *error, size_t size);
    /* Sets the environment that the ranks will inherit. */
    void (*prepare)(void);
    /* At time 0, before any rank runs. */
    void (*start)(void);
    /* In each rank, before it loads anything. */
    void (*start_rank)(void);
    /* The rank has returned or been killed: nothing of it may be touched any more. */
    void (*release)(int rank);
    /* For a hang report: the rank's outstanding operations and what holds each up, a line apiece.
     */
    void (*describe)(int rank, FILE *out);
    /* For when the rank should hold nothing: reports what it does hold as misuse, and counts it. */
    uint64_t (*report_leaks)(int rank);
};

extern const struct face provider_face, verbs_face, ib_face, sockets_face;

/* The one that the run uses. */
const struct face *face_of_run(void);

#endif
