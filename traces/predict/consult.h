/* Takes the choices of a prediction from a released NCCL, in place of our model of it. */
#ifndef RAILYARD_TRACES_PREDICT_CONSULT_H
#define RAILYARD_TRACES_PREDICT_CONSULT_H

#include "traces/nccl/ask.h"
#include "traces/predict/site.h"

struct consultation {
    const struct world_options *world;
    const char *library, *plugin;
    bool modelled; /* some comm was too large or uneven to start, so the model chose for it */

    struct table known; /* for each count of nodes and width, op and size */
    struct nccl_choice *choices;
    size_t count;
};

/* Gives the platform that NCCL's release, and what it and its plugin set, as two nodes show them.
 */
bool consult_platform(const struct consultation *consultation, struct platform *platform,
                      struct error *error);
/* Sets the site's channels, and each shape's algorithm, protocol and channels. */
bool consult_site(struct consultation *consultation, struct site *site, struct shape *shapes,
                  size_t count, struct error *error);
void consultation_free(struct consultation *consultation);

#endif
