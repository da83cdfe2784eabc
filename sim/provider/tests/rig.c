#include "sim/provider/tests/rig.h"

#include "common/locate.h"
#include "common/unit/unit.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ALL_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)

void check_equal(int64_t value, int64_t wanted, const char *text, int line)
{
    if (value != wanted)
        rank_fail(rank_current(), text, "%lld at line %d", (long long)value, line);
}

void rig_start(struct provider_rig *rig, struct rank *rank, const char *profile)
{
    struct error error;
    char path[PATH_MAX];
    CHECK(locate_library("test/provider-entry.so", path, &error));
    void *entry = rank_library_open(rank, path, &error);
    CHECK(entry);
    *rig = (struct provider_rig){rank, rank_library_symbol(rank, entry, "libfabric"),
                                 .profile = profile};
    bool direct = !strcmp(profile, "efa-direct"), efa = !strncmp(profile, "efa", 3);
    struct fi_info *hints = rig->hints = rig->libfabric->dupinfo(NULL);
    hints->caps = FI_MSG | FI_RMA | (direct ? 0 : FI_TAGGED) | (efa ? FI_HMEM : 0);
    hints->mode = FI_CONTEXT | FI_CONTEXT2;
    hints->addr_format = efa ? FI_ADDR_EFA : FI_SOCKADDR_IN;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->threading = FI_THREAD_DOMAIN;
    hints->domain_attr->mr_mode =
        FI_MR_LOCAL | FI_MR_HMEM | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
}

struct rig_plan {
    const char *profile;
    scenario *function;
    bool is_real;
};

static void run_plan(struct rank *rank, void *argument)
{
    const struct rig_plan *plan = argument;
    struct provider_rig rig;
    rig_start(&rig, rank, plan->profile);
    rank_label(rank, plan->profile);
    if (plan->is_real) {
        struct fi_info *list = NULL;
        rig.release = rig.libfabric->version();
        if (rig.libfabric->getinfo(rig.release, NULL, NULL, 0, rig.hints, &list))
            rig.hints->caps &= ~FI_HMEM; /* it was built without CUDA */
        rig.libfabric->freeinfo(list);
    }
    plan->function(&rig);
}

struct world_options rig_options(const char *profile, uint64_t seed)
{
    return (struct world_options){.provider = profile,
                                  .platform = "p5",
                                  .seed = seed,
                                  .ranks = 1,
                                  .stall_ns = 20000 * MS,
                                  .fail_on_misuse = true};
}

struct world_outcome rig_run(struct world_options options, scenario *function)
{
    struct world_outcome outcome;
    struct error error;
    CU_ASSERT_FATAL(world_run(&options, run_plan,
                              &(struct rig_plan){options.provider, function, options.libfabric},
                              &outcome, &error));
    return outcome;
}

static void judge(struct world_outcome *outcome, bool held)
{
    if (!held)
        printf("\n%s %s: expected %s, observed %s\n%s%s", outcome->label,
               world_verdict_name(outcome->verdict), outcome->expected, outcome->observed,
               outcome->detail, outcome->output);
    CU_ASSERT(held);
    world_outcome_free(outcome);
}

void rig_expect_passed(struct world_outcome *outcome)
{
    judge(outcome, outcome->verdict == WORLD_PASSED);
}

void rig_passes(const char *profile, scenario *function)
{
    struct world_outcome outcome = rig_run(rig_options(profile, 1), function);
    rig_expect_passed(&outcome);
}

static const char *installed_libfabric(void)
{
    static const char *const places[] = {"/usr/lib/x86_64-linux-gnu/libfabric.so.1",
                                         "/usr/lib64/libfabric.so.1"};
    return places[access(places[0], R_OK) != 0];
}

void rig_agrees_on(struct world_options options, scenario *function)
{
    struct world_outcome outcome = rig_run(options, function);
    rig_expect_passed(&outcome);
    if (strncmp(options.provider, "efa", 3) != 0)
        return;
    char *libraries = strdup(getenv("TEST_LIBFABRIC") ?: installed_libfabric()), *rest = libraries;
    while ((options.libfabric = strsep(&rest, ":"))) {
        struct rig_plan plan = {options.provider, function, true};
        struct error error;
        if (!world_run(&options, run_plan, &plan, &outcome, &error)) {
            CU_ASSERT(strstr(error.text, "has no efa-direct") != NULL);
            continue;
        }
        if (outcome.verdict != WORLD_PASSED)
            printf("\nwith %s:", options.libfabric);
        rig_expect_passed(&outcome);
    }
    free(libraries);
}

