/*
 * Rules and the cases that try them. A file describes its own with CHECK_TOPIC; the runner,
 * `--list` and docs/rules.md all read these tables. docs/add-a-rule.md has an example.
 *
 * A case is one function that every rank runs. It passes by returning, and otherwise calls
 * rank_fail or rank_skip. A crash or a hang fails it too. What it gives to rank_note is shown.
 */
#ifndef RAILYARD_CONFORMANCE_CASE_H
#define RAILYARD_CONFORMANCE_CASE_H

#include "harness/interface.h"
#include "harness/rank.h"
#include "sim/interface.h"

enum rule_level {
    RULE_MUST,        /* breaking it fails the check */
    RULE_SHOULD,      /* missing it is a note */
    RULE_UNSPECIFIED, /* whatever happens is a note */
    RULE_PROMISE,     /* Railyard's own promise: a MUST for it, a SHOULD for other plugins */
};

struct rule {
    const char *id; /* "ORD-1" */
    enum rule_level level;
    const char *title; /* a few words, in lower case: "sends fill receives in posting order" */
    const char *text;  /* the whole rule, in Markdown, for the rule book */
};

/* What random traffic can do without. A defect that needs one of these then hides no other. */
enum feature {
    FEATURE_GROUPS = 1 << 0,
    FEATURE_GPU = 1 << 1,
    FEATURE_HINTS = 1 << 2,
    FEATURE_SMALL = 1 << 3, /* messages that plugins send eagerly */
    FEATURE_LARGE = 1 << 4, /* and those that they stripe */
    FEATURE_DEVICES = 1 << 5,
    FEATURE_RECONNECTS = 1 << 6,
    FEATURE_REFUSALS = 1 << 7, /* among random faults */
    FEATURES = 8
};

/* As --without spells them, by bit. */
extern const char *const feature_names[FEATURES];

struct platform;

/* What one run of a case is given. Ranks share it, so it never changes. */
struct trial {
    const struct check_case *check;
    const char *plugin;              /* its path; NULL for the native API */
    int abi;                         /* of its rule's interface; 0 for the native API */
    const char *transport;           /* RAILYARD_TRANSPORT, or NULL for a plugin that is not ours */
    const struct platform *platform; /* NULL in a live world */
    int rails;                       /* of the simulated platform; 1 in a live world */
    uint64_t messages;    /* how many to send: the case's figure, or fewer while shrinking */
    uint64_t first_round; /* of a sweep */
    unsigned without;     /* features that random traffic leaves out */
    bool thorough;        /* false at the older versions of a check of many: do less */
    bool long_run;        /* --long: minutes and GiB are fine */
    bool faulty;          /* the world has faults from the start */
    const char *faults;   /* those, as for --fault */
    bool may_fail;        /* some are fatal: errors are excused, wrong bytes are not */
    bool varied;          /* a setting or the machine is changed, which the plugin may refuse */
    bool narrate;         /* the run is for a diagram: tell each step with trial_narrate */
};

enum case_flag {
    CASE_SIMULATED = 1 << 0, /* skipped in a live world */
    CASE_LIVE = 1 << 1,   /* runs live even in a simulated check; for what needs real processes */
    CASE_SEEDED = 1 << 2, /* draws from rank_seed: --seeds repeats it, under random faults */
    CASE_ONCE = 1 << 3,   /* slow and alike at every version: runs at the newest only */
    CASE_LONG = 1 << 4,   /* runs only with --long, or with CASE_CALLERS in a search */
    CASE_ANY_RANKS = 1 << 5, /* works with any number of ranks from 2, so they can be shrunk */
    CASE_MISUSES = 1 << 6,   /* may itself cause misuse of the fabric, which is then not charged */
    CASE_NO_FAULTS = 1 << 7, /* counts or times things: --fault does not apply */
    CASE_COLD =
        1 << 8, /* needs a libfabric that has not read its variables yet, so it runs first */
    CASE_ANY_SIZES = 1 << 12, /* a wrong reported size, which others find, would hide its point */
    CASE_SWEEP = 1 << 13, /* has independent rounds, from first_round on, told with trial_round */
    CASE_SWARM = 1 << 14, /* heeds `without` */
    CASE_UNLOADED = 1 << 15, /* with CASE_COLD: for our plugin too, libfabric is not even loaded */
    CASE_CALLERS =
        1 << 16, /* a round for each call path: goes on while its caller= fault strikes */
    CASE_SETTINGS = 1 << 17, /* runs again with each likely value of each variable that was read */
    CASE_GARBLES = 1 << 18,  /* injects `garble`, so that only a crash counts */
};

