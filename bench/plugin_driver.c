/* Channels over an NCCL net plugin. */
#include "bench/bench.h"
#include "harness/plugin_end.h"

#include <stdlib.h>
#include <string.h>

struct session {
    struct rank *rank;
    struct plugin *plugin;
    void *context;
    int device;
};

struct channel {
    struct session *session;
    struct plugin_end end;
    void *mhandle;
    void *requests[BENCH_DEPTH];
    _Alignas(max_align_t) char handle[BENCH_HANDLE_BYTES];
};

static void check(const struct session *session, ncclResult_t result, const char *call)
{
    if (result != ncclSuccess)
        rank_fail(session->rank, "every call succeeds", "%s gave %s on rank %d", call,
                  plugin_result_name(result), rank_index(session->rank));
}

static void step(struct channel *channel, ncclResult_t (*take)(struct plugin_end *))
{
    ncclResult_t result = take(&channel->end);
    check(channel->session, result, channel->end.call);
}

static void *allocate(struct rank *rank, size_t size)
{
    void *memory = calloc(1, size);
    if (!memory)
        rank_fail(rank, "enough memory", "there is none left");
    return memory;
}

static void *open_session(struct rank *rank, const struct bench_subject *subject,
                          const struct bench_options *options)
{
    struct error error;
    struct session *session = allocate(rank, sizeof *session);
    *session = (struct session){rank, .device = (int)options->device};
    session->plugin = plugin_open(rank, subject->plugin.path, subject->version, &error);
    if (!session->plugin)
        rank_fail(rank, "the plugin loads", "%s", error.text);

    int devices = 0;
    struct plugin_properties properties;
    check(session, plugin_init(session->plugin, &session->context, 1, NCCL_NET_TRAFFIC_CLASS_UNDEF),
          "init");
    check(session, plugin_devices(session->plugin, &devices), "devices");
    if (session->device >= devices)
        rank_fail(rank, "the device exists", "device %d of %d", session->device, devices);
    /* NCCL always asks, and some plugins set a device up only then. */
    check(session, plugin_properties(session->plugin, session->device, 0, &properties),
          "getProperties");
    return session;
}

static void *channel_open(void *driver, bool sending, void *handle)
{
    struct session *session = driver;
    struct channel *channel = allocate(session->rank, sizeof *channel);
    channel->session = session;
    channel->end = (struct plugin_end){session->plugin, session->context, session->device, sending,
                                       sending ? channel->handle : handle};
    if (sending)
        memcpy(channel->handle, handle, sizeof channel->handle);
    else
        step(channel, plugin_end_listen);
    return channel;
}

static bool channel_ready(void *opaque)
{
    struct channel *channel = opaque;
    step(channel, plugin_end_poll);
    return channel->end.comm != NULL;
}

static void channel_attach(void *opaque, void *memory, size_t size)
{
    struct channel *channel = opaque;
    check(channel->session,
          plugin_register(channel->session->plugin, channel->end.comm, memory, size, NCCL_PTR_HOST,
                          &channel->mhandle),
          "regMr");
}

static bool post(void *opaque, int slot, void *data, size_t size)
{
    struct channel *channel = opaque;
    struct plugin *plugin = channel->session->plugin;
    void **request = &channel->requests[slot];
    int tag = 0;
    *request = NULL;
    if (channel->end.sends)
        check(channel->session,
              plugin_isend(plugin, channel->end.comm, data, size, tag, channel->mhandle, request),
              "isend");
    else
        check(channel->session,
              plugin_irecv(plugin, channel->end.comm, 1, &data, &size, &tag, &channel->mhandle,
                           request),
              "irecv");
    return *request != NULL;
}

static bool test(void *opaque, int slot)
{
    struct channel *channel = opaque;
    int done = 0, size;
    check(channel->session,
          plugin_test(channel->session->plugin, channel->requests[slot], &done, &size), "test");
    return done;
}

static void channel_close(void *opaque)
{
    struct channel *channel = opaque;
    struct session *session = channel->session;
    check(session, plugin_deregister(session->plugin, channel->end.comm, channel->mhandle),
          "deregMr");
    step(channel, plugin_end_close);
    free(channel);
}

const struct bench_driver bench_plugin_driver = {
    open_session, channel_open, channel_ready, channel_attach, post, test, channel_close,
};

struct bench_subject *bench_add_plugin(struct bench_sheet *sheet, const char *path, int version,
                                       struct error *error)
{
    struct plugin_file file;
    if (!plugin_inspect(path, &file, error) ||
        (sheet->options.world.on != WORLD_SIM && !plugin_prepare_live(&file, error)))
        return NULL;
    if (version && !plugin_file_exports(&file, version)) {
        error_set(error, "%s does not export version %d", file.path, version);
        return NULL;
    }
    struct bench_subject *subject =
        bench_add_subject(sheet, file.is_ours ? "railyard" : basename(path), error);
    if (subject) {
        subject->plugin = file;
        subject->version = version ? version : file.newest;
        subject->driver = &bench_plugin_driver;
    }
    return subject;
}