void rig_agrees(const char *profile, scenario *function)
{
    rig_agrees_on(rig_options(profile, 1), function);
}

void rig_misuses(const char *profile, scenario *function, const char *text)
{
    struct world_outcome outcome = rig_run(rig_options(profile, 1), function);
    judge(&outcome, outcome.verdict == WORLD_MISUSED && strstr(outcome.observed, text));
}

static struct fi_info *find_info(struct provider_rig *rig, int nic)
{
    struct fi_info *list, *info;
    bool simulated = rank_is_simulated(rig->rank);
    CHECK_EQUAL(rig->libfabric->getinfo(simulated ? rig_version(rig) : FI_VERSION(1, 17), NULL,
                                        NULL, 0, rig->hints, &list),
                0);
    for (info = list; info; info = info->next)
        if (simulated ? !nic-- || !info->next
                      : !strcmp(info->domain_attr->name, "lo") &&
                            info->ep_attr->protocol == FI_PROTO_XNET)
            break;
    CHECK(info);
    info = rig->libfabric->dupinfo(info);
    rig->libfabric->freeinfo(list);
    return info;
}

struct fid_mr *side_register(struct rig_side *side, void *memory, size_t length, uint64_t access)
{
    static uint64_t key;
    struct fid_mr *mr;
    CHECK_EQUAL(fi_mr_reg(side->domain, memory, length, access, 0, key += 10, 0, &mr, NULL), 0);
    return mr;
}

void side_create(struct provider_rig *rig, struct rig_side *side, int nic)
{
    *side = (struct rig_side){.info = find_info(rig, nic)};
    struct fi_cq_attr cq = {.format = strcmp(side->info->fabric_attr->name, "efa-direct")
                                          ? FI_CQ_FORMAT_TAGGED
                                          : FI_CQ_FORMAT_DATA,
                            .size = rig->cq_size,
                            .wait_obj = rig->wait};
    CHECK_EQUAL(rig->libfabric->fabric(side->info->fabric_attr, &side->fabric, NULL), 0);
    CHECK_EQUAL(fi_domain(side->fabric, side->info, &side->domain, NULL), 0);
    CHECK_EQUAL(fi_cq_open(side->domain, &cq, &side->cq, NULL), 0);
    CHECK_EQUAL(fi_av_open(side->domain, &(struct fi_av_attr){0}, &side->av, NULL), 0);
    CHECK_EQUAL(fi_endpoint(side->domain, side->info, &side->ep, NULL), 0);
    if (!strcmp(side->info->fabric_attr->name, "efa")) {
        CHECK_EQUAL(fi_eq_open(side->fabric, &(struct fi_eq_attr){0}, &side->eq, NULL), 0);
        CHECK_EQUAL(fi_ep_bind(side->ep, &side->eq->fid, 0), 0);
    }
    side->memory = rank_alloc(rig->rank, RANK_HOST, SIDE_BYTES);
    side->contexts = rank_alloc(rig->rank, RANK_HOST, SIDE_CONTEXTS * sizeof *side->contexts);
    side->mr = side_register(side, side->memory, SIDE_BYTES, ALL_ACCESS);
    side->desc = fi_mr_desc(side->mr);
}

void rig_create(struct provider_rig *rig)
{
    side_create(rig, &rig->a, 0);
    side_create(rig, &rig->b, 1);
    for (size_t i = 0; i < 1 << 20; i++)
        rig->a.memory[i] = (char)(1 + i % 251);
}

void side_enable(struct rig_side *side)
{
    CHECK_EQUAL(fi_ep_bind(side->ep, &side->cq->fid, FI_TRANSMIT | FI_RECV), 0);
    CHECK_EQUAL(fi_ep_bind(side->ep, &side->av->fid, 0), 0);
    CHECK_EQUAL(fi_enable(side->ep), 0);
}

void side_meet(struct rig_side *side, const struct rig_side *other)
{
    char name[64];
    CHECK_EQUAL(fi_getname(&other->ep->fid, name, &(size_t){sizeof name}), 0);
    CHECK_EQUAL(fi_av_insert(side->av, name, 1, &side->peer, 0, NULL), 1);
}

