#include "core/ip/socket.h"

#include "core/base/secret.h"

#include <poll.h>
#include <string.h>
#include <unistd.h>

enum {
    TRIES_WITHOUT_A_RANGE = 32
};

static int open_stream(const union ip_address *address)
{
    return socket(address->any.sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

static int close_failed(int descriptor)
{
    int error = -errno;
    if (descriptor >= 0)
        close(descriptor);
    return error;
}

/* Port 0 asks for any, and is replaced. */
static int listen_at(union ip_address address, unsigned *port)
{
    address = ip_address_with_port(address, *port);
    socklen_t size = ip_address_size(&address);
    int descriptor = open_stream(&address);
    if (descriptor < 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(descriptor, &address.any, size) != 0 || listen(descriptor, SOMAXCONN) != 0 ||
        getsockname(descriptor, &address.any, &size) != 0)
        return close_failed(descriptor);
    *port = ip_address_port(&address);
    return descriptor;
}

static bool is_repeat(const struct ip_interfaces *interfaces, unsigned index)
{
    const union ip_address *address = &interfaces->items[index].address;
    for (unsigned i = 0; i < index; i++)
        if (memcmp(&interfaces->items[i].address, address, ip_address_size(address)) == 0)
            return true;
    return false;
}

static int listen_on_all(const struct ip_interfaces *interfaces, unsigned port, int *listeners,
                         struct cause *cause)
{
    for (unsigned i = 0; i < interfaces->count; i++) {
        bool repeat = is_repeat(interfaces, i);
        int result = listeners[i] = repeat ? -1 : listen_at(interfaces->items[i].address, &port);
        if (repeat || result >= 0)
            continue;
        cause_write(cause, "cannot listen on %s: %s", interfaces->items[i].name, strerror(-result));
        while (i-- > 0)
            if (listeners[i] >= 0)
                close(listeners[i]);
        return result;
    }
    return (int)port;
}

int ip_listen(const struct ip_interfaces *interfaces, int *listeners, struct cause *cause)
{
    struct port_range range;
    int result = port_range_read(&range, cause);
    if (result)
        return result;
    unsigned tries = range.high ? range.high - range.low + 1 : TRIES_WITHOUT_A_RANGE;
    unsigned first = secret_draw() % tries;
    result = -EADDRINUSE;
    for (unsigned i = 0; i < tries && result == -EADDRINUSE; i++)
        result = listen_on_all(interfaces, range.high ? range.low + (first + i) % tries : 0,
                               listeners, cause);
    if (result == -EADDRINUSE && range.high)
        cause_write(cause, "no port from %u to %u is free: raise FI_TCP_PORT_HIGH_RANGE", range.low,
                    range.high);
    return result;
}

int ip_connect(const struct ip_interface *from, union ip_address to)
{
    if (to.any.sa_family == AF_INET6 && ip_is_link_local(&to))
        to.v6.sin6_scope_id = from->link;
    int descriptor = open_stream(&to);
    /* Closing then resets the connection, which leaves nothing behind on either host. */
    struct linger no_time = {.l_onoff = 1};
    if (descriptor < 0 ||
        setsockopt(descriptor, SOL_SOCKET, SO_LINGER, &no_time, sizeof no_time) != 0 ||
        bind(descriptor, &from->address.any, ip_address_size(&from->address)) != 0 ||
        (connect(descriptor, &to.any, ip_address_size(&to)) != 0 && errno != EINPROGRESS))
        return close_failed(descriptor);
    return descriptor;
}

int ip_connect_state(int descriptor, int wait_ms)
{
    struct pollfd writable = {.fd = descriptor, .events = POLLOUT};
    if (TEMP_FAILURE_RETRY(poll(&writable, 1, wait_ms)) <= 0)
        return -EINPROGRESS;
    int error = 0;
    getsockopt(descriptor, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    return -error;
}
