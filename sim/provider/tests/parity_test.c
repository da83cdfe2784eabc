/* The same expectations of the fake tcp profile and of libfabric's real provider on loopback. */
#include "common/unit/unit.h"
#include "sim/provider/tests/rig.h"

#define A (&rig->a)
#define B (&rig->b)

static ssize_t send_tag(struct rig_side *side, size_t length, uint64_t tag)
{
    return fi_tsend(side->ep, side->memory + tag, length, NULL, side->peer, tag, fresh(side));
}

static void receive_tag(struct rig_side *side, size_t length, uint64_t tag, uint64_t ignore)
{
    CHECK_EQUAL(
        fi_trecv(side->ep, side->memory, length, NULL, FI_ADDR_UNSPEC, tag, ignore, fresh(side)),
        0);
}

static void attributes(struct provider_rig *rig)
{
    rig_open(rig);
    const struct fi_info *info = A->info;
    CHECK(!info->mode && !info->domain_attr->mr_mode && !(info->caps & FI_HMEM) && !info->nic);
    CHECK_EQUAL(info->tx_attr->inject_size, 128);
    CHECK_EQUAL(info->tx_attr->size, 256);
    CHECK_EQUAL(info->tx_attr->iov_limit, 4);
    CHECK_EQUAL(info->domain_attr->cq_data_size, 8);
    CHECK_EQUAL(info->domain_attr->mr_key_size, 8);
    CHECK_EQUAL(info->domain_attr->data_progress, FI_PROGRESS_AUTO);
    CHECK(info->ep_attr->max_msg_size == SIZE_MAX);
    CHECK(info->tx_attr->msg_order & FI_ORDER_SAS && info->tx_attr->msg_order & FI_ORDER_SAW);

    size_t size = 4;
    CHECK_EQUAL(fi_getname(&A->ep->fid, &(uint32_t){0}, &size), -FI_ETOOSMALL);
    CHECK_EQUAL(size, 16);
    CHECK_EQUAL(
        fi_setopt(&A->ep->fid, FI_OPT_ENDPOINT, OPTION_EFA_WRITE_IN_ORDER, &(bool){true}, 1),
        -FI_ENOPROTOOPT);
}

static void first_send_is_refused_until_the_peer_polls(struct provider_rig *rig)
{
    rig_open(rig);
    for (int i = 0; i < 10; i++) {
        CHECK_EQUAL(side_send(A, 0, 8), -FI_EAGAIN);
        side_progress(A);
        rank_sleep(rig->rank, MS);
    }
    INSIST(rig, side_send(A, 0, 8));
}

static void messages_keep_their_order_and_size(struct provider_rig *rig)
{
    static const size_t sizes[] = {0, 1, 128, 129, 9000, 300000, 8};
    rig_connect(rig);
    for (size_t i = 0; i < 7; i++)
        INSIST(rig, side_send(A, i, sizes[i]));
    for (size_t i = 0; i < 7; i++) {
        CHECK_EQUAL(side_receive(B, 0, 1 << 20), 0);
        struct fi_cq_err_entry entry = side_next(B, A);
        CHECK(!entry.err && entry.op_context == &B->contexts[B->contexts_used - 1]);
        CHECK_EQUAL(entry.flags & ~FI_COMPLETION, FI_MSG | FI_RECV);
        CHECK_EQUAL(entry.len, sizes[i]);
        CHECK(!memcmp(B->memory, A->memory + i, sizes[i]));
    }
    CHECK_EQUAL(side_next(A, B).flags & ~FI_COMPLETION, FI_MSG | FI_SEND);
}

static void vectors_gather_and_scatter(struct provider_rig *rig)
{
    rig_connect(rig);
    struct iovec from[] = {{A->memory + 100, 3}, {A->memory, 7}};
    struct iovec to[] = {{B->memory, 5}, {B->memory + 50, 20}};
    CHECK_EQUAL(fi_recvv(B->ep, to, NULL, 2, FI_ADDR_UNSPEC, fresh(B)), 0);
    INSIST(rig, fi_sendv(A->ep, from, NULL, 2, A->peer, fresh(A)));
    CHECK_EQUAL(side_next(B, A).len, 10);
    CHECK(!memcmp(B->memory, "\x65\x66\x67\1\2", 6) && !memcmp(B->memory + 50, "\3\4\5\6\7", 6));
}

