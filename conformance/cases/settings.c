#include "conformance/driver/traffic.h"

static void each_setting(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    driver->tolerant = trial->may_fail;
    if (link_carry_everything(link_new(driver, 0, 1)))
        link_carry_everything(link_new(driver, 1, 0));
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"SET-1", RULE_SHOULD, "a setting works, or is refused",
     "Whatever a variable that the plugin reads is set to, the plugin either keeps the rules or "
     "returns an error when it starts. The values are guesses, so what goes wrong under them is "
     "noted here, whichever rule it breaks."},
    {0},
};

static const struct check_case cases[] = {
    {"SET-1", "each-setting", "Sends both ways with each of the plugin's settings changed in turn.",
     each_setting, .flags = CASE_SIMULATED | CASE_ONCE | CASE_SETTINGS},
    {0},
};

CHECK_TOPIC(.order = 19, .title = "Settings", .rules = rules, .cases = cases);
