#include "core/ip/wishes.h"

#include <netdb.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS ",; \t"

static const char *value_of(const char *variable)
{
    const char *value = getenv(variable);
    return value ? value : "";
}

/* NCCL takes a value of one character for unset. */
static const char *nccl_value_of(const char *variable)
{
    const char *value = value_of(variable);
    return strlen(value) > 1 ? value : "";
}

struct ip_wishes ip_wishes_read(const char *own_names, const char *provider_variable)
{
    const char *family = value_of("NCCL_SOCKET_FAMILY");
    return (struct ip_wishes){
        .own_names = own_names,
        .nccl_names = *own_names ? "" : nccl_value_of("NCCL_SOCKET_IFNAME"),
        .provider_variable = provider_variable,
        .provider_name = provider_variable ? value_of(provider_variable) : "",
        .family = strcmp(family, "AF_INET") == 0    ? AF_INET
                  : strcmp(family, "AF_INET6") == 0 ? AF_INET6
                                                    : AF_UNSPEC,
    };
}

bool ip_wishes_are_explicit(const struct ip_wishes *wishes)
{
    const char *names = *wishes->own_names ? wishes->own_names : wishes->nccl_names;
    return *wishes->provider_name || (*names && *names != '^');
}

/* An entry of the list ends at any of `ends`. */
static bool fits(const char *list, const char *name, bool whole_names, const char *ends)
{
    bool negated = *list == '^';
    list += negated;
    whole_names |= *list == '=';
    list += *list == '=';
    for (list += strspn(list, SEPARATORS); *list; list += strspn(list, SEPARATORS)) {
        size_t length = strcspn(list, ends);
        if (length > 0 && strncmp(list, name, length) == 0 && (!whole_names || !name[length]))
            return !negated;
        list += strcspn(list, SEPARATORS);
    }
    return negated;
}

bool name_is_listed(const char *list, const char *name)
{
    return fits(list, name, true, SEPARATORS);
}

bool name_fits_nccl_list(const char *list, const char *name)
{
    /* NCCL reads what follows a colon as a port, and then ignores it. */
    return fits(list, name, false, SEPARATORS ":");
}

bool ip_wishes_allow(const struct ip_wishes *wishes, const char *interface, int family)
{
    return (wishes->family == AF_UNSPEC || wishes->family == family) &&
           (!*wishes->own_names || name_is_listed(wishes->own_names, interface)) &&
           (!*wishes->nccl_names || name_fits_nccl_list(wishes->nccl_names, interface)) &&
           (!*wishes->provider_name || strcmp(wishes->provider_name, interface) == 0);
}

struct cause ip_wishes_text(const struct ip_wishes *wishes)
{
    const char *const variables[][2] = {
        {"RAILYARD_INTERFACES", wishes->own_names},
        {"NCCL_SOCKET_IFNAME", wishes->nccl_names},
        {wishes->provider_variable, wishes->provider_name},
        {"NCCL_SOCKET_FAMILY", wishes->family == AF_UNSPEC ? "" : value_of("NCCL_SOCKET_FAMILY")},
    };
    struct cause set = {""};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++)
        if (*variables[i][1])
            cause_write(&set, "%s%s%s='%.100s'", set.text, *set.text ? " with " : "",
                        variables[i][0], variables[i][1]);
    return set;
}

bool ip_wished_subnet(union ip_address *member)
{
    const char *id = nccl_value_of("NCCL_COMM_ID");
    bool bracketed = *id == '[';
    char host[NI_MAXHOST];
    snprintf(host, sizeof host, "%.*s", (int)strcspn(id + bracketed, bracketed ? "]" : ":"),
             id + bracketed);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;
    if (!*host || getaddrinfo(host, NULL, &hints, &found) != 0)
        return false;
    bool known = ip_address_copy(member, found->ai_addr);
    freeaddrinfo(found);
    return known;
}

static bool parse_port(const char *text, unsigned *port)
{
    char *end;
    long number = strtol(text, &end, 0);
    *port = (unsigned)number;
    return !end[strspn(end, " \t\r")] && number >= 0 && number <= UINT16_MAX;
}

int port_range_read(struct port_range *range, struct cause *cause)
{
    const char *low = value_of("FI_TCP_PORT_LOW_RANGE"), *high = value_of("FI_TCP_PORT_HIGH_RANGE");
    /* libfabric would pass over a bad range in silence, and the firewall would then drop the job.
     */
    if (!parse_port(low, &range->low) || !parse_port(high, &range->high) ||
        range->low > range->high || (range->low == 0 && range->high > 0))
        return cause_set(cause, -EINVAL,
                         "FI_TCP_PORT_LOW_RANGE='%.20s' and FI_TCP_PORT_HIGH_RANGE='%.20s' are no "
                         "range of ports: set both, from 1 to 65535",
                         low, high);
    return 0;
}
