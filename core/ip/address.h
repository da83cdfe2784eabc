/* IPv4 and IPv6 socket addresses, handled alike. */
#ifndef RAILYARD_CORE_IP_ADDRESS_H
#define RAILYARD_CORE_IP_ADDRESS_H

#include <netinet/in.h>
#include <stdbool.h>

union ip_address {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

struct ip_text {
    char text[INET6_ADDRSTRLEN];
};

/* False if `from` is NULL or of another family. */
bool ip_address_copy(union ip_address *address, const struct sockaddr *from);
socklen_t ip_address_size(const union ip_address *address);
union ip_address ip_address_with_port(union ip_address address, unsigned port);
unsigned ip_address_port(const union ip_address *address);
struct ip_text ip_address_text(const union ip_address *address);

/* The host part alone. IPv4 is mapped into IPv6, so its prefixes are 96 bits longer there. */
struct in6_addr ip_address_bits(const union ip_address *address);
union ip_address ip_address_from_bits(struct in6_addr bits);
/* Whether the first `prefix` of those 128 bits agree. */
bool ip_same_prefix(const union ip_address *a, const union ip_address *b, unsigned prefix);

static inline bool ip_same_host(const union ip_address *a, const union ip_address *b)
{
    return ip_same_prefix(a, b, 128);
}

bool ip_is_loopback(const union ip_address *address);
bool ip_is_link_local(const union ip_address *address);

#endif
