#include "harness/plugin.h"

#include "harness/builtin.h"
#include "harness/no_gpu.h"
#include "harness/runtime/child.h"
#include "harness/versions.h"

#include <stdlib.h>
#include <string.h>

enum {
    STALE_BYTE = 0xa5,
    GUARDED_CALLS = 8 /* at once */
};

enum guarded_argument {
    GUARD_data,
    GUARD_sizes,
    GUARD_tags,
    GUARD_mhandles,
    GUARD_phandles,
    GUARD_integer,
    GUARDED_ARRAYS
};

#define ARRAY_BYTES (PLUGIN_MAX_GROUP * sizeof(void *))

/* Room for one call's arrays, each in front of a guard page. */
struct guards {
    atomic_flag taken;
    char *arrays[GUARDED_ARRAYS];
    unsigned used; /* a bit for each */
};

struct plugin {
    struct rank *rank;
    const struct plugin_version *known;
    int version;
    const char *path; /* the caller's */
    void *library;
    const char *table;
    bool is_builtin, pass_nulls, guard_arguments;
    struct guards guards[GUARDED_CALLS];
    ncclNetCommConfig_v10_t *connect_config; /* v10 only */
    /* v2 only: the properties' strings, by device. */
    struct v2_device {
        char name[16];
        char *pci_path;
    } * v2_devices;
};

enum {
    MAX_V2_DEVICES = 256
};

/* Read at each call, since a plugin may fill its table in during init. */
static void *slot_of(const struct plugin *plugin, enum plugin_slot slot)
{
    size_t offset = plugin->known->offsets[slot];
    return offset ? *(void *const *)(plugin->table + offset) : NULL;
}

void plugin_enter(const struct plugin *plugin, const char *call)
{
    atomic_store_explicit(&plugin->rank->slot->call_age_ns, 0, memory_order_relaxed);
    atomic_store_explicit(&plugin->rank->slot->call, call, memory_order_relaxed);
}

ncclResult_t plugin_leave(const struct plugin *plugin, ncclResult_t result)
{
    plugin_enter(plugin, NULL);
    return result;
}

