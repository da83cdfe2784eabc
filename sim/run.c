#include "sim/engine/parts.h"
#include "sim/engine/thread.h"
#include "sim/guest/guest.h"
#include "sim/net/net.h"

static void *rank_main(void *unused)
{
    (void)unused;
    sim_config()->run_rank(sim_rank());
    guest_exit();
}

void sim_start(const struct sim_config *config)
{
    guests_prepare(config);
    engine_start(config);
    net_start();
    guests_start();
    for (int rank = 0; rank < config->ranks; rank++)
        thread_create(process_of(rank), rank_main, NULL);
}

void sim_run(void)
{
    provider_start();
    threads_run();
}
