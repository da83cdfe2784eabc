/* The network's and the fake GPU's timing, with no guest. A process is good for one run, so each
 * case forks. */
#include "sim/net/net.h"

#include "common/unit/unit.h"
#include "sim/engine/engine.h"
#include "sim/engine/timers.h"
#include "sim/gpu/memory.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0 : (puts("not " #condition), fflush(stdout), _exit(1)))

enum {
    HOSTS = 4,
    LATENCY = 10000,
    MEGABYTE = 1000 * 1000, /* takes a millisecond */
    TRANSFERS = 300
};

static struct sim_config config;
static struct sim_transfer transfers[TRANSFERS];
static sim_time arrivals[TRANSFERS];

static const char *topology = "star";

static void run_forked(void (*body)(void), double oversubscription)
{
    fflush(stdout);
    if (!fork()) {
        config = (struct sim_config){.ranks = HOSTS, .ranks_per_host = 1};
        config.platform = (struct platform){.nics = 1,
                                            .pci_switches = 1,
                                            .nic_gbps = 8,
                                            .latency_us = LATENCY / 1000.0,
                                            .oversubscription = oversubscription};
        snprintf(config.platform.topology, sizeof config.platform.topology, "%s", topology);
        config.platform.leaf_hosts = strcmp(topology, "star") ? 2 : 0;
        config.platform.hop_latency_us = 1;
        engine_configure(&config);
        net_start();
        body();
        _exit(0);
    }
    int status;
    CU_ASSERT(wait(&status) > 0 && status == 0);
}

static void arrived(struct sim_transfer *transfer)
{
    arrivals[transfer - transfers] = sim_now();
}

static void send(int index, int from, int to, size_t bytes)
{
    transfers[index] = (struct sim_transfer){
        .from = sim_nic(from, 0), .to = sim_nic(to, 0), .bytes = bytes, .arrived = arrived};
    sim_transfer_start(&transfers[index]);
}

static void drain(void)
{
    while (timers_fire_next())
        ;
}

static bool took(int index, double nanoseconds)
{
    return fabs((double)arrivals[index] - LATENCY - nanoseconds) < 300;
}

static void queue_at_one_nic(void)
{
    send(0, 0, 1, 1000);
    send(1, 0, 1, MEGABYTE);
    send(2, 0, 2, MEGABYTE);
    send(3, 1, 0, MEGABYTE);
    drain();
    REQUIRE(took(0, 1000) && took(1, 1001000) && took(2, 2001000) && took(3, 1000000));
}

static void share_a_receiver(void)
{
    send(0, 0, 3, MEGABYTE);
    send(1, 1, 3, 2 * MEGABYTE);
    send(2, 2, 0, 10000);
    send(3, 3, 0, 10000);
    drain();
    REQUIRE(took(0, 2e6) && took(1, 3e6) && took(2, 10000) && took(3, 20000));
}

/* The switch holds one megabyte. So host 1 is free for host 0 as soon as it has sent, but the bytes
 * of host 2 would wait for too long, and slow their sender. */
static void wait_in_a_switch(void)
{
    config.platform.switch_buffer_kib = 1024;
    engine_configure(&config);
    send(0, 0, 3, MEGABYTE);
    send(1, 1, 3, MEGABYTE);
    send(2, 1, 0, MEGABYTE);
    send(3, 2, 3, MEGABYTE);
    send(4, 2, 1, MEGABYTE);
    drain();
    REQUIRE(took(2, 2e6) && took(4, 3e6));
    REQUIRE(fmax(arrivals[1], arrivals[3]) > 3e6);
}

static void join_in(struct sim_timer *timer)
{
    (void)timer;
    send(1, 1, 3, MEGABYTE);
}

static void meet_a_rival_midway(void)
{
    static struct sim_timer timer;
    send(0, 0, 3, MEGABYTE);
    sim_timer_start(&timer, 500 * SIM_US, join_in);
    drain();
    REQUIRE(took(0, 1.5e6) && took(1, 2e6));
}

static void share_the_core(void)
{
    for (int host = 0; host < HOSTS; host++)
        send(host, host, (host + 1) % HOSTS, MEGABYTE);
    drain();
    REQUIRE(took(0, 2e6) && took(3, 2e6));
}

/* Hosts 0 and 1 have one leaf, and 2 and 3 the other. The way between passes two more switches. */
static void share_an_uplink(void)
{
    send(0, 0, 2, MEGABYTE);
    send(1, 1, 3, MEGABYTE);
    send(2, 2, 0, MEGABYTE);
    drain();
    REQUIRE(took(0, 2e6 + 2000) && took(1, 2e6 + 2000) && took(2, 1e6 + 2000));
}

