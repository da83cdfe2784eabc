/* Before any work: every output can be written, and none would destroy a file of the user's. */
#include "cli/frame/frame.h"

#include "common/output.h"
#include "common/units.h"
#include "traces/recorder/parts.h"

#include <elf.h>
#include <fts.h>
#include <glob.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TRACE_START "{\"format\":\"railyard-trace\""

struct file_start {
    char text[128];
};

/* An output that would replace an existing file. */
struct replacement {
    const struct cli_option *option;
    const char *path;
    struct stat status;
    struct file_start start;
    struct error *error;
};

static struct file_start start_of(const char *path)
{
    struct file_start start = {""};
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (file) {
        start.text[fread(start.text, 1, sizeof start.text - 1, file)] = '\0';
        fclose(file);
    }
    return start;
}

static bool same_file(const struct stat *a, const struct stat *b)
{
    return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static bool folder_holds(const char *folder, const struct stat *file)
{
    bool found = false;
    FTS *tree = fts_open((char *[]){(char *)folder, NULL}, FTS_LOGICAL | FTS_NOCHDIR, NULL);
    for (FTSENT *entry; tree && !found && (entry = fts_read(tree));)
        found = entry->fts_info == FTS_F && same_file(entry->fts_statp, file);
    if (tree)
        fts_close(tree);
    return found;
}

static bool spares(const struct replacement *output, const char *input, bool with_folders)
{
    struct stat status;
    if ((strcmp(input, "-") == 0 ? fstat(STDIN_FILENO, &status) : stat(input, &status)) != 0)
        return true;
    if (same_file(&status, &output->status))
        return error_set(output->error, "--%s would overwrite the input, %s", output->option->name,
                         output->path);
    /* `import . -o job.trace` may be run again: no command that writes a trace reads a folder's. */
    bool renews_a_trace = strcmp(output->option->value, "TRACE") == 0 &&
                          strncmp(output->start.text, TRACE_START, strlen(TRACE_START)) == 0;
    if (with_folders && S_ISDIR(status.st_mode) && !renews_a_trace &&
        folder_holds(input, &output->status))
        return error_set(output->error, "--%s would overwrite %s, which is in the input folder %s",
                         output->option->name, output->path, input);
    return true;
}

static bool spares_arguments(const struct replacement *output, enum cli_arguments kind,
                             char **arguments)
{
    for (; kind != CLI_ARE_WORDS && *arguments; arguments++) {
        char recording[PATH_MAX];
        snprintf(recording, sizeof recording, "%s" PARTS_SUFFIX, *arguments);
        if (!spares(output, *arguments, kind == CLI_ARE_PATHS) || !spares(output, recording, true))
            return false;
    }
    return true;
}

static bool names_a_file(const struct cli_option *option)
{
    static const char *const words[] = {"FILE", "PATH", "TRACE", "FOLDER", ".so"};
    for (size_t i = 0; option->value && i < COUNT_OF(words); i++)
        if (strstr(option->value, words[i]))
            return true;
    return false;
}

static bool spares_options(const struct replacement *output, const struct cli_option **all)
{
    for (; *all; all++) {
        const struct cli_option *option = *all;
        const char *allowed = output->option->may_replace;
        if (!names_a_file(option) || (allowed && strcmp(allowed, option->name) == 0))
            continue;
        if (option->text && *option->text && !spares(output, *option->text, true))
            return false;
        for (size_t i = 0; option->list && i < option->list->count; i++)
            if (!spares(output, option->list->items[i], true))
                return false;
    }
    return true;
}

/* Whether some pattern with one `*` names exactly `first` and the `count` words. */
static bool one_pattern_gives(const char *first, char **words, size_t count)
{
    size_t length = strlen(first), start = length, end = length;
    for (size_t i = 0; i < count; i++) {
        size_t other = strlen(words[i]), same = 0;
        while (same < start && first[same] == words[i][same])
            same++;
        start = same;
        for (same = 0; same < end && same < other;) {
            if (first[length - 1 - same] != words[i][other - 1 - same])
                break;
            same++;
        }
        end = same;
    }
    end = start + end > length ? length - start : end;
    char pattern[PATH_MAX + 1];
    snprintf(pattern, sizeof pattern, "%.*s*%s", (int)start, first, first + length - end);
    glob_t matches;
    bool exact = glob(pattern, 0, NULL, &matches) == 0 && matches.gl_pathc == count + 1;
    bool has_first = false;
    for (size_t i = 0; exact && i < matches.gl_pathc; i++)
        has_first |= strcmp(matches.gl_pathv[i], first) == 0;
    globfree(&matches);
    return has_first;
}

static bool differ_only_in_digits(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "0123456789");
        b += strspn(b, "0123456789");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

static bool looks_like_an_earlier_output(const struct replacement *output, const char *input)
{
    const char *text = output->start.text;
    bool like_ours = *text == '{' || *text == '<' || (*text == '#' && strcasestr(text, "railyard"));
    return like_ours && strncmp(text, start_of(input).text, 6) != 0;
}

/* Where -o is followed by a pattern and no name, the shell makes the first input the output. */
static bool was_meant(const struct replacement *output, const struct cli_call *call)
{
    char **after = call->arguments + options_arguments_before(output->option);
    const char *slash = strrchr(output->path, '/');
    size_t folder = slash ? (size_t)(slash - output->path) + 1 : 0, siblings = 0;
    while (after[siblings] && strncmp(after[siblings], output->path, folder) == 0 &&
           !strchr(after[siblings] + folder, '/'))
        siblings++;
    if (siblings == 0 || looks_like_an_earlier_output(output, *after) ||
        !(one_pattern_gives(output->path, after, siblings) ||
          differ_only_in_digits(output->path, *after)))
        return true;
    return error_set(output->error,
                     "--%s would overwrite %s, which looks like the first file of a pattern; name "
                     "an output, or if you mean that one, put --%s last",
                     output->option->name, output->path, output->option->name);
}

static bool destroys_nothing(const struct cli_command *command, const struct cli_call *call,
                             const struct cli_option **all, const struct cli_option *option,
                             struct error *error)
{
    struct replacement output = {option, *option->output, .error = error};
    if (strcmp(output.path, "-") == 0 || stat(output.path, &output.status) != 0 ||
        !S_ISREG(output.status.st_mode))
        return true;
    output.start = start_of(output.path);
    if (!spares_arguments(&output, command->arguments_are, call->arguments) ||
        !spares_options(&output, all))
        return false;
    /* A default plugin, or a program found on the PATH, is an input that no word names. */
    if (strncmp(output.start.text, ELFMAG, SELFMAG) == 0)
        return error_set(error, "--%s would overwrite %s, which is a program or a library",
                         option->name, output.path);
    return output.status.st_size == 0 || command->arguments_are != CLI_ARE_PATHS ||
           was_meant(&output, call);
}

/* The same for two names of one file, whether or not it exists yet. Empty for a device. */
static void canonical_name(const char *path, char name[2 * PATH_MAX])
{
    struct stat status;
    char folder[PATH_MAX], real[PATH_MAX];
    const char *slash = strrchr(path, '/');
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash - path) + 1 : 0, path);
    *name = '\0';
    if (strcmp(path, "-") == 0)
        snprintf(name, 2 * PATH_MAX, "-");
    else if (stat(path, &status) != 0 && realpath(folder, real))
        snprintf(name, 2 * PATH_MAX, "%s/%s", real, slash ? slash + 1 : path);
    else if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && realpath(path, real))
        snprintf(name, 2 * PATH_MAX, "%s", real);
}

static bool is_alone(const struct cli_option **all, const struct cli_option *option,
                     struct error *error)
{
    char name[2 * PATH_MAX], other[2 * PATH_MAX];
    canonical_name(*option->output, name);
    for (; *name && *all != option; all++) {
        if (!(*all)->output || !*(*all)->output)
            continue;
        canonical_name(*(*all)->output, other);
        if (strcmp(name, other) == 0)
            return error_set(error, "--%s and --%s would both write %s", (*all)->name, option->name,
                             strcmp(name, "-") == 0 ? "standard output" : *option->output);
    }
    return true;
}

bool outputs_check(const struct cli_command *command, const struct cli_call *call, bool writes_them,
                   struct error *error)
{
    const struct cli_option *all[MAX_OPTIONS + 1];
    options_of(command, all);
    for (const struct cli_option **option = all; *option; option++)
        if ((*option)->output && *(*option)->output &&
            !(destroys_nothing(command, call, all, *option, error) &&
              is_alone(all, *option, error) &&
              (!writes_them || output_check(*(*option)->output, error))))
            return false;
    return true;
}
