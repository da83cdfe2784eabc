#include "core/endpoint/testing/pair.h"

#include "common/unit/unit.h"

#include <stdio.h>

void pair_open(struct pair *pair, const char *transport, unsigned rails)
{
    pair_open_on(pair, "tcp", transport, rails);
}

void pair_open_on(struct pair *pair, const char *provider, const char *transport, unsigned rails)
{
    struct settings settings = {.interfaces = "lo", .rails = rails, .rail_timeout_ms = 30000};
    snprintf(settings.provider, sizeof settings.provider, "%s", provider);
    snprintf(settings.transport, sizeof settings.transport, "%s", transport);
    struct cause cause;
    int error = network_open(&pair->network, &settings, (struct logger){0}, &cause);
    if (!error)
        error = endpoint_open(&pair->network, 0, &pair->near, &cause);
    if (!error)
        error = endpoint_open(&pair->network, 0, &pair->far, &cause);
    if (error)
        fprintf(stderr, "%s\n", cause.text);
    CU_ASSERT_EQUAL_FATAL(error, 0);
    endpoint_thread_stop(pair->near);
    endpoint_thread_stop(pair->far);
}

void pair_close(struct pair *pair)
{
    endpoint_close(pair->near);
    endpoint_close(pair->far);
    network_close(&pair->network);
}

void pair_step(struct pair *pair)
{
    endpoint_tend(pair->near);
    endpoint_tend(pair->far);
}

void pair_connect(struct pair *pair, const struct connection_handlers *handlers,
                  struct connection **near, struct connection **far)
{
    char handle[HANDLE_SIZE_FULL];
    struct listener *listener;
    struct cause cause;
    CU_ASSERT_FATAL(listener_open(pair->far, handle, sizeof handle, &listener, &cause) == 0);
    CU_ASSERT_FATAL(
        handshake_connect(pair->near, handle, sizeof handle, handlers, NULL, near, &cause) == 0);
    *far = NULL;
    PAIR_UNTIL(pair, *far || (*far = listener_accept(listener, handlers, NULL)));
    PAIR_UNTIL(pair, (*near)->state == CONNECTION_OPEN);
    listener_close(listener);
}
