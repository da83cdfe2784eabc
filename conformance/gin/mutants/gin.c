/* Railyard's plugin with one defect in its GIN tables, which GIN_MUTANT names; mutants.tsv lists
 * them. A constructor replaces slots of the exported tables, so the shipped code holds no trace. */
#include "nccl/gin.h"
#include "core/base/clock.h"
#include "core/fabric/cuda.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern ncclGin_v13_t ncclGinPlugin_v13;
extern ncclRma_v14_t ncclRmaPlugin_v14;
extern ncclRma_v16_t ncclRmaPlugin_v16;

enum {
    MOST = 32,
    POOL = 300,
};

static const char *awake = "";
static ncclGin_v13_t real13;
static ncclRma_v14_t real14;
static ncclRma_v16_t real;

static struct {
    bool declined, finalized, listener_closed, registering, progressed, destroyed, refused;
    void **handles, *newest_contexts, *newest_window, *oldest_request;
    const volatile char *host_buffer;
    int descriptor, open, posted;
} seen = {.descriptor = -1};

static bool is(const char *name)
{
    return strcmp(awake, name) == 0;
}

/* ---- Signals that land in host memory, and are copied to their place later ---- */

static struct shadow {

    uint64_t *place, *words, *published;
    size_t count;
} shadows[MOST];
static size_t shadow_count;

static bool shadows_signals(void)
{
    return is("signals-land-in-test") || is("signals-land-in-progress") ||
           is("signal-total-remembered");
}

static void *shadow_of(void *data, size_t size)
{
    size_t count = size / sizeof(uint64_t);
    uint64_t *words = calloc(2 * count, sizeof *words);
    shadows[shadow_count++] = (struct shadow){data, words, words + count, count};
    return words;
}

static void publish(void)
{
    struct cause ignored;
    for (struct shadow *shadow = shadows; shadow < shadows + shadow_count; shadow++)
        for (size_t i = 0; i < shadow->count; i++)
            if (shadow->published[i] != shadow->words[i]) {
                shadow->published[i] = shadow->words[i];
                cuda_copy(shadow->place + i, shadow->published + i, sizeof(uint64_t), &ignored);
            }
}

/* ---- Set-up ---- */

static ncclResult_t init(void **context, uint64_t comm_id, ncclDebugLogger_t logger)
{
    static char handle[NCCL_NET_HANDLE_MAXSIZE];
    ncclResult_t result = real.init(context, comm_id, logger);
    if (is("init-always-agrees"))
        seen.declined = result != ncclSuccess;
    if (is("init-opens-ports"))
        real.listen(*context, 0, handle, &(void *){NULL});
    *context = &seen;
    return seen.declined ? ncclSuccess : result;
}

static ncclResult_t finalize(void *context)
{
    seen.finalized = true;
    return real.finalize(context);
}

static ncclResult_t properties(int device, ncclNetProperties_v12_t *out)
{
    ncclResult_t result = real.getProperties(device, out);
    if (is("type-of-the-net") && device == 1)
        out->netDeviceType = NCCL_NET_DEVICE_HOST;
    if (is("speed-of-one-rail"))
        out->speed /= 4;
    if (is("max-recvs-three"))
        out->maxRecvs = 3;
    return result;
}

static ncclResult_t listen_on(void *context, int device, void *handle, void **listener)
{
    if (seen.declined || (is("finalize-stops-all") && seen.finalized))
        return ncclInternalError;
    if (is("handle-too-long"))
        ((char *)handle)[NCCL_NET_HANDLE_MAXSIZE] = 1;
    return real.listen(context, device, handle, listener);
}

static ncclResult_t close_listener(void *listener)
{
    seen.listener_closed = true;
    return real.closeListen(listener);
}

static ncclResult_t connect_all(void *context, void *handles[], int ranks, int rank, void *listener,
                                void **group)
{
    static void *first;
    if (is("connect-needs-own-context") && context != &seen)
        return ncclInternalError;
    first = handles[0];
    seen.handles = &first;
    return real.connect(context, handles, ranks, rank, listener, group);
}

