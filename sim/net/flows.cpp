#include "sim/net/flows.h"

#include <simgrid/kernel/resource/Model.hpp>
#include <simgrid/s4u.hpp>

#include <csignal>
#include <string>
#include <vector>

namespace s4u = simgrid::s4u;

namespace
{

struct Port {
    s4u::Host *host;
    s4u::SplitDuplexLink *link;
    s4u::CommPtr flow;
};

// Never destroyed: a run ends with flows in progress.
struct Network {
    s4u::Engine *engine;
    std::vector<Port> ports;
    std::vector<int> ended;
    void (*finished)(int from);
} * network;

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
                                  "--cfg=surf/precision:1e-12"};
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

void flows_open(int nics, double nic_rate, double core_rate, void (*finished)(int from))
{
    network = new Network{make_engine(), {}, {}, finished};
    s4u::NetZone *zone = s4u::create_star_zone("fabric");
    const s4u::Link *core = core_rate > 0 ? zone->create_link("core", core_rate)->seal() : nullptr;
    for (int nic = 0; nic < nics; nic++) {
        std::string name = std::to_string(nic);
        s4u::Host *host = zone->create_host(name, 1.0);
        s4u::SplitDuplexLink *link = zone->create_split_duplex_link(name, nic_rate);
        std::vector<s4u::LinkInRoute> out{{link, s4u::LinkInRoute::Direction::UP}};
        std::vector<s4u::LinkInRoute> in{{link, s4u::LinkInRoute::Direction::DOWN}};
        if (core)
            out.emplace_back(core);
        zone->add_route(host->get_netpoint(), nullptr, nullptr, nullptr, out, false);
        zone->add_route(nullptr, host->get_netpoint(), nullptr, nullptr, in, false);
        network->ports.push_back({host, link, nullptr});
    }
    zone->seal();
    s4u::Comm::on_completion_cb([](const s4u::Activity &flow) {
        network->ended.push_back(static_cast<int>(flow.get_data<Port>() - network->ports.data()));
    });
}

void flows_set_rate(int nic, double rate)
{
    network->ports[nic].link->get_link_up()->set_bandwidth(rate);
    network->ports[nic].link->get_link_down()->set_bandwidth(rate);
}

void flows_start(int from, int to, size_t bytes)
{
    Port &port = network->ports[from];
    port.flow = s4u::Comm::sendto_async(port.host, network->ports[to].host, bytes);
    port.flow->set_data(&port);
}

void flows_advance(double time)
{
    while (s4u::Engine::get_clock() < time - 1e-13)
        network->engine->run_until(time);
    std::vector<int> ended;
    ended.swap(network->ended);
    for (int from : ended) {
        network->ports[from].flow = nullptr;
        network->finished(from);
    }
}

double flows_next_end(void)
{
    double now = s4u::Engine::get_clock(), soonest = -1;
    for (simgrid::kernel::resource::Model *model : network->engine->get_all_models()) {
        double delay = model->next_occurring_event(now);
        if (delay >= 0 && (soonest < 0 || now + delay < soonest))
            soonest = now + delay;
    }
    return soonest;
}
