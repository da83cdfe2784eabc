/* The file that each recorded process writes: a header, then records of one size. The process maps
 * it, so the kernel has every record even if the process is killed the next instant. A record's
 * number is its place in the file; numbers below RECORD_FIRST mean none. Little-endian.
 * The process holds a POSIX write lock on its file for as long as it lives. */
#ifndef RAILYARD_TRACES_RECORD_RECORD_H
#define RAILYARD_TRACES_RECORD_RECORD_H

#include <stdint.h>

#define RECORD_MAGIC "railyard-record\n"
#define RECORD_SUFFIX ".record"
#define RECORD_FOLDER_VARIABLE "RAILYARD_RECORD_FOLDER"
#define RECORD_PLUGIN_VARIABLE "RAILYARD_RECORD_PLUGIN"
#define RECORD_LIMIT_VARIABLE "RAILYARD_RECORD_LIMIT"
/* Where launchers give a process's rank, the innermost first. */
#define RECORD_RANK_VARIABLES                                                                      \
    "RAILYARD_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"

enum {
    RECORD_VERSION = 1,
    RECORD_FIRST = 8
};

enum record_kind {
    RECORD_EMPTY, /* not yet written, or taken back */
    RECORD_NAME,
    RECORD_COMM,
    RECORD_COLLECTIVE,
    RECORD_WORK, /* a collective's traffic with one peer on one channel */
    RECORD_LISTEN,
    RECORD_ACCEPT,
    RECORD_CONNECT,
    RECORD_CALL,
    RECORD_DONE,
    RECORD_NATIVE_COMM,
    RECORD_CANCEL,
    RECORD_GROUP_START,
    RECORD_GROUP_END,
    RECORD_MARK,
};

enum record_flag {
    RECORD_NATIVE = 1 << 0,
    RECORD_JOINED = 1 << 1,  /* a call that shares the request of the record before it */
    RECORD_AT_ONCE = 1 << 2, /* a call that has no completion to wait for */
    RECORD_UNTAGGED = 1 << 3,
    RECORD_WATCHED = 1 << 4,  /* a collective whose kernel NCCL reports on */
    RECORD_STARTED = 1 << 5,  /* and has */
    RECORD_ANSWERED = 1 << 6, /* a native call whose callback has run */
};

struct record {
    uint8_t kind; /* written last */
    uint8_t op;   /* a trace_op; a trace_state when done or cancelled; a name's index */
    uint8_t flags;
    uint8_t thread;
    int32_t peer; /* a position in the comm: the peer's, the root's, or for a comm this rank's */
    int64_t time_ns;
    union {
        char name[32];
        struct {
            uint64_t id; /* NCCL's hash, or the address of a native context */
            int32_t size, device;
            uint32_t batch;
        } comm;
        struct {
            uint64_t count;
            int64_t end_ns;
            uint32_t comm, batch;
            uint8_t function, datatype, algorithm, protocol; /* indices of names */
            uint16_t open; /* its kernels and work that have started and not stopped */
            uint8_t channels;
        } collective;
        struct {
            uint32_t collective, channel;
        } work;
        struct {
            uint64_t object; /* the address of the listener, connection or native communicator */
            uint64_t parent; /* of its listener or context */
            uint64_t handle; /* a hash of what both ends know */
            int32_t device;
        } link;
        struct {
            uint64_t object, request, bytes;
            uint32_t tag;
            uint32_t other; /* a plugin call's work; the call that a native completion ends */
        } call;
        struct {
            uint64_t object, bytes;
            char name[16];
        } mark; /* its peer is a rail */
        struct {
            void (*callback)(const void *status, void *argument);
            void *argument;
        } closure; /* of the native call before it; its kind stays RECORD_EMPTY */
    };
};

struct part_header {
    char magic[16];
    uint32_t version;
    uint32_t stopped; /* the errno that ended the recording early, or 0 */
    int64_t pid;
    int64_t hint; /* the launcher's number for the process, or -1 */
    char host[344];
};

_Static_assert(sizeof(struct record) == 48, "the size of a record");
_Static_assert(sizeof(struct part_header) == RECORD_FIRST * sizeof(struct record),
               "the size of the header");

#endif
