/* Faults in a running simulation. A case injects and stops them; NICs and faces ask about them. */
#ifndef RAILYARD_SIM_FAULTS_INJECT_H
#define RAILYARD_SIM_FAULTS_INJECT_H

#include "sim/engine/engine.h"
#include "sim/faults/spec.h"

/* Injects the run's own faults. `ended` is called whenever a state of the fabric ends. */
void faults_start(void (*ended)(void));

/* `changed` is called, as a timer, whenever a rail or NIC has died or returned. */
void faults_watch_rails(void (*changed)(struct sim_timer *timer));

/* Parses specs, which end with null, and chooses by the seed what they leave to it. */
bool faults_read(struct fault_list *list, const char *const *specs, const struct sim_config *config,
                 char error[FAULT_ERROR_MAX]);
/* Adds faults, whose `at` and `after` count from now. */
bool faults_inject(const char *const *specs, char error[FAULT_ERROR_MAX]);
/* Ends every fault: held packets arrive, rails return and stalled ranks go on. */
void faults_stop(void);
/* How often faults have struck, so that a case can tell that its fault was reached. */
uint64_t faults_struck(void);

/* A fabric step: an operation is posted or a packet arrives. States count these for `after`. */
void faults_step(void);
uint64_t faults_steps(void);

/* A NIC's place among those that serve one GPU, and how many those are. */
int faults_rail_of(int nic_index);
int faults_rail_count(void);

/* Where an event happens. A set-up call that concerns no NIC has a rail of -1. */
struct fault_site {
    int rank, rail;
};

/* For the next two functions, which every poll asks: a bit for each kind that was injected,
 * or whose calls a search notes. */
extern uint64_t fault_kinds_watched __attribute__((visibility("hidden")));
const struct fault *faults_find_hit(enum fault_kind kind, struct fault_site site,
                                    enum fault_call call);
const struct fault *faults_find_state(enum fault_kind kind, struct fault_site site);

/* Counts an event, and returns the fault that hits it or null. `call` is 0 for kinds without one.
 */
static inline const struct fault *fault_hit(enum fault_kind kind, struct fault_site site,
                                            enum fault_call call)
{
    return fault_kinds_watched >> kind & 1 ? faults_find_hit(kind, site, call) : NULL;
}

/* The fault that holds the site in that state, or null. */
static inline const struct fault *fault_state(enum fault_kind kind, struct fault_site site)
{
    return fault_kinds_watched >> kind & 1 ? faults_find_state(kind, site) : NULL;
}

enum {
    FAULT_ANY_RANK = -1
};

bool fault_is_odd(int rank, enum odd_trait trait);
/* Whether faults of switches or their uplinks leave no way between the two. */
struct sim_nic;
bool faults_cut_between(const struct sim_nic *from, const struct sim_nic *to);
/* A number below the bound, from the stream of a fault that the two above returned. */
uint64_t fault_random(const struct fault *fault, uint64_t bound);

#endif
