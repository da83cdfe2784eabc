/* Each misuse is reported with its call and rule, and its nearest lawful neighbour is not. */
#include "common/unit/unit.h"
#include "sim/provider/tests/rig.h"

#define A (&rig->a)
#define B (&rig->b)

/* 1 steps over the line that a scenario stands at. */
static int over;

static void no_descriptor(struct provider_rig *rig)
{
    fi_send(A->ep, A->memory, 64, over ? NULL : A->desc, A->peer, fresh(A));
}

static void foreign_descriptor(struct provider_rig *rig)
{
    fi_recv(A->ep, A->memory, 64, over ? B->desc : A->desc, FI_ADDR_UNSPEC, fresh(A));
}

static void handle_for_descriptor(struct provider_rig *rig)
{
    fi_send(A->ep, A->memory, 64, over ? A->mr : A->desc, A->peer, fresh(A));
}

static void local_bounds(struct provider_rig *rig)
{
    side_send(A, SIDE_BYTES - 64, 64 + over);
}

static void local_access(struct provider_rig *rig)
{
    struct fid_mr *mr = side_register(A, A->memory, 64, over ? FI_SEND : FI_RECV);
    fi_recv(A->ep, A->memory, 64, fi_mr_desc(mr), FI_ADDR_UNSPEC, fresh(A));
}

static void write_to(struct provider_rig *rig, size_t offset, size_t length, uint64_t key)
{
    fi_write(A->ep, A->memory, length, A->desc, A->peer, side_address(B, offset), key, fresh(A));
    side_next(A, B);
    side_is_quiet(B, A);
}

static void remote_bounds(struct provider_rig *rig)
{
    write_to(rig, SIDE_BYTES - 8 + over, 8, fi_mr_key(B->mr));
}

static void remote_bounds_of_nothing(struct provider_rig *rig)
{
    write_to(rig, -over, 0, fi_mr_key(B->mr));
}

static void remote_key(struct provider_rig *rig)
{
    write_to(rig, 0, 8, fi_mr_key(B->mr) + over);
}

static void remote_access(struct provider_rig *rig)
{
    write_to(rig, 0, 8,
             fi_mr_key(side_register(B, B->memory, 8, over ? FI_REMOTE_READ : FI_REMOTE_WRITE)));
}

static void context_reused(struct provider_rig *rig)
{
    void *context = fresh(A);
    side_receive(B, 0, 8);
    fi_send(A->ep, A->memory, 8, A->desc, A->peer, context);
    if (!over)
        side_next(A, B);
    fi_recv(A->ep, A->memory, 8, A->desc, FI_ADDR_UNSPEC, context);
}

static void context_too_small(struct provider_rig *rig)
{
    side_write(A, B, 0, 8);
    ((char *)&A->contexts[A->contexts_used])[-over] = 0;
    side_next(A, B);
}

static void context_after_close(struct provider_rig *rig)
{
    void *context = fresh(A);
    fi_recv(A->ep, A->memory, 8, A->desc, FI_ADDR_UNSPEC, context);
    if (!over)
        side_close_endpoint(A);
    fi_recv(B->ep, B->memory, 8, B->desc, FI_ADDR_UNSPEC, context);
}

static void buffer_reused(struct provider_rig *rig)
{
    side_write(A, B, 0, 100);
    A->memory[100 - over]++;
    side_next(A, B);
}

static void receive_deregistered(struct provider_rig *rig)
{
    struct fid_mr *mr = side_register(B, B->memory, 8, FI_RECV);
    fi_recv(B->ep, B->memory, 8, fi_mr_desc(mr), FI_ADDR_UNSPEC, fresh(B));
    if (over)
        fi_close(&mr->fid);
    side_send(A, 0, 8);
    side_next(B, A);
}

static void inject_size(struct provider_rig *rig)
{
    fi_inject(A->ep, A->memory, A->info->tx_attr->inject_size + over, A->peer);
}

static void message_size(struct provider_rig *rig)
{
    size_t most;
    fi_getopt(&A->ep->fid, FI_OPT_ENDPOINT, OPTION_MAX_MSG_SIZE, &most, &(size_t){sizeof most});
    side_send(A, 0, most + over);
}

static void removed_address(struct provider_rig *rig)
{
    fi_av_remove(A->av, &A->peer, 1, 0);
    if (!over)
        side_meet(A, B);
    side_send(A, 0, 8);
}

