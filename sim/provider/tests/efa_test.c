/* What fi_efa(7) and the provider's source say of the efa and efa-direct fabrics. */
#include "common/unit/unit.h"
#include "sim/provider/tests/rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define A (&rig->a)
#define B (&rig->b)

static int set_option(struct rig_side *side, int name, bool value)
{
    return fi_setopt(&side->ep->fid, FI_OPT_ENDPOINT, name, &value, sizeof value);
}

static int lookup(struct provider_rig *rig, struct fi_info **list)
{
    return rig->libfabric->getinfo(rig_version(rig), NULL, NULL, 0, rig->hints, list);
}

/* The fake imitates the newest releases. */
#define SINCE(major, minor)                                                                        \
    if (rig->release && rig->release < FI_VERSION(major, minor))                                   \
    return

static void discovery(struct provider_rig *rig)
{
    struct fi_info *list;
    CHECK_EQUAL(lookup(rig, &list), 0);
    CHECK(!strcmp(list->fabric_attr->name, "efa-direct") && list->mode == FI_CONTEXT2);
    CHECK(list->domain_attr->mr_mode & FI_MR_LOCAL && list->tx_attr->inject_size == 32);
    struct fi_info *copy = rig->libfabric->dupinfo(list);
    uint8_t next_bus = list->next->nic->bus_attr->attr.pci.bus_id;
    rig->libfabric->freeinfo(list);
    CHECK(copy->nic->bus_attr->bus_type == FI_BUS_PCI && copy->nic->link_attr->speed == 100e9);
    CHECK(copy->nic->bus_attr->attr.pci.bus_id != next_bus);

    rig->hints->mode = 0;
    CHECK(!lookup(rig, &list) && !strcmp(list->fabric_attr->name, "efa"));
    CHECK(!list->tx_attr->msg_order && list->domain_attr->data_progress == FI_PROGRESS_MANUAL);
    rig->hints->domain_attr->cq_data_size = 8;
    CHECK_EQUAL(lookup(rig, &list), -FI_ENODATA);
    rig->hints->domain_attr->cq_data_size = 4;
    rig->hints->domain_attr->mr_mode &= ~FI_MR_HMEM;
    CHECK_EQUAL(lookup(rig, &list), rig->hints->caps & FI_HMEM ? -FI_ENODATA : 0);
}

static void features(struct provider_rig *rig)
{
    struct abi_efa_features *ops;
    SINCE(2, 6);
    rig_open(rig);
    CHECK_EQUAL(fi_open_ops(&A->fabric->fid, ABI_EFA_FEATURES, 0, (void **)&ops, NULL), 0);
    CHECK_EQUAL(ops->query("mixed_hmem_iov"), !strcmp(rig->profile, "efa-direct"));
    CHECK(!ops->query("another") && !ops->query(NULL));
}

static void hardware_needs_no_calls(struct provider_rig *rig)
{
    rig_open(rig);
    CHECK_EQUAL(fi_writedata(A->ep, A->memory, 700000, A->desc, 0x1deadbeef, A->peer,
                             side_address(B, 3), fi_mr_key(B->mr), fresh(A)),
                0);
    struct fi_cq_err_entry sent = side_next(A, NULL);
    CHECK(!sent.err && !sent.len && !memcmp(B->memory + 3, A->memory, 700000));
    struct fi_cq_err_entry landed = side_next(B, NULL);
    CHECK(landed.data == 0xdeadbeef && landed.len == 700000 && !landed.op_context);
    CHECK_EQUAL(fi_read(B->ep, B->memory, 600000, B->desc, B->peer, side_address(A, 9),
                        fi_mr_key(A->mr), fresh(B)),
                0);
    CHECK(!side_next(B, NULL).err && !memcmp(B->memory, A->memory + 9, 600000));
    CHECK_EQUAL(counter("rail0_bytes"), 700000);
    CHECK_EQUAL(counter("rail1_bytes"), 600000);
    CHECK_EQUAL(fi_cancel(&A->ep->fid, NULL), -FI_ENOSYS);
}

static bool arrive_in_order(struct provider_rig *rig)
{
    bool ordered = true;
    for (size_t i = 0; i < 200; i++)
        CHECK_EQUAL(side_receive(B, i, 1), 0);
    CHECK(rig->release || counter("posted_receives") == 200);
    side_progress(B);
    inject("reorder:by=5us");
    for (size_t i = 0; i < 200; i++)
        CHECK_EQUAL(side_send(A, i, 1), 0);
    for (size_t i = 0; i < 200; i++)
        ordered &= !side_next(B, A).err && B->memory[i] == A->memory[i];
    return ordered;
}

