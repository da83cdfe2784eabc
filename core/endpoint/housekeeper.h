/* The endpoint's one thread. It stays off the data path: while the client polls, it only says when
 * timers are due. When the client stops calling, it takes over, so that a peer can still finish. */
#ifndef RAILYARD_CORE_ENDPOINT_HOUSEKEEPER_H
#define RAILYARD_CORE_ENDPOINT_HOUSEKEEPER_H

#include "core/base/cause.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdbool.h>

struct endpoint;

struct housekeeper {
    atomic_bool client_polled;
    atomic_bool tick_due;
    bool running, stop;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t stopping;
};

int housekeeper_start(struct endpoint *endpoint, struct cause *cause);
/* Harmless if it is not running. The endpoint is not locked. */
void housekeeper_stop(struct endpoint *endpoint);

#endif
