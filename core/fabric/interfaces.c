#include "core/fabric/interfaces.h"

#include "core/base/first_line.h"
#include "core/ip/interface.h"

#include <glob.h>
#include <rdma/fabric.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool has_core_provider(const struct fi_info *info, const char *names)
{
    char core[32];
    const char *layers = info->fabric_attr->prov_name;
    snprintf(core, sizeof core, "%.*s", (int)strcspn(layers, ";"), layers);
    return name_is_listed(names, core);
}

bool interface_uses_sockets(const struct fi_info *info)
{
    return has_core_provider(info, "tcp,net,sockets,udp");
}

static const char *interface_variable(const struct fi_info *info)
{
    if (has_core_provider(info, "net") && getenv("FI_NET_IFACE") && !getenv("FI_TCP_IFACE"))
        return "FI_NET_IFACE";
    return has_core_provider(info, "sockets") ? "FI_SOCKETS_IFACE"
           : has_core_provider(info, "udp")   ? "FI_UDP_IFACE"
                                              : "FI_TCP_IFACE";
}

/* False for a provider that only imitates tcp, with NICs of its own. tcp offers no address at all
 * when its interface variable matches nothing. */
static bool is_on_hosts_interfaces(const struct fi_info *offered)
{
    union ip_address address;
    return interface_uses_sockets(offered) && (!ip_address_copy(&address, offered->src_addr) ||
                                               ip_host_has(offered->domain_attr->name, &address));
}

/* libfabric lists no address on loopback but 127.0.0.1, so every entry is made from one. */
static struct fi_info *info_for(const struct ip_interface *interface, const struct fi_info *offered)
{
    const struct fi_info *model = offered;
    union ip_address address;
    for (const struct fi_info *at = offered; at; at = at->next)
        if (ip_address_copy(&address, at->src_addr) && ip_same_host(&address, &interface->address))
            model = at;
    struct fi_info *info = fi_dupinfo(model);
    if (!info)
        return NULL;
    free(info->src_addr);
    free(info->domain_attr->name);
    info->addr_format =
        interface->address.any.sa_family == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
    info->src_addrlen = ip_address_size(&interface->address);
    info->src_addr = malloc(info->src_addrlen);
    info->domain_attr->name = strdup(interface->name);
    if (!info->src_addr || !info->domain_attr->name) {
        fi_freeinfo(info);
        return NULL;
    }
    memcpy(info->src_addr, &interface->address, info->src_addrlen);
    return info;
}

static int choose_interfaces(struct provider *provider, const struct fi_info *offered,
                             const char *names, struct cause *cause)
{
    struct port_range range;
    struct ip_wishes wishes = ip_wishes_read(names, interface_variable(offered));
    struct ip_interfaces *chosen = provider->interfaces = malloc(sizeof *chosen);
    int error = chosen ? port_range_read(&range, cause) : cause_no_memory(cause);
    if (!error)
        error = ip_interfaces_find(chosen, &wishes, cause);
    /* The next provider would have a variable of its own, and so ignore this one. */
    if (error == -ENODEV && *wishes.provider_name)
        error = -EINVAL;
    struct fi_info **end = &provider->infos;
    for (unsigned i = 0; !error && i < chosen->count; i++, end = &(*end)->next) {
        if (i == chosen->preferred)
            end = &provider->spares;
        if (!(*end = info_for(&chosen->items[i], offered)))
            return cause_no_memory(cause);
    }
    return error;
}

static bool has_nic(const struct fi_info *infos, const char *name)
{
    for (; infos; infos = infos->next)
        if (strcmp(infos->domain_attr->name, name) == 0)
            return true;
    return false;
}

/* verbs lists a NIC once for each address, and again for its other kinds of queue pair. */
static bool is_usable_nic(const struct fi_info *info, const char *names)
{
    const char *name = info->domain_attr->name;
    union ip_address address;
    if (!name || (*names && !name_is_listed(names, name)))
        return false;
    if (!has_core_provider(info, "verbs"))
        return true;
    return !strstr(name, "-xrc") && !strstr(name, "-dgram") &&
           !(ip_address_copy(&address, info->src_addr) && ip_is_link_local(&address));
}

static int choose_nics(struct provider *provider, const struct fi_info *offered, const char *names,
                       struct cause *cause)
{
    /* A device's rails need addresses of one size. */
    const struct fi_info *best = NULL;
    for (const struct fi_info *at = offered; at; at = at->next)
        if (is_usable_nic(at, names) && (!best || at->src_addrlen < best->src_addrlen))
            best = at;
    if (!best && !*names)
        return cause_set(cause, -ENODEV,
                         "no NIC of provider %s has an address that other hosts could reach",
                         provider->name);
    if (!best)
        return cause_set(cause, -ENODEV,
                         "RAILYARD_INTERFACES='%.100s' names no NIC of provider %s, such as %s",
                         names, provider->name, offered->domain_attr->name ?: "");
    struct fi_info **end = &provider->infos;
    for (const struct fi_info *at = offered; at; at = at->next) {
        if (!is_usable_nic(at, names) || at->src_addrlen != best->src_addrlen ||
            has_nic(provider->infos, at->domain_attr->name))
            continue;
        if (!(*end = fi_dupinfo(at)))
            return cause_no_memory(cause);
        end = &(*end)->next;
    }
    return 0;
}

int interfaces_choose(struct provider *provider, struct fi_info *offered, const char *names,
                      struct cause *cause)
{
    int error = is_on_hosts_interfaces(offered) ? choose_interfaces(provider, offered, names, cause)
                                                : choose_nics(provider, offered, names, cause);
    fi_freeinfo(offered);
    return error;
}

static bool is_active_port(const char *state_path)
{
    char state[32];
    return strstr(first_line(state, sizeof state, "%s", state_path), "ACTIVE");
}

static void warn_of_idle_rdma(const struct provider *provider, const struct logger *logger)
{
    static const char folder[] = "/sys/class/infiniband/";
    glob_t ports = {0};
    glob("/sys/class/infiniband/*/ports/*/state", 0, NULL, &ports);
    for (size_t i = 0; i < ports.gl_pathc; i++) {
        if (!is_active_port(ports.gl_pathv[i]))
            continue;
        const char *nic = ports.gl_pathv[i] + strlen(folder);
        log_line(logger, LOG_WARNING,
                 "this host has an active RDMA NIC, %.*s, but the job will run over %s, which is "
                 "far slower. On InfiniBand or RoCE, do without this plugin, or try "
                 "RAILYARD_PROVIDER=verbs; RAILYARD_PROVIDER=%s says that you mean it",
                 (int)strcspn(nic, "/"), nic, provider->name, provider->name);
        break;
    }
    globfree(&ports);
}

void interfaces_warn(const struct provider *provider, const struct settings *settings,
                     const struct logger *logger)
{
    const struct ip_interfaces *chosen = provider->interfaces;
    if (!chosen || ip_is_loopback(&chosen->items[0].address))
        return;
    struct cause warning;
    for (unsigned i = 0; i < chosen->preferred; i++)
        if (ip_interface_is_bypassed(&chosen->items[i], &warning))
            log_line(logger, LOG_WARNING, "%s", warning.text);
    if (!*settings->provider)
        warn_of_idle_rdma(provider, logger);
}
