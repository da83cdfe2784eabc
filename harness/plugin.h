/*
 * Any NCCL net plugin, at any version that it exports, behind the newest version's interface.
 *
 * The calls add nothing and check nothing: outputs, handles and buffers go to the plugin as they
 * are, poison and guard pages included. Structs that differ between versions are built in their
 * real size against a guard page. What a version cannot express (a size beyond its `int`, a group
 * before v5, an absent slot) gives ncclInternalError without a call; tags before v5 are dropped.
 * The plugin's log goes to the outcome, and a crash or hang names the call that it happened in.
 */
#ifndef RAILYARD_HARNESS_PLUGIN_H
#define RAILYARD_HARNESS_PLUGIN_H

#include "common/error.h"
#include "harness/interface.h"
#include "harness/rank.h"
#include "nccl/common.h"
#include "sim/interface.h"

#include <limits.h>

enum {
    PLUGIN_ANY = -1, /* for plugin_open: the newest net table, if there is one */
    PLUGIN_OLDEST = 2,
    PLUGIN_NEWEST = 12,
    PLUGIN_MAX_VERSIONS = 64,
    PLUGIN_MAX_GROUP = 64, /* buffers in one plugin_irecv or plugin_iflush */
    PLUGIN_MAX_MEMBERS = NCCL_NET_MAX_DEVS_PER_NIC_V12,
};

/* What a version of the interface is like. */
struct plugin_abi {
    int version;
    size_t handle_bytes;
    size_t table_bytes;
    size_t properties_bytes; /* 0 for v2 */
    int max_requests;
    int max_members;           /* of a virtual device; 0 before v9 */
    size_t max_message_bytes;  /* that isend's and irecv's integer holds */
    size_t max_register_bytes; /* that regMr's integer holds */
    bool blocking_connect;     /* connect and accept may block; to v4 */
    bool groups;               /* tags, and several buffers in a receive; from v5 */
    bool optional_completion;  /* from v9 */
    bool contexts;             /* init for each communicator, and finalize; from v11 */
};

/* NULL for a version that the harness does not know. */
const struct plugin_abi *plugin_abi(int version);

/* Outside a world: what a file is. */

struct world_options;

struct plugin_file {
    char path[PATH_MAX];               /* absolute */
    char name[64];                     /* in its newest known table */
    int versions[PLUGIN_MAX_VERSIONS]; /* exported, ascending, unknown ones included */
    int version_count;
    int newest;       /* of those that the harness knows */
    int nccl_release; /* 22809 if it is NCCL 2.28.9 itself, whose own transport is the plugin; or 0
                       */
    unsigned tables[INTERFACES]; /* a bit for each known version; none for the net interface */
    char unknown_table[32];      /* the symbol of one of their other versions, or empty */
    bool uses_libfabric, uses_verbs, uses_sockets;
    bool needs_cxi;           /* it names that provider, and not efa */
    char libfabric[PATH_MAX]; /* the one that it is bound to, after plugin_prepare_live */
    bool finds_no_gpu;        /* live, it gets a stand-in for CUDA, which the host lacks */
    bool is_ours;             /* the file beside this program */
    bool is_railyard;         /* that, or a copy or another build of it */
};

/* NULL means our plugin. False with one line for what is no plugin. A plugin on libfabric is only
 * read, since the simulator needs neither its libfabric nor its CUDA runtime. */
bool plugin_inspect(const char *path, struct plugin_file *file, struct error *error);
/* The same, but a library with only a GIN table or a tuner will do. */
bool plugin_inspect_any(const char *path, struct plugin_file *file, struct error *error);
/* Before live runs: false with one line if this host cannot load it. Then loads its libfabric here,
 * which can take 0.2 s, for every later rank to inherit whatever plugin it runs. */
bool plugin_prepare_live(struct plugin_file *file, struct error *error);
/* Before runs in that world, of either kind: false with the loader's reason if it does not load. */
bool plugin_loads_in(struct plugin_file *file, const struct world_options *world,
                     struct error *error);
/* Whether it reaches the network in a way that the simulator offers. */
bool plugin_can_be_simulated(const struct plugin_file *file);
enum sim_interface plugin_interface(const struct plugin_file *file, const char *net);
/* Gives a simulated world the plugin's kind of NIC, and a platform that has it, where the user has
 * chosen none. */
void plugin_suit_world(const struct plugin_file *file, struct world_options *world);
/* Whether live runs could load one. It is not brought into this process. */
bool host_has_libfabric(void);
bool plugin_file_exports(const struct plugin_file *file, int version);
/* A bit for each known version that it exports. */
unsigned plugin_file_versions(const struct plugin_file *file, enum plugin_interface interface);

/* Inside a rank. */

struct plugin;

/* Version 0 means the newest known. Does not call init. NULL on failure. */
struct plugin *plugin_open(struct rank *rank, const char *path, int version, struct error *error);
/* Unloads the library, and calls nothing in it. */
void plugin_close(struct plugin *plugin);

