/* Puts the simulator's parts together for one run. */
#include "sim/engine/events.h"
#include "sim/engine/lookahead.h"
#include "sim/engine/thread.h"
#include "sim/face.h"
#include "sim/faults/inject.h"
#include "sim/guest/guest.h"
#include "sim/net/net.h"
#include "sim/nic/counters.h"
#include "sim/nic/packet.h"
#include "sim/sockets/sockets.h"

static const struct face *face_for(const struct sim_config *config)
{
    if (config->interface != SIM_LIBFABRIC)
        return config->interface == SIM_VERBS ? &ib_face : &sockets_face;
    return config->libfabric ? &verbs_face : &provider_face;
}

const struct face *face_of_run(void)
{
    return face_for(sim_config());
}

bool sim_check(const struct sim_config *config, char *error, size_t size)
{
    struct fault_list list;
    char reason[FAULT_ERROR_MAX];
    if (!face_for(config)->check(config, error, size))
        return false;
    if (faults_read(&list, config->faults, config, reason))
        return true;
    snprintf(error, size, "%s", reason);
    return false;
}

static void *rank_main(void *unused)
{
    (void)unused;
    if (face_of_run()->start_rank)
        face_of_run()->start_rank();
    sim_config()->run_rank(sim_rank());
    sim_await_order();
    guest_exit();
}

static void release(int rank)
{
    if (face_of_run()->release)
        face_of_run()->release(rank);
    sockets_release(rank);
}

void sim_start(const struct sim_config *config)
{
    engine_configure(config);
    guests_prepare();
    if (face_of_run()->prepare)
        face_of_run()->prepare();
    events_start();
    threads_start(release);
    net_start();
    /* Switches and the other faces let one host act on another at once. */
    if (face_of_run() == &provider_face && !net_switches()->tiers)
        lookahead_start(sim_latency(sim_nic(0, 0), sim_nic(0, 0)));
    counters_start();
    packets_start();
    guests_start(face_of_run()->symbols);
    if (face_of_run()->start)
        face_of_run()->start();
    for (int rank = 0; rank < config->ranks; rank++)
        thread_create(process_of(rank), rank_main, NULL);
}

void sim_run(void)
{
    faults_start(packets_release);
    threads_run();
}
