/*
 * A command is one file, cli/NAME.c, that describes itself with CLI_COMMAND:
 *
 *     static uint64_t rounds = 5;
 *     static const struct cli_option options[] = {
 *         {"rounds", "N", "how often to measure", .count = &rounds, .min = 1, .max = 1000},
 *         {0},
 *     };
 *     static int run(const struct cli_call *call) { ... return CLI_OK; }
 *     CLI_COMMAND(.name = "bench", .summary = "...", .options = options, .run = run);
 *
 * Help, the manual page and shell completion are made from these descriptions.
 */
#ifndef RAILYARD_CLI_CLI_H
#define RAILYARD_CLI_CLI_H

#include "harness/world.h"

#include <jansson.h>
#include <stdio.h>

enum cli_status {
    CLI_OK = 0,
    CLI_FAILED = 1,
    CLI_BAD_INPUT = 2
};

enum {
    CLI_MAX_REPEATS = 256,
    CLI_ANY_NUMBER = -1
};

/* The values of an option that may be repeated, ending with NULL. */
struct cli_list {
    const char *items[CLI_MAX_REPEATS + 1];
    size_t count;
};

/*
 * Set exactly one target. What it holds beforehand is the default.
 *
 * A file to write is an `output`. Before the command runs, each is checked to be writable and to
 * destroy no input. The inputs are the arguments, and the options whose `value` holds FILE, PATH,
 * TRACE, FOLDER or .so.
 */
struct cli_option {
    const char *name;  /* without the dashes */
    const char *value; /* its name in help, NULL for a flag; "ring|tree" allows only those */
    const char *help;
    char letter;
    bool *flag;
    const char **text;
    const char **output;
    struct cli_list *list;
    uint64_t *count;
    uint64_t *bytes;         /* 4096, 64K, 1MiB */
    uint64_t *duration;      /* 250us, 2s; in nanoseconds */
    uint64_t min, max;       /* of the last three; a max of 0 means none */
    const char *may_replace; /* the option whose file this output is meant to bring up to date */
};

/* The shared options that a command takes. */
enum cli_shared {
    CLI_ON = 1 << 0,
    CLI_PROVIDER = 1 << 1,
    CLI_PLATFORM = 1 << 2,
    CLI_LIBFABRIC = 1 << 3,
    CLI_SEED = 1 << 4,
    CLI_FAULT = 1 << 5,
    CLI_VERBOSE = 1 << 6,
    CLI_DEBUG = 1 << 7,
    CLI_JSON = 1 << 8,
    CLI_NET = 1 << 9,
    CLI_WORLD = CLI_JSON - 1, /* all that shape a world */
};

struct cli_call {
    char **arguments; /* what is no option, then all after "--"; ends with NULL */
    int argument_count;
    /* From the shared options. `on` is the command's default unless --on, --platform or --fault
     * says otherwise; live becomes WORLD_CLUSTER under mpirun or srun. The seed starts as 1. */
    struct world_options world;
    unsigned given;   /* the cli_shared options that the user typed */
    const char *json; /* NULL without --json */
    /* Where text for people goes: standard output, or standard error when the JSON goes there.
     * On a cluster, all tasks but the leader get a stream that discards. */
    FILE *out;
};

struct cli_example {
    const char *command; /* "railyard bench --rounds 9" */
    const char *meaning;
};

enum cli_arguments {
    CLI_ARE_PATHS,     /* files to read, and folders with all that is in them */
    CLI_ARE_A_COMMAND, /* another program's words, of which any may name a file */
    CLI_ARE_WORDS
};

struct cli_command {
    const char *name;
    const char *summary;     /* one short line */
    const char *arguments;   /* for the usage line: "[PLUGIN.so]" */
    const char *description; /* paragraphs, parted by newlines; help wraps them */
    int min_arguments, max_arguments;
    enum cli_arguments arguments_are;
    const struct cli_option *options;   /* ends with {0}; may be NULL */
    const struct cli_example *examples; /* ends with {0} */
    unsigned shared;
    enum world_kind default_world;
    int (*run)(const struct cli_call *call);
};

void cli_register(const struct cli_command *command);

#define CLI_COMMAND(...)                                                                           \
    static const struct cli_command this_command = {__VA_ARGS__};                                  \
    __attribute__((constructor)) static void register_this_command(void)                           \
    {                                                                                              \
        cli_register(&this_command);                                                               \
    }                                                                                              \
    _Static_assert(true, "takes the semicolon")

/* Both print "railyard NAME: message" on standard error, and return the status of their name. */
int cli_bad_input(const char *format, ...) PRINTF_LIKE(1, 2);
int cli_failed(const char *format, ...) PRINTF_LIKE(1, 2);

/* For a command that makes one run: a run that was skipped or could not be carried has no verdict.
 */
int cli_status_of(const struct world_outcome *outcome);

/* Writes the document where --json says, if anywhere, and releases it. Returns `status`, or
 * CLI_BAD_INPUT after saying why it could not. */
int cli_finish(const struct cli_call *call, json_t *document, int status);

/* The files that a command with a verdict was asked for. Each path may be NULL. */
struct cli_reports {
    const char *command, *junit, *html, *json;
};

/* Before long work: files of an earlier run now say "no verdict", should this one be killed. */
void cli_withdraw_reports(const struct cli_reports *reports);
/* As cli_bad_input, and every report says "no verdict" with that cause. */
int cli_no_verdict(const struct cli_reports *reports, const char *cause);
/* `call->out`, unless a report takes standard output. */
FILE *cli_text_beside(const struct cli_call *call, const struct cli_reports *reports);
typedef void cli_report(FILE *out, const void *subject);
/* Does nothing without a path. Returns `status`, or CLI_BAD_INPUT after saying why it could not. */
int cli_write_report(const char *path, cli_report *report, const void *subject, int status);

/* A JSON string from any bytes: what is not UTF-8 becomes '?'. NULL gives null. */
json_t *cli_json_text(const char *text);
/* Adds `libfabric` and `provider`, if a real library opened a fabric. Returns the report. */
json_t *cli_json_add_library(json_t *report, const struct world_outcome *outcome);

/* The distinct real hosts of a live run of so many ranks. */
json_t *cli_json_hosts(enum world_kind on, int ranks);

/* Prints a run that did not pass as indented expected, observed, detail and log lines. */
void cli_print_outcome(FILE *out, const struct world_outcome *outcome);
/* For repeat commands: a word quoted for the shell if it needs that; the options that give this
 * world, each after a space; and the launcher and the variables that shape it, each before a space.
 */
void cli_print_word(FILE *out, const char *word);
void cli_print_world_options(FILE *out, const struct world_options *world);
void cli_print_world_environment(FILE *out, const struct world_options *world);

#endif