static void stay_below_a_leaf(void)
{
    send(0, 0, 1, MEGABYTE);
    send(1, 1, 0, MEGABYTE);
    drain();
    REQUIRE(took(0, 1e6) && took(1, 1e6));
}

static void crowd_an_uplink_with_short_ones(void)
{
    send(0, 0, 2, MEGABYTE);
    for (int i = 1; i <= 100; i++)
        send(i, 1, 3, 1000 - 64);
    drain();
    REQUIRE(took(0, 1.1e6 + 2000));
}

static void slow_an_uplink(struct sim_timer *timer)
{
    (void)timer;
    sim_uplinks_set_speed(TIER_LEAF, 1, 0.125);
}

static void slow_an_uplink_midway(void)
{
    static struct sim_timer timer;
    send(0, 0, 2, MEGABYTE);
    sim_timer_start(&timer, 500 * SIM_US, slow_an_uplink);
    drain();
    REQUIRE(took(0, 2.5e6 + 2000));
}

static void slow_down(struct sim_timer *timer)
{
    (void)timer;
    sim_nic_set_speed(sim_nic(1, 0), 0.25);
}

static void slow_down_midway(void)
{
    static struct sim_timer timer;
    send(0, 0, 1, MEGABYTE);
    sim_timer_start(&timer, 500 * SIM_US, slow_down);
    drain();
    REQUIRE(took(0, 2.5e6));
}

static void wait_for_other_traffic(void)
{
    sim_nic_occupy(sim_nic(0, 0), 3 * SIM_MS);
    send(0, 0, 1, MEGABYTE);
    send(1, 2, 3, MEGABYTE);
    drain();
    REQUIRE(took(0, 4e6) && took(1, 1e6));
}

static void keep_order(void)
{
    struct sim_random random = sim_random_stream("test", 0);
    for (int i = 0; i < TRANSFERS; i++) {
        send(i, (int)sim_random_below(&random, HOSTS), (int)sim_random_below(&random, HOSTS),
             sim_random_below(&random, 1 << sim_random_below(&random, 20)));
        timers_fire_next();
    }
    drain();
    for (int i = 0; i < TRANSFERS; i++) {
        REQUIRE(arrivals[i] >= LATENCY + transfers[i].bytes);
        for (int j = 0; j < i; j++)
            if (transfers[i].from == transfers[j].from && transfers[i].to == transfers[j].to)
                REQUIRE(arrivals[j] <= arrivals[i]);
    }
}

static char peek(const char *device)
{
    char byte;
    REQUIRE(sim_device_peek(&byte, device, 1));
    return byte;
}

static void write_to_devices(void)
{
    char *first = sim_device_alloc(0, 0, 1), *second = sim_device_alloc(0, 1, 1), byte;
    REQUIRE(sim_device_nic_write(0, first, "a", 1) && sim_device_nic_write(0, second, "b", 1));
    REQUIRE(!peek(first) && !peek(second));
    REQUIRE(sim_device_nic_read(1, &byte, first + 9, 1) && !peek(first));
    REQUIRE(sim_device_nic_read(0, &byte, first + 9, 1) && peek(first) == 'a' && !peek(second));
    REQUIRE(sim_device_nic_write(0, first, "c", 1));
    drain();
    REQUIRE(peek(first) == 'c' && peek(second) == 'b' && sim_now() >= 100 * SIM_US);
    REQUIRE(!sim_device_nic_write(0, first + 4095, "de", 2));
    REQUIRE(sim_device_free(first) && !sim_device_nic_write(0, first, "f", 1));
}

static void a_nic_sends_one_transfer_at_a_time(void)
{
    run_forked(queue_at_one_nic, 1);
    run_forked(keep_order, 1);
}

static void links_are_shared_fairly(void)
{
    run_forked(share_a_receiver, 1);
    run_forked(wait_in_a_switch, 1);
    run_forked(meet_a_rival_midway, 1);
    run_forked(share_the_core, 2);
    run_forked(slow_down_midway, 1);
    run_forked(wait_for_other_traffic, 1);
}

static void leaves_have_uplinks(void)
{
    topology = "fat-tree";
    run_forked(share_an_uplink, 2);
    run_forked(stay_below_a_leaf, 2);
    run_forked(crowd_an_uplink_with_short_ones, 2);
    run_forked(slow_an_uplink_midway, 1);
    run_forked(keep_order, 2);
    topology = "star";
}

static void received_bytes_reach_a_gpu_late_unless_flushed(void)
{
    run_forked(write_to_devices, 1);
}

UNIT_TESTS(UNIT(a_nic_sends_one_transfer_at_a_time), UNIT(links_are_shared_fairly),
           UNIT(leaves_have_uplinks), UNIT(received_bytes_reach_a_gpu_late_unless_flushed));
