/* Simulated threads and the processes, one for each rank, that they belong to. */
#ifndef RAILYARD_SIM_THREAD_H
#define RAILYARD_SIM_THREAD_H

#include "sim/engine/engine.h"
#include "sim/engine/fiber.h"

enum thread_state {
    THREAD_READY,
    THREAD_BUSY, /* using the processor */
    THREAD_IDLE, /* until sim_wake */
    THREAD_BLOCKED,
    THREAD_STALLED,
    THREAD_ENDED
};

struct sim_process {
    int rank, host;
    struct sim_thread *threads; /* those that have not ended */
    char **environment;
    sim_time stalled_until;
    sim_time starved_by; /* the longest wait for a processor; 0 when there is one for each thread */
    /* Under priorities: the depth, or 0; the changes so far; and the steps until the next. */
    uint64_t depth, changes, steps_left;
    bool ended, killed;
    struct sim_random random;
};

/* What CUDA keeps for each thread. */
struct thread_gpu {
    int context; /* 0 until it chooses */
    int below[8];
    unsigned depth; /* of pushed contexts */
    int capture_mode;
    int error;
};

struct sim_thread {
    struct fiber fiber;
    struct sim_process *process;
    struct sim_thread *next;
    enum thread_state state;
    int id, number; /* in the run, and in the process */
    struct sim_timer timer;
    uint64_t lot; /* among those that are ready at one time */
    bool timed_out;
    const void *awaited;
    const char *blocked_in;

    sim_time debt;        /* processor time used and not yet taken from the clock */
    sim_time busy_until;  /* the same while it is suspended, as a time */
    sim_time quiet_since; /* when the rank last did something, or this thread last blocked */
    uint64_t quiet_work, patience;
    sim_time slice_end; /* in a starved process, when it next loses the processor */
    int64_t priority;   /* 0 until it is drawn */
    sim_time outranked_for;
    unsigned locks_held, rests_owed;
    bool woken; /* since its last sim_await */

    void *(*function)(void *);
    void *argument, *result;
    struct guest_thread *guest;
    struct thread_gpu gpu;
};

/* Null in a timer. */
extern struct sim_thread *thread_current __attribute__((visibility("hidden")));
/* When another thread of its rank will next want to run; 0 if one does now. */
extern sim_time thread_rival_due __attribute__((visibility("hidden")));
/* Grows at every call into the scheduler, so a watchdog can tell a loop without calls. */
extern volatile uint64_t thread_calls;

/* `release` does what a kernel does for a process that ends: it closes the devices left open. */
void threads_start(void (*release)(int rank));
/* Runs threads and timers until every process has ended. */
void threads_run(void);
void threads_run_ready(void);

struct sim_process *process_of(int rank);
/* Stops its threads for good. Does not return when the caller is one of them. */
void process_end(struct sim_process *process);

struct sim_thread *thread_create(struct sim_process *process, void *(*function)(void *),
                                 void *argument);
_Noreturn void thread_exit(void *result);
void *thread_join(struct sim_thread *thread);

/* False if the timeout came before thread_resume. */
bool thread_suspend(enum thread_state state, sim_time timeout);
void thread_resume(struct sim_thread *thread);
void thread_resume_after(struct sim_thread *thread, sim_time delay);

/* Waits until thread_notify names the address. False on a timeout. `call` is for hang reports. */
bool thread_wait(const void *address, const char *call, sim_time timeout);
/* Resumes up to `most` waiters, chosen by the seed. Returns how many. */
int thread_notify(struct sim_process *process, const void *address, int most);

/* Under priorities: how long the thread must leave the processor to another, or 0. */
sim_time priorities_wait(struct sim_thread *thread);
/* The running thread could be preempted here. Says whether it is. */
bool priorities_step(struct sim_thread *thread);

/* The caller has said that its round of polling found nothing. */
void thread_rest(void);
/* A cheap call, such as reading a clock, that only a very long spin makes an empty poll. */
void thread_tick(void);
/* The caller released a lock. A poller rests here, rather than while it keeps others out. */
void thread_unlocked(void);

#endif
