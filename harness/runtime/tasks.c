#include "harness/runtime/tasks.h"

#include <dlfcn.h>
#include <pmix.h>
#include <stdlib.h>
#include <string.h>

#define RESOLVE(library, function) (pmix.function = dlsym(library, "PMIx_" #function))

static struct {
    __typeof__(PMIx_Init) *Init;
    __typeof__(PMIx_Finalize) *Finalize;
    __typeof__(PMIx_Put) *Put;
    __typeof__(PMIx_Commit) *Commit;
    __typeof__(PMIx_Fence) *Fence;
    __typeof__(PMIx_Get) *Get;
    __typeof__(PMIx_Error_string) *Error_string;
} pmix;

static pmix_proc_t self;

static int number_in(const char *variable)
{
    const char *text = getenv(variable);
    return text ? (int)strtol(text, NULL, 10) : -1;
}

int tasks_own_number(void)
{
    if (getenv("PMIX_NAMESPACE"))
        return number_in("PMIX_RANK");
    /* Several tasks without PMIx must be told so, and not each run alone. */
    if (number_in("SLURM_STEP_NUM_TASKS") > 1)
        return number_in("SLURM_PROCID");
    return number_in("PMI_SIZE") > 1 ? number_in("PMI_RANK") : -1;
}

static bool check(pmix_status_t status, const char *what, struct error *error)
{
    return status == PMIX_SUCCESS ||
           error_set(error, "PMIx cannot %s: %s", what, pmix.Error_string(status));
}

static pmix_value_t *get(pmix_rank_t task, const char *key, pmix_data_type_t type,
                         struct error *error)
{
    pmix_proc_t owner = self;
    pmix_value_t *value = NULL;
    owner.rank = task;
    pmix_status_t status = pmix.Get(&owner, key, NULL, 0, &value);
    if (status == PMIX_SUCCESS && value->type == type)
        return value;
    error_set(error, "PMIx has no usable %s: %s", key, pmix.Error_string(status));
    free(value);
    return NULL;
}

bool tasks_open(int *task, int *size, struct error *error)
{
    if (!getenv("PMIX_NAMESPACE"))
        return error_set(error, "a cluster run needs PMIx: start it with Open MPI's mpirun or "
                                "with srun --mpi=pmix");
    void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    if (!library || !RESOLVE(library, Init) || !RESOLVE(library, Finalize) ||
        !RESOLVE(library, Put) || !RESOLVE(library, Commit) || !RESOLVE(library, Fence) ||
        !RESOLVE(library, Get) || !RESOLVE(library, Error_string))
        return error_set(error, "a cluster run needs PMIx: %s", dlerror());
    if (!check(pmix.Init(&self, NULL, 0), "start", error))
        return false;
    *task = (int)self.rank;
    pmix_value_t *value = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32, error);
    if (!value) {
        tasks_close();
        return false;
    }
    *size = (int)value->data.uint32;
    free(value);
    return true;
}

bool tasks_exchange(const char *key, const void *data, size_t size, struct error *error)
{
    pmix_key_t whole_key = "";
    snprintf(whole_key, sizeof whole_key, "%s", key);
    pmix_value_t offer = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)data, size}};
    pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {PMIX_BOOL, .data.flag = true}};
    return (!data || check(pmix.Put(PMIX_GLOBAL, whole_key, &offer), "publish", error)) &&
           check(pmix.Commit(), "publish", error) &&
           check(pmix.Fence(NULL, 0, &collect, 1), "gather the tasks", error);
}

bool tasks_fetch(int task, const char *key, void *data, size_t size, struct error *error)
{
    pmix_value_t *value = get(task, key, PMIX_BYTE_OBJECT, error);
    if (!value)
        return false;
    bool fits = value->data.bo.size == size;
    if (fits)
        memcpy(data, value->data.bo.bytes, size);
    free(value->data.bo.bytes);
    free(value);
    return fits || error_set(error, "task %d runs another version of Railyard", task);
}

void tasks_close(void)
{
    pmix.Finalize(NULL, 0);
}
