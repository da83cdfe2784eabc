#include "core/ip/address.h"

#include <arpa/inet.h>
#include <string.h>

enum {
    MAPPED_OFFSET = 12
};

static bool is_v4(const union ip_address *address)
{
    return address->any.sa_family == AF_INET;
}

bool ip_address_copy(union ip_address *address, const struct sockaddr *from)
{
    if (!from || (from->sa_family != AF_INET && from->sa_family != AF_INET6))
        return false;
    *address = (union ip_address){.v6.sin6_family = from->sa_family};
    memcpy(address, from, ip_address_size(address));
    return true;
}

socklen_t ip_address_size(const union ip_address *address)
{
    return is_v4(address) ? sizeof address->v4 : sizeof address->v6;
}

union ip_address ip_address_with_port(union ip_address address, unsigned port)
{
    *(is_v4(&address) ? &address.v4.sin_port : &address.v6.sin6_port) = htons(port);
    return address;
}

unsigned ip_address_port(const union ip_address *address)
{
    return ntohs(is_v4(address) ? address->v4.sin_port : address->v6.sin6_port);
}

struct ip_text ip_address_text(const union ip_address *address)
{
    struct ip_text written = {""};
    inet_ntop(address->any.sa_family,
              is_v4(address) ? (const void *)&address->v4.sin_addr : &address->v6.sin6_addr,
              written.text, sizeof written.text);
    return written;
}

struct in6_addr ip_address_bits(const union ip_address *address)
{
    if (!is_v4(address))
        return address->v6.sin6_addr;
    struct in6_addr bits = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(&bits.s6_addr[MAPPED_OFFSET], &address->v4.sin_addr, sizeof address->v4.sin_addr);
    return bits;
}

union ip_address ip_address_from_bits(struct in6_addr bits)
{
    if (!IN6_IS_ADDR_V4MAPPED(&bits))
        return (union ip_address){.v6 = {.sin6_family = AF_INET6, .sin6_addr = bits}};
    union ip_address address = {.v6.sin6_family = AF_INET};
    memcpy(&address.v4.sin_addr, &bits.s6_addr[MAPPED_OFFSET], sizeof address.v4.sin_addr);
    return address;
}

bool ip_same_prefix(const union ip_address *a, const union ip_address *b, unsigned prefix)
{
    struct in6_addr first = ip_address_bits(a), second = ip_address_bits(b);
    unsigned whole = prefix / 8, rest = prefix % 8;
    return is_v4(a) == is_v4(b) && memcmp(&first, &second, whole) == 0 &&
           (rest == 0 || (first.s6_addr[whole] ^ second.s6_addr[whole]) >> (8 - rest) == 0);
}

bool ip_is_loopback(const union ip_address *address)
{
    return is_v4(address) ? ntohl(address->v4.sin_addr.s_addr) >> 24 == IN_LOOPBACKNET
                          : IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
}

bool ip_is_link_local(const union ip_address *address)
{
    return is_v4(address) ? ntohl(address->v4.sin_addr.s_addr) >> 16 == (169 << 8 | 254)
                          : IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}