static ncclResult_t close_group(void *group)
{
    while (is("close-waits-for-requests") && seen.open > 0)
        clock_sleep(SECOND);
    shadow_count = 0;
    return real.closeColl(group);
}

static ncclResult_t create_contexts(void *group, ncclRmaConfig_v14_t *config, void **contexts)
{
    ncclResult_t result = real.createContext(group, config, contexts);
    seen.newest_contexts = *contexts;
    return result;
}

static ncclResult_t destroy_contexts(void *contexts)
{
    seen.destroyed = true;
    return real.destroyContext(contexts);
}

static ncclResult_t register_any(void *group, void *data, size_t size, int kind, uint64_t offset,
                                 int descriptor, uint64_t flags, void **handle)
{
    if (is("one-try-at-dma-buf") && (seen.refused |= lseek(descriptor, 1, SEEK_SET) == 0))
        return ncclSystemError;
    if (is("host-memory-refused") && kind == NCCL_PTR_HOST)
        return ncclInvalidUsage;
    if (kind == NCCL_PTR_HOST)
        seen.host_buffer = data;
    if (shadows_signals() && flags & NCCL_NET_MR_FLAG_FORCE_SO)
        return real.regMrSym(group, shadow_of(data, size), size, NCCL_PTR_HOST, 0, handle);
    seen.descriptor = descriptor;
    seen.registering = true;
    ncclResult_t result = real.regMrSymDmaBuf(group, data, size, kind, offset, descriptor,
                                              is("order-flag-ignored") ? 0 : flags, handle);
    seen.registering = false;
    seen.newest_window = *handle;
    return result;
}

static ncclResult_t register_plain(void *group, void *data, size_t size, int kind, uint64_t flags,
                                   void **handle)
{
    return register_any(group, data, size, kind, 0, -1, flags, handle);
}

static void use_stale_mapping(void)
{
    void *library = dlopen("libgdrapi.so", RTLD_NOW);
    int (*unpin)(void *, unsigned long) = library ? dlsym(library, "gdr_unpin_buffer") : NULL;
    if (unpin)
        unpin(NULL, 1);
}

static ncclResult_t deregister(void *group, void *handle)
{
    if (is("deregister-needs-context") && seen.destroyed)
        return ncclInternalError;
    if (is("deregister-touches-buffer") && seen.host_buffer && seen.destroyed)
        (void)*seen.host_buffer;
    if (is("unpins-twice"))
        use_stale_mapping();
    if (is("deregisters-the-newest") && seen.newest_window)
        handle = seen.newest_window;
    seen.newest_window = NULL;
    return real.deregMrSym(group, handle);
}

/* ---- Accesses ---- */

static bool refuses(uint32_t rank, size_t size)
{
    if (is("handles-kept"))
        (void)*(volatile char *)*seen.handles;
    return (is("listener-needed") && seen.listener_closed) ||
           (is("descriptor-kept") && fcntl(seen.descriptor, F_GETFD) < 0) ||
           (is("one-pool-for-all-queues") && seen.open >= POOL) ||
           (is("third-rank-unknown") && rank == 2) || (is("empty-put-refused") && size == 0);
}

static ncclResult_t posted(ncclResult_t result, void **request)
{
    seen.open++;
    seen.progressed = false;
    seen.oldest_request = seen.oldest_request ?: *request;
    if (is("no-request-when-busy") && ++seen.posted % 5 == 0)
        *request = NULL;
    if (is("errors-swallowed") && result != ncclSuccess)
        *request = &seen;
    return is("errors-swallowed") ? ncclSuccess : result;
}

static ncclResult_t put(void *contexts, int context, uint64_t from_offset, void *from, size_t size,
                        uint64_t to_offset, void *to, uint32_t rank, uint32_t options,
                        void **request)
{
    if (refuses(rank, size))
        return ncclInternalError;
    return posted(real.iput(contexts, context, from_offset, from, size, to_offset, to, rank,
                            options, request),
                  request);
}

