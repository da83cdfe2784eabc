/* Changes to the world in which cases run: a variable's value, the platform, or the provider. */
#ifndef RAILYARD_CONFORMANCE_VARIATIONS_H
#define RAILYARD_CONFORMANCE_VARIATIONS_H

#include "conformance/case.h"
#include "harness/world.h"
#include "sim/platform/platform.h"

enum {
    MOST_VARIATIONS = 512,
    MOST_AT_ONCE = 3
};

struct variation {
    char text[128];                  /* NAME=VALUE */
    const char *platform, *provider; /* the value, if it is one of these and no variable's */
    struct platform hardware;        /* with either of those, on the simulator */
    bool guessed;                    /* nobody said that the plugin has to work so */
};

struct variations {
    struct variation *each;
    size_t count;
};

/* Those of one run. The first changes the machine, and the others variables. Any may be NULL. */
struct setup {
    const struct variation *each[MOST_AT_ONCE];
};

/* From words of the form NAME=A,B, ending with NULL. `hardware` is the check's own, or NULL if it
 * is live. Free `each` even after a failure. */
bool variations_read(struct variations *variations, const char *const *words,
                     const struct platform *hardware, struct error *error);
/* Whether the variable is the plugin's own, is not set, and can be changed without harm. */
bool variable_is_worth_guessing(const char *name);
/* Adds likely values: the words that the outcome shows the probe compared with, or else numbers. */
void variations_guess(struct variations *variations, const char *name,
                      const struct world_outcome *probed, bool many);

/* Adds the variation, in place of one of the same name or else the oldest. */
void setup_add(struct setup *setup, const struct variation *variation);
bool setup_is_guessed(const struct setup *setup);
/* Its variations with commas between, or "". */
struct phrase setup_text(const struct setup *setup);
/* Changes the platform or provider, and adds the variables and a NULL at `environment`. */
void setup_apply(const struct setup *setup, struct world_options *world, const char **environment);

#endif