static void unordered_by_default(struct provider_rig *rig)
{
    rig_open(rig);
    CHECK(!arrive_in_order(rig));
}

static void ordered_on_request(struct provider_rig *rig)
{
    rig->hints->tx_attr->msg_order = rig->hints->rx_attr->msg_order = FI_ORDER_SAS;
    rig_open(rig);
    CHECK(arrive_in_order(rig));
}

static void starvation_is_silent(struct provider_rig *rig)
{
    rig_open(rig);
    CHECK(!side_send(A, 0, 8) && side_is_quiet(A, B));
    CHECK(!side_receive(B, 0, 8) && !side_next(A, NULL).err && side_next(B, NULL).len == 8);
    CHECK(!side_send(A, 0, 8) && side_is_quiet(A, B));
    side_close_endpoint(B);
    CHECK_EQUAL(side_next(A, NULL).err, FI_ENOTCONN);
}

static void retries_can_be_limited(struct provider_rig *rig)
{
    rig_create(rig);
    CHECK(!fi_setopt(&A->ep->fid, FI_OPT_ENDPOINT, OPTION_EFA_RNR_RETRY, &(size_t){2}, 8));
    rig_open(rig);
    CHECK(!side_send(A, 0, 8) && side_next(A, NULL).err == FI_ENORX);
}

static void a_short_receive_fails_both(struct provider_rig *rig)
{
    rig_open(rig);
    CHECK(!side_receive(B, 0, 8) && !side_send(A, 0, 9));
    CHECK(side_next(A, NULL).err == FI_EMSGSIZE && side_next(B, NULL).err == FI_EMSGSIZE);
}

static void a_target_must_know_the_initiator(struct provider_rig *rig)
{
    rig_open(rig);
    CHECK_EQUAL(fi_av_remove(B->av, &B->peer, 1, 0), 0);
    CHECK(!side_write(A, B, 0, 8) && side_next(A, NULL).err == FI_ENOTCONN && !B->memory[0]);
    char junk[32] = "no address";
    CHECK(!fi_av_insert(B->av, junk, 1, &B->peer, 0, NULL) && B->peer == FI_ADDR_NOTAVAIL);
}

static void writes_may_consume_receives(struct provider_rig *rig)
{
    SINCE(2, 5);
    rig->hints->mode |= FI_RX_CQ_DATA;
    rig_open(rig);
    CHECK(!side_write(A, B, 0, 8) && side_is_quiet(A, B));
    CHECK(!side_receive(B, 0, 0) && side_next(B, NULL).op_context == B->contexts);
}

static void the_transmit_queue_empties_by_reading(struct provider_rig *rig)
{
    SINCE(2, 6); /* before it, the size asked for is ignored */
    rig->hints->tx_attr->size = 32;
    rig_open(rig);
    for (int i = 0; i < 32; i++)
        CHECK(!side_receive(B, 0, 8) && !fi_inject(A->ep, "", 1, A->peer));
    rank_sleep(rig->rank, MS);
    CHECK_EQUAL(side_send(A, 0, 8), -FI_EAGAIN);
    CHECK(side_is_quiet(A, NULL) && !side_send(A, 0, 8));
}

static void an_overrun_is_silent(struct provider_rig *rig)
{
    rig->cq_size = 4;
    rig_open(rig);
    for (int i = 0; i < 5; i++)
        CHECK(!side_write(A, B, 0, 8) && !side_next(A, NULL).err);
    int read = 0;
    for (struct fi_cq_data_entry entry; fi_cq_read(B->cq, &entry, 1) == 1;)
        read++;
    CHECK(read < 5 && side_is_quiet(B, NULL));
}

static void numbers_are_reused_under_new_keys(struct provider_rig *rig)
{
    enum {
        GID_AND_NUMBER = 18
    };
    char before[32], after[32];
    if (!strcmp(rig->profile,
                "efa-direct")) /* at first, its address vector took one endpoint only */
        SINCE(2, 5);
    rig_open(rig);
    CHECK_EQUAL(fi_getname(&B->ep->fid, before, &(size_t){sizeof before}), 0);
    side_close_endpoint(B);
    CHECK_EQUAL(fi_endpoint(B->domain, B->info, &B->ep, NULL), 0);
    side_enable(B);
    CHECK_EQUAL(fi_getname(&B->ep->fid, after, &(size_t){sizeof after}), 0);
    CHECK(!memcmp(before, after, GID_AND_NUMBER) && memcmp(before, after, sizeof after) != 0);
    CHECK(!side_receive(B, 0, 8) && !side_send(A, 0, 8) && side_next(A, NULL).err == FI_ENOTCONN);
}

