#include "sim/nic/counters.h"

#include "sim/engine/engine.h"
#include "sim/faults/inject.h"

#include <string.h>
#include <sys/param.h>

// clang-format off
#define SUM(name, field) {name, offsetof(struct nic_counters, field), false}
#define MOST(name, field) {name, offsetof(struct nic_counters, field), true}
// clang-format on

static const struct counter_name {
    const char *name;
    size_t offset;
    bool is_maximum; /* over the ranks; the others add up */
} table[] = {
    SUM("provider_calls", calls),
    SUM("empty_polls", empty_polls),
    SUM("refusals", refusals),
    SUM("wire_messages", messages),
    SUM("error_completions", errors),
    MOST("largest_immediate_bytes", largest_immediate_bytes),
    SUM("registrations", registrations),
    SUM("live_registrations", live_registrations),
    MOST("last_registered_bytes", last_registered_bytes),
    MOST("largest_registered_bytes", largest_registered_bytes),
    MOST("largest_pool_bytes", largest_pool_bytes),
    SUM("posted_receives", posted_receives),
    MOST("peak_posted_receives", peak_posted_receives),
    SUM("live_endpoints", live_endpoints),
    SUM("live_addresses", live_addresses),
    SUM("live_objects", live_objects),
};

enum {
    COUNTERS = sizeof table / sizeof *table
};

struct nic_counters *counters_by_rank;

void counters_start(void)
{
    counters_by_rank = sim_alloc(sim_config()->ranks * sizeof *counters_by_rank);
}

static uint64_t value_of(int rank, const struct counter_name *counter)
{
    return *(const uint64_t *)((const char *)&counters_by_rank[rank] + counter->offset);
}

/* A negative rail means all. */
static uint64_t rail_bytes(int rank, int rail)
{
    uint64_t bytes = 0;
    for (int nic = 0; nic < sim_config()->platform.nics; nic++)
        if (rail < 0 || faults_rail_of(nic) == rail)
            bytes += counters_by_rank[rank].nic_bytes[nic];
    return bytes;
}

static void name_rail(char name[32], int rail)
{
    if (rail < 0)
        snprintf(name, 32, "wire_bytes");
    else
        snprintf(name, 32, "rail%d_bytes", rail);
}

bool counter_named(int rank, const char *name, uint64_t *value)
{
    for (size_t i = 0; i < COUNTERS; i++) {
        if (!strcmp(name, table[i].name)) {
            *value = value_of(rank, &table[i]);
            return true;
        }
    }
    for (int rail = -1; rail < faults_rail_count(); rail++) {
        char rail_name[32];
        name_rail(rail_name, rail);
        if (!strcmp(name, rail_name)) {
            *value = rail_bytes(rank, rail);
            return true;
        }
    }
    if (!strcmp(name, "fabric_steps"))
        *value = faults_steps();
    else if (!strcmp(name, "faults_struck"))
        *value = faults_struck();
    else
        return false;
    return true;
}

void counters_report(void)
{
    int ranks = sim_config()->ranks;
    for (size_t i = 0; i < COUNTERS; i++) {
        uint64_t total = 0;
        for (int rank = 0; rank < ranks; rank++) {
            uint64_t value = value_of(rank, &table[i]);
            total = table[i].is_maximum ? MAX(total, value) : total + value;
        }
        sim_report(SIM_REPORT_COUNTER, -1, total, "%s", table[i].name);
    }
    for (int rail = -1; rail < faults_rail_count(); rail++) {
        char name[32];
        uint64_t total = 0;
        for (int rank = 0; rank < ranks; rank++)
            total += rail_bytes(rank, rail);
        name_rail(name, rail);
        sim_report(SIM_REPORT_COUNTER, -1, total, "%s", name);
    }
    sim_report(SIM_REPORT_COUNTER, -1, faults_steps(), "fabric_steps");
    sim_report(SIM_REPORT_COUNTER, -1, faults_struck(), "faults_struck");
}
