/* For unit tests: two endpoints in one process, on the real tcp provider and loopback. */
#ifndef RAILYARD_CORE_ENDPOINT_TESTING_PAIR_H
#define RAILYARD_CORE_ENDPOINT_TESTING_PAIR_H

#include "core/base/clock.h"
#include "core/endpoint/handshake.h"

/* Their progress threads are stopped, so nothing happens between a test's own steps. */
struct pair {
    struct network network;
    struct endpoint *near, *far;
};

void pair_open(struct pair *pair, const char *transport, unsigned rails);
void pair_open_on(struct pair *pair, const char *provider, const char *transport, unsigned rails);
void pair_close(struct pair *pair);
void pair_step(struct pair *pair);
void pair_connect(struct pair *pair, const struct connection_handlers *handlers,
                  struct connection **near, struct connection **far);

#define PAIR_UNTIL(pair, condition)                                                                \
    do {                                                                                           \
        for (uint64_t end = clock_now() + 30 * SECOND; !(condition) && clock_now() < end;)         \
            pair_step(pair);                                                                       \
        CU_ASSERT_FATAL(condition);                                                                \
    } while (0)

#endif