static void closing_order(struct provider_rig *rig)
{
    if (!over)
        side_close_endpoint(A);
    fi_close(&A->cq->fid);
}

static void use_after_close(struct provider_rig *rig)
{
    fi_close(over ? &A->ep->fid : &B->ep->fid);
    side_send(A, 0, 8);
}

static void leak(struct provider_rig *rig)
{
    if (!over)
        rig_close(rig);
    CHECK_EQUAL(counter("leaked_objects"), 0);
}

static void stale_error_entry(struct provider_rig *rig)
{
    inject("error:count=2");
    struct fi_cq_err_entry entry = {0};
    for (int i = 0; i < 2; i++) {
        INSIST(rig, side_write(A, B, 0, 8));
        while (fi_cq_read(A->cq, &(struct fi_cq_tagged_entry){0}, 1) != -FI_EAVAIL)
            continue;
        entry.err_data_size *= over;
        CHECK(fi_cq_readerr(A->cq, &entry, 0) == 1 && entry.err_data_size);
    }
}

static void device_as_host(struct provider_rig *rig)
{
    struct iovec iov = {rank_alloc(rig->rank, RANK_DEVICE, 64), 64};
    struct fi_mr_attr attr = {.mr_iov = &iov,
                              .iov_count = 1,
                              .access = FI_SEND,
                              .iface = over ? FI_HMEM_SYSTEM : FI_HMEM_CUDA};
    fi_mr_regattr(A->domain, &attr, 0, &(struct fid_mr *){NULL});
}

static void poll_a_while(void *side)
{
    side_is_quiet(side, NULL);
}

static void unserialised_threads(struct provider_rig *rig)
{
    struct rank_thread *thread = rank_thread_start(rig->rank, poll_a_while, over ? A : B);
    poll_a_while(A);
    rank_thread_join(rig->rank, thread);
}

static scenario *current;

static void run_current(struct provider_rig *rig)
{
    rig_connect(rig);
    current(rig);
}

static void check(const char *profile, scenario *function, const char *report)
{
    current = function;
    over = 0;
    rig_passes(profile, run_current);
    over = 1;
    rig_misuses(profile, run_current, report);
}

static void memory(void)
{
    check("efa-direct", no_descriptor, "fi_send: no descriptor for 64 bytes, which FI_MR_LOCAL");
    check("efa", no_descriptor, "FI_MR_LOCAL requires (fi_mr(3))");
    check("efa-direct", foreign_descriptor, "fi_recv: the descriptor belongs to another domain");
    check("efa-direct", handle_for_descriptor, "did not come from fi_mr_desc");
    check("efa-direct", local_bounds, "65 bytes at offset 33554368 overrun");
    check("efa-direct", local_access, "lacks FI_RECV access");
    check("efa-direct", remote_bounds, "fi_write: 8 bytes at offset 33554425 overrun");
    check("tcp", remote_bounds, "that the key registers on rank 0");
    check("efa-direct", remote_bounds_of_nothing, "0 bytes at offset -1");
    check("efa", remote_key, "the key was never given out");
    check("tcp", remote_access, "lacks FI_REMOTE_WRITE access");
    check("efa", device_as_host, "device memory needs fi_mr_regattr with FI_HMEM_CUDA");
}

static void lending(void)
{
    check("efa-direct", context_reused, "fi_recv: the context is still lent");
    check("efa-direct", context_too_small, "fi_writedata: its context was changed");
    check("efa-direct", context_after_close, "still lent");
    check("efa-direct", buffer_reused, "its 100 bytes were changed");
    check("efa-direct", receive_deregistered, "closed while it was posted");
    check("efa", stale_error_entry, "fi_cq_readerr: err_data_size is set");
}

static void limits_and_lifetimes(void)
{
    check("efa-direct", inject_size, "33 bytes, and the inject size is 32");
    check("tcp", inject_size, "fi_inject: 129 bytes");
    check("efa-direct", message_size, "8929 bytes");
    check("efa", removed_address, "has been removed from the address vector");
    check("tcp", closing_order, "on this completion queue, and must be closed before it");
    check("efa", use_after_close, "fi_send: the endpoint has been closed");
    check("efa", leak, "never called for 14 object(s); the last is the registration");
    check("efa", unserialised_threads, "under FI_THREAD_DOMAIN");
}

UNIT_TESTS(UNIT(memory), UNIT(lending), UNIT(limits_and_lifetimes));