static void nothing_is_buffered_before_the_first_read(struct provider_rig *rig)
{
    rig_open(rig);
    CHECK(!fi_tsend(A->ep, A->memory, 8, A->desc, A->peer, 77, fresh(A)) && side_is_quiet(A, NULL));
    struct fi_cq_err_entry sent = side_next(A, B);
    CHECK(!sent.err && sent.tag == 77 && sent.len == 8);
}

static void an_endpoint_takes_memory(struct provider_rig *rig)
{
    rig_connect(rig);
    CHECK_EQUAL(
        counter(rig->release ? "largest_registered_bytes" : "largest_pool_bytes") / 10000000, 7);
}

static void nothing_follows_a_missing_send(struct provider_rig *rig)
{
    rig_connect(rig);
    side_is_quiet(A, B);
    inject("rail-down:rail=1");
    CHECK(!side_send(A, 0, 8) && side_next(A, NULL).err);
    rank_stop_faults(rig->rank);
    CHECK(!side_receive(B, 0, 8) && !side_send(A, 0, 8) && !side_next(A, B).err);
    CHECK(side_is_quiet(B, A) && !B->memory[0]);
}

static void writes_must_consume_receives(struct provider_rig *rig)
{
    struct fi_info *list;
    rig->hints->fabric_attr->name = strdup("efa-direct");
    CHECK_EQUAL(lookup(rig, &list), -FI_ENODATA);
    writes_may_consume_receives(rig);
}

static void closing_fences_the_target_only(struct provider_rig *rig)
{
    SINCE(1, 18); /* before it, writes were sends */
    rig_connect(rig);
    inject("delay:by=1ms");
    CHECK_EQUAL(side_write(B, A, 2 << 20, 8), 0);
    CHECK_EQUAL(side_write(A, B, 0, 8), 0);
    side_close_endpoint(A);
    CHECK_EQUAL(side_next(B, NULL).data, 0);
    CHECK(B->memory[0] == 1);
    SINCE(2, 5);
    CHECK_EQUAL(side_next(B, NULL).err, FI_ENOTCONN);
}

static void closing_a_registration_fails_a_write(struct provider_rig *rig)
{
    SINCE(1, 18);
    rig_connect(rig);
    struct fid_mr *mr = side_register(B, B->memory, 8, FI_REMOTE_WRITE);
    CHECK(!fi_write(A->ep, A->memory, 8, A->desc, A->peer, side_address(B, 0), fi_mr_key(mr),
                    fresh(A)));
    CHECK_EQUAL(fi_close(&mr->fid), 0);
    CHECK(side_next(A, NULL).err == FI_EINVAL && !B->memory[0]);
}

static void rma_waits_for_a_handshake(struct provider_rig *rig)
{
    SINCE(1, 22);
    rig_open(rig);
    for (int i = 0; i < 17; i++)
        CHECK_EQUAL(side_write(A, B, 0, 8), i < 16 ? 0 : -FI_EAGAIN);
    CHECK(side_is_quiet(A, NULL) && !side_next(A, B).err && !side_write(A, B, 0, 8));
}

static void homogeneous_peers_need_none(struct provider_rig *rig)
{
    SINCE(2, 2);
    rig_create(rig);
    CHECK_EQUAL(set_option(A, OPTION_EFA_HOMOGENEOUS_PEERS, true), 0);
    CHECK_EQUAL(set_option(A, OPTION_EFA_SEND_IN_ORDER, true), -FI_EOPNOTSUPP);
    rig_open(rig);
    CHECK(!side_write(A, B, 0, 8) && !side_next(A, NULL).err);
}

static void only_short_sends_finish_unmatched(struct provider_rig *rig)
{
    rig_connect(rig);
    CHECK(!side_send(A, 0, 8) && !side_next(A, NULL).err);
    CHECK(!side_send(A, 5, 900000) && side_is_quiet(A, B));
    CHECK_EQUAL(side_receive(B, 0, 5), 0);
    struct fi_cq_err_entry entry = side_next(B, NULL);
    CHECK(entry.err == FI_ETRUNC && entry.len == 8 && entry.olen == 3 && !B->memory[5]);
    CHECK(!side_receive(B, 0, 1 << 20) && side_is_quiet(B, NULL));
    CHECK(side_next(B, A).len == 900000 && !memcmp(B->memory, A->memory + 5, 900000));
}