void rig_open(struct provider_rig *rig)
{
    if (!rig->a.ep)
        rig_create(rig);
    side_enable(&rig->a);
    side_enable(&rig->b);
    side_meet(&rig->a, &rig->b);
    side_meet(&rig->b, &rig->a);
}

void rig_connect(struct provider_rig *rig)
{
    rig_open(rig);
    for (struct rig_side *from = &rig->a; from <= &rig->b; from++) {
        struct rig_side *to = from == &rig->a ? &rig->b : &rig->a;
        CHECK_EQUAL(side_receive(to, 0, 0), 0);
        INSIST(rig, side_send(from, 0, 0));
        CHECK_EQUAL(side_next(to, from).err, 0);
        CHECK_EQUAL(side_next(from, to).err, 0);
    }
}

void side_close_endpoint(struct rig_side *side)
{
    if (side->ep)
        CHECK_EQUAL(fi_close(&side->ep->fid), 0);
    side->ep = NULL;
}

void rig_close(struct provider_rig *rig)
{
    for (struct rig_side *side = &rig->a; side <= &rig->b && side->domain; side++) {
        side_close_endpoint(side);
        CHECK(!side->eq || !fi_close(&side->eq->fid));
        struct fid *rest[] = {&side->mr->fid, &side->av->fid, &side->cq->fid, &side->domain->fid,
                              &side->fabric->fid};
        for (size_t i = 0; i < sizeof rest / sizeof *rest; i++)
            CHECK_EQUAL(fi_close(rest[i]), 0);
        rig->libfabric->freeinfo(side->info);
        rank_free(rig->rank, RANK_HOST, side->memory, SIDE_BYTES);
        *side = (struct rig_side){0};
    }
}

void *fresh(struct rig_side *side)
{
    return &side->contexts[side->contexts_used++ % SIDE_CONTEXTS];
}

uint64_t side_address(const struct rig_side *side, size_t offset)
{
    bool is_virtual = side->info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;
    return (is_virtual ? (uintptr_t)side->memory : 0) + offset;
}

ssize_t side_send(struct rig_side *side, size_t offset, size_t length)
{
    return fi_send(side->ep, side->memory + offset, length, side->desc, side->peer, fresh(side));
}

ssize_t side_receive(struct rig_side *side, size_t offset, size_t length)
{
    return fi_recv(side->ep, side->memory + offset, length, side->desc, FI_ADDR_UNSPEC,
                   fresh(side));
}

ssize_t side_write(struct rig_side *side, const struct rig_side *target, size_t offset,
                   size_t length)
{
    return fi_writedata(side->ep, side->memory + offset, length, side->desc, offset, side->peer,
                        side_address(target, offset), fi_mr_key(target->mr), fresh(side));
}

void side_progress(struct rig_side *side)
{
    if (side && side->ep)
        fi_cq_read(side->cq, NULL, 0);
}

static bool await(struct rig_side *side, struct rig_side *other, uint64_t patience,
                  struct fi_cq_err_entry *entry)
{
    struct rank *rank = rank_current();
    *entry = (struct fi_cq_err_entry){0};
    /* Rounds count too, since a busy machine may let the time pass without running us. */
    uint64_t deadline = rank_now_ns(rank) + patience;
    for (int round = 0; round < 16 || rank_now_ns(rank) < deadline; round++) {
        ssize_t count = fi_cq_read(side->cq, entry, 1);
        if (count == -FI_EAVAIL)
            count = fi_cq_readerr(side->cq, entry, 0);
        if (count != -FI_EAGAIN) {
            CHECK_EQUAL(count, 1);
            rank_advanced(rank);
            return true;
        }
        side_progress(other);
        if (!rank_is_simulated(rank))
            rank_idle(rank);
    }
    return false;
}

struct fi_cq_err_entry side_next_at(struct rig_side *side, struct rig_side *other, int line)
{
    struct fi_cq_err_entry entry;
    check_equal(await(side, other, 10000 * MS, &entry), true, "a completion", line);
    return entry;
}

bool side_is_quiet(struct rig_side *side, struct rig_side *other)
{
    return !await(side, other, 20 * MS, &(struct fi_cq_err_entry){0});
}

uint64_t counter(const char *name)
{
    uint64_t value;
    CHECK(rank_counter(rank_current(), name, &value));
    return value;
}

void inject(const char *fault)
{
    CHECK(rank_inject(rank_current(), fault));
}
