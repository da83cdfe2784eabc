#include "core/endpoint/nics.h"

#include "core/endpoint/bulk/inlet.h"
#include "core/endpoint/bulk/outlet.h"
#include "core/endpoint/direct.h"
#include "core/endpoint/session.h"
#include "core/endpoint/transport.h"

static void close_nic(struct endpoint *endpoint, unsigned nic)
{
    for (unsigned rail = nic; rail < endpoint->rail_count; rail += endpoint->domain.nic_count) {
        rx_port_abandon(&endpoint->inbound[rail].rx);
        rx_port_abandon(&endpoint->outbound[rail].rx);
        control_close_rail(endpoint, rail);
    }
    domain_close_nic(&endpoint->domain, nic);
}

static int open_nic(struct endpoint *endpoint, unsigned nic, struct cause *cause)
{
    int error =
        domain_open_nic(&endpoint->domain, nic, endpoint->transport->written, endpoint, cause);
    for (unsigned rail = nic; rail < endpoint->rail_count; rail += endpoint->domain.nic_count)
        error = error ?: control_open_rail(endpoint, rail, cause);
    if (error)
        close_nic(endpoint, nic);
    else
        endpoint->rails_up |= domain_rails_of(&endpoint->domain, nic);
    return error;
}

static void log_failure(struct endpoint *endpoint, unsigned nic, const char *reason,
                        const char *outcome)
{
    log_line(&endpoint->network->logger, endpoint->health[nic].warned ? LOG_INFO : LOG_WARNING,
             "NIC %s has failed: %s; %s", device_nic_name(endpoint->domain.device, nic), reason,
             outcome);
    for (unsigned rail = nic; rail < endpoint->rail_count; rail += endpoint->domain.nic_count)
        endpoint->health[rail].warned = true;
}

int nics_open(struct endpoint *endpoint, struct cause *cause)
{
    struct cause causes[RAILS_MAX];
    int error = 0;
    for (unsigned nic = 0; nic < endpoint->domain.nic_count; nic++)
        error = open_nic(endpoint, nic, &causes[nic]);
    if (!endpoint->rails_up) {
        *cause = causes[endpoint->domain.nic_count - 1];
        return error;
    }
    for (unsigned nic = 0; nic < endpoint->domain.nic_count; nic++) {
        if (!(endpoint->rails_up & 1U << nic))
            log_failure(endpoint, nic, causes[nic].text, "going on without it");
    }
    return 0;
}

void nics_close(struct endpoint *endpoint)
{
    for (unsigned nic = 0; nic < endpoint->domain.nic_count; nic++)
        close_nic(endpoint, nic);
}

static void break_endpoint(struct endpoint *endpoint, const struct cause *cause)
{
    endpoint->broken = true;
    endpoint->broken_at = endpoint->now;
    endpoint->breakage = *cause;
    list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint) {
        list_for_each (connection, &peer->connections, struct connection, of_peer)
            connection_fail(connection, -EIO, "%s", cause->text);
    }
}

void nics_give_up(struct endpoint *endpoint, unsigned nic, const char *what, int error)
{
    unsigned rails = domain_rails_of(&endpoint->domain, nic);
    struct cause cause;
    if (endpoint->broken)
        return;
    cause_write(&cause, "%s of %s is broken: %s", what,
                device_nic_name(endpoint->domain.device, nic), nic_error_text(error));
    if (endpoint->rails_up == rails) {
        break_endpoint(endpoint, &cause);
        return;
    }
    log_failure(endpoint, nic, cause.text, "going on without it");
    endpoint->rails_up &= ~rails;
    list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint)
        session_announce_rails(peer, rails);
    for (unsigned rail = nic; rail < endpoint->rail_count; rail += endpoint->domain.nic_count) {
        inlets_reset_lane(endpoint, rail);
        outlets_close_lane(endpoint, rail);
        if (endpoint->direct)
            direct_close_rail(endpoint->direct, rail);
    }
    close_nic(endpoint, nic);
}

/* Our last words may be stuck behind sends that will never complete, and pings go unread. Peers
 * would take that for a pause, and wait. */
static void fall_silent(struct endpoint *endpoint)
{
    control_stop(endpoint);
    list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint)
        peer_end(peer, -EIO, "%s", endpoint->breakage.text);
}

/* The efa fabric receives into buffers of its own, so such a receive fails outside any operation.
 * Whatever else an error cost, the peers that it concerns find out by their own evidence. */
static void log_provider_errors(struct endpoint *endpoint, struct nic *nic)
{
    const char *name = nic->info->domain_attr->name;
    unsigned count = 0;
    int last = 0;
    bool is_local;
    for (int error; (error = nic_take_event(nic, &is_local)); count++) {
        last = error;
        if (is_local && !nic->reported_fault)
            log_line(&endpoint->network->logger, LOG_WARNING,
                     "NIC %s reports an internal error in a receive or send of the provider's own",
                     name);
        nic->reported_fault |= is_local;
    }
    if (count)
        log_line(&endpoint->network->logger, LOG_INFO, "%s met %u errors of its own; the last: %s",
                 name, count, nic_error_text(last));
}

void nics_tick(struct endpoint *endpoint)
{
    struct domain *domain = &endpoint->domain;
    if (endpoint->broken) {
        if (endpoint->now - endpoint->broken_at >= PROBE_PERIOD)
            fall_silent(endpoint);
        return;
    }
    for (struct nic **nic = domain->open; *nic; nic++)
        log_provider_errors(endpoint, *nic);
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        if (!(endpoint->rails_up & 1U << rail))
            continue;
        int error = control_tick(endpoint, rail) ?: rx_port_tick(&endpoint->inbound[rail].rx);
        if (error)
            nics_give_up(endpoint, rail % domain->nic_count, "the receive queue", error);
    }
    for (unsigned nic = 0; domain->refusing >> nic; nic++) {
        if (domain->refusing & 1U << nic)
            log_failure(endpoint, nic, domain->refusal.text, "that memory uses the other NICs");
    }
    domain->refusing = 0;
}

void nics_revive(struct endpoint *endpoint)
{
    endpoint->domain.epoch++;
    for (unsigned nic = 0; nic < endpoint->domain.nic_count && !endpoint->broken; nic++) {
        struct cause ignored;
        if (endpoint->rails_up & 1U << nic || open_nic(endpoint, nic, &ignored) != 0)
            continue;
        endpoint->era++;
        log_line(&endpoint->network->logger, LOG_INFO, "NIC %s is back",
                 device_nic_name(endpoint->domain.device, nic));
        list_for_each (peer, &endpoint->peers.all, struct peer, of_endpoint)
            session_announce_rails(peer, domain_rails_of(&endpoint->domain, nic));
    }
}
