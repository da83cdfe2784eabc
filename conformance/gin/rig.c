#include "conformance/gin/rig.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    HANDLE_BYTES = NCCL_NET_HANDLE_MAXSIZE,
    LAST_GPU_DRIVEN_TYPE = 7,
    LEAD = 64 * KIB, /* a GPU's page */
};

void gin_require(const struct gin_rig *rig, ncclResult_t result, const char *call)
{
    if (result == ncclSuccess)
        return;
    if (rig->trial->may_fail)
        rank_skip(rig->rank, "a fatal fault ended it: %s returned %s", call,
                  plugin_result_name(result));
    const char *warning = plugin_last_warning(rig->table.plugin);
    rank_fail(rig->rank, phrase("%s succeeds", call).text, "%s returned %s%s%s", call,
              plugin_result_name(result), *warning ? ": " : "", warning);
}

struct gin_rig *gin_load(struct rank *rank, const struct trial *trial, unsigned liberties)
{
    struct error error;
    struct plugin *plugin = plugin_open(rank, trial->plugin, PLUGIN_ANY, &error);
    if (!plugin)
        rank_fail(rank, "the library loads", "%s", error.text);
    return gin_adopt(rank, trial, plugin, liberties);
}

struct gin_rig *gin_adopt(struct rank *rank, const struct trial *trial, struct plugin *plugin,
                          unsigned liberties)
{
    struct gin_rig *rig = trial_alloc(rank, sizeof *rig);
    *rig = (struct gin_rig){rank, trial, liberties, gin_table_of(rank, plugin, trial->abi),
                            .gpu = rank_has_device(rank) ? RANK_DEVICE : RANK_HOST};
    if (!rig->table.slots)
        rank_skip(rank, "the plugin exports no such table");
    return rig;
}

void gin_start_net(struct gin_rig *rig)
{
    struct plugin *plugin = rig->table.plugin;
    int devices = 0;
    if (!plugin_table(plugin))
        return;
    rig->net_runs = true;
    if (plugin_init(plugin, &rig->net_context, 1, NCCL_NET_TRAFFIC_CLASS_UNDEF) != ncclSuccess ||
        plugin_devices(plugin, &devices) != ncclSuccess || devices < 1)
        rank_skip(rig->rank, "the net plugin does not start here");
}

bool gin_try_init(struct gin_rig *rig)
{
    bool offered = gin_call_init(&rig->table, &rig->context, 1) == ncclSuccess &&
                   gin_call_devices(&rig->table, &rig->devices) == ncclSuccess && rig->devices > 0;
    rig->connect_context = rig->context;
    rank_advanced(rig->rank);
    return offered;
}

void gin_survey(struct gin_rig *rig)
{
    for (int device = 0; device < rig->devices; device++) {
        ncclNetProperties_v12_t other;
        gin_require(rig,
                    gin_call_properties(&rig->table, device, 0, device ? &other : &rig->properties),
                    "getProperties");
    }
    int type = rig->properties.netDeviceType;
    if (rig->table.version < 14 && type > NCCL_NET_DEVICE_GIN_PROXY && type <= LAST_GPU_DRIVEN_TYPE)
        rank_skip(rig->rank, "the GPU drives this table's NICs (type %d); only a proxy is checked",
                  type);
}

struct gin_rig *gin_start(struct rank *rank, const struct trial *trial, unsigned liberties)
{
    struct gin_rig *rig = gin_load(rank, trial, liberties);
    gin_start_net(rig);
    if (!gin_try_init(rig)) {
        const char *warning = plugin_last_warning(rig->table.plugin);
        rank_skip(rank, "the plugin declines GIN here%s%s", *warning ? ": " : "", warning);
    }
    gin_survey(rig);
    return rig;
}

void gin_finish(struct gin_rig *rig)
{
    if (rig->net_runs)
        gin_require(rig, plugin_finalize(rig->table.plugin, rig->net_context),
                    "the net plugin's finalize");
    if (rig->devices > 0)
        gin_require(rig, gin_call_finalize(&rig->table, rig->context), "finalize");
    rank_advanced(rig->rank);
    free(rig);
}

static void close_listener(struct gin_team *team)
{
    if (team->listen_comm)
        gin_require(team->rig, gin_call_close_listen(&team->rig->table, team->listen_comm),
                    "closeListen");
    team->listen_comm = NULL;
}

