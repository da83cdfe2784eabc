#include "core/native/startup/bootstrap.h"

#include "core/native/base/report.h"
#include "core/native/startup/by_pmix.h"
#include "core/native/startup/folder.h"
#include "core/native/startup/numbering.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define OTHER_WAYS "pass an all-gather, or set " FOLDER_VARIABLE " to a folder that they share"

/* Defined by a process that holds many ranks, where the environment cannot tell them apart. */
extern void railyard_launcher_v1(ry_context_options *options, wait_observer **observer)
    __attribute__((weak));

static ry_result gather_alone(void *argument, const void *mine, void *all, size_t length,
                              int64_t timeout_ns)
{
    (void)argument;
    (void)timeout_ns;
    memcpy(all, mine, length);
    return RY_OK;
}

/* The variables may be those of a launcher inside PMIx's, as under `mpirun torchrun`. */
static ry_result use_pmix(ry_context_options *options)
{
    int32_t rank, ranks;
    ry_result result = by_pmix_start(&rank, &ranks);
    if (result)
        return report(result, "%s; " OTHER_WAYS, report_last());
    if (options->ranks && (options->rank != rank || options->ranks != ranks))
        return report(RY_INVALID,
                      "the %d ranks have no way to meet, since to PMIx this is not rank %d but "
                      "rank %d of %d: " OTHER_WAYS,
                      options->ranks, options->rank, rank, ranks);
    options->rank = rank;
    options->ranks = ranks;
    options->allgather = by_pmix_gather;
    return RY_OK;
}

ry_result bootstrap_fill(ry_context_options *options, wait_observer **observer)
{
    if (options->ranks)
        return report(RY_INVALID, "ranks is %d, but allgather is NULL", options->ranks);
    if (railyard_launcher_v1)
        railyard_launcher_v1(options, observer);
    if (options->allgather)
        return RY_OK;
    ry_result result = numbering_read(&options->rank, &options->ranks);
    if (result)
        return result;
    const char *folder = getenv(FOLDER_VARIABLE);
    if (getenv("PMIX_NAMESPACE") && (!options->ranks || (options->ranks > 1 && !folder)))
        return use_pmix(options);
    if (options->ranks <= 1) {
        options->ranks = 1;
        options->allgather = gather_alone;
        return RY_OK;
    }
    if (!folder)
        return report(RY_INVALID,
                      "the %d ranks have no way to meet: use `railyard run` or a launcher with "
                      "PMIx, " OTHER_WAYS,
                      options->ranks);
    if (access(folder, W_OK | X_OK) != 0)
        return report(RY_INVALID, FOLDER_VARIABLE " is '%.300s': %m", folder);
    options->allgather = folder_gather;
    options->allgather_argument = options;
    return RY_OK;
}
