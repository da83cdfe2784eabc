#include "core/native/startup/numbering.h"

#include "core/base/numbers.h"
#include "core/native/base/report.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ANCESTORS_MAX = 64
};

/* Where the process tree cannot tell which of two launchers is inside, the later in this list is.
 */
enum standing {
    SCHEDULER,
    LAUNCHER,
    INSIDE_LAUNCHERS,
    EXPLICIT,
};

static const struct launcher_variables {
    const char *rank, *ranks;
    enum standing standing;
} known[] = {
    {"RAILYARD_RANK", "RAILYARD_RANKS", EXPLICIT},
    {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", LAUNCHER},
    {"PMI_RANK", "PMI_SIZE", LAUNCHER},
    {"RANK", "WORLD_SIZE", LAUNCHER},
    {"SLURM_PROCID", "SLURM_NTASKS", SCHEDULER},
};

struct numbering {
    const struct launcher_variables *variables;
    int32_t rank, ranks;
    bool valid;
    int inherited; /* through so many ancestors */
};

static bool read_number(const char *name, int32_t *number)
{
    const char *text = getenv(name);
    char *end = NULL;
    long value = text ? strtol(text, &end, 10) : -1;
    *number = (int32_t)value;
    return value >= 0 && value <= INT32_MAX && end != text && !*end;
}

static FILE *open_about(pid_t process, const char *what)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", process, what);
    return fopen(path, "re");
}

static pid_t parent_of(pid_t process)
{
    char line[256];
    long parent = 0;
    FILE *file = open_about(process, "status");
    while (file && !parent && fgets(line, sizeof line, file))
        if (strncmp(line, "PPid:", strlen("PPid:")) == 0)
            parent = strtol(line + strlen("PPid:"), NULL, 10);
    if (file)
        fclose(file);
    return (pid_t)parent;
}

/* Whether that process started with our value of the variable. */
static bool started_with(pid_t process, const char *name)
{
    const char *ours = getenv(name);
    size_t length = strlen(name), capacity = 0;
    char *entry = NULL;
    bool same = !ours;
    FILE *file = open_about(process, "environ");
    while (file && !same && getdelim(&entry, &capacity, '\0', file) > 0)
        same = strncmp(entry, name, length) == 0 && entry[length] == '=' &&
               strcmp(entry + length + 1, ours) == 0;
    if (file)
        fclose(file);
    free(entry);
    return same;
}

static int count_inheritance(const struct launcher_variables *variables)
{
    int count = 0;
    for (pid_t process = getppid();
         count < ANCESTORS_MAX && started_with(process, variables->rank) &&
         started_with(process, variables->ranks);
         process = parent_of(process))
        count++;
    return count;
}

static enum standing standing_of(const struct numbering *numbering)
{
    bool torchrun = strcmp(numbering->variables->rank, "RANK") == 0 &&
                    (getenv("TORCHELASTIC_RUN_ID") || getenv("LOCAL_RANK"));
    return torchrun ? INSIDE_LAUNCHERS : numbering->variables->standing;
}

/* Positive if the first is further inside, and 0 if nothing tells. */
static int compare(const struct numbering *a, const struct numbering *b)
{
    return a->inherited != b->inherited ? b->inherited - a->inherited
                                        : (int)standing_of(a) - (int)standing_of(b);
}

static bool agree(const struct numbering *a, const struct numbering *b)
{
    return a->valid && b->valid && a->rank == b->rank && a->ranks == b->ranks;
}

static const char *value_of(const char *name)
{
    return getenv(name) ?: "";
}

ry_result numbering_read(int32_t *rank, int32_t *ranks)
{
    struct numbering found[COUNT_OF(known)];
    size_t count = 0;
    bool differ = false;
    for (const struct launcher_variables *each = known; each < known + COUNT_OF(known); each++) {
        if (!getenv(each->rank))
            continue;
        struct numbering *next = &found[count++];
        *next = (struct numbering){.variables = each};
        next->valid =
            read_number(each->rank, &next->rank) && read_number(each->ranks, &next->ranks);
        differ |= !agree(next, found);
    }
    *rank = 0;
    *ranks = 0;
    if (!count)
        return RY_OK;

    const struct numbering *inner = found;
    for (size_t i = 0; differ && i < count; i++) {
        found[i].inherited = count_inheritance(found[i].variables);
        if (compare(&found[i], inner) > 0)
            inner = &found[i];
    }
    const struct launcher_variables *ours = inner->variables;
    if (!inner->valid) {
        const char *name = read_number(ours->rank, rank) ? ours->ranks : ours->rank;
        return report(RY_INVALID, "%s is '%.40s', not a whole number", name, value_of(name));
    }
    for (const struct numbering *other = found; other < found + count; other++)
        if (other->valid && compare(inner, other) == 0 && !agree(inner, other))
            return report(RY_INVALID,
                          "%s and %s say rank %d of %d, but %s and %s say rank %d of %d; unset one "
                          "pair, or set RAILYARD_RANK and RAILYARD_RANKS",
                          ours->rank, ours->ranks, inner->rank, inner->ranks,
                          other->variables->rank, other->variables->ranks, other->rank,
                          other->ranks);
    if (!inner->ranks)
        return report(RY_INVALID, "%s is 0", ours->ranks);
    *rank = inner->rank;
    *ranks = inner->ranks;
    return RY_OK;
}