static void free_handles(struct gin_team *team)
{
    struct rank *rank = team->rig->rank;
    rank_free(rank, RANK_GUARDED, team->handles, (size_t)rank_count(rank) * HANDLE_BYTES);
    team->handles = NULL;
}

static void exchange_handles(struct gin_team *team, int device)
{
    struct gin_rig *rig = team->rig;
    size_t room = rig->liberties & GIN_FREE_HANDLES ? HANDLE_BYTES : 4 * HANDLE_BYTES;
    void *mine = rank_alloc(rig->rank, RANK_GUARDED, room);
    gin_require(rig, gin_call_listen(&rig->table, rig->context, device, mine, &team->listen_comm),
                "listen");
    team->handles =
        rank_alloc(rig->rank, RANK_GUARDED, (size_t)rank_count(rig->rank) * HANDLE_BYTES);
    rank_all_gather(rig->rank, mine, HANDLE_BYTES, team->handles);
    rank_free(rig->rank, RANK_GUARDED, mine, room);
}

struct gin_team *gin_team_open(struct gin_rig *rig, int device, int stride, int contexts)
{
    struct rank *rank = rig->rank;
    int first = rank_index(rank) % stride;
    struct gin_team *team = trial_alloc(rank, sizeof *team);
    *team = (struct gin_team){rig,
                              first,
                              stride,
                              rank_index(rank) / stride,
                              (rank_count(rank) - first + stride - 1) / stride,
                              rig->table.version == 11 ? 1 : contexts};
    exchange_handles(team, device % rig->devices);
    void *handles[GIN_MOST_RANKS];
    for (int member = 0; member < team->ranks; member++)
        handles[member] = team->handles + (size_t)(first + member * stride) * HANDLE_BYTES;
    if (rig->liberties & GIN_CLOSE_LISTENER)
        rank_sleep(rank, (uint64_t)team->rank * MILLISECOND);
    rank_waiting(rank, -1, "the other ranks in connect");
    gin_require(rig,
                gin_call_connect(&rig->table, rig->connect_context, handles, team->ranks,
                                 team->rank, team->context_count, team->listen_comm,
                                 &team->coll_comm),
                "connect");
    if (!team->coll_comm)
        rank_fail(rank, "connect finishes in one call", "it gave no collComm");
    if (rig->liberties & GIN_FREE_HANDLES)
        free_handles(team);
    if (rig->liberties & GIN_CLOSE_LISTENER)
        close_listener(team);
    gin_require(rig,
                gin_call_create_contexts(&rig->table, team->coll_comm, team->context_count,
                                         &team->contexts),
                "createContext");
    rank_advanced(rank);
    return team;
}

struct gin_area *gin_area_alloc(struct gin_team *team, enum rank_memory kind, size_t size)
{
    struct rank *rank = team->rig->rank;
    struct gin_area *area = trial_alloc(rank, sizeof *area);
    size_t lead = (size_t)rank_index(rank) % 4 * LEAD;
    uint8_t *allocation = rank_alloc(rank, kind, lead + size);
    *area = (struct gin_area){team->areas, kind, allocation + lead, size, lead, -1};
    if (kind == RANK_DEVICE && !rank_is_simulated(rank)) {
        void *zeroes = trial_alloc(rank, size);
        rank_write(rank, kind, area->base, zeroes, size);
        free(zeroes);
    }
    return team->areas = area;
}

static void close_descriptor(struct gin_area *area)
{
    if (area->descriptor >= 0)
        close(area->descriptor);
    area->descriptor = -1;
}

void gin_area_register(struct gin_team *team, struct gin_area *area, uint64_t flags)
{
    struct gin_rig *rig = team->rig;
    bool on_gpu = area->kind == RANK_DEVICE;
    if (on_gpu && rig->properties.ptrSupport & NCCL_PTR_DMABUF)
        area->descriptor = rank_export_dmabuf(rig->rank, area->base, area->size);
    const char *call = area->descriptor < 0 ? "regMrSym" : "regMrSymDmaBuf";
    rank_waiting(rig->rank, -1, "the other ranks in %s", call);
    gin_require(rig,
                gin_call_register(&rig->table, team->coll_comm, area->base, area->size,
                                  on_gpu ? NCCL_PTR_CUDA : NCCL_PTR_HOST, area->descriptor, flags,
                                  &area->handles),
                call);
    if (!area->handles.for_host || !area->handles.for_gpu)
        rank_fail(rig->rank, "a registration gives a handle", "%s gave NULL", call);
    if (rig->liberties & GIN_CLOSE_DESCRIPTOR)
        close_descriptor(area);
    rank_advanced(rig->rank);
}

