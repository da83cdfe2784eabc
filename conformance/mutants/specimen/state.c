#include "conformance/mutants/specimen/specimen.h"

#include <pthread.h>
#include <rdma/fi_errno.h>
#include <string.h>

bool specimen_connects_lazily;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
ncclDebugLogger_t specimen_logger;
const char *mutant_chosen;

void specimen_lock(void)
{
    pthread_mutex_lock(&lock);
}

void specimen_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

ncclResult_t specimen_warn(const char *what, long error)
{
    if (specimen_logger)
        specimen_logger(NCCL_LOG_WARN, NCCL_ALL, __FILE__, __LINE__, "NET/Specimen %s failed: %s",
                        what, fi_strerror((int)-error));
    return ncclSystemError;
}

bool mutant_is(const char *name)
{
    return mutant_chosen && strcmp(mutant_chosen, name) == 0;
}