const struct plugin_abi *plugin_abi_of(const struct plugin *plugin);
const char *plugin_name(const struct plugin *plugin);
const void *plugin_table(const struct plugin *plugin); /* the exported ncclNet_vN_t */
/* Whether the version has the slot, named as NCCL does ("regMrDmaBuf"), and it is not NULL now. */
bool plugin_has(const struct plugin *plugin, const char *slot);
/* The version's function slots in order, ending with NULL. */
const char *plugin_slot_name(int version, size_t index);

/* For the calls of the other interfaces: their table or NULL, the logger to give it, and what goes
 * around each call so that a crash or hang names it. */
const void *plugin_other_table(const struct plugin *plugin, enum plugin_interface interface,
                               int version);
ncclDebugLogger_t plugin_logger(void);
void plugin_enter(const struct plugin *plugin, const char *call);
ncclResult_t plugin_leave(const struct plugin *plugin, ncclResult_t result);

/* NCCL's bootstrap passes NULL for the array of profiler handles and for the device handle. With
 * this on, so do the calls below; by default they pass pointers to NULL, as NCCL's proxy does. */
void plugin_pass_nulls(struct plugin *plugin, bool on);

/* With this on, each array or integer that the calls below pass by address ends at a guard page,
 * and an `int` size has junk in the upper half of its register. A shim of the wrong width then
 * fails. */
void plugin_guard_arguments(struct plugin *plugin, bool on);

/* How many warnings this rank's plugins have logged, and the last of them or "". */
unsigned plugin_warning_count(const struct plugin *plugin);
const char *plugin_last_warning(const struct plugin *plugin);
const char *plugin_result_name(ncclResult_t result); /* "ncclSystemError" */

struct plugin_members {
    int count;
    int devices[PLUGIN_MAX_MEMBERS];
};

/* Fields that the version lacks hold what NCCL would substitute. */
struct plugin_properties {
    const char *name;
    const char *pci_path;
    uint64_t guid;
    int ptr_support;
    int reg_is_global;
    int force_flush;
    int speed;
    int port;
    float latency;
    int max_comms;
    int max_recvs;
    int device_type;
    int device_version;
    struct plugin_members members;
    size_t max_p2p_bytes;
    size_t max_coll_bytes;
    int max_multi_request_size;
    int rail_id;
    int plane_id;
};

/* As ncclNetAttr; -1 means unknown. */
struct plugin_attributes {
    struct {
        int32_t max_peers, min_peers, max_flows, min_flows;
    } send, receive;
    uint32_t op, algo, proto;
};

/* Before v11 `context` is set to NULL and later ignored; v10 gets the traffic class at connect. */
ncclResult_t plugin_init(struct plugin *plugin, void **context, uint64_t comm_id,
                         int traffic_class);
/* Succeeds without a call before v11. */
ncclResult_t plugin_finalize(struct plugin *plugin, void *context);
ncclResult_t plugin_devices(struct plugin *plugin, int *count);
/* The plugin's struct starts full of the byte `fill`, which shows in fields that it left alone. */
ncclResult_t plugin_properties(struct plugin *plugin, int device, uint8_t fill,
                               struct plugin_properties *properties);

ncclResult_t plugin_listen(struct plugin *plugin, void *context, int device, void *handle,
                           void **listen_comm);
ncclResult_t plugin_connect(struct plugin *plugin, void *context, int device, void *handle,
                            void **send_comm, ncclNetDeviceHandle_t **device_handle);
ncclResult_t plugin_accept(struct plugin *plugin, void *listen_comm, void **recv_comm,
                           ncclNetDeviceHandle_t **device_handle);
ncclResult_t plugin_close_send(struct plugin *plugin, void *send_comm);
ncclResult_t plugin_close_recv(struct plugin *plugin, void *recv_comm);
ncclResult_t plugin_close_listen(struct plugin *plugin, void *listen_comm);

ncclResult_t plugin_register(struct plugin *plugin, void *comm, void *data, size_t size, int type,
                             void **mhandle);
ncclResult_t plugin_register_dmabuf(struct plugin *plugin, void *comm, void *data, size_t size,
                                    int type, uint64_t offset, int fd, void **mhandle);
ncclResult_t plugin_deregister(struct plugin *plugin, void *comm, void *mhandle);

/* Profiler handles are NULL. */
ncclResult_t plugin_isend(struct plugin *plugin, void *send_comm, void *data, size_t size, int tag,
                          void *mhandle, void **request);
ncclResult_t plugin_irecv(struct plugin *plugin, void *recv_comm, int count, void **data,
                          size_t *sizes, int *tags, void **mhandles, void **request);
ncclResult_t plugin_iflush(struct plugin *plugin, void *recv_comm, int count, void **data,
                           int *sizes, void **mhandles, void **request);
ncclResult_t plugin_test(struct plugin *plugin, void *request, int *done, int *sizes);

ncclResult_t plugin_device_mr(struct plugin *plugin, void *comm, void *mhandle,
                              void **device_mhandle);
ncclResult_t plugin_irecv_consumed(struct plugin *plugin, void *recv_comm, int count,
                                   void *request);
ncclResult_t plugin_make_device(struct plugin *plugin, int *device,
                                const struct plugin_members *members);
ncclResult_t plugin_set_attributes(struct plugin *plugin, void *context,
                                   const struct plugin_attributes *attributes);

#endif
