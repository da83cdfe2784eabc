/* The wrapper plugin: a copy of each table of the real plugin, with the calls that we record
 * replaced. Its exports are indirect functions, so dlsym finds only what the real plugin has. */
#include "nccl/net.h"
#include "traces/record/net_calls.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *plugin;

/* As NCCL does: the first of a list that opens, each a file or the X of libnccl-net-X.so. */
__attribute__((constructor)) static void open_real_plugin(void)
{
    const char *list = getenv(RECORD_PLUGIN_VARIABLE);
    if (!list || !*list) {
        plugin = dlopen("libnccl-net.so", RTLD_NOW);
        return;
    }
    char name[PATH_MAX], why[512] = "";
    for (const char *at = list; *at && !plugin && strcasecmp(list, "none") != 0;) {
        int length = strcspn(at, ",");
        snprintf(name, sizeof name, "%.*s", length, at);
        if (length && !(plugin = dlopen(name, RTLD_NOW))) {
            snprintf(why, sizeof why, "%s", dlerror());
            snprintf(name, sizeof name, "libnccl-net-%.*s.so", length, at);
            plugin = dlopen(name, RTLD_NOW);
        }
        at += length + (at[length] == ',');
    }
    if (!plugin && *why)
        fprintf(stderr, "railyard record: cannot load the plugin %s: %s\n", list, why);
}

static void *real_symbol(const char *name)
{
    void *symbol = plugin ? dlsym(plugin, name) : NULL;
    dlerror();
    return symbol;
}

#define HANDLE_SIZE(v) ((v) < 5 ? NCCL_NET_HANDLE_MAXSIZE_V2 : NCCL_NET_HANDLE_MAXSIZE)
#define LIST(...) __VA_ARGS__

/* NOLINTBEGIN(bugprone-macro-parentheses) */

/* Each shape is named for the version that brought it, and made for version v. */
#define LISTEN(v, parameters, arguments)                                                           \
    static ncclResult_t listen_v##v(LIST parameters int device, void *handle, void **comm)         \
    {                                                                                              \
        return note_listen(real_v##v->listen(LIST arguments device, handle, comm), device, handle, \
                           HANDLE_SIZE(v), comm);                                                  \
    }
#define LISTEN_2(v) LISTEN(v, (), ())
#define LISTEN_11(v) LISTEN(v, (void *context, ), (context, ))