struct gin_area *gin_area_new(struct gin_team *team, enum rank_memory kind, size_t size,
                              uint64_t flags)
{
    struct gin_area *area = gin_area_alloc(team, kind, size);
    gin_area_register(team, area, flags);
    return area;
}

static ncclResult_t release(struct gin_team *team, struct gin_area *area, bool frees_first)
{
    struct gin_rig *rig = team->rig;
    struct gin_area **link = &team->areas;
    while (*link != area)
        link = &(*link)->next;
    *link = area->next;
    if (frees_first)
        rank_free(rig->rank, area->kind, area->base - area->lead, area->lead + area->size);
    ncclResult_t result = gin_call_deregister(&rig->table, team->coll_comm, area->handles.for_host);
    if (!frees_first)
        rank_free(rig->rank, area->kind, area->base - area->lead, area->lead + area->size);
    close_descriptor(area);
    free(area);
    rank_advanced(rig->rank);
    return result;
}

void gin_area_release(struct gin_team *team, struct gin_area *area)
{
    gin_require(team->rig, release(team, area, false), "deregMrSym");
}

static void take_down(struct gin_team *team, bool strict)
{
    struct gin_rig *rig = team->rig;
    const struct gin_table *table = &rig->table;
    bool late = rig->liberties & GIN_DEREGISTER_LATE;
    ncclResult_t destroyed = late ? gin_call_destroy_contexts(table, team->contexts) : ncclSuccess;
    while (team->areas) {
        ncclResult_t result = release(team, team->areas, late && team->areas->kind == RANK_HOST);
        gin_require(rig, strict ? result : ncclSuccess, "deregMrSym");
    }
    if (!late)
        destroyed = gin_call_destroy_contexts(table, team->contexts);
    gin_require(rig, strict ? destroyed : ncclSuccess, "destroyContext");
    ncclResult_t closed = gin_call_close_coll(table, team->coll_comm);
    gin_require(rig, strict ? closed : ncclSuccess, "closeColl");
    close_listener(team);
    free_handles(team);
    rank_advanced(rig->rank);
    free(team);
}

void gin_team_close(struct gin_team *team)
{
    gin_meet(team);
    take_down(team, true);
}

void gin_team_abort(struct gin_team *team)
{
    take_down(team, false);
}

/* NCCL drops what the progress call returns. */
void gin_progress_once(const struct gin_team *team)
{
    gin_call_progress(&team->rig->table, team->contexts);
}

void gin_meet(const struct gin_team *team)
{
    struct rank *rank = team->rig->rank;
    char token = 0;
    for (int other = 0; other < rank_count(rank); other++)
        if (other != rank_index(rank))
            rank_send(rank, other, &token, sizeof token);
    for (int other = 0; other < rank_count(rank); other++) {
        if (other == rank_index(rank))
            continue;
        rank_waiting(rank, other, "it to finish");
        while (rank_try_receive(rank, other, &token, sizeof token) == RANK_NOTHING_YET) {
            if (!(team->rig->liberties & GIN_IDLE_TARGET))
                gin_progress_once(team);
            rank_idle(rank);
        }
    }
    rank_advanced(rank);
}

void *gin_post(const struct gin_team *team, const struct gin_operation *operation)
{
    const char *slot = gin_operation_slot(operation);
    void *request = NULL;
    gin_require(team->rig, gin_call_post(&team->rig->table, operation, &request), slot);
    if (!request)
        rank_fail(team->rig->rank, "every put and get gives a request",
                  "%s succeeded and gave none, and NCCL never tries again", slot);
    return request;
}

bool gin_is_done(const struct gin_team *team, void *request)
{
    int done = 0;
    gin_require(team->rig, gin_call_test(&team->rig->table, team->coll_comm, request, &done),
                "test");
    return done;
}

void gin_run(const struct gin_team *team, const struct gin_operation *operation)
{
    struct gin_rig *rig = team->rig;
    void *request = gin_post(team, operation);
    rank_waiting(rig->rank, team->first + (int)operation->rank * team->stride, "%s to be done",
                 gin_operation_slot(operation));
    while (!gin_is_done(team, request)) {
        if (!(rig->liberties & GIN_ONLY_TEST))
            gin_progress_once(team);
        rank_idle(rig->rank);
    }
    rank_advanced(rig->rank);
}
