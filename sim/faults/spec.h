/* Lists of faults: read from --fault, chosen by a seed, and printed back. See docs/faults.md.
 * Plain data with no tie to a running simulation, so a shrinker may copy and edit a list. */
#ifndef RAILYARD_SIM_FAULTS_SPEC_H
#define RAILYARD_SIM_FAULTS_SPEC_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum fault_kind {
    FAULT_REORDER,
    FAULT_DELAY,
    FAULT_EAGAIN,
    FAULT_SMALL_QUEUE,
    FAULT_SLOW_RAIL,
    FAULT_SLOW_CQ,
    FAULT_LATE_ERROR,
    FAULT_TEAR,
    FAULT_RENDEZVOUS,
    FAULT_LAZY,
    FAULT_STALL,
    FAULT_SLOW_LINK,
    FAULT_CROSS_TRAFFIC,
    FAULT_STARVE,
    FAULT_PRIORITIES,
    FAULT_SLOW_UPLINK,
    FAULT_UPLINK_DOWN,
    FAULT_SLOW_SWITCH,
    FAULT_SWITCH_DOWN,
    FAULT_RAIL_DOWN,
    FAULT_RAIL_SILENT,
    FAULT_RAIL_LATE,
    FAULT_NIC_GONE,
    FAULT_KILL,
    FAULT_ERROR,
    FAULT_LOSE,
    FAULT_FAIL,
    FAULT_OVERRUN,
    FAULT_PHANTOM_ERROR,
    FAULT_GARBLE,
    FAULT_UNCHECKED,
    /* Of verbs devices and sockets: */
    FAULT_ODD,
    FAULT_NOTICE,
    FAULT_SHORT,
    FAULT_INTERRUPT,
    FAULT_QP_FATAL,
    FAULT_QP_TIMEOUT,
    FAULT_REFUSE,
    FAULT_RESET,
    FAULT_STRANGER,
    FAULT_KINDS
};

/* What a plugin owes under a fault, mildest first. Wrong bytes and crashes are never excused. */
enum fault_severity {
    FAULT_SURVIVABLE, /* every correct plugin finishes its work */
    FAULT_FAILOVER,   /* a plugin with rail failover finishes; others may fail or wait */
    FAULT_FATAL,      /* work may end in a clean error */
    FAULT_SEVERITIES
};

/* The libfabric calls that `call=` selects, as bits. */
enum fault_call {
    FAULT_CALL_SEND = 1 << 0,
    FAULT_CALL_RECV = 1 << 1,
    FAULT_CALL_WRITE = 1 << 2,
    FAULT_CALL_READ = 1 << 3,
    FAULT_CALL_GETINFO = 1 << 4,
    FAULT_CALL_FABRIC = 1 << 5,
    FAULT_CALL_DOMAIN = 1 << 6,
    FAULT_CALL_CQ_OPEN = 1 << 7,
    FAULT_CALL_AV_OPEN = 1 << 8,
    FAULT_CALL_ENDPOINT = 1 << 9,
    FAULT_CALL_BIND = 1 << 10,
    FAULT_CALL_ENABLE = 1 << 11,
    FAULT_CALL_GETNAME = 1 << 12,
    FAULT_CALL_AV_INSERT = 1 << 13,
    FAULT_CALL_MR_REG = 1 << 14,
    FAULT_CALL_CUDA = 1 << 15,   /* those that allocate, free, copy, flush, export or ask */
    FAULT_CALL_MEMORY = 1 << 16, /* malloc and its like, and mmap */
    FAULT_CALL_OPTION = 1 << 17, /* fi_getopt and fi_setopt */
    FAULT_CALL_CQ_READ = 1 << 18,
    FAULT_CALL_FILE = 1 << 19, /* those that open a file or flush one */
    FAULT_CALL_ANY = (1 << 20) - 1,
    FAULT_CALL_TRANSMIT = FAULT_CALL_SEND | FAULT_CALL_WRITE | FAULT_CALL_READ,
    FAULT_CALL_TRANSFER = FAULT_CALL_TRANSMIT | FAULT_CALL_RECV,
    FAULT_CALL_SETUP = (1 << 15) - FAULT_CALL_GETINFO,
};

