/* The life of our plugin on a ring of ranks: connect, stream, abort a second connection, fall
 * silent, stream again and close. Every byte is checked, and no finished buffer may change. */
#ifndef RAILYARD_SIM_FAULTS_TESTS_WORKLOAD_H
#define RAILYARD_SIM_FAULTS_TESTS_WORKLOAD_H

#include <stdbool.h>
#include <stdint.h>

struct workload_trial {
    char transport[16], profile[16];
    uint64_t seed; /* also decides the traffic; 0 is a fixed short exchange */
    char faults[256];
};

struct trial_result {
    bool passed;
    uint64_t steps; /* of the fabric, until the ranks fall silent */
    unsigned warnings;
    uint64_t digest;
};

/* A failure is printed, with the TRIAL= that repeats it. */
struct trial_result trial_run(const struct workload_trial *trial);
/* Runs the one that TRIAL names, if it is set. */
bool trial_run_named(void);

#endif
