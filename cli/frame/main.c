#include "cli/frame/frame.h"

#include "common/output.h"
#include "common/spelling.h"
#include "common/terminal.h"
#include "common/units.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

const struct cli_command *cli_commands[MAX_COMMANDS + 1];
const struct cli_command *cli_running;
static char **typed; /* a copy, since parsing reorders the words */

void cli_register(const struct cli_command *command)
{
    static size_t count;
    if (count == MAX_COMMANDS)
        abort();
    size_t at = count++;
    for (; at > 0 && strcmp(cli_commands[at - 1]->name, command->name) > 0; at--)
        cli_commands[at] = cli_commands[at - 1];
    cli_commands[at] = command;
}

static const struct cli_command *find_command(const char *name)
{
    struct spelling spelling = {.typed = name};
    for (const struct cli_command **command = cli_commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        spelling_offer(&spelling, (*command)->name);
    }
    spelling_offer(&spelling, "help");
    spelling_offer(&spelling, "--help");
    spelling_offer(&spelling, "--version");
    if (*name == '-' && !spelling.best)
        cli_bad_input("the command comes first, and %s after it; 'railyard --help' lists them",
                      name);
    else if (spelling.best)
        cli_bad_input("no command '%s'; did you mean '%s'?", name, spelling.best);
    else
        cli_bad_input("no command '%s'; 'railyard --help' lists them", name);
    return NULL;
}

/* The kernel ends the ranks when this process goes. */
static void on_interrupt(int signal)
{
    output_remove_unfinished();
    raise(signal);
}

static void watch_signals(void)
{
    static const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGQUIT, SIGXCPU, SIGXFSZ};
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESETHAND}, former;
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        if (sigaction(signals[i], NULL, &former) == 0 && former.sa_handler != SIG_IGN)
            sigaction(signals[i], &action, NULL);
    signal(SIGCHLD, SIG_DFL); /* if inherited as ignored, no child's status could be read */
}

static int run_command(const struct cli_command *command, char **words)
{
    struct cli_call call;
    struct error error;
    bool wants_help = false;
    cli_running = command;
    if (!options_parse(command, words, &call, &wants_help, &error))
        return cli_bad_input("%s", error.text);
    if (wants_help) {
        help_print_command(stdout, command);
        return CLI_OK;
    }

    if (call.world.on == WORLD_SIM && command->shared & CLI_SEED && typed)
        world_restart_repeatably(typed);

    call.out = call.json && strcmp(call.json, "-") == 0 ? stderr : stdout;
    bool follows = call.world.on == WORLD_CLUSTER && !world_is_leader();
    if (follows) {
        call.json = NULL;
        call.out = fopencookie(NULL, "w", (cookie_io_functions_t){0});
    }
    watch_signals();
    if (!outputs_check(command, &call, !follows, &error))
        return cli_bad_input("%s", error.text);
    return command->run(&call);
}

static int run_help(const char *topic)
{
    const struct cli_command *command;
    if (!topic || !strcmp(topic, "help") || !strcmp(topic, "--help"))
        help_print_overview(stdout);
    else if (strcmp(topic, "--man") == 0)
        help_print_manual(stdout);
    else if (strcmp(topic, "--bash") == 0)
        help_print_completion(stdout);
    else if ((command = find_command(topic)))
        help_print_command(stdout, command);
    else
        return CLI_BAD_INPUT;
    return CLI_OK;
}

static int dispatch(char **words)
{
    if (!*words) {
        help_print_overview(stderr);
        return CLI_BAD_INPUT;
    }
    if (!strcmp(*words, "help") || !strcmp(*words, "--help") || !strcmp(*words, "-h"))
        return run_help(words[1]);
    if (!strcmp(*words, "--version") || !strcmp(*words, "-V")) {
        puts("railyard " RAILYARD_VERSION);
        return CLI_OK;
    }
    const struct cli_command *command = find_command(*words);
    return command ? run_command(command, words + 1) : CLI_BAD_INPUT;
}

int main(int argc, char **argv)
{
    if ((typed = calloc(argc + 1, sizeof *typed)))
        memcpy(typed, argv, argc * sizeof *typed);
    int status = dispatch(argv + (argc > 0));
    progress_clear();
    output_remove_unfinished();
    if ((fflush(stdout) != 0 || ferror(stdout)) && status != CLI_BAD_INPUT)
        status = cli_bad_input("cannot write to standard output");
    world_leave_cluster();
    return status;
}
