/* What a `fact` line may say. Each has the `text` that gave it, and whichever of `rank`, `host` and
 * `pid` is known of its writer. docs/trace-format.md lists the same for users. */
#ifndef RAILYARD_TRACES_FORMAT_FACT_H
#define RAILYARD_TRACES_FORMAT_FACT_H

enum fact_kind {
    /* How a host was set up. All but the first are in `value`. */
    FACT_ADDRESS, /* `address` is one of its own */
    FACT_NCCL_VERSION,
    FACT_DRIVER_VERSION,
    FACT_NETWORK,    /* the one that NCCL chose */
    FACT_TRANSPORT,  /* a network that a connection really uses */
    FACT_PROVIDER,   /* of libfabric */
    FACT_NICS,       /* their number */
    FACT_GPU_DIRECT, /* on; off; or unused, by some connection */
    FACT_SETTING,    /* NAME=VALUE */
    FACT_NO_NETWORK, /* why a faster one was not chosen */
    FACT_NODES,      /* `count` of them in a communicator */
    FACT_WARNING,    /* of no kind below */

    /* Signs of trouble, from here on. `address` is a peer's. */
    FACT_REMOTE_ERROR, /* a completion or connection failed; `value` says how */
    FACT_LOCAL_ERROR,  /* likewise, in the writer's own NIC */
    FACT_PORT_DOWN,
    FACT_PEER_GONE, /* a peer closed a connection, or work was flushed */
    FACT_TRUNCATED, /* a message did not fit its receive, or `value` saw calls that differ */
    FACT_GPU_ERROR,
    FACT_EXCEPTION, /* of type `value`, which ended a Python process and is no echo of another's */
    FACT_FAILURE,   /* a program gave up */
    FACT_EXIT,      /* a launcher saw the process end badly; `value` says how */
    FACT_NEVER_JOINED, /* `rank` did not start to make a communicator that `count` of `size` did */

    /* PyTorch's watchdog. `value` is the process group, and `position` the rank in it. */
    FACT_TIMEOUT, /* of `op` `seq`, with `count` elements; `state` is failed after an error */
    FACT_WORK,    /* `seq` was enqueued last, and `count` completed last */

    /* NCCL's RAS, in report number `id`. `value` is a communicator of `size` ranks; a process is
     * `pid` at `address`, and has `position` there. */
    FACT_RAS_REPORT,
    FACT_LAUNCHED,    /* that process, or else `group` of the ranks, launched `count` of `op` */
    FACT_UNREACHABLE, /* `state` is failed if it is taken for dead */
    FACT_COMM_ERROR,

    /* Of a whole run, in the words of `value`. */
    FACT_WRONG_VALUES,
    FACT_CUT_SHORT,
    FACT_SEPARATE_JOBS,
    FACT_KINDS
};

/* Two values of `value`: of an exit, and of a failure whose `text` is that warning. */
#define EXIT_WITH_HOST "its host's failure"
#define FAILURE_AFTER_WARNING "NCCL gave up after a warning"

const char *fact_name(enum fact_kind kind);
/* FACT_KINDS for a name that it does not know. */
enum fact_kind fact_named(const char *name);

#endif