static void a_full_receiver_causes_refusals(struct provider_rig *rig)
{
    rig_connect(rig);
    size_t accepted = 0;
    for (; accepted < 20000 && !fi_inject(A->ep, "", 1, A->peer); accepted++)
        side_progress(A);
    CHECK(accepted >= 8192 && accepted < 20000);
    CHECK(side_is_quiet(A, NULL) && fi_inject(A->ep, "", 1, A->peer) == -FI_EAGAIN);
    INSIST(rig, fi_inject(A->ep, "", 1, A->peer));
    for (size_t i = 0; i <= accepted; i++)
        CHECK(!side_receive(B, 0, 1) && !side_next(B, A).err);
}

/* Looks as NCCL's LL reader would: how far into a block do the first bytes to land begin? */
static size_t tear_in_block(struct provider_rig *rig, bool sends)
{
    inject("tear");
    CHECK(sends ? !side_receive(B, 0, 1024) && !side_send(A, 0, 1024) : !side_write(A, B, 0, 1024));
    while (!B->memory[1023])
        side_progress(B);
    size_t first = strlen(B->memory);
    while (!B->memory[first])
        first++;
    CHECK(first > 0 && !side_next(B, NULL).err && !memcmp(B->memory, A->memory, 1024));
    return first % 128;
}

static void placement_is_unkind(struct provider_rig *rig)
{
    rig_open(rig);
    CHECK_EQUAL(tear_in_block(rig, false), 64);
}

static void software_places_anyhow(struct provider_rig *rig)
{
    rig_open(rig);
    CHECK_EQUAL(tear_in_block(rig, true), 4);
}

static void placement_by_block(struct provider_rig *rig)
{
    rig_create(rig);
    CHECK_EQUAL(set_option(A, OPTION_EFA_WRITE_IN_ORDER, true), 0);
    rig_open(rig);
    CHECK_EQUAL(tear_in_block(rig, false), 0);
}

static void device_memory_by_dmabuf(struct provider_rig *rig)
{
    if (!(rig->hints->caps & FI_HMEM))
        return;
    rig_connect(rig);
    char *device = rank_alloc(rig->rank, RANK_DEVICE, 8192), seen[8];
    struct abi_dmabuf dmabuf = {rank_export_dmabuf(rig->rank, device, 8192), 4096, 64, device};
    struct fi_mr_attr attr = {.mr_iov = (void *)&dmabuf,
                              .iov_count = 1,
                              .access = FI_REMOTE_WRITE | FI_REMOTE_READ,
                              .iface = FI_HMEM_CUDA};
    struct fid_mr *mr;
    CHECK_EQUAL(fi_mr_regattr(B->domain, &attr, ABI_MR_DMABUF, &mr), 0);
    close(dmabuf.fd);
    CHECK_EQUAL(counter("last_registered_bytes"), 64);
    uint64_t address = (uintptr_t)device + 4096, key = fi_mr_key(mr);
    CHECK(!fi_writedata(A->ep, A->memory, 8, A->desc, 0, A->peer, address, key, fresh(A)));
    CHECK_EQUAL(side_next(B, A).err, 0);
    rank_peek(rig->rank, RANK_DEVICE, seen, device + 4096, 8);
    CHECK(memcmp(seen, A->memory, 8) != 0);

    side_meet(B, B);
    CHECK(!fi_read(B->ep, B->memory, 1, B->desc, B->peer, address, key, fresh(B)));
    CHECK_EQUAL(side_next(B, NULL).err, 0);
    rank_peek(rig->rank, RANK_DEVICE, seen, device + 4096, 8);
    CHECK(!memcmp(seen, A->memory, 8));
}

static void writes_are_emulated(struct provider_rig *rig)
{
    bool emulated = false;
    rig->hints->caps &= ~FI_HMEM;
    rig_create(rig);
    CHECK(!strcmp(A->info->fabric_attr->name, "efa"));
    CHECK(!fi_getopt(&A->ep->fid, FI_OPT_ENDPOINT, OPTION_EFA_EMULATED_WRITE, &emulated,
                     &(size_t){1}) &&
          emulated);
    CHECK_EQUAL(set_option(A, OPTION_EFA_WRITE_IN_ORDER, true), -FI_EOPNOTSUPP);
    rig_connect(rig);
    CHECK(!side_write(A, B, 0, 8) && !side_next(A, NULL).err && !B->memory[0]);
    CHECK(!side_next(B, NULL).err && B->memory[0]);
}

