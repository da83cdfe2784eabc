#include "sim/faults/switching.h"

#include "sim/faults/kinds.h"

bool fault_is_of_switches(enum fault_kind kind)
{
    return fault_kinds[kind].keys & KEY_LEAF;
}

static double share_left(const struct fault *fault)
{
    if (fault->kind == FAULT_UPLINK_DOWN)
        return 1 - (double)fault->percent / 100;
    return fault->kind == FAULT_SWITCH_DOWN ? 0 : 1 / (double)fault->amount;
}

double fault_uplink_share(const struct fault *fault, enum tier tier, int number)
{
    if (!fault_is_of_switches(fault->kind) || (tier == TIER_POD) != (fault->pod != FAULT_ANY))
        return 1;
    uint64_t aim = tier == TIER_POD ? fault->pod : fault->leaf;
    return aim == FAULT_ANY || aim == (uint64_t)number ? share_left(fault) : 1;
}

double fault_downlink_share(const struct fault *fault, int leaf)
{
    bool whole = fault->kind == FAULT_SLOW_SWITCH || fault->kind == FAULT_SWITCH_DOWN;
    return whole && fault->leaf == (uint64_t)leaf ? share_left(fault) : 1;
}

static void check(const struct fault *fault, const struct switches *switches,
                  char error[FAULT_ERROR_MAX])
{
    const char *name = fault_kinds[fault->kind].name;
    enum tier tier = fault->pod == FAULT_ANY ? TIER_LEAF : TIER_POD;
    uint64_t aim = tier == TIER_POD ? fault->pod : fault->leaf;
    const char *key = tier == TIER_POD ? "pod" : "leaf";
    if (fault->leaf != FAULT_ANY && fault->pod != FAULT_ANY)
        snprintf(error, FAULT_ERROR_MAX, "fault %s: give leaf= or pod=, not both", name);
    else if ((int)tier >= switches->tiers)
        snprintf(error, FAULT_ERROR_MAX, "fault %s: the platform has no topology with %s_hosts",
                 name, key);
    else if (aim != FAULT_ANY && aim >= (uint64_t)switches->count[tier])
        snprintf(error, FAULT_ERROR_MAX, "fault %s: %s=%d, but they are 0 to %d", name, key,
                 (int)aim, switches->count[tier] - 1);
}

bool fault_list_fits_switches(const struct fault_list *list, const struct platform *platform,
                              int hosts, char error[FAULT_ERROR_MAX])
{
    struct switches switches = switches_of(platform, hosts);
    *error = '\0';
    for (size_t i = 0; i < list->count && !*error; i++)
        if (fault_is_of_switches(list->faults[i].kind))
            check(&list->faults[i], &switches, error);
    return !*error;
}
