/* A survey kept in a file, with the world that it was made in. docs/abi.md has the format. */
#ifndef RAILYARD_CONFORMANCE_ABI_BASELINE_H
#define RAILYARD_CONFORMANCE_ABI_BASELINE_H

#include "conformance/abi/abi.h"

struct abi_baseline {
    json_t *document, *survey;
    int format;
    /* After abi_baseline_adopt_world: */
    bool same_world; /* its rows from format 2 on apply */
    bool exact;      /* and so do its values for the host */
    char platform[32];
};

bool abi_baseline_load(struct abi_baseline *baseline, const char *path, struct error *error);
void abi_baseline_release(struct abi_baseline *baseline);
/* Puts the baseline's platform and profile in the world, unless that names others. */
bool abi_baseline_adopt_world(struct abi_baseline *baseline, struct world_options *world,
                              struct error *error);
/* The same baseline, with the survey of another kind of table: NULL if it has none. */
struct abi_baseline abi_baseline_of(const struct abi_baseline *baseline,
                                    enum plugin_interface table);
/* A survey may be NULL. `former` is the baseline whose world was adopted, or NULL. */
bool abi_baseline_save(const char *path, json_t *const surveys[INTERFACES],
                       const struct world_options *world, const struct abi_baseline *former,
                       struct error *error);

/* The variables that the plugin has read, as NAME=VALUE, without the secret ones. */
json_t *abi_settings(void);

/* A list of {abi, kind, row, was, now, cause, detail}, in the script's order and so with causes
 * before their effects. Kind is "changed", "removed", "added" or "unchecked". */
json_t *abi_compare(const struct abi_baseline *baseline, json_t *survey, json_t *failures,
                    uint64_t versions);
/* Of a host's value, whether this version's is the one that most of `voters` give. */
const char *abi_portable_value(json_t *survey, json_t *voters, const char *version, const char *id);

#endif
