/* Virtual time, timers, seeded randomness and ranks: what the rest of the simulator builds on.
 *
 * One operating-system thread runs everything, so the simulator's own code needs no locks. Only the
 * functions marked "may switch" let another simulated thread or a timer run before they return. */
#ifndef RAILYARD_SIM_ENGINE_H
#define RAILYARD_SIM_ENGINE_H

#include "sim/sim.h"

#define SIM_CONTAINER(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

void engine_configure(const struct sim_config *config);

/* For the next two functions, which nearly every call into the simulator needs. */
extern const struct sim_config *engine_config __attribute__((visibility("hidden")));
extern sim_time timers_now __attribute__((visibility("hidden")));

static inline const struct sim_config *sim_config(void)
{
    return engine_config;
}

static inline sim_time sim_now(void)
{
    return timers_now;
}

/* Zeroed memory. Running out of it ends the run, as a limit of the simulator. */
void *sim_alloc(size_t size);
void *sim_resize(void *memory, size_t size);
/* For densely used memory. A large run would otherwise spend a sixth of its time in page walks. */
void sim_prefer_huge_pages(void *start, size_t size);

/* Embed a zeroed timer in its object. Timers fire outside any thread, by time and then in the order
 * in which they were started; they must not call what may switch. */
struct sim_timer {
    void (*fire)(struct sim_timer *timer);
    struct timer_heap *heap;
    sim_time due; /* while it runs */
    uint32_t slot;
    int host;
};

enum {
    SIM_NO_HOST = -1
};

/* Starting a running timer moves it; stopping a stopped one does nothing. */
void sim_timer_start(struct sim_timer *timer, sim_time delay, void (*fire)(struct sim_timer *));
/* For a timer that may act on another host than its starter's: see lookahead.h. */
void sim_timer_start_on(int host, struct sim_timer *timer, sim_time delay,
                        void (*fire)(struct sim_timer *));
void sim_timer_stop(struct sim_timer *timer);

static inline bool sim_timer_running(const struct sim_timer *timer)
{
    return timer->slot != 0;
}

/* Streams are independent: drawing from one never shifts another, which keeps shrinking stable. */
struct sim_random {
    uint64_t state;
};

struct sim_random sim_random_stream(const char *name, uint64_t index);
uint64_t sim_random_next(struct sim_random *random);
uint64_t sim_random_below(struct sim_random *random, uint64_t bound);

/* The calling thread's rank, or -1 in a timer. Rank r is on host r / ranks_per_host. */
int sim_rank(void);
int sim_host_of(int rank);
int sim_host_count(void);

/* A poll found nothing: time passes, in growing steps while the rank stays quiet. May switch. */
void sim_idle(void);
/* Something happened on the rank, or it did real work: its pollers resume and stop backing off. */
void sim_wake(int rank);
/* The calling thread uses the processor for so long. May switch. */
void sim_spend(sim_time duration);
/* How much of that the clock does not show yet: a few microseconds at most. */
sim_time sim_ahead(void);
/* Blocks until sim_wake of the caller's rank or the timeout, which may be SIM_FOREVER. May switch.
 */
void sim_await(sim_time timeout);
/* May switch. */
void sim_sleep(sim_time duration);

/* The rank's threads never run again. Switches for good when the caller is one of them. */
void sim_kill(int rank);
/* The rank's threads do not run for so long, as under SIGSTOP; 0 resumes them. May switch. */
void sim_stall(int rank, sim_time duration);
/* Each of the rank's threads runs in slices, and waits for up to so long between them; 0 ends that.
 */
void sim_starve(int rank, sim_time longest);
/* The rank's threads run by random priorities, which change `depth` - 1 times; 0 ends that. */
void sim_prioritise(int rank, uint64_t depth);

/* Switches, or not, as the seed says, to another thread of the rank that is about to run. */
void sim_preempt(void);
/* The calling thread's number, unique in the run; 0 in a timer. */
int sim_thread_id(void);

void sim_report(enum sim_report_kind kind, int rank, uint64_t value, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
/* Returns unless the harness has been told that misuse ends the run. */
#define sim_misuse(rank, ...) sim_report(SIM_REPORT_MISUSE, rank, 0, __VA_ARGS__)

/* Ends the run with that outcome. The first report is the verdict. */
_Noreturn void sim_fail(enum sim_outcome outcome, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

#endif
