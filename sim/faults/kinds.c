#include "sim/faults/kinds.h"

#define START (KEY_AT | KEY_AFTER)
#define STATE (KEY_RANK | KEY_RAIL | START | KEY_FOR)
#define HITS (STATE | KEY_COUNT | KEY_PERCENT)
#define CALLS (HITS | KEY_CALL)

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
    [FAULT_RAIL_DOWN] = {"rail-down", FAULT_FAILOVER, STATE},
    [FAULT_RAIL_SILENT] = {"rail-silent", FAULT_FAILOVER, STATE},
    [FAULT_RAIL_LATE] = {"rail-late", FAULT_FAILOVER, STATE, .for_ns = 3000000000},
    [FAULT_KILL] = {"kill", FAULT_FATAL, KEY_RANK | START, KEY_RANK},
    [FAULT_ERROR] = {"error", FAULT_FATAL, CALLS, .calls = FAULT_CALL_TRANSMIT, .count = 1},
    [FAULT_LOSE] = {"lose", FAULT_FATAL, CALLS, .calls = FAULT_CALL_TRANSMIT, .count = 1},
    [FAULT_FAIL] = {"fail", FAULT_FATAL, CALLS, .calls = FAULT_CALL_SETUP, .count = 1},
    [FAULT_OVERRUN] = {"overrun", FAULT_FATAL, HITS, .count = 1},
    [FAULT_PHANTOM_ERROR] = {"phantom-error", FAULT_FATAL, HITS, .count = 1},
    [FAULT_UNCHECKED] = {"unchecked", FAULT_SURVIVABLE, KEY_RANK | KEY_AT | KEY_FOR},
};

struct fault fault_default(enum fault_kind kind)
{
    const struct fault_kind_info *info = &fault_kinds[kind];
    return (struct fault){
        .kind = kind,
        .rank = FAULT_ANY,
        .rail = FAULT_ANY,
        .calls = info->calls,
        .for_ns = info->for_ns ? info->for_ns : FAULT_FOREVER,
        .count = info->count ? info->count : FAULT_FOREVER,
        .percent = info->percent ? info->percent : 100,
        .amount = info->amount,
    };
}

enum fault_severity fault_list_severity(const struct fault_list *list)
{
    enum fault_severity worst = FAULT_SURVIVABLE;
    for (enum fault_severity severity = 0; severity < FAULT_SEVERITIES; severity++)
        if (list->random[severity])
            worst = severity;
    for (size_t i = 0; i < list->count; i++) {
        const struct fault *fault = &list->faults[i];
        enum fault_severity severity = fault_kinds[fault->kind].severity;
        if (fault->kind == FAULT_STALL && fault->for_ns == FAULT_FOREVER)
            severity = FAULT_FATAL;
        if (severity == FAULT_FAILOVER && fault->rail == FAULT_ANY)
            severity = FAULT_FATAL;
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