struct check_case {
    const char *rule;
    const char *name;    /* unique among all cases, for --case: "sequence-wrap" */
    const char *summary; /* what it does, as one sentence for the rule book */
    void (*run)(struct rank *rank, const struct trial *trial);
    unsigned flags;
    int first_abi, last_abi; /* 0 leaves that end open */
    int ranks;               /* 2 if 0 */
    int variant;             /* for a function that serves several cases */
    uint64_t messages;       /* if not 0 it can be shrunk; a twentieth when not thorough */
    const char *faults;      /* as for --fault: always present on the simulator, ignored live */
    const char *const *environment; /* NAME=VALUE for the ranks; ends with NULL */
    /* A failure that is charged to one of these other rules breaks this case's rule too, such as
     * "SIZE-2 LL-2". For any other, this case gives no verdict. */
    const char *includes;
};

struct topic {
    int order; /* in reports: the plugin's topics are below 100, the native API's from 100 */
    const char *title;
    bool native;                 /* of the native API: run when no plugin is named */
    enum plugin_interface table; /* the kind that its cases drive, at each version */
    unsigned interfaces;      /* if not 0, only for simulated runs through these: 1 << SIM_VERBS */
    const struct rule *rules; /* ends with {0} */
    const struct check_case *cases; /* ends with {0}; may try another topic's rules */
};

void topic_register(const struct topic *topic);

#define CHECK_TOPIC(...)                                                                           \
    static const struct topic this_topic = {__VA_ARGS__};                                          \
    __attribute__((constructor)) static void register_this_topic(void)                             \
    {                                                                                              \
        topic_register(&this_topic);                                                               \
    }                                                                                              \
    _Static_assert(true, "takes the semicolon")

/* Formatted text by value, for use as an argument: phrase("%d bytes", size).text. */
struct phrase {
    char text[256];
};

struct phrase phrase(const char *format, ...) PRINTF_LIKE(1, 2);

/* As calloc; running out of memory skips the case. */
void *trial_alloc(struct rank *rank, size_t size);

/* As rank_fail, but charged to another rule: one that rule_holds_everywhere lists. */
_Noreturn void trial_blame(struct rank *rank, const char *rule, const char *expected,
                           const char *observed_format, ...) PRINTF_LIKE(4, 5);

/* Starts the notes that are meant for the runner. */
#define TRIAL_SLIP "@slip "
#define TRIAL_FINISHED "@finished"
#define TRIAL_WARNED "@warned" /* a call that logged a warning has succeeded */

/* Charges another rule that holds everywhere, and lets the case go on. */
void trial_slip(struct rank *rank, const char *rule, const char *expected, const char *observed);
/* This rank has closed all that it opened. */
void trial_finished(struct rank *rank);

struct trial_round {
    uint64_t number;
    bool ends_the_run;
};

/* A sweep starts this round. If it fails, another run goes on with the next. */
void trial_round(struct rank *rank, uint64_t number);
/* The sweep has more rounds, and the next needs a run of its own. */
void trial_go_on_after(struct rank *rank, uint64_t number);

/* A step on this rank's line in the sequence diagram. Does nothing unless trial->narrate. */
void trial_narrate(struct rank *rank, const struct trial *trial, const char *format, ...)
    PRINTF_LIKE(3, 4);

/* One step of a run that is to be saved as a scenario. */
struct trial_call {
    const char *op; /* as a trace spells it */
    int rank, link, peer, device, tag;
    bool sends, joins, on_gpu;
    uint32_t region, after[2]; /* ids of earlier calls, or 0 */
    uint64_t bytes, offset, time_ns;
    char fault[64];
};

/* Adds the rank and the time, and gives its id. Does nothing, and gives 0, unless trial->narrate.
 */
uint32_t trial_record(struct rank *rank, const struct trial *trial, struct trial_call call);

#endif
