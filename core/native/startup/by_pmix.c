#include "core/native/startup/by_pmix.h"

#include "core/base/clock.h"
#include "core/base/signals.h"
#include "core/native/base/report.h"

#include <pmix.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#define POLL_PERIOD (200 * MICROSECOND)
#define RESOLVE(library, function) (client.function = dlsym(library, "PMIx_" #function))

static struct {
    __typeof__(PMIx_Init) *Init;
    __typeof__(PMIx_Finalize) *Finalize;
    __typeof__(PMIx_Put) *Put;
    __typeof__(PMIx_Commit) *Commit;
    __typeof__(PMIx_Fence_nb) *Fence_nb;
    __typeof__(PMIx_Get) *Get;
    __typeof__(PMIx_Error_string) *Error_string;
    struct cause failure;
    pid_t process;
    pmix_proc_t self;
    int32_t ranks;
    unsigned rounds;
    _Atomic unsigned fences_ended;
    pmix_status_t fence_status;
} client;

static pmix_value_t *get(pmix_rank_t rank, const char *key, pmix_data_type_t type,
                         bool only_if_here)
{
    const pmix_info_t at_once = {.key = PMIX_IMMEDIATE, .value = {PMIX_BOOL, .data.flag = true}};
    pmix_proc_t owner = client.self;
    pmix_value_t *value = NULL;
    owner.rank = rank;
    if (client.Get(&owner, key, only_if_here ? &at_once : NULL, only_if_here, &value) ==
            PMIX_SUCCESS &&
        value->type == type)
        return value;
    free(value);
    return NULL;
}

static void finish(void)
{
    if (client.process == getpid())
        client.Finalize(NULL, 0);
}

static void start(void)
{
    void *library = dlopen_keeping_signals("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    if (!library || !RESOLVE(library, Init) || !RESOLVE(library, Finalize) ||
        !RESOLVE(library, Put) || !RESOLVE(library, Commit) || !RESOLVE(library, Fence_nb) ||
        !RESOLVE(library, Get) || !RESOLVE(library, Error_string)) {
        cause_write(&client.failure, "%s", dlerror());
        return;
    }
    pmix_status_t status = client.Init(&client.self, NULL, 0);
    if (status != PMIX_SUCCESS) {
        cause_write(&client.failure, "PMIx_Init: %s", client.Error_string(status));
        return;
    }
    client.process = getpid();
    atexit(finish);
    pmix_value_t *size = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32, false);
    if (size)
        client.ranks = (int32_t)size->data.uint32;
    else
        cause_write(&client.failure, "it does not know the size of the job");
    free(size);
}

ry_result by_pmix_start(int32_t *rank, int32_t *ranks)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
    if (*client.failure.text)
        return report(RY_SYSTEM_ERROR, "the launcher's PMIx cannot be used: %s",
                      client.failure.text);
    *rank = (int32_t)client.self.rank;
    *ranks = client.ranks;
    return RY_OK;
}

static void fence_ended(pmix_status_t status, void *argument)
{
    (void)argument;
    client.fence_status = status;
    client.fences_ended++;
}

static ry_result fence(int64_t timeout_ns)
{
    static const pmix_info_t collect = {.key = PMIX_COLLECT_DATA,
                                        .value = {PMIX_BOOL, .data.flag = true}};
    uint64_t deadline = timeout_ns < 0 ? UINT64_MAX : clock_now() + timeout_ns;
    pmix_status_t status = client.Fence_nb(NULL, 0, &collect, 1, fence_ended, NULL);
    if (status != PMIX_SUCCESS)
        fence_ended(status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status, NULL);
    while (client.fences_ended != client.rounds) {
        if (clock_now() >= deadline)
            return RY_TIMED_OUT;
        clock_sleep(POLL_PERIOD);
    }
    return client.fence_status == PMIX_SUCCESS ? RY_OK : RY_SYSTEM_ERROR;
}

ry_result by_pmix_gather(void *argument, const void *mine, void *all, size_t length,
                         int64_t timeout_ns)
{
    (void)argument;
    pmix_key_t key = "";
    snprintf(key, sizeof key, "railyard.native.%u", client.rounds);
    pmix_value_t part = {.type = PMIX_BYTE_OBJECT, .data.bo = {(char *)mine, length}};
    if (client.Put(PMIX_GLOBAL, key, &part) != PMIX_SUCCESS || client.Commit() != PMIX_SUCCESS)
        return RY_SYSTEM_ERROR;
    client.rounds++;
    ry_result result = fence(timeout_ns), fenced = result;
    for (int32_t rank = 0; rank < client.ranks; rank++) {
        pmix_value_t *value = get(rank, key, PMIX_BYTE_OBJECT, fenced != RY_OK);
        if (value && value->data.bo.size == length)
            memcpy((char *)all + rank * length, value->data.bo.bytes, length);
        else if (!result)
            result = RY_SYSTEM_ERROR;
        if (value)
            free(value->data.bo.bytes);
        free(value);
    }
    return result;
}
