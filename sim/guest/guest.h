/* Guests are the unmodified libraries that ranks load. Each rank gets a private copy, whose calls
 * to libfabric, CUDA and the C library's threads, clocks and host facts go to the simulator. */
#ifndef RAILYARD_SIM_GUEST_H
#define RAILYARD_SIM_GUEST_H

#include "sim/sim.h"

struct sim_thread;

/* Sets the environment that the ranks will inherit. */
void guests_prepare(void);
/* `network` stands in for the library through which they reach the NICs. */
void guests_start(const struct sim_symbol *network);

/* The dynamic linker as the calling rank's guests see it. guest_error has the cause of a null. */
void *guest_dlopen(const char *name, int flags);
void *guest_dlsym(void *handle, const char *name);
int guest_dlclose(void *handle);
const char *guest_error(void);

/* The file of the calling rank's library that holds the address, or null. Safe in a signal. */
const char *library_holding(const void *address);

/* A face's own files. Each function says whether the path is one of them. */
struct guest_files {
    bool (*open)(const char *path, int *descriptor);
    bool (*resolve)(const char *path, char *resolved);
};

void guests_answer_files(const struct guest_files *files);
/* What `open` gives in place of a descriptor, for a file of that short text. */
int guest_file_saying(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Faults of memory and files spare a thread while this is true of it. */
void guests_spare(bool (*is_spared)(void));

/* A thread whose thread-local destructors run when it returns. */
struct sim_thread *guest_thread_start(void *(*function)(void *), void *argument);
/* Threads that the rank's guests have started and that have not ended. One that waits in this call
 * is left out: nothing can end that wait. */
#define GUEST_WAITS_FOR_EVENTS "ibv_get_async_event"
int guest_threads_alive(int rank);
/* The most bytes of heap and mappings that they have held at once. */
uint64_t guest_peak_memory(int rank);
/* Zeroes heap memory without touching the pages of a large block. */
void *guest_clear(char *memory, size_t size);

/* Ends the calling rank as `exit` would: destructors first. */
_Noreturn void guest_exit(void);

#endif
