#include "sim/faults/kinds.h"

#define START (KEY_AT | KEY_AFTER)
#define STATE (KEY_RANK | KEY_RAIL | START | KEY_FOR)
#define HITS (STATE | KEY_COUNT | KEY_PERCENT)
#define CALLS (HITS | KEY_CALL | KEY_CALLER)
#define SWITCH (KEY_LEAF | START | KEY_FOR)

#define BACKLOG_NS 60000000000 /* that a slow link may hold */
#define STEPS_A_MESSAGE 20     /* that may each be held up, with its connection's set-up */

const struct fault_kind_info fault_kinds[FAULT_KINDS] = {
    [FAULT_REORDER] = {"reorder", FAULT_SURVIVABLE, CALLS | KEY_BY, .calls = FAULT_CALL_TRANSMIT,
                       .amount = 50000},
    [FAULT_DELAY] = {"delay", FAULT_SURVIVABLE, CALLS | KEY_BY, .calls = FAULT_CALL_TRANSMIT,
                     .amount = 200000},
    [FAULT_EAGAIN] = {"eagain", FAULT_SURVIVABLE, CALLS, .calls = FAULT_CALL_TRANSFER,
                      .percent = 30},
    [FAULT_SMALL_QUEUE] = {"small-queue", FAULT_SURVIVABLE, STATE | KEY_DEPTH, .amount = 2},
    [FAULT_SLOW_RAIL] = {"slow-rail", FAULT_SURVIVABLE, STATE | KEY_FACTOR, .amount = 2},
    [FAULT_SLOW_CQ] = {"slow-cq", FAULT_SURVIVABLE, HITS, .percent = 50},
    [FAULT_LATE_ERROR] = {"late-error", FAULT_SURVIVABLE, HITS},
    [FAULT_TEAR] = {"tear", FAULT_SURVIVABLE, CALLS | KEY_BY, .calls = FAULT_CALL_TRANSMIT,
                    .amount = 5000},
    [FAULT_RENDEZVOUS] = {"rendezvous", FAULT_SURVIVABLE, STATE},
    [FAULT_LAZY] = {"lazy", FAULT_SURVIVABLE, STATE},
    [FAULT_STALL] = {"stall", FAULT_SURVIVABLE, KEY_RANK | START | KEY_FOR, KEY_RANK,
                     .for_ns = 10000000},
    [FAULT_SLOW_LINK] = {"slow-link", FAULT_SURVIVABLE, STATE | KEY_MBPS, .amount = 100},
    [FAULT_CROSS_TRAFFIC] = {"cross-traffic", FAULT_SURVIVABLE, STATE | KEY_BY,
                             .amount = 100000000},
    [FAULT_STARVE] = {"starve", FAULT_SURVIVABLE, KEY_RANK | START | KEY_FOR | KEY_BY,
                      .amount = 100000000},
    [FAULT_PRIORITIES] = {"priorities", FAULT_SURVIVABLE, KEY_RANK | START | KEY_FOR | KEY_DEPTH,
                          .amount = 3},
    [FAULT_SLOW_UPLINK] = {"slow-uplink", FAULT_SURVIVABLE, SWITCH | KEY_POD | KEY_FACTOR,
                           .amount = 2},
    [FAULT_UPLINK_DOWN] = {"uplink-down", FAULT_SURVIVABLE, SWITCH | KEY_POD | KEY_PERCENT,
                           .percent = 25},
    [FAULT_SLOW_SWITCH] = {"slow-switch", FAULT_SURVIVABLE, SWITCH | KEY_FACTOR, KEY_LEAF,
                           .amount = 2},
    [FAULT_SWITCH_DOWN] = {"switch-down", FAULT_FATAL, SWITCH, KEY_LEAF},
    [FAULT_RAIL_DOWN] = {"rail-down", FAULT_FAILOVER, STATE},
    [FAULT_RAIL_SILENT] = {"rail-silent", FAULT_FAILOVER, STATE},
    [FAULT_RAIL_LATE] = {"rail-late", FAULT_FAILOVER, STATE, .for_ns = 3000000000},
    [FAULT_NIC_GONE] = {"nic-gone", FAULT_FAILOVER, STATE},
    [FAULT_KILL] = {"kill", FAULT_FATAL, KEY_RANK | START, KEY_RANK},
    [FAULT_ERROR] = {"error", FAULT_FATAL, CALLS, .calls = FAULT_CALL_TRANSMIT, .count = 1},
    [FAULT_LOSE] = {"lose", FAULT_FATAL, CALLS, .calls = FAULT_CALL_TRANSMIT, .count = 1},
    [FAULT_FAIL] = {"fail", FAULT_FATAL, CALLS, .calls = FAULT_CALL_SETUP, .count = 1},
    [FAULT_OVERRUN] = {"overrun", FAULT_FATAL, HITS, .count = 1},
    [FAULT_PHANTOM_ERROR] = {"phantom-error", FAULT_FATAL, HITS, .count = 1},
    [FAULT_GARBLE] = {"garble", FAULT_FATAL, CALLS | KEY_BYTE, .calls = FAULT_CALL_SEND,
                      .count = 1},
    [FAULT_UNCHECKED] = {"unchecked", FAULT_SURVIVABLE, KEY_RANK | KEY_AT | KEY_FOR},
    [FAULT_ODD] = {"odd", FAULT_SURVIVABLE, KEY_RANK | KEY_TRAIT, KEY_TRAIT, .amount = ODD_TRAITS},
    [FAULT_NOTICE] = {"notice", FAULT_SURVIVABLE, HITS, .percent = 5},
    [FAULT_SHORT] = {"short", FAULT_SURVIVABLE, HITS & ~KEY_RAIL, .percent = 50},
    [FAULT_INTERRUPT] = {"interrupt", FAULT_SURVIVABLE, HITS & ~KEY_RAIL, .percent = 30},
    [FAULT_QP_FATAL] = {"qp-fatal", FAULT_FATAL, HITS, .count = 1},
    [FAULT_QP_TIMEOUT] = {"qp-timeout", FAULT_FATAL, HITS, .count = 1},
    [FAULT_REFUSE] = {"refuse", FAULT_FATAL, HITS & ~KEY_RAIL, .count = 1},
    [FAULT_RESET] = {"reset", FAULT_FATAL, HITS & ~KEY_RAIL, .count = 1},
    [FAULT_STRANGER] = {"stranger", FAULT_FATAL, (HITS & ~KEY_RAIL) | KEY_MANNER, .count = 1},
};

