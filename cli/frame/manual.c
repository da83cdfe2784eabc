/* The manual page and bash completion, made from the commands' descriptions. */
#include "cli/frame/frame.h"

static void print_roff(FILE *out, const char *before, const char *text, const char *after)
{
    fprintf(out, "%s\\&", before);
    for (; *text; text++) {
        if (*text == '\n')
            fputs("\n.PP\n\\&", out);
        else if (*text == '-' || *text == '\\')
            fputs(*text == '-' ? "\\-" : "\\e", out);
        else
            fputc(*text, out);
    }
    fputs(after, out);
}

static void print_manual_section(FILE *out, const struct cli_command *command)
{
    fprintf(out, ".SS railyard %s", command->name);
    print_roff(out, " ", command->arguments ? command->arguments : "", "\n");
    print_roff(out, "", command->description ? command->description : command->summary, "\n");

    const struct cli_option *all[MAX_OPTIONS + 1];
    options_of(command, all);
    for (const struct cli_option **option = all; *option; option++) {
        fputs(".TP\n", out);
        if ((*option)->letter)
            fprintf(out, "\\fB\\-%c\\fR, ", (*option)->letter);
        print_roff(out, "\\fB\\-\\-", (*option)->name, "\\fR");
        if ((*option)->value)
            print_roff(out, " \\fI", (*option)->value, "\\fR");
        print_roff(out, "\n", (*option)->help, "\n");
    }
    if (command->examples)
        fputs(".PP\nExamples:\n", out);
    for (const struct cli_example *example = command->examples; example && example->command;
         example++) {
        print_roff(out, ".TP\n\\fB", example->command, "\\fR\n");
        print_roff(out, "", example->meaning, "\n");
    }
}

void help_print_manual(FILE *out)
{
    fputs(".TH RAILYARD 1 \"\" \"Railyard " RAILYARD_VERSION "\"\n"
          ".nh\n.ad l\n"
          ".SH NAME\nrailyard \\- " CLI_SUMMARY "\n"
          ".SH SYNOPSIS\n.B railyard\n.I COMMAND\n.RI [ OPTION ...]\n"
          ".SH COMMANDS\n",
          out);
    for (const struct cli_command **command = cli_commands; *command; command++)
        print_manual_section(out, *command);
    fputs(".SH EXIT STATUS\n" CLI_STATUSES ".\n"
          ".SH ENVIRONMENT\n"
          "The transport reads variables that start with RAILYARD_; the manual lists them.\n"
          "NO_COLOR turns colour off.\n"
          ".SH SEE ALSO\n"
          "The manual, in share/doc/railyard under the installation's prefix.\n",
          out);
}

static void print_command_completion(FILE *out, const struct cli_command *command)
{
    const struct cli_option *all[MAX_OPTIONS + 1];
    options_of(command, all);
    for (const struct cli_option **option = all; *option; option++) {
        if (!option_has_choices(*option))
            continue;
        fprintf(out, "    %s,--%s,*) words='", command->name, (*option)->name);
        for (const char *at = (*option)->value; *at; at++)
            fputc(*at == '|' ? ' ' : *at, out);
        fputs("' ;;\n", out);
    }
    fprintf(out, "    %s,*,-*) words='", command->name);
    for (const struct cli_option **option = all; *option; option++)
        fprintf(out, "--%s ", (*option)->name);
    fputs("' ;;\n", out);
}

void help_print_completion(FILE *out)
{
    fputs("# Completion of railyard for bash. Whatever has no words here completes as a file.\n"
          "_railyard() {\n"
          "    local words='' command=${COMP_WORDS[1]}\n"
          "    ((COMP_CWORD > 1)) || command=help\n"
          "    case $command,$3,$2 in\n"
          "    help,*) words='",
          out);
    for (const struct cli_command **command = cli_commands; *command; command++)
        fprintf(out, "%s ", (*command)->name);
    fputs("help --help --version' ;;\n", out);
    for (const struct cli_command **command = cli_commands; *command; command++)
        print_command_completion(out, *command);
    fputs("    esac\n"
          "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$2\")\n"
          "}\n"
          "complete -o default -F _railyard railyard\n",
          out);
}
