/* Two libfabric endpoints in one rank, so that a test says exactly which side makes calls when. */
#ifndef RAILYARD_SIM_PROVIDER_TESTS_RIG_H
#define RAILYARD_SIM_PROVIDER_TESTS_RIG_H

#include "harness/world.h"
#include "sim/provider/abi.h"

#define US 1000ULL
#define MS 1000000ULL

enum {
    SIDE_BYTES = 32 << 20,
    SIDE_CONTEXTS = 16384,
};

struct libfabric {
    __typeof__(fi_getinfo) *getinfo;
    __typeof__(fi_dupinfo) *dupinfo;
    __typeof__(fi_freeinfo) *freeinfo;
    __typeof__(fi_fabric) *fabric;
    __typeof__(fi_version) *version;
};

struct rig_side {
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_cq *cq;
    struct fid_eq *eq; /* on the efa fabric, which otherwise aborts on an error of its own */
    struct fid_av *av;
    struct fid_ep *ep;
    fi_addr_t peer;
    char *memory; /* SIDE_BYTES, registered; a's holds a pattern and b's zeros */
    struct fid_mr *mr;
    void *desc;
    struct fi_context2 *contexts;
    size_t contexts_used;
};

struct provider_rig {
    struct rank *rank;
    const struct libfabric *libfabric;
    const char *profile;
    uint32_t release; /* of a real libfabric on the simulated device; else 0 */
    struct fi_info *hints;
    size_t cq_size;
    enum fi_wait_obj wait;
    struct rig_side a, b;
};

static inline uint32_t rig_version(const struct provider_rig *rig)
{
    return rig->release ?: FI_VERSION(1, 20);
}

typedef void scenario(struct provider_rig *rig);

/* Runs it on one simulated rank. rig_passes prints and counts a failure, misuse included. */
struct world_outcome rig_run(struct world_options options, scenario *function);
void rig_passes(const char *profile, scenario *function);
/* Also on the real efa provider: of each library in TEST_LIBFABRIC, a list with colons, or else of
 * the installed one. A library without the profile's fabric is left out. */
void rig_agrees(const char *profile, scenario *function);
void rig_agrees_on(struct world_options options, scenario *function);
/* The first misuse that it reports holds this text. */
void rig_misuses(const char *profile, scenario *function, const char *text);
/* For a world that the test makes itself. */
void rig_start(struct provider_rig *rig, struct rank *rank, const char *profile);
void rig_expect_passed(struct world_outcome *outcome);
struct world_options rig_options(const char *profile, uint64_t seed);

#define CHECK(condition)                                                                           \
    ((condition) ? (void)0 : rank_fail(rank_current(), #condition, "%s:%d", __func__, __LINE__))
#define CHECK_EQUAL(value, wanted) check_equal(value, wanted, #value " == " #wanted, __LINE__)
void check_equal(int64_t value, int64_t wanted, const char *text, int line);

/* rig_open is these three steps; change the hints before it, or set options between them. */
void rig_create(struct provider_rig *rig);
void side_enable(struct rig_side *side);
void side_meet(struct rig_side *side, const struct rig_side *other);
void rig_open(struct provider_rig *rig);
/* Also exchanges a message each way, which makes connections and handshakes. */
void rig_connect(struct provider_rig *rig);
void rig_close(struct provider_rig *rig);
void side_create(struct provider_rig *rig, struct rig_side *side, int nic);
void side_close_endpoint(struct rig_side *side);

void *fresh(struct rig_side *side); /* a context */
struct fid_mr *side_register(struct rig_side *side, void *memory, size_t length, uint64_t access);
uint64_t side_address(const struct rig_side *side, size_t offset); /* as a peer names it */
ssize_t side_send(struct rig_side *side, size_t offset, size_t length);
ssize_t side_receive(struct rig_side *side, size_t offset, size_t length);
/* To the same offset of the other's memory, with the offset as completion data. */
ssize_t side_write(struct rig_side *side, const struct rig_side *target, size_t offset,
                   size_t length);

/* Lets the provider work, and takes no completion. */
void side_progress(struct rig_side *side);
/* The next completion or error, within ten seconds; `other`, if any, makes progress meanwhile. */
#define side_next(side, other) side_next_at(side, other, __LINE__)
struct fi_cq_err_entry side_next_at(struct rig_side *side, struct rig_side *other, int line);
/* Whether none comes for 20 ms. */
bool side_is_quiet(struct rig_side *side, struct rig_side *other);
uint64_t counter(const char *name);
void inject(const char *fault);

/* Posts until it is accepted. */
#define INSIST(rig, call)                                                                          \
    for (ssize_t status_; (status_ = (call)) != 0; rank_idle((rig)->rank)) {                       \
        CHECK_EQUAL(status_, -FI_EAGAIN);                                                          \
        side_progress(&(rig)->a);                                                                  \
        side_progress(&(rig)->b);                                                                  \
    }

#endif