static void inject_copies_and_has_no_completion(struct provider_rig *rig)
{
    char text[] = "lent briefly";
    rig_connect(rig);
    INSIST(rig, fi_injectdata(A->ep, text, sizeof text, 0x1122334455667788, A->peer));
    text[0] = 0;
    CHECK_EQUAL(side_receive(B, 0, 64), 0);
    struct fi_cq_err_entry entry = side_next(B, A);
    CHECK(entry.flags & FI_REMOTE_CQ_DATA && entry.data == 0x1122334455667788);
    CHECK(!strcmp(B->memory, "lent briefly") && side_is_quiet(A, B));
}

static void tags_match_under_their_mask(struct provider_rig *rig)
{
    rig_connect(rig);
    INSIST(rig, send_tag(A, 8, 0x11));
    INSIST(rig, send_tag(A, 8, 0x22));
    receive_tag(B, 8, 0x20, 0xf);
    CHECK(side_next(B, A).tag == 0x22 && B->memory[0] == A->memory[0x22]);
    receive_tag(B, 8, 0x12, 0);
    CHECK(side_is_quiet(B, A));
    receive_tag(B, 8, 0x11, 0);
    CHECK_EQUAL(side_next(B, A).tag, 0x11);
}

static void unmatched_tags_block_the_stream(struct provider_rig *rig)
{
    rig_connect(rig);
    for (int i = 0; i < 8; i++)
        INSIST(rig, send_tag(A, 200, 1));
    INSIST(rig, send_tag(A, 8, 2));
    receive_tag(B, 8, 2, 0);
    if (A->info->fabric_attr->prov_version >= FI_VERSION(200, 0) && !rank_is_simulated(rig->rank))
        return; /* by then it keeps many more */
    CHECK(side_is_quiet(B, A));
    for (int i = 0; i < 8; i++)
        receive_tag(B, 200, 1, 0);
    for (int i = 0; i < 9; i++)
        CHECK_EQUAL(side_next(B, A).tag, i < 8 ? 1 : 2);
}

static void cancel_returns_a_posted_receive(struct provider_rig *rig)
{
    rig_connect(rig);
    receive_tag(B, 8, 5, 0);
    void *context = &B->contexts[B->contexts_used - 1];
    CHECK_EQUAL(fi_cancel(&B->ep->fid, context), 0);
    struct fi_cq_err_entry entry = {0};
    CHECK_EQUAL(fi_cq_read(B->cq, &entry, 1), -FI_EAVAIL);
    CHECK_EQUAL(fi_cq_readerr(B->cq, &entry, 0), 1);
    CHECK(entry.err == FI_ECANCELED && entry.op_context == context);
    CHECK_EQUAL(fi_cq_readerr(B->cq, &(struct fi_cq_err_entry){0}, 0), -FI_EAGAIN);
}

static void a_short_receive_fails(struct provider_rig *rig)
{
    rig_connect(rig);
    CHECK_EQUAL(side_receive(B, 0, 8), 0);
    INSIST(rig, side_send(A, 0, 9));
    CHECK(side_next(B, A).err == FI_ETRUNC && !B->memory[8]);
}

static void a_write_lands_only_in_the_targets_calls(struct provider_rig *rig)
{
    rig_connect(rig);
    INSIST(rig, side_write(A, B, 64, 100));
    CHECK_EQUAL(side_next(A, NULL).flags & ~FI_COMPLETION, FI_RMA | FI_WRITE);
    rank_sleep(rig->rank, 5 * MS);
    CHECK(!B->memory[64]);
    struct fi_cq_err_entry entry = side_next(B, NULL);
    CHECK(entry.flags & FI_REMOTE_WRITE && entry.flags & FI_REMOTE_CQ_DATA && !entry.op_context);
    CHECK(entry.data == 64 && !memcmp(B->memory + 64, A->memory + 64, 100));
    CHECK(!entry.len || A->info->fabric_attr->prov_version >= FI_VERSION(120, 0));
}

static void a_read_needs_the_targets_calls(struct provider_rig *rig)
{
    rig_connect(rig);
    INSIST(rig, fi_read(B->ep, B->memory, 500000, NULL, B->peer, 7, fi_mr_key(A->mr), fresh(B)));
    CHECK(side_is_quiet(B, NULL));
    CHECK_EQUAL(side_next(B, A).flags & ~FI_COMPLETION, FI_RMA | FI_READ);
    CHECK(!memcmp(B->memory, A->memory + 7, 500000));
}

