/*
 * What each exported version of a plugin does under one script of calls. A survey is a JSON object
 * from version ("8") to an object of strings by row id, or to null for a version that is unknown.
 */
#ifndef RAILYARD_CONFORMANCE_ABI_H
#define RAILYARD_CONFORMANCE_ABI_H

#include "harness/plugin.h"
#include "harness/world.h"

#include <jansson.h>

/* Each runs in a world of its own, so that a crash in one hides nothing of the others. */
enum abi_stage {
    ABI_LAYOUT, /* what the ABI itself says: shown, never measured or saved */
    ABI_DESCRIBE,
    ABI_LONE_ACCEPT,
    ABI_TRANSFER,
    ABI_REGISTER_2G,
    ABI_REGISTER_4G,
    ABI_RECEIVE_4G,
    ABI_STAGES
};

struct abi_row {
    const char *id; /* a key in baselines and in --json, so it never changes */
    enum abi_stage stage;
    int since;      /* the first version that has it */
    bool of_host;   /* particular to the host: a baseline keeps only which versions agree */
    int changes_at; /* the ABI explains a difference between this version and earlier ones */
};

/* Ends with {0}. */
extern const struct abi_row abi_rows[];
const struct abi_row *abi_row_find(const char *id);

#define ABI_UNWRITTEN "unwritten"
#define ABI_NOT_REACHED "not reached"
/* Starts a value that no sound plugin gives. */
#define ABI_BROKEN "broken: "

struct abi_probe {
    const char *path;
    int version;
    enum abi_stage stage;
};

/* The script, for two ranks. Its results are pairs of strings: a row's id and its value. */
void abi_probe_run(struct rank *rank, void *probe);

/* NULL, with the cause, when the world cannot start or cannot carry the plugin. */
json_t *abi_survey(const struct plugin_file *file, const struct world_options *world,
                   struct error *error);
/* NULL where the version is unknown or lacks the row. */
const char *abi_value(const json_t *survey, const char *version, const char *row);

/* A list of {row, kind, text}: kind is "differs" or "broken". */
json_t *abi_findings(json_t *survey);

void abi_print_table(FILE *out, json_t *survey, json_t *findings);

bool abi_baseline_save(const char *path, json_t *survey, struct error *error);
json_t *abi_baseline_load(const char *path, struct error *error);
/* A list of {abi, kind, row, was, now}: kind is "changed", "removed", "added" or "unchecked". */
json_t *abi_baseline_compare(json_t *baseline, json_t *survey);

#endif