/* Calls a slot, with the signature of the given type, and lets the watchdog know meanwhile. */
#define CALL(slot, type, ...)                                                                      \
    (slot_of(plugin, SLOT_##slot)                                                                  \
         ? (plugin_enter(plugin, #slot),                                                           \
            plugin_leave(plugin, ((ncclNet##type##_t)slot_of(plugin, SLOT_##slot))(__VA_ARGS__)))  \
         : ncclInternalError)

static void *guarded_copy(const struct plugin *plugin, const void *data, size_t size)
{
    return memcpy(rank_alloc(plugin->rank, RANK_GUARDED, size), data, size);
}

/* NULL if arguments are to go as they are. */
static struct guards *guards_take(struct plugin *plugin)
{
    static const char *const names[] = {"data", "sizes", "tags", "mhandles", "phandles", "int *"};
    for (int i = 0; plugin->guard_arguments && i < GUARDED_CALLS; i++) {
        struct guards *guards = &plugin->guards[i];
        if (atomic_flag_test_and_set(&guards->taken))
            continue;
        for (int j = 0; j < GUARDED_ARRAYS; j++)
            if (!guards->arrays[j])
                guards->arrays[j] = memory_for_argument(names[j], ARRAY_BYTES);
        return guards;
    }
    return NULL;
}

static void *guarded(struct guards *guards, enum guarded_argument which, void *array, size_t size)
{
    if (!guards || !array)
        return array;
    guards->used |= 1U << which;
    return memcpy(guards->arrays[which] + ARRAY_BYTES - size, array, size);
}

#define GUARDED(array) guarded(guards, GUARD_##array, array, count * sizeof *(array))

static ncclResult_t guards_release(struct guards *guards, ncclResult_t result)
{
    if (!guards)
        return result;
    for (; guards->used; guards->used &= guards->used - 1)
        memset(guards->arrays[__builtin_ctz(guards->used)], STALE_BYTE, ARRAY_BYTES);
    atomic_flag_clear(&guards->taken);
    return result;
}

/* An `int` argument, to be passed as 64 bits: the upper half of its register is undefined. */
static size_t as_int(const struct plugin *plugin, size_t size)
{
    return size | (plugin->guard_arguments ? (size_t)STALE_BYTE << 48 : 0);
}

static bool hosts_nccl;

PRINTF_LIKE(2, 0)
static void log_line(ncclDebugLogLevel level, const char *format, va_list arguments)
{
    static atomic_flag writing;
    /* NCCL's own transport says thousands of such lines for one lost port. */
    if (level == NCCL_LOG_TRACE ||
        (level == NCCL_LOG_INFO && hosts_nccl && !child.host.options->verbose))
        return;
    char text[1024];
    vsnprintf(text, sizeof text, format, arguments);
    for (size_t end = strlen(text); end > 0 && text[end - 1] == '\n';)
        text[--end] = '\0';

    struct rank *rank = rank_current();
    if (rank && level == NCCL_LOG_WARN) {
        rank->warning_count++;
        if (!atomic_flag_test_and_set(&writing)) {
            snprintf(rank->last_warning, sizeof rank->last_warning, "%s", text);
            atomic_flag_clear(&writing);
        }
    }
    child.host.entry(WORLD_LOG, rank ? rank->index : -1, level, text);
}

PRINTF_LIKE(5, 6)
static void logger(ncclDebugLogLevel level, unsigned long subsystems, const char *file, int line,
                   const char *format, ...)
{
    (void)subsystems, (void)file, (void)line;
    va_list arguments;
    va_start(arguments, format);
    log_line(level, format, arguments);
    va_end(arguments);
}

PRINTF_LIKE(6, 7)
static void detailed_logger(ncclDebugLogLevel level, unsigned long subsystems, const char *file,
                            const char *function, int line, const char *format, ...)
{
    (void)subsystems, (void)file, (void)function, (void)line;
    va_list arguments;
    va_start(arguments, format);
    log_line(level, format, arguments);
    va_end(arguments);
}

static ncclResult_t profiler(void **event, int action, void *parent, int64_t plugin_id, void *data)
{
    (void)event;
    (void)action;
    (void)parent;
    (void)plugin_id;
    (void)data;
    return ncclSuccess;
}

static bool find_table(struct plugin *plugin, int version)
{
    char symbol[32];
    snprintf(symbol, sizeof symbol, PLUGIN_SYMBOL_FORMAT, version);
    plugin->version = version;
    plugin->known = plugin_version(version);
    if (plugin->known)
        plugin->table = rank_library_symbol(plugin->rank, plugin->library, symbol);
    return plugin->table != NULL;
}

struct plugin *plugin_open(struct rank *rank, const char *path, int version, struct error *error)
{
    struct plugin *plugin = calloc(1, sizeof *plugin);
    if (!plugin)
        child_refuse("out of memory for a plugin");
    plugin->rank = rank;
    plugin->path = path;
    plugin_enter(plugin, "constructors");
    plugin->library = no_gpu_open(rank, path, error);
    plugin_enter(plugin, NULL);
    if (!plugin->library) {
        free(plugin);
        return NULL;
    }
    bool needs_net = version != PLUGIN_ANY;
    version = needs_net ? version : 0;
    int candidate = version ? version : PLUGIN_NEWEST;
    plugin->table =
        builtin_open(rank, path, plugin->library, (struct builtin_loggers){logger, detailed_logger},
                     &plugin->version);
    hosts_nccl = plugin->is_builtin = plugin->table;
    plugin->known = plugin_version(plugin->version);
    while (!plugin->is_builtin && !find_table(plugin, candidate) && !version &&
           candidate > PLUGIN_OLDEST)
        candidate--;
    if (!plugin->table && needs_net) {
        if (version)
            error_set(error, "%s does not export " PLUGIN_SYMBOL_FORMAT, path, version);
        else
            error_set(error, "%s exports no ncclNetPlugin table", path);
        plugin_close(plugin);
        return NULL;
    }
    if (plugin->version == 10)
        plugin->connect_config = rank_alloc(rank, RANK_GUARDED, sizeof *plugin->connect_config);
    return plugin;
}

void plugin_close(struct plugin *plugin)
{
    plugin_enter(plugin, "destructors");
    if (!plugin->is_builtin) /* NCCL never unloads itself */
        rank_library_close(plugin->rank, plugin->library);
    plugin_enter(plugin, NULL);
    rank_free(plugin->rank, RANK_GUARDED, plugin->connect_config, sizeof *plugin->connect_config);
    for (int i = 0; i < GUARDED_CALLS; i++)
        for (int j = 0; j < GUARDED_ARRAYS; j++)
            rank_free(plugin->rank, RANK_GUARDED, plugin->guards[i].arrays[j], ARRAY_BYTES);
    for (int device = 0; plugin->v2_devices && device < MAX_V2_DEVICES; device++)
        free(plugin->v2_devices[device].pci_path);
    free(plugin->v2_devices);
    free(plugin);
}

const struct plugin_abi *plugin_abi_of(const struct plugin *plugin)
{
    return &plugin->known->abi;
}

const char *plugin_name(const struct plugin *plugin)
{
    return *(const char *const *)plugin->table;
}

const void *plugin_table(const struct plugin *plugin)
{
    return plugin->table;
}

const void *plugin_other_table(const struct plugin *plugin, enum plugin_interface interface,
                               int version)
{
    if (plugin->is_builtin)
        return interface == INTERFACE_GIN ? builtin_proxy(plugin->path, plugin->table, version)
                                          : NULL;
    const void *table = NULL;
    for (const struct interface_symbol *symbol = interface_symbols; !table && symbol->name;
         symbol++)
        if (symbol->interface == interface && symbol->version == version)
            table = rank_library_symbol(plugin->rank, plugin->library, symbol->name);
    return table;
}

ncclDebugLogger_t plugin_logger(void)
{
    return logger;
}

bool plugin_has(const struct plugin *plugin, const char *name)
{
    for (int slot = 0; slot < PLUGIN_SLOT_COUNT; slot++)
        if (strcmp(plugin_slot_names[slot], name) == 0)
            return slot_of(plugin, slot) != NULL;
    return false;
}

void plugin_pass_nulls(struct plugin *plugin, bool on)
{
    plugin->pass_nulls = on;
}

void plugin_guard_arguments(struct plugin *plugin, bool on)
{
    plugin->guard_arguments = on;
}

unsigned plugin_warning_count(const struct plugin *plugin)
{
    return plugin->rank->warning_count;
}

const char *plugin_last_warning(const struct plugin *plugin)
{
    return plugin->rank->last_warning;
}

ncclResult_t plugin_init(struct plugin *plugin, void **context, uint64_t comm_id, int traffic_class)
{
    if (plugin->version >= 11) {
        ncclNetCommConfig_v11_t *config = guarded_copy(plugin, &traffic_class, sizeof *config);
        ncclResult_t result = CALL(init, Init_v11, context, comm_id, config, logger, profiler);
        rank_free(plugin->rank, RANK_GUARDED, config, sizeof *config);
        return result;
    }
    *context = NULL;
    if (plugin->version < 10)
        return CALL(init, Init_v2, logger);
    plugin->connect_config->trafficClass = traffic_class;
    return CALL(init, Init_v10, logger, profiler);
}

ncclResult_t plugin_finalize(struct plugin *plugin, void *context)
{
    return plugin->version >= 11 ? CALL(finalize, Finalize_v11, context) : ncclSuccess;
}

ncclResult_t plugin_devices(struct plugin *plugin, int *count)
{
    struct guards *guards = guards_take(plugin);
    int *theirs = guarded(guards, GUARD_integer, count, sizeof *count);
    ncclResult_t result = CALL(devices, Devices_v2, theirs);
    if (guards)
        *count = *theirs;
    return guards_release(guards, result);
}

/* Frees the plugin's string as NCCL does, which shows one that did not come from malloc. */
static ncclResult_t properties_v2(struct plugin *plugin, int device, uint8_t fill,
                                  struct plugin_properties *properties)
{
    char *path = NULL;
    memset(&properties->ptr_support, fill, sizeof properties->ptr_support);
    ncclResult_t result = CALL(ptrSupport, PtrSupport_v2, device, &properties->ptr_support);
    if (result != ncclSuccess || device < 0 || device >= MAX_V2_DEVICES)
        return result != ncclSuccess ? result : ncclInternalError;
    if (!plugin->v2_devices &&
        !(plugin->v2_devices = calloc(MAX_V2_DEVICES, sizeof *plugin->v2_devices)))
        child_refuse("out of memory for a plugin's properties");

    struct v2_device *kept = &plugin->v2_devices[device];
    /* NCCL goes on without a path. */
    if (CALL(pciPath, PciPath_v2, device, &path) == ncclSuccess && path) {
        kept->pci_path = kept->pci_path ? kept->pci_path : strdup(path);
        plugin_enter(plugin, "pciPath, whose result NCCL frees");
        free(path);
        plugin_enter(plugin, NULL);
    }
    snprintf(kept->name, sizeof kept->name, "%d", device);
    properties->name = kept->name;
    properties->pci_path = kept->pci_path;
    properties->guid = device;
    return ncclSuccess;
}

/* A shim that copies from a variable which it never set then gives `fill` too. */
__attribute__((noinline, no_sanitize_address)) static void fill_stack(uint8_t fill)
{
    uint8_t below[4096];
    memset(below, fill, sizeof below);
    __asm__ volatile("" : : "r"(below) : "memory");
}

ncclResult_t plugin_properties(struct plugin *plugin, int device, uint8_t fill,
                               struct plugin_properties *properties)
{
    *properties = (struct plugin_properties){
        .max_recvs = 1,
        .members = {1, {device}},
        .max_p2p_bytes = MAX_NET_SIZE,
        .max_coll_bytes = MAX_COLLNET_SIZE,
        .max_multi_request_size = 1,
        .rail_id = NCCL_NET_ID_UNDEF,
        .plane_id = NCCL_NET_ID_UNDEF,
    };
    if (plugin->version == 2)
        return properties_v2(plugin, device, fill, properties);

    size_t size = plugin->known->abi.properties_bytes;
    void *theirs = memset(rank_alloc(plugin->rank, RANK_GUARDED, size), fill, size);
    fill_stack(fill);
    /* The versions' signatures differ only in what the pointer points to. */
    ncclResult_t result = CALL(getProperties, GetProperties_v12, device, theirs);
    plugin->known->read_properties(theirs, properties);
    rank_free(plugin->rank, RANK_GUARDED, theirs, size);
    return result;
}

ncclResult_t plugin_listen(struct plugin *plugin, void *context, int device, void *handle,
                           void **comm)
{
    if (plugin->version >= 11)
        return CALL(listen, Listen_v11, context, device, handle, comm);
    return CALL(listen, Listen_v2, device, handle, comm);
}

ncclResult_t plugin_connect(struct plugin *plugin, void *context, int device, void *handle,
                            void **comm, ncclNetDeviceHandle_t **device_handle)
{
    ncclNetDeviceHandle_t *none = NULL;
    if (!device_handle && !plugin->pass_nulls)
        device_handle = &none;
    if (plugin->version >= 11)
        return CALL(connect, Connect_v11, context, device, handle, comm, device_handle);
    if (plugin->version == 10)
        return CALL(connect, Connect_v10, device, plugin->connect_config, handle, comm,
                    device_handle);
    if (plugin->version >= 7)
        return CALL(connect, Connect_v7, device, handle, comm, device_handle);
    return CALL(connect, Connect_v2, device, handle, comm);
}

ncclResult_t plugin_accept(struct plugin *plugin, void *listen_comm, void **comm,
                           ncclNetDeviceHandle_t **device_handle)
{
    ncclNetDeviceHandle_t *none = NULL;
    if (!device_handle && !plugin->pass_nulls)
        device_handle = &none;
    if (plugin->version >= 7)
        return CALL(accept, Accept_v7, listen_comm, comm, device_handle);
    return CALL(accept, Accept_v2, listen_comm, comm);
}

ncclResult_t plugin_close_send(struct plugin *plugin, void *comm)
{
    return CALL(closeSend, Close_v2, comm);
}

ncclResult_t plugin_close_recv(struct plugin *plugin, void *comm)
{
    return CALL(closeRecv, Close_v2, comm);
}

ncclResult_t plugin_close_listen(struct plugin *plugin, void *comm)
{
    return CALL(closeListen, Close_v2, comm);
}

ncclResult_t plugin_register(struct plugin *plugin, void *comm, void *data, size_t size, int type,
                             void **mhandle)
{
    if (plugin->version >= 8)
        return CALL(regMr, RegMr_v8, comm, data, size, type, mhandle);
    if (size > INT_MAX)
        return ncclInternalError;
    return CALL(regMr, RegMr_v8, comm, data, as_int(plugin, size), type, mhandle);
}

ncclResult_t plugin_register_dmabuf(struct plugin *plugin, void *comm, void *data, size_t size,
                                    int type, uint64_t offset, int fd, void **mhandle)
{
    return CALL(regMrDmaBuf, RegMrDmaBuf_v6, comm, data, size, type, offset, fd, mhandle);
}

ncclResult_t plugin_deregister(struct plugin *plugin, void *comm, void *mhandle)
{
    return CALL(deregMr, DeregMr_v2, comm, mhandle);
}

ncclResult_t plugin_isend(struct plugin *plugin, void *comm, void *data, size_t size, int tag,
                          void *mhandle, void **request)
{
    if (plugin->version >= 10)
        return CALL(isend, Isend_v10, comm, data, size, tag, mhandle, NULL, request);
    if (plugin->version == 9)
        return CALL(isend, Isend_v9, comm, data, size, tag, mhandle, request);
    if (size > INT_MAX)
        return ncclInternalError;
    if (plugin->version >= 5)
        return CALL(isend, Isend_v9, comm, data, as_int(plugin, size), tag, mhandle, request);
    return CALL(isend, Isend_v2, comm, data, (int)size, mhandle, request);
}

static ncclResult_t irecv_narrow(struct plugin *plugin, struct guards *guards, void *comm,
                                 int count, void **data, const size_t *sizes, int *tags,
                                 void **mhandles, void **request)
{
    int narrow[PLUGIN_MAX_GROUP] = {0};
    for (int i = 0; i < count; i++) {
        if (sizes[i] > INT_MAX)
            return ncclInternalError;
        narrow[i] = (int)sizes[i];
    }
    if (plugin->version < 5)
        return count == 1 ? CALL(irecv, Irecv_v2, comm, *data, *narrow, *mhandles, request)
                          : ncclInternalError;
    ncclResult_t result =
        CALL(irecv, Irecv_v5, comm, count, data,
             guarded(guards, GUARD_sizes, narrow, count * sizeof *narrow), tags, mhandles, request);
    /* A plugin that kept the array's address must not find its contents there by luck. */
    for (int i = 0; i < count; i++)
        ((volatile int *)narrow)[i] = (int)(STALE_BYTE * 0x01010101U);
    return result;
}

ncclResult_t plugin_irecv(struct plugin *plugin, void *comm, int count, void **data, size_t *sizes,
                          int *tags, void **mhandles, void **request)
{
    static void *no_handles[PLUGIN_MAX_GROUP];
    if (count > PLUGIN_MAX_GROUP)
        return ncclInternalError;
    struct guards *guards = guards_take(plugin);
    void **phandles = plugin->pass_nulls ? NULL : no_handles;
    data = GUARDED(data);
    tags = GUARDED(tags);
    mhandles = GUARDED(mhandles);
    ncclResult_t result;
    if (plugin->version >= 10)
        result = CALL(irecv, Irecv_v10, comm, count, data, GUARDED(sizes), tags, mhandles,
                      GUARDED(phandles), request);
    else if (plugin->version == 9)
        result = CALL(irecv, Irecv_v9, comm, count, data, GUARDED(sizes), tags, mhandles, request);
    else
        result = irecv_narrow(plugin, guards, comm, count, data, sizes, tags, mhandles, request);
    return guards_release(guards, result);
}

ncclResult_t plugin_iflush(struct plugin *plugin, void *comm, int count, void **data, int *sizes,
                           void **mhandles, void **request)
{
    if (plugin->version >= 5) {
        struct guards *guards = count <= PLUGIN_MAX_GROUP ? guards_take(plugin) : NULL;
        return guards_release(guards, CALL(iflush, Iflush_v5, comm, count, GUARDED(data),
                                           GUARDED(sizes), GUARDED(mhandles), request));
    }
    if (count != 1)
        return ncclInternalError;
    if (plugin->version == 4)
        return CALL(iflush, Iflush_v4, comm, *data, *sizes, *mhandles, request);
    *request = NULL;
    return CALL(flush, Flush_v2, comm, *data, *sizes, *mhandles);
}

ncclResult_t plugin_test(struct plugin *plugin, void *request, int *done, int *sizes)
{
    struct guards *guards = guards_take(plugin);
    int *theirs = guarded(guards, GUARD_integer, done, sizeof *done);
    ncclResult_t result = CALL(test, Test_v2, request, theirs, sizes);
    if (guards)
        *done = *theirs;
    return guards_release(guards, result);
}

ncclResult_t plugin_device_mr(struct plugin *plugin, void *comm, void *mhandle,
                              void **device_mhandle)
{
    return CALL(getDeviceMr, GetDeviceMr_v7, comm, mhandle, device_mhandle);
}

ncclResult_t plugin_irecv_consumed(struct plugin *plugin, void *comm, int count, void *request)
{
    return CALL(irecvConsumed, IrecvConsumed_v7, comm, count, request);
}

ncclResult_t plugin_make_device(struct plugin *plugin, int *device,
                                const struct plugin_members *members)
{
    int most = plugin->known->abi.max_members;
    if (members->count > most)
        return ncclInternalError;
    /* Each version's struct is the start of ours. */
    size_t size = (1 + most) * sizeof(int);
    void *theirs = guarded_copy(plugin, members, size);
    ncclResult_t result = CALL(makeVDevice, MakeVDevice_v12, device, theirs);
    rank_free(plugin->rank, RANK_GUARDED, theirs, size);
    return result;
}

ncclResult_t plugin_set_attributes(struct plugin *plugin, void *context,
                                   const struct plugin_attributes *attributes)
{
    _Static_assert(sizeof *attributes == sizeof(ncclNetAttr_v11_t), "the same layout");
    ncclNetAttr_v11_t *theirs = guarded_copy(plugin, attributes, sizeof *theirs);
    ncclResult_t result = CALL(setNetAttr, SetNetAttr_v11, context, theirs);
    rank_free(plugin->rank, RANK_GUARDED, theirs, sizeof *theirs);
    return result;
}
