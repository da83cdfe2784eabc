#include "sim/provider/discovery/info.h"

#include "sim/engine/engine.h"

#include <stdlib.h>

void *info_part(const void *from, size_t size)
{
    void *part = sim_alloc(size + 128);
    return from ? memcpy(part, from, size) : part;
}

static void *copy_bytes(const void *from, size_t size)
{
    return from ? info_part(from, size) : NULL;
}

char *info_text(const char *text)
{
    return text ? copy_bytes(text, strlen(text) + 1) : NULL;
}

struct fi_info *info_copy(const struct fi_info *from)
{
    struct fi_info *info = info_part(from, sizeof *info);
    void *(*copy)(const void *, size_t) = from ? copy_bytes : info_part;
    info->next = NULL;
    info->src_addr = copy_bytes(info->src_addr, info->src_addrlen);
    info->dest_addr = copy_bytes(info->dest_addr, info->dest_addrlen);
    info->tx_attr = copy(info->tx_attr, sizeof *info->tx_attr);
    info->rx_attr = copy(info->rx_attr, sizeof *info->rx_attr);
    struct fi_ep_attr *endpoint = info->ep_attr = copy(info->ep_attr, sizeof *endpoint);
    if (endpoint)
        endpoint->auth_key = copy_bytes(endpoint->auth_key, endpoint->auth_key_size);
    struct fi_domain_attr *domain = info->domain_attr = copy(info->domain_attr, sizeof *domain);
    if (domain) {
        domain->name = info_text(domain->name);
        domain->auth_key = copy_bytes(domain->auth_key, domain->auth_key_size);
    }
    struct fi_fabric_attr *fabric = info->fabric_attr = copy(info->fabric_attr, sizeof *fabric);
    if (fabric) {
        fabric->name = info_text(fabric->name);
        fabric->prov_name = info_text(fabric->prov_name);
    }
    if (info->nic)
        fi_control(&info->nic->fid, FI_DUP, &info->nic);
    return info;
}

void info_free(struct fi_info *info)
{
    for (struct fi_info *next; info; info = next) {
        next = info->next;
        if (info->ep_attr)
            free(info->ep_attr->auth_key);
        if (info->domain_attr) {
            free(info->domain_attr->name);
            free(info->domain_attr->auth_key);
        }
        if (info->fabric_attr) {
            free(info->fabric_attr->name);
            free(info->fabric_attr->prov_name);
        }
        if (info->nic)
            fi_close(&info->nic->fid);
        void *parts[] = {info->src_addr, info->dest_addr,   info->tx_attr,     info->rx_attr,
                         info->ep_attr,  info->domain_attr, info->fabric_attr, info};
        for (size_t i = 0; i < sizeof parts / sizeof *parts; i++)
            free(parts[i]);
    }
}
