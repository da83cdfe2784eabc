/* What `railyard abi` does to GIN tables and tuners. conformance/abi/rows.c lists the rows. */
#ifndef RAILYARD_CONFORMANCE_GIN_STEPS_H
#define RAILYARD_CONFORMANCE_GIN_STEPS_H

struct script;

/* A row's argument, for step_gin_access. */
enum {
    GIN_STEP_PUT,
    GIN_STEP_SELF,
    GIN_STEP_CONTEXT,
    GIN_STEP_SIGNAL,
    GIN_STEP_WIDE,
    GIN_STEP_ORDER,
    GIN_STEP_AGGREGATE,
    GIN_STEP_GET,
};

void step_gin_start(struct script *script);
void step_gin_connect(struct script *script);
void step_gin_access(struct script *script);
void step_gin_far_offsets(struct script *script);
void step_gin_close(struct script *script);
void step_tuner(struct script *script);

#endif
