/* Shows which words a setting takes: those that its value, the probe, is compared with. */
#include "sim/coverage.h"
#include "sim/guest/internal.h"

#include <string.h>

static void watch(const char *one, const char *other)
{
    const char *word = !strcmp(one, SIM_PROBE) ? other : !strcmp(other, SIM_PROBE) ? one : NULL;
    if (word)
        sim_report(SIM_REPORT_SETTING, sim_rank(), 0, SIM_CHOICE "%s", word);
}

static int fake_strcmp(const char *one, const char *other)
{
    watch(one, other);
    return strcmp(one, other);
}

static int fake_strcasecmp(const char *one, const char *other)
{
    watch(one, other);
    return strcasecmp(one, other);
}

const struct sim_symbol word_symbols[] = {FAKE(strcmp), FAKE(strcasecmp), {NULL, NULL}};
