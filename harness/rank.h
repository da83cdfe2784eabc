/*
 * What a rank may do, in any world. Use these in place of the C library's clocks, sleeps and
 * threads. Any of a rank's threads may call them. A call that runs out of memory ends the run.
 */
#ifndef RAILYARD_HARNESS_RANK_H
#define RAILYARD_HARNESS_RANK_H

#include "common/error.h"
#include "sim/effect.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct rank;
struct rank_thread;

/* The caller's rank, for callbacks without an argument. NULL outside a world. */
struct rank *rank_current(void);
int rank_index(const struct rank *rank);
int rank_count(const struct rank *rank);
int rank_node(const struct rank *rank);        /* equal for the ranks of one host */
int rank_local_index(const struct rank *rank); /* among the ranks of its host */
bool rank_is_simulated(const struct rank *rank);
uint64_t rank_seed(const struct rank *rank); /* the run's: the same on every rank */

/* Out-of-band messages: reliable, in order between two ranks, and free of simulated time. */

enum {
    RANK_NOTHING_YET = -1,
    RANK_PEER_GONE = -2
};

/* Copies the data and does not wait for the receiver. */
void rank_send(struct rank *rank, int to, const void *data, size_t size);
/* The message's size, or RANK_PEER_GONE once `from` has ended and left nothing more. */
ssize_t rank_receive(struct rank *rank, int from, void *data, size_t capacity);
/* The same without waiting: may also give RANK_NOTHING_YET. */
ssize_t rank_try_receive(struct rank *rank, int from, void *data, size_t capacity);
/* Both leave out ranks that have ended; the part of `all` for such a rank is zero. */
void rank_all_gather(struct rank *rank, const void *mine, size_t size, void *all);
void rank_barrier(struct rank *rank);

/* Time, on the world's clock, from the start of the run. */

uint64_t rank_now_ns(struct rank *rank);
/* A long sleep never counts towards a hang; a loop of short ones does. */
void rank_sleep(struct rank *rank, uint64_t ns);
/* Call in every polling loop that found nothing: yields the CPU, or lets simulated time pass. */
void rank_idle(struct rank *rank);
/* The same, but simulated time passes only until `deadline_ns`, the next event on the rank's NICs
 * or a rank_wake, whichever comes first. */
void rank_idle_until(struct rank *rank, uint64_t deadline_ns);
void rank_wake(struct rank *rank, int other);

/* The hang watchdog. */

/* Something finished. A few nanoseconds; also forgets what the rank was waiting for. */
void rank_advanced(struct rank *rank);
/* For the hang report: "rank 1 waits for rank 0: receive 7 on connection 2". `peer` may be -1.
 * It formats, so call it once before a loop and not on a timed path. */
void rank_waiting(struct rank *rank, int peer, const char *format, ...) PRINTF_LIKE(3, 4);

/* Threads. Simulated ones interleave by seed, and only inside calls to the world or libfabric. */

struct rank_thread *rank_thread_start(struct rank *rank, void (*function)(void *), void *argument);
void rank_thread_join(struct rank *rank, struct rank_thread *thread);

/* Libraries. On the simulator each rank gets a private copy, bound to the fake fabric and GPU. */

void *rank_library_open(struct rank *rank, const char *path, struct error *error);
void *rank_library_symbol(struct rank *rank, void *library, const char *name);
void rank_library_close(struct rank *rank, void *library);

/* Memory. Pages are touched only on use, so a buffer may be many GiB. */

enum rank_memory {
    RANK_HOST,    /* zeroed, starts on a page, with a guard page before and after its pages */
    RANK_GUARDED, /* the same, but its last byte touches the guard page, whatever the alignment */
    RANK_DEVICE,  /* GPU memory, which the CPU cannot touch */
};

bool rank_has_device(struct rank *rank);
void *rank_alloc(struct rank *rank, enum rank_memory kind, size_t size);
void rank_free(struct rank *rank, enum rank_memory kind, void *buffer, size_t size);
void rank_write(struct rank *rank, enum rank_memory kind, void *to, const void *from, size_t size);
/* As cudaMemcpy does: sees all that has been received. */
void rank_read(struct rank *rank, enum rank_memory kind, void *to, const void *from, size_t size);
/* As a running kernel does: received bytes may be missing from device memory until a flush. */
void rank_peek(struct rank *rank, enum rank_memory kind, void *to, const void *from, size_t size);
/* A DMA-BUF descriptor for device memory, for the caller to close; -1 if there is none. */
int rank_export_dmabuf(struct rank *rank, void *buffer, size_t size);

/* Faults. */

/* Ends this rank and its threads as SIGKILL would. The run goes on and may pass. */
_Noreturn void rank_die(struct rank *rank);
/* Freezes this rank and all its threads as SIGSTOP would. Never counts towards a hang. */
void rank_pause(struct rank *rank, uint64_t ns);
/* Starts a fault, written as for --fault. False outside the simulator; a bad one ends the run. */
bool rank_inject(struct rank *rank, const char *fault);
/* Ends every recoverable fault on every rank. Does nothing outside the simulator. */
void rank_stop_faults(struct rank *rank);
/* This rank's share of a simulator counter so far. False if the world has no such counter. */
bool rank_counter(struct rank *rank, const char *name, uint64_t *value);
/* Hands what all ranks' calls do from now on to the watcher. False outside the simulator. */
bool rank_watch_effects(struct rank *rank, sim_effect_watcher *watcher);

/* Reporting. The first failure or skip ends the run for every rank. */

_Noreturn void rank_fail(struct rank *rank, const char *expected, const char *observed_format, ...)
    PRINTF_LIKE(3, 4);
_Noreturn void rank_skip(struct rank *rank, const char *format, ...) PRINTF_LIKE(2, 3);
void rank_note(struct rank *rank, const char *format, ...) PRINTF_LIKE(2, 3);
/* Names what is being checked, such as a rule, so that a crash or hang can be charged to it. */
void rank_label(struct rank *rank, const char *label);
/* Appends to this rank's result. What was given survives a later crash. */
void rank_result(struct rank *rank, const void *data, size_t size);

#endif
