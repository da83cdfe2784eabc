/* sim/net/flows.cpp is a library of its own, opened by the first transfers that compete. Few runs
 * have any, and SimGrid with all that it links takes longer to load than most runs last. */
#include "sim/net/flows.h"

#include "harness/backend.h"
#include "sim/engine/thread.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

static void *library;

#define REAL(name)                                                                                 \
    ({                                                                                             \
        static __typeof__(name) *real;                                                             \
        real ?: (real = dlsym(library, #name));                                                    \
    })

void flows_open(const struct flow_network *layout)
{
    Dl_info own;
    char path[PATH_MAX];
    dladdr(&library, &own);
    snprintf(path, sizeof path, "%.*s" WORLD_FLOWS_LIBRARY,
             (int)(basename(own.dli_fname) - own.dli_fname), own.dli_fname);
    /* A rank's injected fault can lead here, but these constructors are not that rank's. */
    struct sim_thread *caller = thread_current;
    thread_current = NULL;
    library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    thread_current = caller;
    if (!library)
        sim_fail(SIM_UNSUPPORTED, "transfers share a link, and SimGrid cannot start: %s",
                 dlerror());
    REAL(flows_open)(layout);
}

void flows_set_rate(int nic, double rate)
{
    REAL(flows_set_rate)(nic, rate);
}

void flows_set_uplink_rate(int tier, int number, double rate)
{
    REAL(flows_set_uplink_rate)(tier, number, rate);
}

void flows_start(int from, int to, int tiers, size_t bytes)
{
    REAL(flows_start)(from, to, tiers, bytes);
}

void flows_advance(double time)
{
    REAL(flows_advance)(time);
}

double flows_next_end(void)
{
    return REAL(flows_next_end)();
}
