/*
 * libfabric, and libraries that it links, install signal handlers of their own: libinfinipath as it
 * loads, and the shm provider with its first endpoint. These give the process its own back.
 */
#ifndef RAILYARD_CORE_BASE_SIGNALS_H
#define RAILYARD_CORE_BASE_SIGNALS_H

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <string.h>

struct saved_signals {
    struct sigaction actions[SIGSYS + 1]; /* real-time signals are left out */
    unsigned libraries;                   /* how many were loaded */
};

struct library_search {
    uintptr_t address;
    unsigned earlier; /* libraries that were loaded before the one that holds it */
    const char *path;
};

static inline int library_holds(struct dl_phdr_info *library, size_t size, void *argument)
{
    (void)size;
    struct library_search *search = argument;
    for (int i = 0; i < library->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &library->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            search->address - library->dlpi_addr - segment->p_vaddr < segment->p_memsz) {
            search->path = library->dlpi_name;
            return 1;
        }
    }
    search->earlier++;
    return 0;
}

static inline void signals_save(struct saved_signals *saved)
{
    *saved = (struct saved_signals){0};
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &saved->actions[number]);
    struct library_search all = {.address = UINTPTR_MAX};
    dl_iterate_phdr(library_holds, &all);
    saved->libraries = all.earlier;
}

/* Replaces only handlers that lie in libfabric or in a library loaded since, because the
 * application's other threads may have set some meanwhile. */
static inline void signals_restore(const struct saved_signals *saved)
{
    for (int number = 1; number <= SIGSYS; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) || now.sa_handler == saved->actions[number].sa_handler)
            continue;
        struct library_search search = {.address = (uintptr_t)now.sa_handler};
        if (dl_iterate_phdr(library_holds, &search) &&
            (search.earlier >= saved->libraries || strstr(search.path, "libfabric.so")))
            sigaction(number, &saved->actions[number], NULL);
    }
}

/* A signal that this thread would have taken meanwhile waits for the right handler. */
static inline void *dlopen_keeping_signals(const char *path, int flags)
{
    sigset_t from_outside, before;
    sigfillset(&from_outside);
    const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&from_outside, faults[i]);
    pthread_sigmask(SIG_BLOCK, &from_outside, &before);
    struct saved_signals saved;
    signals_save(&saved);
    void *library = dlopen(path, flags);
    signals_restore(&saved);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return library;
}

/* As pthread_create. The application's signals are for its own threads. */
static inline int thread_start_without_signals(pthread_t *thread, void *(*run)(void *),
                                               void *argument)
{
    sigset_t all, before;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, run, argument);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return error;
}

#endif
