#include "core/fabric/interfaces.h"

#include <netinet/in.h>
#include <rdma/fabric.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS ",; \t"

bool interface_listed(const char *list, const char *name, bool whole_names)
{
    bool negated = *list == '^';
    list += negated;
    if (*list == '=') {
        whole_names = true;
        list++;
    }
    for (list += strspn(list, SEPARATORS); *list; list += strspn(list, SEPARATORS)) {
        size_t length = strcspn(list, SEPARATORS);
        if (strncmp(list, name, length) == 0 && (!whole_names || name[length] == '\0'))
            return !negated;
        list += length;
    }
    return negated;
}

bool interface_uses_ip(const struct fi_info *info)
{
    return info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
           info->addr_format == FI_SOCKADDR_IN6;
}

static bool is_link_local(const struct fi_info *info)
{
    const struct sockaddr_in6 *address = info->src_addr;
    return info->addr_format == FI_SOCKADDR_IN6 && address &&
           IN6_IS_ADDR_LINKLOCAL(&address->sin6_addr);
}

/* Higher is better, 0 is unusable. Only the best are kept, so all share one address family. */
static int merit(const struct fi_info *info, const char *names)
{
    const char *name = info->domain_attr->name;
    if (!name || (*names && !interface_listed(names, name, true)))
        return 0;
    /* What tcp offers when its own interface setting matches nothing. */
    if (!info->src_addr && strcmp(name, info->fabric_attr->prov_name) == 0)
        return 0;
    if (!interface_uses_ip(info))
        return 1;
    if (is_link_local(info))
        return 0;

    int family = info->addr_format == FI_SOCKADDR_IN6 ? 1 : 2;
    if (*names)
        return family;
    const char *nccl_names = getenv("NCCL_SOCKET_IFNAME");
    if (nccl_names && *nccl_names)
        return interface_listed(nccl_names, name, false) ? family : 0;
    if (interface_listed("docker,virbr,veth,br-", name, false))
        return family;
    return strcmp(name, "lo") == 0 ? family + 2 : family + 4;
}

static bool has_interface(const struct fi_info *infos, const char *name)
{
    for (; infos; infos = infos->next) {
        if (strcmp(infos->domain_attr->name, name) == 0)
            return true;
    }
    return false;
}

struct fi_info *interfaces_choose(struct fi_info *infos, const char *names)
{
    int best = 1;
    for (const struct fi_info *info = infos; info; info = info->next) {
        int value = merit(info, names);
        if (value > best)
            best = value;
    }

    struct fi_info *kept = NULL, **end = &kept;
    while (infos) {
        struct fi_info *info = infos;
        infos = info->next;
        info->next = NULL;
        if (merit(info, names) == best && !has_interface(kept, info->domain_attr->name)) {
            *end = info;
            end = &info->next;
        } else {
            fi_freeinfo(info);
        }
    }
    return kept;
}
