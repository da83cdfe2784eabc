/* The variables that a job on this host would see. */
#include "doctor/visit.h"

#include "common/spelling.h"
#include "common/units.h"
#include "core/base/settings.h"
#include "harness/versions.h"

#include <pwd.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PREFIX "RAILYARD_"
/* From this release NCCL finds its file by HOME, not by the account, and takes Windows endings. */
#define NEW_READER RELEASE(30, 3)
#define READS_CONF_FILE RELEASE(23, 4)

enum {
    MAX_NAME = 128
};

/* Read by the tools, and not by the transport. */
static const char *const tool_variables[] = {
    "RAILYARD_NATIVE_HEADERS", "RAILYARD_NATIVE_LIBRARY", "RAILYARD_RANK",
    "RAILYARD_RANKS",          "RAILYARD_RECORD_FOLDER",  "RAILYARD_RECORD_LIMIT",
    "RAILYARD_RECORD_PLUGIN",  "RAILYARD_RENDEZVOUS",     "RAILYARD_RESTARTED",
};

/* NCCL takes a line letter for letter, unlike a shell. */
static const char *how_nccl_misreads(const char *name, const char *value)
{
    if (name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_")])
        return "all that stands before the = becomes the name";
    if (strchr(value, '\r'))
        return "the carriage return of a Windows line ending becomes part of the value";
    if (*value && (strchr(" \t\"'", *value) || strchr(" \t", value[strlen(value) - 1]) ||
                   strstr(value, " #")))
        return "quotes, spaces and comments become part of the value";
    return NULL;
}

/* NCCL copies these files into the environment, where a plugin sees them too. */
static void read_nccl_file(struct visit *visit, const char *path)
{
    FILE *file = fopen(path, "re");
    char line[1024];
    for (int number = 1; file && fgets(line, sizeof line, file); number++) {
        char *value = strchr(line, '=');
        if (line[strspn(line, " \t")] == '#' || !value)
            continue;
        *value++ = '\0';
        value[strcspn(value, visit->nccl_release >= NEW_READER ? "\r\n" : "\n")] = '\0';
        setenv(line, value, false);
        if (how_nccl_misreads(line, value))
            state(visit, FINDING_FAILURE, "settings",
                  "write plain NAME=value lines, with Unix endings",
                  "NCCL misreads line %d of %s: %s", number, path, how_nccl_misreads(line, value));
    }
    if (file)
        fclose(file);
}

static void read_own_file(struct visit *visit)
{
    const struct passwd *account = getpwuid(getuid());
    char by_account[PATH_MAX] = "", by_variable[PATH_MAX] = "";
    if (account)
        snprintf(by_account, sizeof by_account, "%s/.nccl.conf", account->pw_dir);
    if (getenv("HOME"))
        snprintf(by_variable, sizeof by_variable, "%s/.nccl.conf", getenv("HOME"));
    bool is_new = visit->nccl_release >= NEW_READER;
    const char *used = is_new ? by_variable : by_account,
               *other = is_new ? by_account : by_variable;
    read_nccl_file(visit, used);

    struct stat first, second;
    if (stat(other, &second) == 0 &&
        (stat(used, &first) != 0 || first.st_dev != second.st_dev || first.st_ino != second.st_ino))
        state(
            visit, FINDING_WARNING, "settings", "name the file in NCCL_CONF_FILE",
            "%s is not read: NCCL looks under HOME from 2.30, and under the account's home before",
            other);
}

static void read_nccl_files(struct visit *visit)
{
    const char *named = getenv("NCCL_CONF_FILE");
    if (named && *named && (!visit->nccl_release || visit->nccl_release >= READS_CONF_FILE))
        read_nccl_file(visit, named);
    else
        read_own_file(visit);
    read_nccl_file(visit, "/etc/nccl.conf");
}

/* The nearest real name; or NULL. The prefix is left out, or every name would seem near. */
static const char *nearest_name(const char *rest)
{
    struct spelling spelling = {.typed = rest};
    for (const struct setting *setting = settings_table; setting->name; setting++)
        spelling_offer(&spelling, setting->name + strlen(PREFIX));
    for (size_t i = 0; i < COUNT_OF(tool_variables); i++)
        spelling_offer(&spelling, tool_variables[i] + strlen(PREFIX));
    return spelling.best ? spelling.best - strlen(PREFIX) : NULL;
}

static void check_name(struct visit *visit, const char *name)
{
    char prefix[MAX_NAME];
    size_t length = strcspn(name, "_");
    snprintf(prefix, sizeof prefix, "%.*s", (int)length, name);
    struct spelling ours = {.typed = prefix};
    spelling_offer(&ours, "RAILYARD");
    if (!ours.best || ours.distance > 2 || !name[length])
        return;
    const char *nearest = nearest_name(name + length + 1);
    if (nearest ? strcmp(nearest, name) == 0 : ours.distance > 0)
        return;
    struct error fix = {"unset it; docs/settings.md lists the settings"};
    if (nearest)
        error_set(&fix, "did you mean %s?", nearest);
    state(visit, FINDING_FAILURE, "settings", fix.text, "%s is no setting, and has no effect",
          name);
}

static void list_settings(struct visit *visit)
{
    struct error list = {""};
    for (const struct setting *setting = settings_table; setting->name; setting++)
        if (getenv(setting->name))
            error_set(&list, "%s %s=%s", list.text, setting->name, getenv(setting->name));
    state_fact(visit, "settings", "%s", *list.text ? list.text + 1 : "the defaults");
}

void examine_settings(struct visit *visit)
{
    read_nccl_files(visit);
    list_settings(visit);
    for (char **variable = environ; *variable; variable++) {
        char name[MAX_NAME];
        snprintf(name, sizeof name, "%.*s", (int)strcspn(*variable, "="), *variable);
        check_name(visit, name);
    }
    struct settings settings;
    struct cause cause;
    if (settings_read(&settings, &cause) != 0)
        state(visit, FINDING_FAILURE, "settings", "correct it, or unset it", "%s", cause.text);
}
