/* Tells a hang from slow work, and says who waits for whom. */
#ifndef RAILYARD_HARNESS_RUNTIME_WATCHDOG_H
#define RAILYARD_HARNESS_RUNTIME_WATCHDOG_H

#include "harness/runtime/ledger.h"

struct watchdog {
    uint64_t advances;
    uint64_t moved_ns, looked_ns;
};

/* For how long no rank has advanced or been at rest. */
uint64_t watchdog_quiet_ns(struct watchdog *watchdog, struct ledger *ledger, uint64_t now_ns);

/* -1 for nobody in particular. */
int watchdog_awaited_peer(const struct ledger_slot *slot);

/* Writes the verdict on a run that was quiet for `limit_ns`. `more` is added to the detail, and may
 * be NULL. */
void watchdog_report(struct ledger *ledger, uint64_t now_ns, uint64_t limit_ns, const char *cause,
                     const char *more);

/* How long the process's threads have waited for a CPU, in all. */
uint64_t watchdog_starved_ns(pid_t process);

#endif
