/* The files that every task of a cluster reads for itself, and that must be the same on all. */
#include "common/random.h"
#include "harness/runtime/cluster.h"
#include "harness/runtime/tasks.h"
#include "harness/world.h"

#include <string.h>
#include <sys/stat.h>

static struct cluster_inputs noted;

static uint64_t hash_file(const char *path)
{
    struct stat status;
    FILE *file = stat(path, &status) == 0 && S_ISREG(status.st_mode) ? fopen(path, "re") : NULL;
    if (!file)
        return 0;
    uint64_t hash = status.st_size, words[1024] = {0};
    while (fread(words, 1, sizeof words, file) > 0)
        for (size_t i = 0; i < sizeof words / sizeof *words; i++)
            hash = random_scramble(hash + words[i]);
    fclose(file);
    return hash;
}

void world_note_input(const char *path)
{
    if (tasks_own_number() < 0 || noted.count == CLUSTER_MOST_INPUTS)
        return;
    snprintf(noted.paths[noted.count], sizeof *noted.paths, "%s", path);
    noted.hashes[noted.count++] = hash_file(path);
}

const struct cluster_inputs *cluster_inputs(void)
{
    return &noted;
}

static int sharers(const struct cluster *cluster, const uint64_t (*hashes)[CLUSTER_MOST_INPUTS],
                   int task, int input)
{
    int count = 0;
    for (int other = 0; other < cluster->size; other++)
        count += hashes[other][input] == hashes[task][input];
    return count;
}

static bool input_agrees(const struct cluster *cluster,
                         const uint64_t (*hashes)[CLUSTER_MOST_INPUTS], int input,
                         struct error *error)
{
    int usual = 0, most = sharers(cluster, hashes, 0, input);
    if (most == cluster->size)
        return true;
    for (int task = 1; task < cluster->size; task++)
        if (sharers(cluster, hashes, task, input) > most)
            most = sharers(cluster, hashes, usual = task, input);
    error_set(error, "%s differs on", noted.paths[input]);
    for (int task = 0, last = -1, named = 0; task < cluster->size && named <= 8; task++) {
        if (hashes[task][input] == hashes[usual][input] || cluster->nodes[task] == last)
            continue;
        last = cluster->nodes[task];
        if (named++ == 8)
            error_set(error, "%s and more", error->text);
        else
            error_set(error, "%s%s %s (task %d)", error->text, named > 1 ? "," : "",
                      cluster_host(cluster, task), task);
    }
    return error_set(error, "%s from the copy of %d of the %d tasks; give every host the same file",
                     error->text, most, cluster->size);
}

bool cluster_inputs_agree(const struct cluster *cluster,
                          const uint64_t (*hashes)[CLUSTER_MOST_INPUTS], struct error *error)
{
    for (int input = 0; input < noted.count; input++)
        if (!input_agrees(cluster, hashes, input, error))
            return false;
    return true;
}
