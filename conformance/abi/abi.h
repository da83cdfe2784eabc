/*
 * What each exported version of a plugin does under one script of calls. A survey is a JSON object
 * from version ("8") to an object of strings by row id, or to null for a version that is unknown.
 * Each kind of table has a survey of its own, and rows of its own.
 */
#ifndef RAILYARD_CONFORMANCE_ABI_H
#define RAILYARD_CONFORMANCE_ABI_H

#include "conformance/case.h"
#include "harness/plugin.h"
#include "harness/world.h"

#include <jansson.h>

enum abi_row_flag {
    ROW_LAYOUT = 1 << 0,      /* what the ABI itself says: shown, never measured or saved */
    ROW_NEW_BLOCK = 1 << 1,   /* in the table */
    ROW_OF_HOST = 1 << 2,     /* on a host that we do not choose, only agreement is compared */
    ROW_EACH_DEVICE = 1 << 3, /* repeated as "ID, device 1" and so on */
    ROW_SIMULATED = 1 << 4,   /* needs the simulator's record of effects, or its faults */
    ROW_EXCUSED = 1 << 5,     /* the contract allows anything here: only a difference counts */
    ROW_SINCE_FORMAT_2 = 1 << 6,

    /* Of a row that starts a step. */
    STEP_BASIC = 1 << 7,       /* if it fails, no later step is tried */
    STEP_ALONE = 1 << 8,       /* needs a world of its own */
    STEP_BEFORE_INIT = 1 << 9, /* the plugin is loaded, and no more */
};

struct script;

struct abi_row {
    const char *id;    /* a key in baselines and in --json, so it never changes */
    const char *cause; /* the call and argument that it tells of */
    /* Both ranks run it. It answers this row, and those after it that have no step. */
    void (*step)(struct script *script);
    unsigned flags;
    int since;      /* the first version that has it */
    int changes_at; /* the ABI explains a difference between this version and earlier ones */
    enum plugin_interface table;
    uint64_t argument;
};

enum {
    ABI_MOST_DEVICES = 64
};

/* In the script's order. Ends with {0}. */
extern const struct abi_row abi_rows[];
/* Takes the id of any device's row. NULL for an unknown one. */
const struct abi_row *abi_row_find(const char *id);

#define ABI_DEVICE_SUFFIX ", device "

static inline struct phrase abi_device_row(const char *id, int device)
{
    return device ? phrase("%s" ABI_DEVICE_SUFFIX "%d", id, device) : phrase("%s", id);
}

#define ABI_UNWRITTEN "unwritten"
#define ABI_NOT_REACHED "not reached"
#define ABI_NO_GROUPS "no groups"
#define ABI_NOT_OFFERED "not offered"
/* Starts a value that no sound plugin gives. */
#define ABI_BROKEN "broken: "
/* Starts a value that is junk, or depends on the seed. */
#define ABI_UNSTABLE "unstable: "

struct abi_probe {
    const char *path;
    int version;
    const struct abi_row *first, *end; /* the steps to take */
    bool second_pass;
    enum plugin_interface table;
};

static inline bool abi_row_applies(const struct abi_row *row, const struct abi_probe *probe,
                                   bool simulated)
{
    return row->table == probe->table && row->since <= probe->version &&
           (simulated || !(row->flags & ROW_SIMULATED));
}

/* The script, for two ranks. Its results are pairs of strings: a row's id and its value. */
void abi_probe_run(struct rank *rank, void *probe);

struct abi_options {
    struct world_options world;
    enum plugin_interface table;
    uint64_t versions; /* a bit for each to survey; 0 for all */
    /* A survey, or NULL. A version that agrees with it is not run again to find unstable values. */
    const json_t *expected;
    bool fail_fast;                /* a version stops once it disagrees with that */
    struct world_library *library; /* gets what the survey ran on; may be NULL */
};

/* NULL, with the cause, when the world cannot start or cannot carry the plugin. `failures` gets
 * {call, text} by version and row, for each row in which the script stopped. */
json_t *abi_survey(const struct plugin_file *file, const struct abi_options *options,
                   json_t *failures, struct error *error);
/* NULL where the version is unknown or lacks the row. */
const char *abi_value(const json_t *survey, const char *version, const char *id);
bool abi_value_is(const char *value, const char *start);

/* A list of {row, kind, text}: kind is "differs", "broken" or "unstable". */
json_t *abi_findings(json_t *survey);

#endif
