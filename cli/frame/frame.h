/* What the parts of the command's frame share. Commands need only cli/cli.h. */
#ifndef RAILYARD_CLI_FRAME_FRAME_H
#define RAILYARD_CLI_FRAME_FRAME_H

#include "cli/cli.h"

enum {
    MAX_COMMANDS = 32,
    MAX_OPTIONS = 64
};

#define CLI_SUMMARY "a multi-rail transport for GPU clusters, and its testbed"
#define CLI_STATUSES "0 all held, 1 a check or run failed, 2 bad usage or input"

/* In alphabetical order, ending with NULL. */
extern const struct cli_command *cli_commands[MAX_COMMANDS + 1];
/* The one being run, or NULL. */
extern const struct cli_command *cli_running;

/* The command's own options, its shared ones and --help, ending with NULL. */
void options_of(const struct cli_command *command, const struct cli_option *all[MAX_OPTIONS + 1]);
/* Reads the words after the command's name, and reorders them. */
bool options_parse(const struct cli_command *command, char **words, struct cli_call *call,
                   bool *wants_help, struct error *error);
bool option_has_choices(const struct cli_option *option);
/* How many arguments were typed before this output option. */
int options_arguments_before(const struct cli_option *output);

/* `writes_them` is false for the tasks of a cluster that leave the files to their leader. */
bool outputs_check(const struct cli_command *command, const struct cli_call *call, bool writes_them,
                   struct error *error);

void help_print_overview(FILE *out);
void help_print_command(FILE *out, const struct cli_command *command);
void help_print_manual(FILE *out);
void help_print_completion(FILE *out);

#endif