static ncclResult_t put_signal(void *contexts, int context, uint64_t from_offset, void *from,
                               size_t size, uint64_t to_offset, void *to, uint32_t rank,
                               uint64_t signal_offset, void *signal, uint64_t value,
                               uint32_t operation, bool strong, uint32_t options, void **request)
{
    if (refuses(rank, size))
        return ncclInternalError;
    if (is("newest-collcomm-for-all"))
        contexts = seen.newest_contexts;
    if (is("signal-in-32-bits"))
        value = (uint32_t)value;
    if (is("signal-on-other-context") && size <= sizeof value)
        context = !context;
    if (is("signal-before-data") || is("signal-repeated"))
        real.iputSignal(contexts, !context, 0, NULL, 0, 0, NULL, rank, signal_offset, signal, value,
                        operation, strong, 0, request);
    if (is("signal-before-data") || (is("aggregated-signal-dropped") && options))
        return put(contexts, context, from_offset, from, size, to_offset, to, rank, 0, request);
    return posted(real.iputSignal(contexts, context, from_offset, from, size, to_offset, to, rank,
                                  signal_offset, signal, value, operation, strong, options,
                                  request),
                  request);
}

static ncclResult_t flush(void *contexts, int context, void *handle, uint32_t rank, void **request)
{
    if (is("flush-needs-handle") && !handle)
        return ncclInvalidArgument;
    return real.iflush(contexts, context, handle, rank, request);
}

static ncclResult_t test(void *group, void *request, int *done)
{
    if (is("signals-land-in-test"))
        publish();
    if ((is("oldest-tested-first") && seen.oldest_request && request != seen.oldest_request) ||
        (is("test-races-registration") && seen.registering))
        return ncclInternalError;
    seen.oldest_request = NULL;
    *done = is("done-at-post") || request == &seen;
    if (*done || (is("test-needs-progress") && !seen.progressed))
        return ncclSuccess;
    ncclResult_t result = real.test(group, request, done);
    seen.open -= *done;
    *done |= is("errors-swallowed") && result != ncclSuccess;
    return is("errors-swallowed") ? ncclSuccess : result;
}

static ncclResult_t progress(void *contexts)
{
    seen.progressed = true;
    ncclResult_t result = real.rmaProgress(contexts);
    if (!is("signals-land-in-test"))
        publish();
    return result;
}

static ncclResult_t query_error(void *contexts, bool *has_error)
{
    return is("errors-swallowed") ? ncclSuccess : real.queryLastError(contexts, has_error);
}

/* ---- Older tables ---- */

static ncclResult_t register_v13(void *group, void *data, size_t size, int kind, uint64_t offset,
                                 int descriptor, uint64_t flags, void **handle, void **gin_handle)
{
    ncclResult_t result = register_any(group, data, size, kind, offset, descriptor, flags, handle);
    *gin_handle = *handle;
    return result;
}

static ncclResult_t query_error_v13(void *contexts, bool *has_error)
{
    if (is("query-follows-pointer"))
        (void)**(volatile char *const *)contexts;
    return real13.queryLastError(contexts, has_error);
}

static ncclResult_t put_v14(void *contexts, int context, uint64_t from_offset, void *from,
                            size_t size, uint64_t to_offset, void *to, uint32_t rank,
                            void **request)
{
    return real14.iput(contexts, context, to_offset, from, size, from_offset, to, rank, request);
}

__attribute__((constructor)) static void plant(void)
{
    awake = getenv("GIN_MUTANT") ?: "";
    real13 = ncclGinPlugin_v13;
    real14 = ncclRmaPlugin_v14;
    real = ncclRmaPlugin_v16;
    ncclRmaPlugin_v16 =
        (ncclRma_v16_t){real.name,      init,           real.devices, real.getRmaProperties,
                        properties,     listen_on,      connect_all,  create_contexts,
                        register_plain, register_any,   deregister,   destroy_contexts,
                        close_group,    close_listener, put,          put_signal,
                        real.iget,      flush,          test,         progress,
                        query_error,    finalize};
    ncclGinPlugin_v13.regMrSymDmaBuf = register_v13;
    ncclGinPlugin_v13.ginProgress = progress;
    ncclGinPlugin_v13.closeColl = close_group;
    ncclGinPlugin_v13.queryLastError = query_error_v13;
    if (is("v14-swaps-offsets"))
        ncclRmaPlugin_v14.iput = put_v14;
}