static void older_nics(void)
{
    struct world_options options = rig_options("efa-direct", 1);
    options.platform = "p3dn";
    rig_agrees_on(options, writes_are_emulated);
}

static void blocks_stay_whole_without_the_option(struct provider_rig *rig)
{
    rig_create(rig);
    CHECK_EQUAL(set_option(A, OPTION_EFA_WRITE_IN_ORDER, true), -FI_EOPNOTSUPP);
    rig_open(rig);
    CHECK_EQUAL(tear_in_block(rig, false), 0);
}

static void other_nics(void)
{
    struct world_options options = rig_options("efa-direct", 1);
    options.platform = "p5en";
    rig_agrees_on(options, blocks_stay_whole_without_the_option);

    char path[] = "/tmp/platform-XXXXXX";
    int file = mkstemp(path);
    CU_ASSERT_FATAL(dprintf(file, "version = 2\nbase = p5\nunsolicited_writes = no\n") > 0);
    close(file);
    options.platform = path;
    rig_agrees_on(options, writes_must_consume_receives);
    unlink(path);
}

static void overruns(void)
{
    struct world_options options = rig_options("efa-direct", 1);
    options.fail_on_misuse = false;
    rig_agrees_on(options, an_overrun_is_silent);
    rig_misuses("efa-direct", an_overrun_is_silent, "its 4 completions were left unread");
}

static void says_it_was_harsh(const char *profile, scenario *function, const char *words)
{
    struct world_outcome outcome = rig_run(rig_options(profile, 1), function);
    const char *said = world_outcome_setting(&outcome, "harsher");
    CU_ASSERT(words ? said && strstr(said, words) : !said);
    rig_expect_passed(&outcome);
}

/* The manual allows each of these, and the real provider does not do it. */
static void the_fake_is_harsher(void)
{
    says_it_was_harsh("efa-direct", placement_is_unkind, "128-byte blocks");
    says_it_was_harsh("efa-direct", placement_by_block, NULL);
    rig_passes("efa", software_places_anyhow);
    says_it_was_harsh("efa", unordered_by_default, "FI_ORDER_SAS");
    says_it_was_harsh("efa", ordered_on_request, NULL);
    says_it_was_harsh("tcp", rig_open, "junk");
}

static void wait_in_vain(struct provider_rig *rig)
{
    rig_open(rig);
    CHECK_EQUAL(side_send(A, 0, 8), 0);
    for (;;)
        side_progress(A);
}

static void a_hang_names_what_holds_it(void)
{
    struct world_options options = rig_options("efa-direct", 1);
    options.stall_ns = 50 * MS;
    struct world_outcome outcome = rig_run(options, wait_in_vain);
    CU_ASSERT(outcome.verdict == WORLD_HUNG);
    CU_ASSERT(strstr(outcome.detail, "NIC 0: fi_send of 8 B to rank 0 is being retried") != NULL);
    CU_ASSERT(strstr(outcome.detail, "NIC 1: has no receive posted") != NULL);
    world_outcome_free(&outcome);
}

static void both_fabrics(void)
{
    scenario *const all[] = {features, closing_fences_the_target_only,
                             closing_a_registration_fails_a_write, device_memory_by_dmabuf};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        rig_agrees("efa", all[i]);
        rig_agrees("efa-direct", all[i]);
    }
}

static void efa_direct(void)
{
    scenario *const all[] = {discovery,
                             unordered_by_default,
                             hardware_needs_no_calls,
                             starvation_is_silent,
                             retries_can_be_limited,
                             a_short_receive_fails_both,
                             a_target_must_know_the_initiator,
                             writes_may_consume_receives,
                             the_transmit_queue_empties_by_reading,
                             numbers_are_reused_under_new_keys,
                             placement_by_block};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        rig_agrees("efa-direct", all[i]);
}

static void efa(void)
{
    scenario *const all[] = {ordered_on_request,
                             nothing_is_buffered_before_the_first_read,
                             an_endpoint_takes_memory,
                             nothing_follows_a_missing_send,
                             rma_waits_for_a_handshake,
                             homogeneous_peers_need_none,
                             only_short_sends_finish_unmatched,
                             a_full_receiver_causes_refusals};
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        rig_agrees("efa", all[i]);
}

UNIT_TESTS(UNIT(both_fabrics), UNIT(efa_direct), UNIT(efa), UNIT(older_nics), UNIT(other_nics),
           UNIT(overruns), UNIT(the_fake_is_harsher), UNIT(a_hang_names_what_holds_it));