static void transmit_complete_waits_for_the_peer(struct provider_rig *rig)
{
    rig_connect(rig);
    struct fi_msg message = {&(struct iovec){A->memory, 8}, NULL, 1, A->peer, .context = fresh(A)};
    CHECK_EQUAL(side_receive(B, 0, 8), 0);
    INSIST(rig, fi_sendmsg(A->ep, &message, FI_TRANSMIT_COMPLETE | FI_COMPLETION));
    CHECK(side_is_quiet(A, NULL));
    CHECK_EQUAL(side_next(A, B).err, 0);
}

static void a_key_is_taken_once(struct provider_rig *rig)
{
    struct fid_mr *mr;
    rig_open(rig);
    CHECK_EQUAL(
        fi_mr_reg(A->domain, A->memory, 8, FI_REMOTE_WRITE, 0, fi_mr_key(A->mr), 0, &mr, NULL),
        -FI_ENOKEY);
}

static void a_stale_key_loses_the_next_message_too(struct provider_rig *rig)
{
    rig_connect(rig);
    struct fid_mr *mr = side_register(B, B->memory, 64, FI_REMOTE_WRITE);
    uint64_t key = fi_mr_key(mr);
    CHECK_EQUAL(fi_close(&mr->fid), 0);
    CHECK_EQUAL(side_receive(B, 100, 8), 0);
    INSIST(rig, fi_write(A->ep, A->memory, 8, NULL, A->peer, 0, key, fresh(A)));
    INSIST(rig, side_send(A, 0, 8));
    CHECK(!side_next(A, NULL).err && !side_next(A, NULL).err);
    CHECK(side_is_quiet(B, A) && !B->memory[0] && !B->memory[100]);
}

/* Far more than any socket holds. */
static struct fid_mr *begin_long_write(struct provider_rig *rig)
{
    rig_connect(rig);
    A->memory[SIDE_BYTES - 1] = 9;
    struct fid_mr *mr = side_register(B, B->memory, SIDE_BYTES, FI_REMOTE_WRITE);
    INSIST(rig, fi_writedata(A->ep, A->memory, SIDE_BYTES, NULL, 0, A->peer, 0, fi_mr_key(mr),
                             fresh(A)));
    while (!B->memory[0])
        side_progress(B);
    CHECK(side_is_quiet(B, NULL) && !B->memory[SIDE_BYTES - 1]);
    return mr;
}

static void closing_a_registration_does_not_stop_a_write(struct provider_rig *rig)
{
    CHECK_EQUAL(fi_close(&begin_long_write(rig)->fid), 0);
    CHECK(!side_next(B, A).err && B->memory[SIDE_BYTES - 1] == 9);
}

static void closing_the_endpoint_does(struct provider_rig *rig)
{
    struct fid_mr *mr = begin_long_write(rig);
    side_close_endpoint(B);
    CHECK(side_next(A, NULL).err && !B->memory[SIDE_BYTES - 1]);
    CHECK_EQUAL(fi_close(&mr->fid), 0);
}

static size_t receive_until_quiet(struct provider_rig *rig, struct rig_side *sender)
{
    size_t received = 0;
    for (; !side_is_quiet(B, sender); received++)
        CHECK_EQUAL(side_receive(B, 0, 48), 0);
    return received;
}

static void a_completed_send_may_need_more_calls(struct provider_rig *rig)
{
    rig_connect(rig);
    size_t completed = 0;
    while (side_send(A, 0, 48) == 0 && !side_is_quiet(A, NULL))
        completed++;
    CHECK_EQUAL(side_receive(B, 0, 48), 0);
    size_t received = receive_until_quiet(rig, NULL);
    /* The real one stages only if the socket fills between two messages; the fake always does. */
    CHECK(received < completed || !rank_is_simulated(rig->rank));
    for (; received <= completed; received++)
        CHECK(!side_next(B, A).err && !side_receive(B, 0, 48));
}

static void a_clean_close_delivers_what_was_sent(struct provider_rig *rig)
{
    rig_connect(rig);
    INSIST(rig, side_send(A, 0, 8));
    CHECK_EQUAL(side_next(A, NULL).err, 0);
    side_close_endpoint(A);
    CHECK_EQUAL(side_receive(B, 0, 8), 0);
    CHECK_EQUAL(side_next(B, NULL).len, 8);
}

static size_t survivors_of_a_reset(struct provider_rig *rig, size_t length)
{
    size_t received = 0;
    rig_connect(rig);
    for (int i = 0; i < 8; i++)
        CHECK(!side_send(A, 0, length) && !side_next(A, NULL).err);
    CHECK(!side_send(B, 0, 48) && !side_next(B, NULL).err);
    rank_sleep(rig->rank, 5 * MS);
    side_close_endpoint(A);
    for (int i = 0; i < 8; i++)
        CHECK_EQUAL(side_receive(B, 0, length), 0);
    rank_sleep(rig->rank, 5 * MS);
    for (int round = 0; round < 100; round++)
        received += fi_cq_read(B->cq, &(struct fi_cq_tagged_entry){0}, 1) == 1;
    return received;
}

