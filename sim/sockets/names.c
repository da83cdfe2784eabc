/* Names of simulated hosts and their interface. The C library is given numbers only, for which it
 * asks nobody. */
#include "sim/engine/engine.h"
#include "sim/sockets/sockets.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <string.h>

static int fake_getaddrinfo(const char *node, const char *service, const struct addrinfo *hints,
                            struct addrinfo **result)
{
    char text[32];
    for (int host = 0; node && node != text && host < sim_host_count(); host++) {
        snprintf(text, sizeof text, SIM_HOST_NAME, host);
        if (!strcmp(node, text))
            node = inet_ntop(AF_INET, &(in_addr_t){htonl(SIM_FIRST_ADDRESS + host)}, text,
                             sizeof text);
    }
    struct addrinfo numbers = {.ai_flags = AI_NUMERICHOST | AI_NUMERICSERV |
                                           (hints ? hints->ai_flags & AI_PASSIVE : 0),
                               .ai_family = AF_INET,
                               .ai_socktype = SOCK_STREAM};
    return getaddrinfo(node && !strcmp(node, "localhost") ? "127.0.0.1" : node, service, &numbers,
                       result);
}

static int fake_getnameinfo(const struct sockaddr *address, socklen_t size, char *host,
                            socklen_t host_size, char *service, socklen_t service_size, int flags)
{
    if (address->sa_family != AF_INET)
        return EAI_FAMILY;
    return getnameinfo(address, size, host, host_size, service, service_size,
                       flags | NI_NUMERICHOST | NI_NUMERICSERV);
}

static unsigned fake_if_nametoindex(const char *name)
{
    return strcmp(name, "eth0") ? 0 : 2;
}

const struct sim_symbol socket_name_symbols[] = {
    {"getaddrinfo", fake_getaddrinfo},
    {"getnameinfo", fake_getnameinfo},
    {"if_nametoindex", fake_if_nametoindex},
    {NULL, NULL},
};
