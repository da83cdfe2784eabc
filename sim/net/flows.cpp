#pragma GCC visibility push(default)
#include "sim/net/flows.h"
#pragma GCC visibility pop

#include <simgrid/s4u.hpp>
#include <simgrid/version.h>

#include <algorithm>
#include <csignal>
#include <string>
#include <vector>

namespace s4u = simgrid::s4u;

namespace
{

// What SimGrid renamed between 3.30 and 4.x.
#if SIMGRID_VERSION >= 40000
s4u::NetZone *add_star(const s4u::Engine *engine, const std::string &name)
{
    return engine->get_netzone_root()->add_netzone_star(name);
}

s4u::Host *add_host(s4u::NetZone *zone, const std::string &name)
{
    return zone->add_host(name, 1.0);
}

s4u::Link *add_link(s4u::NetZone *zone, const std::string &name, double rate)
{
    return zone->add_link(name, rate)->seal();
}
#else
s4u::NetZone *add_star(const s4u::Engine *, const std::string &name)
{
    return s4u::create_star_zone(name);
}

s4u::Host *add_host(s4u::NetZone *zone, const std::string &name)
{
    return zone->create_host(name, 1.0);
}

s4u::Link *add_link(s4u::NetZone *zone, const std::string &name, double rate)
{
    return zone->create_link(name, rate)->seal();
}
#endif

// A null host stands for the star's centre.
void add_route(s4u::NetZone *zone, const s4u::Host *from, const s4u::Host *to,
               const std::vector<s4u::LinkInRoute> &links)
{
#if SIMGRID_VERSION >= 33500
    zone->add_route(from, to, links, false);
#else
    zone->add_route(from ? from->get_netpoint() : nullptr, to ? to->get_netpoint() : nullptr,
                    nullptr, nullptr, links, false);
#endif
}

double load(const s4u::Link *link)
{
#if SIMGRID_VERSION >= 33400
    return link->get_load();
#else
    return link->get_usage();
#endif
}

#if SIMGRID_VERSION >= 33400
const char time_precision[] = "--cfg=precision/timing:1e-12";
#else
const char time_precision[] = "--cfg=surf/precision:1e-12";
#endif

struct Cable {
    s4u::Link *up, *down;
};

// A star gives each host one way to its centre and one back. So a NIC has a host for each number
// of tiers that a flow may climb, and any tree is a star of those.
struct Port {
    std::vector<s4u::Host *> hosts;
    Cable cable;
    s4u::CommPtr flow;
    double rate, end; // of the flow, when last asked
};

// Never destroyed: a run ends with flows in progress.
struct Network {
    s4u::Engine *engine;
    std::vector<Port> ports;
    std::vector<int> sending, ended;
    void (*finished)(int from);
    std::vector<std::vector<Cable>> uplinks;
} * network;

Cable add_cable(s4u::NetZone *zone, const std::string &name, double rate)
{
    return {add_link(zone, name + " up", rate), add_link(zone, name + " down", rate)};
}

void set_rate(const Cable &cable, double rate)
{
    cable.up->set_bandwidth(rate);
    cable.down->set_bandwidth(rate);
}

Port add_port(s4u::NetZone *zone, const flow_network *layout, int nic, const s4u::Link *core)
{
    std::string name = std::to_string(nic);
    Port port = {{}, add_cable(zone, name, layout->nic_rate)};
    std::vector<s4u::LinkInRoute> out{s4u::LinkInRoute(port.cable.up)};
    std::vector<s4u::LinkInRoute> in{s4u::LinkInRoute(port.cable.down)};
    if (core)
        out.emplace_back(core);
    for (int tier = 0; tier <= layout->tiers; tier++) {
        port.hosts.push_back(add_host(zone, name + "/" + std::to_string(tier)));
        add_route(zone, port.hosts.back(), nullptr, out);
        add_route(zone, nullptr, port.hosts.back(), in);
        if (tier == layout->tiers)
            break;
        const Cable &uplink = network->uplinks[tier][layout->switch_above(nic, tier)];
        out.emplace_back(uplink.up);
        in.emplace(in.begin(), uplink.down);
    }
    return port;
}

void note_end(const s4u::Activity &flow)
{
    network->ended.push_back(static_cast<int>(flow.get_data<Port>() - network->ports.data()));
}

s4u::Engine *make_engine()
{
    struct sigaction crash = {}, interrupt = {};
    sigaction(SIGSEGV, nullptr, &crash);
    sigaction(SIGINT, nullptr, &interrupt);
    stack_t signal_stack;
    sigaltstack(nullptr, &signal_stack);

    // The default model is wide-area TCP.
    static std::string words[] = {"railyard",
                                  "--log=root.thres:error",
                                  "--cfg=network/model:CM02",
                                  "--cfg=network/crosstraffic:0",
                                  "--cfg=network/TCP-gamma:0",
                                  time_precision};
    std::vector<char *> arguments;
    for (std::string &word : words)
        arguments.push_back(word.data());
    int count = static_cast<int>(arguments.size());
    arguments.push_back(nullptr);
    auto *engine = new s4u::Engine(&count, arguments.data());

    // SimGrid takes these over, but a crash is the harness's to report.
    sigaction(SIGSEGV, &crash, nullptr);
    sigaction(SIGINT, &interrupt, nullptr);
    sigaltstack(&signal_stack, nullptr);
    return engine;
}

} // namespace