static void closing_with_unread_input_loses_unsent_output(struct provider_rig *rig)
{
    CHECK(survivors_of_a_reset(rig, 64 << 10) < 8);
    rig_close(rig);
    CHECK(survivors_of_a_reset(rig, 48) > 0);
}

/* A closes with eight completed sends that B has not read. B then sends so many messages. */
static size_t survivors_of_a_close(struct provider_rig *rig, size_t length, int replies)
{
    size_t received = 0;
    rig_connect(rig);
    for (int i = 0; i < 8; i++)
        CHECK(!side_send(A, 0, length) && !side_next(A, NULL).err);
    rank_sleep(rig->rank, 5 * MS);
    side_close_endpoint(A);
    for (int i = 0; i < replies; i++) {
        side_send(B, 0, 48);
        rank_sleep(rig->rank, 5 * MS);
    }
    for (int i = 0; i < 8; i++)
        CHECK_EQUAL(side_receive(B, 0, length), 0);
    for (int round = 0; round < 100 && received < 8; round++) {
        struct fi_cq_tagged_entry entry;
        ssize_t read = fi_cq_read(B->cq, &entry, 1);
        received += read == 1 && entry.flags & FI_RECV;
        if (read == -FI_EAVAIL)
            fi_cq_readerr(B->cq, &(struct fi_cq_err_entry){0}, 0);
        rank_sleep(rig->rank, MS / 2);
    }
    return received;
}

static void a_closed_socket_sends_until_a_byte_reaches_it(struct provider_rig *rig)
{
    CHECK_EQUAL(survivors_of_a_close(rig, 64 << 10, 0), 8);
    rig_close(rig);
    CHECK(survivors_of_a_close(rig, 64 << 10, 1) < 8);
}

static void a_reset_socket_keeps_what_it_had_received(struct provider_rig *rig)
{
    CHECK_EQUAL(survivors_of_a_close(rig, 4000, 2), 8);
}

static void a_dead_peer_only_shows_as_refusal(struct provider_rig *rig)
{
    rig_connect(rig);
    CHECK_EQUAL(side_receive(A, 0, 8), 0);
    side_close_endpoint(B);
    CHECK(side_is_quiet(A, NULL));
    for (int i = 0; i < 10; i++) {
        CHECK_EQUAL(side_send(A, 0, 8), -FI_EAGAIN);
        side_progress(A);
        rank_sleep(rig->rank, MS);
    }
}

static void an_endpoint_reaches_itself(struct provider_rig *rig)
{
    rig_open(rig);
    side_meet(A, A);
    CHECK_EQUAL(side_receive(A, 1000, 8), 0);
    INSIST(rig, fi_inject(A->ep, "myself", 7, A->peer));
    CHECK(side_next(A, NULL).len == 7 && !strcmp(A->memory + 1000, "myself"));
}

static void both_may_connect_at_once(struct provider_rig *rig)
{
    rig_open(rig);
    CHECK(!side_receive(A, 0, 8) && !side_receive(B, 0, 8));
    CHECK_EQUAL(fi_inject(B->ep, "b", 2, B->peer), -FI_EAGAIN);
    INSIST(rig, fi_inject(A->ep, "a", 2, A->peer));
    INSIST(rig, fi_inject(B->ep, "b", 2, B->peer));
    CHECK(side_next(A, B).len == 2 && side_next(B, A).len == 2);
    CHECK(A->memory[0] == 'b' && B->memory[0] == 'a');
}

static void one_buffer_takes_many_messages(struct provider_rig *rig)
{
    rig->hints->caps |= FI_MULTI_RECV;
    rig_create(rig);
    CHECK(!fi_setopt(&B->ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &(size_t){50}, 8));
    rig_connect(rig);
    struct fi_msg whole = {&(struct iovec){B->memory, 160}, NULL, 1, FI_ADDR_UNSPEC,
                           .context = fresh(B)};
    for (size_t i = 0; i < 4; i++)
        INSIST(rig, side_send(A, 40 * i, 40));
    CHECK(side_is_quiet(B, A) && !fi_recvmsg(B->ep, &whole, FI_MULTI_RECV | FI_COMPLETION));
    for (size_t i = 0; i < 3; i++) {
        struct fi_cq_err_entry entry = side_next(B, A);
        CHECK(entry.buf == B->memory + 40 * i && entry.op_context == whole.context);
        CHECK_EQUAL(entry.flags & FI_MULTI_RECV, i == 2 ? FI_MULTI_RECV : 0);
    }
    CHECK(side_is_quiet(B, A) && !memcmp(B->memory, A->memory, 120) && !B->memory[120]);
}

