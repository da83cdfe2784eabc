/* A process that holds ranks: one of them live, or all of them on the simulator. */
#ifndef RAILYARD_HARNESS_RUNTIME_CHILD_H
#define RAILYARD_HARNESS_RUNTIME_CHILD_H

#include "harness/backend.h"
#include "harness/runtime/ledger.h"
#include "harness/runtime/watchdog.h"

struct rank {
    int index, node, local_index;
    struct ledger_slot *slot;
    _Atomic unsigned warning_count;
    char last_warning[1024];
};

/* Filled in by the parent, and inherited. */
struct child {
    struct world_host host;
    const struct world_backend *backend;
    world_function *function;
    void *argument;
    struct ledger *ledger;
    bool trap; /* stop in the debugger at a failure */

    /* Live only. */
    int rank, node, local_index;
    int supervisor; /* a socket */

    struct rank *ranks;
    struct watchdog watchdog;
    pid_t process;
};

extern struct child child;
extern const struct world_backend live_backend;

/* The callbacks, without options or folder. */
struct world_host child_host(void);
_Noreturn void child_main(void);

/* Records the verdict, at the present time, and ends the process. */
_Noreturn void child_end(struct verdict verdict);
/* Ends the run with no verdict: the harness or its caller is at fault, not the code under test. */
_Noreturn void child_refuse(const char *format, ...) PRINTF_LIKE(1, 2);

/* Before the first fork: makes the table of the variables that code under test reads. */
void variables_share(void);
/* In a process of ranks: starts to fill it. With `simulated_rank`, what is read outside any rank is
 * the simulator's own, and not noted. */
void variables_watch(int (*simulated_rank)(void));

/* Turns fatal signals and calls to exit into verdicts. */
void crash_watch(void);
/* Lets the calling thread report that its stack overflowed. */
void crash_watch_thread(void);
void crash_unwatch_thread(void);

/* As rank_alloc of RANK_GUARDED, for the plugin's argument of that name. */
void *memory_for_argument(const char *name, size_t size);
/* Says where the address lies if that is in a guard page of rank_alloc's. */
void memory_describe_guard(const void *address, char *text, size_t size);

/* Applies the options' provider and variables to this process. */
void environment_apply(const struct world_options *options);

#endif