void flows_open(const flow_network *layout)
{
    network = new Network{make_engine(), {}, {}, {}, layout->finished, {}};
    s4u::NetZone *zone = add_star(network->engine, "fabric");
    const s4u::Link *core =
        layout->core_rate > 0 ? add_link(zone, "core", layout->core_rate) : nullptr;
    network->uplinks.resize(layout->tiers);
    for (int tier = 0; tier < layout->tiers; tier++)
        for (int number = 0; number < layout->switch_counts[tier]; number++)
            network->uplinks[tier].push_back(add_cable(
                zone, "tier " + std::to_string(tier) + " switch " + std::to_string(number),
                layout->nic_rate));
    for (int nic = 0; nic < layout->nics; nic++)
        network->ports.push_back(add_port(zone, layout, nic, core));
    zone->seal();
#if SIMGRID_VERSION < 33400
    s4u::Activity::on_completion_cb(note_end);
#endif
}

void flows_set_rate(int nic, double rate)
{
    set_rate(network->ports[nic].cable, rate);
}

void flows_set_uplink_rate(int tier, int number, double rate)
{
    set_rate(network->uplinks[tier][number], rate);
}

void flows_start(int from, int to, int tiers, size_t bytes)
{
    Port &port = network->ports[from];
    port.flow = s4u::Comm::sendto_async(port.hosts[tiers], network->ports[to].hosts[tiers], bytes);
    port.flow->set_data(&port);
#if SIMGRID_VERSION >= 33400
    // The signal for all flows is defined in a header, and SimGrid 3.35 may fire a copy of its own.
    port.flow->on_this_completion_cb(note_end);
#endif
    port.rate = -1;
    network->sending.push_back(from);
}

void flows_advance(double time)
{
    while (s4u::Engine::get_clock() < time - 1e-13)
        network->engine->run_until(time);
    std::vector<int> ended;
    ended.swap(network->ended);
    for (int from : ended)
        network->ports[from].flow = nullptr;
    std::vector<int> &sending = network->sending;
    if (!ended.empty())
        sending.erase(std::remove_if(sending.begin(), sending.end(),
                                     [](int from) { return !network->ports[from].flow; }),
                      sending.end());
    for (int from : ended)
        network->finished(from);
}

// SimGrid does not publish its next event. But running it for no time shares the links anew, and
// a flow is alone on its first link, whose load is therefore its rate.
double flows_next_end(void)
{
    double now = s4u::Engine::get_clock(), soonest = -1;
    if (network->sending.empty())
        return soonest;
    network->engine->run_until(now);
    if (!network->ended.empty())
        return now;
    for (int from : network->sending) {
        Port &port = network->ports[from];
        double rate = load(port.cable.up);
        if (rate != port.rate) {
            port.rate = rate;
            port.end = now + port.flow->get_remaining() / rate;
        }
        if (soonest < 0 || port.end < soonest)
            soonest = port.end;
    }
    return soonest;
}