static void receives_know_their_source(struct provider_rig *rig)
{
    rig->hints->caps |= FI_SOURCE | FI_DIRECTED_RECV;
    rig_connect(rig);
    fi_addr_t sender = B->peer, source;
    side_meet(B, B);
    void *wanted = fresh(B);
    CHECK(!fi_trecv(B->ep, B->memory, 8, NULL, B->peer, 1, 0, fresh(B)));
    CHECK(!fi_trecv(B->ep, B->memory, 8, NULL, sender, 1, 0, wanted));
    INSIST(rig, send_tag(A, 8, 1));
    struct fi_cq_tagged_entry entry;
    while (fi_cq_readfrom(B->cq, &entry, 1, &source) != 1)
        side_progress(A);
    CHECK(entry.op_context == wanted && source == sender);
}

static void a_blocking_read_ends_with_an_entry_or_in_time(struct provider_rig *rig)
{
    struct fi_cq_tagged_entry entry;
    rig->wait = FI_WAIT_UNSPEC;
    rig_connect(rig);
    CHECK(!side_receive(B, 0, 8) && fi_cq_sread(B->cq, &entry, 1, NULL, 5) == -FI_EAGAIN);
    INSIST(rig, side_send(A, 0, 8));
    CHECK(fi_cq_sread(B->cq, &entry, 1, NULL, 10000) == 1 && entry.len == 8);
}

static void run_all(struct rank *rank, void *argument)
{
    (void)argument;
    static const struct {
        const char *name;
        scenario *function;
    } all[] = {
        UNIT(attributes),
        UNIT(first_send_is_refused_until_the_peer_polls),
        UNIT(messages_keep_their_order_and_size),
        UNIT(vectors_gather_and_scatter),
        UNIT(inject_copies_and_has_no_completion),
        UNIT(tags_match_under_their_mask),
        UNIT(unmatched_tags_block_the_stream),
        UNIT(cancel_returns_a_posted_receive),
        UNIT(a_short_receive_fails),
        UNIT(a_write_lands_only_in_the_targets_calls),
        UNIT(a_read_needs_the_targets_calls),
        UNIT(transmit_complete_waits_for_the_peer),
        UNIT(a_key_is_taken_once),
        UNIT(a_stale_key_loses_the_next_message_too),
        UNIT(closing_a_registration_does_not_stop_a_write),
        UNIT(closing_the_endpoint_does),
        UNIT(a_completed_send_may_need_more_calls),
        UNIT(a_clean_close_delivers_what_was_sent),
        UNIT(closing_with_unread_input_loses_unsent_output),
        UNIT(a_closed_socket_sends_until_a_byte_reaches_it),
        UNIT(a_reset_socket_keeps_what_it_had_received),
        UNIT(a_dead_peer_only_shows_as_refusal),
        UNIT(an_endpoint_reaches_itself),
        UNIT(both_may_connect_at_once),
        UNIT(one_buffer_takes_many_messages),
        UNIT(receives_know_their_source),
        UNIT(a_blocking_read_ends_with_an_entry_or_in_time),
    };
    struct provider_rig rig;
    rig_start(&rig, rank, "tcp");
    for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
        rank_label(rank, all[i].name);
        all[i].function(&rig);
        rig_close(&rig);
    }
    rig.libfabric->freeinfo(rig.hints);
}

static void run_in(struct world_options options)
{
    struct world_outcome outcome;
    struct error error;
    CU_ASSERT_FATAL(world_run(&options, run_all, NULL, &outcome, &error));
    rig_expect_passed(&outcome);
}

static void on_the_real_provider(void)
{
    /* libfabric 1.17 calls it net. */
    static const char *const environment[] = {"FI_PROVIDER=net,tcp", NULL};
    run_in((struct world_options){
        .on = WORLD_LIVE, .ranks = 1, .environment = environment, .stall_ns = 20000 * MS});
}

static void on_the_fake(void)
{
    run_in(rig_options("tcp", 1));
}

UNIT_TESTS(UNIT(on_the_real_provider), UNIT(on_the_fake));