const char *const odd_trait_names[ODD_TRAITS] = {
    "one-device",  "many-devices", "order",       "down-device", "foreign-device",
    "second-port", "two-ports",    "speed",       "mtu",         "ethernet",
    "lid",         "grh",          "sparse-gids", "ipv6-gids",   "high-numbers",
    "old-library", "no-ece",       "no-peermem",  "no-dmabuf",   "no-pci",
    "routed",      "bound-regions"};

struct fault fault_default(enum fault_kind kind)
{
    const struct fault_kind_info *info = &fault_kinds[kind];
    return (struct fault){
        .kind = kind,
        .rank = FAULT_ANY,
        .rail = FAULT_ANY,
        .leaf = FAULT_ANY,
        .pod = FAULT_ANY,
        .calls = info->calls,
        .for_ns = info->for_ns ? info->for_ns : FAULT_FOREVER,
        .count = info->count ? info->count : FAULT_FOREVER,
        .percent = info->percent ? info->percent : 100,
        .amount = info->amount,
    };
}

enum fault_severity fault_severity_of(const struct fault *fault)
{
    enum fault_severity severity = fault_kinds[fault->kind].severity;
    bool lasting_stall = fault->kind == FAULT_STALL && fault->for_ns == FAULT_FOREVER;
    bool every_rail = severity == FAULT_FAILOVER && fault->rail == FAULT_ANY;
    bool every_uplink = fault->kind == FAULT_UPLINK_DOWN && fault->percent == 100;
    return lasting_stall || every_rail || every_uplink ? FAULT_FATAL : severity;
}

uint64_t fault_list_delay_ns(const struct fault_list *list)
{
    uint64_t delay = list->random[FAULT_RANDOM_LOAD] ? 2 * BACKLOG_NS : 0;
    for (const struct fault *fault = list->faults; fault < list->faults + list->count; fault++) {
        if (fault->kind == FAULT_STALL && fault->for_ns != FAULT_FOREVER)
            delay += fault->for_ns;
        else if (fault->kind == FAULT_SLOW_LINK)
            delay += BACKLOG_NS;
        else if (fault->kind == FAULT_CROSS_TRAFFIC || fault->kind == FAULT_STARVE)
            delay += STEPS_A_MESSAGE * fault->amount;
    }
    return delay;
}

enum fault_severity fault_list_severity(const struct fault_list *list)
{
    enum fault_severity worst = FAULT_SURVIVABLE;
    for (enum fault_severity severity = 0; severity < FAULT_SEVERITIES; severity++)
        if (list->random[severity])
            worst = severity;
    for (size_t i = 0; i < list->count; i++) {
        enum fault_severity severity = fault_severity_of(&list->faults[i]);
        if (severity > worst)
            worst = severity;
    }
    return worst;
}

void fault_list_remove(struct fault_list *list, size_t index)
{
    list->count--;
    for (size_t i = index; i < list->count; i++)
        list->faults[i] = list->faults[i + 1];
}