/* What is unusual about a host's devices, in an `odd` fault. */
enum odd_trait {
    ODD_ONE_DEVICE,
    ODD_MANY_DEVICES,
    ODD_ORDER,
    ODD_DOWN_DEVICE,
    ODD_FOREIGN_DEVICE,
    ODD_SECOND_PORT,
    ODD_TWO_PORTS,
    ODD_SPEED,
    ODD_MTU,
    ODD_ETHERNET,
    ODD_LID,
    ODD_GRH,
    ODD_SPARSE_GIDS,
    ODD_IPV6_GIDS,
    ODD_HIGH_NUMBERS,
    ODD_OLD_LIBRARY,
    ODD_NO_ECE,
    ODD_NO_PEERMEM,
    ODD_NO_DMABUF,
    ODD_NO_PCI,
    ODD_ROUTED,        /* no seed chooses it, since a transport may leave the GID to its user */
    ODD_BOUND_REGIONS, /* of the fake provider, which also heeds ODD_OLD_LIBRARY */
    ODD_TRAITS
};

extern const char *const odd_trait_names[ODD_TRAITS];

#define FAULT_ANY UINT64_MAX     /* rank, rail, leaf, pod */
#define FAULT_FOREVER UINT64_MAX /* count, for_ns */

struct fault {
    enum fault_kind kind;
    uint64_t rank, rail; /* whose endpoints */
    uint64_t leaf, pod;  /* which switch */
    uint64_t calls;      /* enum fault_call bits */
    uint64_t caller;     /* only the nth call path to make one of those calls, if not 0 */
    uint64_t at_ns;      /* starts this long after it is injected, */
    uint64_t after;      /* once this many further events have passed, */
    uint64_t for_ns;     /* and ends after this long, */
    uint64_t count;      /* or after this many hits */
    uint64_t percent;    /* the share of events hit */
    uint64_t amount;     /* by= in nanoseconds, depth=, factor=, mbps=, trait= or byte= */
};

/* The words that leave the choice to the seed: one for each severity, and three more. */
enum {
    FAULT_RANDOM_LOAD = FAULT_SEVERITIES,
    FAULT_RANDOM_DEVICE,
    FAULT_RANDOM_SOCKET,
    FAULT_RANDOM_WORDS
};

enum {
    FAULT_LIST_MAX = 32,
    FAULT_MOST_CALLERS = 1000,
    FAULT_TEXT_MAX = 8192, /* holds any printed list */
    FAULT_ERROR_MAX = 640,
};

struct fault_list {
    size_t count;
    struct fault faults[FAULT_LIST_MAX];
    bool random[FAULT_RANDOM_WORDS]; /* not yet chosen */
};

/* Adds the faults of `spec` to a list, which starts zeroed. On failure the list is unchanged. */
bool fault_list_parse(struct fault_list *list, const char *spec, char error[FAULT_ERROR_MAX]);

/* Replaces the list's random words by the explicit faults that this seed gives. */
void fault_list_choose(struct fault_list *list, uint64_t seed, int ranks, int rails);

/* Refuses a fault aimed at a rank or rail that the run lacks. */
bool fault_list_fits(const struct fault_list *list, int ranks, int rails,
                     char error[FAULT_ERROR_MAX]);

/* Writes a spec that parses to the same list and needs no shell quoting; `none` if it is empty. */
void fault_list_print(const struct fault_list *list, char text[FAULT_TEXT_MAX]);

void fault_list_remove(struct fault_list *list, size_t index);

/* What a plugin owes under this fault alone. */
enum fault_severity fault_severity_of(const struct fault *fault);
/* How much longer than on a healthy fabric these faults may keep every rank from finishing
 * anything, and so by how much a hang must be called later. */
uint64_t fault_list_delay_ns(const struct fault_list *list);

/* The worst in the list; FAULT_SURVIVABLE if it is empty. */
enum fault_severity fault_list_severity(const struct fault_list *list);

/* The rails of a platform: the NICs that serve one GPU. */
static inline int fault_rails(int nics, int gpus)
{
    int rails = gpus > 0 ? nics / gpus : nics;
    return rails > 0 ? rails : 1;
}

/* A fault of that kind as its bare name gives it. */
struct fault fault_default(enum fault_kind kind);

#endif
