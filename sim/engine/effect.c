#include "sim/effect.h"

sim_effect_watcher *sim_effects_go_to;
