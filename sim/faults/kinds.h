/* The table of fault kinds, shared by the parser, the chooser and the injector. */
#ifndef RAILYARD_SIM_FAULTS_KINDS_H
#define RAILYARD_SIM_FAULTS_KINDS_H

#include "common/random.h"
#include "sim/faults/spec.h"

enum fault_key {
    KEY_RANK = 1 << 0,
    KEY_RAIL = 1 << 1,
    KEY_CALL = 1 << 2,
    KEY_AT = 1 << 3,
    KEY_AFTER = 1 << 4,
    KEY_FOR = 1 << 5,
    KEY_COUNT = 1 << 6,
    KEY_PERCENT = 1 << 7,
    KEY_BY = 1 << 8,
    KEY_DEPTH = 1 << 9,
    KEY_FACTOR = 1 << 10,
    KEY_MBPS = 1 << 11,
    KEY_LEAF = 1 << 12,
    KEY_POD = 1 << 13,
    KEY_TRAIT = 1 << 14,
    KEY_CALLER = 1 << 15,
    KEY_MANNER = 1 << 16,
    KEY_BYTE = 1 << 17,
};

struct fault_kind_info {
    const char *name;
    enum fault_severity severity;
    unsigned keys;                                  /* those it takes */
    unsigned required;                              /* those it needs */
    uint64_t calls, for_ns, count, percent, amount; /* defaults; a zero limit is no limit */
};

extern const struct fault_kind_info fault_kinds[FAULT_KINDS];

/* A fault either hits single events, or is a state that the fabric is in. */
static inline bool fault_is_state(enum fault_kind kind)
{
    return !(fault_kinds[kind].keys & KEY_COUNT);
}

/* Each fault draws from its own stream, so dropping one leaves the others' choices. */
static inline uint64_t fault_draw(uint64_t *stream)
{
    return random_scramble(*stream += RANDOM_STEP);
}

#endif