#define CONNECT(v, parameters, arguments)                                                          \
    static ncclResult_t connect_v##v parameters                                                    \
    {                                                                                              \
        uint64_t hash = before_connect(handle, HANDLE_SIZE(v));                                    \
        return note_connect(real_v##v->connect arguments, device, handle, hash, comm);             \
    }
#define CONNECT_2(v) CONNECT(v, (int device, void *handle, void **comm), (device, handle, comm))
#define CONNECT_7(v)                                                                               \
    CONNECT(v, (int device, void *handle, void **comm, ncclNetDeviceHandle_t **offload),           \
            (device, handle, comm, offload))
#define CONNECT_10(v)                                                                              \
    CONNECT(v,                                                                                     \
            (int device, ncclNetCommConfig_v10_t *config, void *handle, void **comm,               \
             ncclNetDeviceHandle_t **offload),                                                     \
            (device, config, handle, comm, offload))
#define CONNECT_11(v)                                                                              \
    CONNECT(                                                                                       \
        v,                                                                                         \
        (void *context, int device, void *handle, void **comm, ncclNetDeviceHandle_t **offload),   \
        (context, device, handle, comm, offload))

#define ACCEPT(v, parameters, arguments)                                                           \
    static ncclResult_t accept_v##v parameters                                                     \
    {                                                                                              \
        return note_accept(real_v##v->accept arguments, listener, comm);                           \
    }
#define ACCEPT_2(v) ACCEPT(v, (void *listener, void **comm), (listener, comm))
#define ACCEPT_7(v)                                                                                \
    ACCEPT(v, (void *listener, void **comm, ncclNetDeviceHandle_t **offload),                      \
           (listener, comm, offload))

#define POST(v, name, op, parameters, arguments, ...)                                              \
    static ncclResult_t name##_v##v(void *comm, LIST parameters)                                   \
    {                                                                                              \
        const struct posting posting = {journal_now(), op, comm, __VA_ARGS__};                     \
        return note_post(real_v##v->name(comm, LIST arguments), &posting);                         \
    }
#define POST_ONE(v, name, op)                                                                      \
    POST(v, name, op, (void *data, int size, void *memory, void **request),                        \
         (data, size, memory, request), 1, NULL, &size, NULL, request)
#define TRANSFERS_2(v) POST_ONE(v, isend, TRACE_SEND) POST_ONE(v, irecv, TRACE_RECV)
#define TRANSFERS(v, size_type, field, send_extra, recv_extra, extra)                              \
    POST(v, isend, TRACE_SEND,                                                                     \
         (void *data, size_type size, int tag, void *memory, LIST send_extra void **request),      \
         (data, size, tag, memory, LIST extra request), 1, .field = &size, .tags = &tag,           \
         .request = request)                                                                       \
    POST(v, irecv, TRACE_RECV,                                                                     \
         (int count, void **data, size_type *sizes, int *tags, void **memories,                    \
          LIST recv_extra void **request),                                                         \
         (count, data, sizes, tags, memories, LIST extra request), count, .field = sizes,          \
         .tags = tags, .request = request)
#define TRANSFERS_5(v) TRANSFERS(v, int, narrow_sizes, (), (), ())
#define TRANSFERS_9(v) TRANSFERS(v, size_t, sizes, (), (), ())
#define TRANSFERS_10(v) TRANSFERS(v, size_t, sizes, (void *step, ), (void **step, ), (step, ))

#define FLUSH_2(v)                                                                                 \
    POST(v, flush, TRACE_FLUSH, (void *data, int size, void *memory), (data, size, memory), 1,     \
         .narrow_sizes = &size)
#define FLUSH_4(v) POST_ONE(v, iflush, TRACE_FLUSH)
#define FLUSH_5(v)                                                                                 \
    POST(v, iflush, TRACE_FLUSH,                                                                   \
         (int count, void **data, int *sizes, void **memories, void **request),                    \
         (count, data, sizes, memories, request), count > 0, NULL, sizes, NULL, request)

/* A plugin may set its name, or more, in init; so the copy is made again after it. */
#define INIT(v, parameters, arguments)                                                             \
    static ncclResult_t init_v##v parameters                                                       \
    {                                                                                              \
        ncclResult_t result = real_v##v->init arguments;                                           \
        copy_table_v##v();                                                                         \
        return result;                                                                             \
    }
#define INIT_2(v) INIT(v, (ncclDebugLogger_t logger), (logger))
#define INIT_10(v)                                                                                 \
    INIT(v, (ncclDebugLogger_t logger, ncclProfilerCallback_t profiler), (logger, profiler))
#define INIT_11(v)                                                                                 \
    INIT(v,                                                                                        \
         (void **context, uint64_t id, ncclNetCommConfig_v11_t *config, ncclDebugLogger_t logger,  \
          ncclProfilerCallback_t profiler),                                                        \
         (context, id, config, logger, profiler))

#define EXPORT_IF_FOUND(name, found)                                                               \
    __attribute__((used)) static void (*find_##name(void))(void)                                   \
    {                                                                                              \
        return (void (*)(void))(found);                                                            \
    }                                                                                              \
    EXPORTED void name(void) __attribute__((ifunc("find_" #name)));

#define REPLACE(v, name) table.name = table.name ? name##_v##v : NULL

#define WRAP(v, init_shape, listen_shape, connect_shape, accept_shape, transfer_shape,             \
             flush_shape, flush_name)                                                              \
    static const ncclNet_v##v##_t *real_v##v;                                                      \
    static void *copy_table_v##v(void);                                                            \
    INIT_##init_shape(v) LISTEN_##listen_shape(v) CONNECT_##connect_shape(v)                       \
        ACCEPT_##accept_shape(v) TRANSFERS_##transfer_shape(v) FLUSH_##flush_shape(                \
            v) static ncclResult_t test_v##v(void *request, int *done, int *sizes)                 \
    {                                                                                              \
        return note_test(real_v##v->test(request, done, sizes), request, done, sizes);             \
    }                                                                                              \
    static void *copy_table_v##v(void)                                                             \
    {                                                                                              \
        static ncclNet_v##v##_t wrapped;                                                           \
        ncclNet_v##v##_t table = *real_v##v;                                                       \
        REPLACE(v, init);                                                                          \
        REPLACE(v, listen);                                                                        \
        REPLACE(v, connect);                                                                       \
        REPLACE(v, accept);                                                                        \
        REPLACE(v, isend);                                                                         \
        REPLACE(v, irecv);                                                                         \
        REPLACE(v, flush_name);                                                                    \
        REPLACE(v, test);                                                                          \
        if (memcmp(&wrapped, &table, sizeof table) != 0)                                           \
            wrapped = table;                                                                       \
        return &wrapped;                                                                           \
    }                                                                                              \
    EXPORT_IF_FOUND(ncclNetPlugin_v##v,                                                            \
                    (real_v##v = real_symbol("ncclNetPlugin_v" #v)) ? copy_table_v##v() : NULL)

/* NCCL looks in the net plugin's library for these too. They pass through as they are. */
#define PASS(kind, v)                                                                              \
    EXPORT_IF_FOUND(nccl##kind##Plugin_v##v, real_symbol("nccl" #kind "Plugin_v" #v))

/* NOLINTEND(bugprone-macro-parentheses) */

// clang-format off
/*       init listen connect accept transfers flush */
WRAP(2,  2,   2,     2,      2,     2,        2, flush)
WRAP(3,  2,   2,     2,      2,     2,        2, flush)
WRAP(4,  2,   2,     2,      2,     2,        4, iflush)
WRAP(5,  2,   2,     2,      2,     5,        5, iflush)
WRAP(6,  2,   2,     2,      2,     5,        5, iflush)
WRAP(7,  2,   2,     7,      7,     5,        5, iflush)
WRAP(8,  2,   2,     7,      7,     5,        5, iflush)
WRAP(9,  2,   2,     7,      7,     9,        5, iflush)
WRAP(10, 10,  2,     10,     7,     10,       5, iflush)
WRAP(11, 11,  11,    11,     7,     10,       5, iflush)
WRAP(12, 11,  11,    11,     7,     10,       5, iflush)

PASS(CollNet, 3) PASS(CollNet, 4) PASS(CollNet, 5) PASS(CollNet, 6) PASS(CollNet, 7)
PASS(CollNet, 8) PASS(CollNet, 9) PASS(CollNet, 10) PASS(CollNet, 11) PASS(CollNet, 12)
PASS(Tuner, 1) PASS(Tuner, 2) PASS(Tuner, 3) PASS(Tuner, 4) PASS(Tuner, 5) PASS(Tuner, 6)
PASS(Gin, 11) PASS(Gin, 12) PASS(Gin, 13) PASS(Gin, 14) PASS(Rma, 13) PASS(Rma, 14)
    // clang-format on
