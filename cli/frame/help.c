#include "cli/frame/frame.h"

#include "common/terminal.h"

#include <string.h>

enum {
    WIDTH = 80,
    OPTION_COLUMN = 26
};

/* Continues at `column`, and starts further lines at `indent`. */
static void print_wrapped(FILE *out, const char *text, int column, int indent)
{
    for (bool first = true; *text; first = false) {
        int length = (int)strcspn(text, " \n");
        if (!first && column + 1 + length > WIDTH)
            column = fprintf(out, "\n%*s", indent, "") - 1;
        else if (!first && column > indent)
            column += fprintf(out, " ");
        column += fprintf(out, "%.*s", length, text);
        text += length;
        size_t gap = strspn(text, " \n");
        if (memchr(text, '\n', gap) && text[gap])
            column = fprintf(out, "\n\n%*s", indent, "") - 2;
        text += gap;
    }
    fputc('\n', out);
}

static void print_heading(FILE *out, const char *heading)
{
    fprintf(out, "\n%s%s:%s\n", colour(out, COLOUR_BOLD), heading, colour(out, COLOUR_OFF));
}

void help_print_overview(FILE *out)
{
    fputs("Railyard: " CLI_SUMMARY ".\n\nUsage: railyard COMMAND [OPTION...]\n", out);
    print_heading(out, "Commands");
    for (const struct cli_command **command = cli_commands; *command; command++) {
        int column = fprintf(out, "  %-11s", (*command)->name);
        print_wrapped(out, (*command)->summary, column, column);
    }
    print_heading(out, "More");
    fputs("  railyard COMMAND --help   its options, with examples\n"
          "  railyard --version\n"
          "  railyard help --man       the manual page\n"
          "  railyard help --bash      completion for bash\n"
          "\nExit status: " CLI_STATUSES ".\n",
          out);
}

static void print_option(FILE *out, const struct cli_option *option)
{
    int column = option->letter ? fprintf(out, "  -%c, ", option->letter) : fprintf(out, "  ");
    column += fprintf(out, "--%s%s%s", option->name, option->value ? " " : "",
                      option->value ? option->value : "");
    if (column + 2 > OPTION_COLUMN)
        column = fprintf(out, "\n") - 1;
    fprintf(out, "%*s", OPTION_COLUMN - column, "");
    print_wrapped(out, option->help, OPTION_COLUMN, OPTION_COLUMN);
}

void help_print_command(FILE *out, const struct cli_command *command)
{
    fprintf(out, "Usage: railyard %s [OPTION...]%s%s\n\n", command->name,
            command->arguments ? " " : "", command->arguments ? command->arguments : "");
    print_wrapped(out, command->description ? command->description : command->summary, 0, 0);

    const struct cli_option *all[MAX_OPTIONS + 1];
    options_of(command, all);
    print_heading(out, "Options");
    for (const struct cli_option **option = all; *option; option++)
        print_option(out, *option);

    if (command->examples)
        print_heading(out, "Examples");
    for (const struct cli_example *example = command->examples; example && example->command;
         example++) {
        fprintf(out, "  %s\n      ", example->command);
        print_wrapped(out, example->meaning, 6, 6);
    }
}
