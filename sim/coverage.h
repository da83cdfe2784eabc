/* Which parts of the guests' code a run reaches, for a search that wants to reach more. */
#ifndef RAILYARD_SIM_COVERAGE_H
#define RAILYARD_SIM_COVERAGE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    SIM_COVERAGE_CELLS = 1 << 16,
    SIM_MOST_SITES = 1024
};

/* What a guest compares with this word is reported as a setting: SIM_CHOICE, then the other word.
 */
#define SIM_PROBE "railyard-probe"
#define SIM_CHOICE "choice="

/* A call path at which a fault could have struck, and how to aim one at it in the same run. */
struct sim_site {
    uint64_t key;    /* the same in every run */
    uint32_t call;   /* enum fault_call */
    uint16_t caller; /* for caller= */
    uint8_t kind;    /* enum fault_kind */
    bool struck;
};

struct sim_sites {
    size_t count;
    struct sim_site each[SIM_MOST_SITES];
};

/* It and `reached` lie in memory that the run shares with its caller. */
struct sim_coverage {
    /* Instructions of one library, by rising offset. Those not yet reached get a breakpoint. */
    const char *library;
    const uint32_t *offsets;
    uint8_t *reached;
    size_t offset_count;

    uint64_t first_reached;            /* of those, in this run */
    uint8_t cells[SIM_COVERAGE_CELLS]; /* call paths and edges, each counted up to 255 times */
    struct sim_sites sites;
};

/* NULL covers nothing. */
void sim_cover_into(struct sim_coverage *coverage);
struct sim_coverage *sim_coverage(void);

/* A number for the innermost calls that led into the simulator. It is the same on every rank. */
uint64_t sim_call_path(void);

/* Counts the present call path, where a fault of that kind could strike that call, or has. */
void sim_cover_call(unsigned kind, unsigned call, bool struck);
/* Counts the step from the last block of instrumented code to the one at this offset. */
void sim_cover_block(uintptr_t offset);

#endif
