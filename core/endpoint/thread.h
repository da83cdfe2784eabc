/* The endpoint's progress thread. It stays off the data path: while the client polls, it only says
 * when timers are due. When the client stops calling, it takes over, so that a peer can still
 * finish. */
#ifndef RAILYARD_CORE_ENDPOINT_THREAD_H
#define RAILYARD_CORE_ENDPOINT_THREAD_H

#include "core/base/cause.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct endpoint;

struct endpoint_thread {
    atomic_bool client_polled;
    atomic_bool tick_due;
    bool running, stop;
    pthread_t id;
    pthread_mutex_t lock;
    pthread_cond_t stopping;
};

int endpoint_thread_start(struct endpoint *endpoint, struct cause *cause);
/* Harmless if it is not running. The endpoint is not locked. */
void endpoint_thread_stop(struct endpoint *endpoint);

#endif
