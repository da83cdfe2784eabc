#include "conformance/driver/segments.h"
#include "conformance/driver/traffic.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

static struct driven_link *open_link(struct rank *rank, const struct trial *trial)
{
    return link_open(driver_start(rank, trial, 0), 0, 1);
}

static void move(struct case_region *region, size_t offset, size_t size)
{
    transfer_finish(transfer_in(region, offset, size, size));
    rank_barrier(region->end->driver->rank);
}

/* The receiver posts well ahead, so that even a small message may go straight to its buffer. */
static void move_directly(struct case_region *region, size_t offset, size_t size)
{
    struct driver *driver = region->end->driver;
    if (region->end->sends)
        rank_sleep(driver->rank, driver_moment(driver) / 4);
    move(region, offset, size);
}

static enum rank_memory memory_of(int gpu)
{
    return gpu ? RANK_DEVICE : RANK_HOST;
}

static void sub_ranges(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial);
    struct end *end = link_end(link);
    size_t size = MIB + 1001;
    for (int gpu = 0; gpu <= driver_has_gpu(link->driver); gpu++) {
        /* On the host it starts at an odd address and ends at a guard page. */
        struct case_region *region = region_new(end, gpu ? RANK_DEVICE : RANK_GUARDED, size);
        move(region, 0, 1);
        move(region, size - 1, 1);
        move(region, 4095 + link->driver->index, 9000);
        move_directly(region, size - 77, 77);
        move(region, size - LARGE, LARGE);
        move(region, 0, size);
    }
    driver_finish(link->driver);
}

static void one_page(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial);
    struct end *end = link_end(link);
    for (int gpu = 0; gpu <= driver_has_gpu(link->driver); gpu++) {
        uint8_t *memory = region_new_unregistered(end, memory_of(gpu), 64 * KIB)->base;
        struct case_region *first = region_view(end, memory_of(gpu), memory + 1024, 512);
        struct case_region *behind = region_view(end, memory_of(gpu), memory + 2048, 1500);
        struct case_region *before = region_view(end, memory_of(gpu), memory + 8, 500);
        move_directly(behind, 0, 1500);
        move_directly(before, 0, 500);
        move_directly(first, 0, 512);
        /* The same again above any eager limit: equal pages, different bytes. */
        region_view(end, memory_of(gpu), memory + 8192 + 2048, MEDIUM);
        move(region_view(end, memory_of(gpu), memory + 8192 + 8, MEDIUM + 4000), 0, MEDIUM + 4000);
    }
    driver_finish(link->driver);
}

static void overlaps(struct rank *rank, const struct trial *trial)
{
    static const struct {
        size_t offset, size;
    } ranges[] = {{64 * KIB, 64 * KIB}, {64 * KIB, 64 * KIB},   {64 * KIB, 256 * KIB},
                  {80 * KIB, MEDIUM},   {100 * KIB, 300 * KIB}, {0, 512 * KIB},
                  {64 * KIB, 64 * KIB}};
    struct driven_link *link = open_link(rank, trial);
    struct driver *driver = link->driver;
    struct end *ends[] = {link_end(link), link_end(link_open(driver, 1, 0))};
    for (int gpu = 0; gpu <= driver_has_gpu(driver); gpu++) {
        uint8_t *memory = region_new_unregistered(ends[0], memory_of(gpu), 512 * KIB)->base;
        struct case_region *regions[COUNT_OF(ranges)];
        for (size_t i = 0; i < COUNT_OF(ranges); i++)
            regions[i] = region_view(ends[i == 3 || i == 6], memory_of(gpu),
                                     memory + ranges[i].offset, ranges[i].size);
        /* Each is used after all those before it have gone. */
        for (size_t i = 0; i < COUNT_OF(ranges); i++) {
            move(regions[i], 0, ranges[i].size);
            region_deregister(regions[i]);
        }
    }
    driver_finish(driver);
}

static uint64_t registrations(struct rank *rank)
{
    uint64_t count = 0;
    rank_counter(rank, "registrations", &count);
    return count;
}

static void reused_address(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial);
    struct end *end = link_end(link);
    uint8_t *memory = region_new_unregistered(end, RANK_HOST, LARGE)->base;
    bool registers = false;
    for (int life = 0; life < 3; life++) {
        uint64_t before = registrations(rank);
        struct case_region *region =
            region_view(end, RANK_HOST, memory, life == 1 ? MEDIUM : LARGE);
        move(region, 0, region->size);
        /* Real hardware would go on using the old pages, which the fake fabric cannot show. */
        if (registers && registrations(rank) == before)
            rank_fail(rank, "new pages at an old address are registered afresh",
                      "regMr served the registration of the pages that were unmapped");
        registers |= registrations(rank) > before;
        region_deregister(region);
        if (mmap(memory, LARGE, PROT_READ | PROT_WRITE, MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1,
                 0) == MAP_FAILED)
            rank_skip(rank, "cannot map new pages: %m");
    }
    for (int life = 0; life < 3 && driver_has_gpu(link->driver); life++) {
        struct case_region *region = region_new(end, RANK_DEVICE, LARGE);
        move(region, 0, LARGE);
        region_release(region);
    }
    driver_finish(link->driver);
}

static void global_registration(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial);
    struct driver *driver = link->driver;
    if (!driver->properties.reg_is_global)
        rank_skip(rank, "regIsGlobal is not set");
    struct end *ends[] = {link_end(link), link_end(link_open(driver, 0, 1))};
    struct case_region *whole = region_new(ends[0], RANK_HOST, MIB), *part = NULL;
    uint64_t before = registrations(rank);
    for (size_t i = 0; i < 8; i++)
        part = region_view(ends[i % 2], RANK_HOST, whole->base + i / 2 * 4096, MIB - i / 2 * 8192);
    if (registrations(rank) > before)
        rank_fail(rank, "registering inside a live registration does not reach the provider",
                  "8 such calls made %lu registrations", registrations(rank) - before);
    move(part, 0, LARGE);
    driver_finish(driver);
}

static void need_dmabuf(struct driver *driver)
{
    driver_need_gpu(driver);
    if (!(driver->properties.ptr_support & NCCL_PTR_DMABUF) ||
        !plugin_has(driver->plugin, "regMrDmaBuf"))
        rank_skip(driver->rank, "the plugin does not advertise DMA-BUF");
}

static void dmabuf(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    need_dmabuf(driver);
    struct end *end = link_end(link_open(driver, 0, 1));
    struct case_region *region = region_new_unregistered(end, RANK_DEVICE, 2 * MIB);
    int descriptor = rank_export_dmabuf(rank, region->base, region->size);
    if (descriptor < 0)
        rank_skip(rank, "this GPU exports no DMA-BUF");
    ncclResult_t result =
        plugin_register_dmabuf(driver->plugin, end->comm, region->base, region->size, NCCL_PTR_CUDA,
                               0, descriptor, &region->mhandle);
    /* Its number goes to another file at once, as it would in a busy process. */
    int other = open("/dev/null", O_RDONLY | O_CLOEXEC);
    dup2(other, descriptor);
    close(other);
    driver_require(driver, result, "regMrDmaBuf");
    region->registered = true;
    move(region, 0, SMALL);
    move(region, 2 * MIB - LARGE, LARGE);
    region_deregister(region);
    if (close(descriptor) != 0)
        rank_fail(rank, "the descriptor stays the caller's to close", "the plugin closed it");
    driver_finish(driver);
}

static void refused_registration(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial);
    struct driver *driver = link->driver;
    struct flow *flow = flow_mixed(link, 8);
    flow_start(flow);
    struct case_region *region = region_new_unregistered(link_end(link), RANK_HOST, MIB);
    rank_barrier(rank);
    driver_inject(driver, "fail:rank=%d:call=mr_reg:count=all", driver->index);
    if (!driver_any(driver, region_try_register(region) != ncclSuccess))
        rank_skip(rank, "regMr does not depend on the provider");
    rank_stop_faults(rank);
    flow_run(flow);
    if (!region->registered)
        driver_require(driver, region_try_register(region), "a second regMr");
    move(region, 0, LARGE);
    driver_finish(driver);
}

static void busy_memory(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial);
    struct driver *driver = link->driver;
    struct flow *flow = flow_mixed(link, 16);
    flow->untested = true;
    flow_run_for(flow, driver_moment(driver) / 4);
    driver->tolerant = true;
    for (int turn = 0; turn < 2; turn++) {
        rank_barrier(rank);
        if (turn == driver->index)
            region_deregister(link->regions);
    }
    driver_finish(driver);
}

static void null_handle(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial);
    ncclResult_t result = plugin_deregister(link->driver->plugin, link_end(link)->comm, NULL);
    if (result != ncclSuccess)
        rank_note(rank, "deregMr of NULL returns %s", plugin_result_name(result));
    driver_finish(link->driver);
}

static void empty_registration(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial);
    struct case_region *region = region_over(link_end(link), RANK_HOST, link_alloc(link, 1), 0);
    rank_note(rank, "regMr of no bytes returns %s",
              plugin_result_name(region_try_register(region)));
    driver_finish(link->driver);
}

static void deregister_late(struct rank *rank, const struct trial *trial)
{
    struct driven_link *link = open_link(rank, trial);
    struct end *end = link_end(link);
    struct case_region *region = region_new(end, RANK_HOST, 4096);
    void *comm = end->comm;
    region->registered = region->owns_memory = false;
    rank_barrier(rank);
    end_close(end);
    rank_note(rank, "deregMr after the close is tried");
    rank_note(rank, "it returns %s",
              plugin_result_name(plugin_deregister(link->driver->plugin, comm, region->mhandle)));
    driver_finish(link->driver);
}

static void refused_dmabuf(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    need_dmabuf(driver);
    struct end *end = link_end(link_open(driver, 0, 1));
    const size_t size = 2 * (size_t)SEGMENT;
    int no_dmabuf = open("/dev/null", O_RDONLY | O_CLOEXEC);
    void *mhandle;
    if (plugin_register_dmabuf(driver->plugin, end->comm, segments_map(rank, size, true), size,
                               NCCL_PTR_CUDA, 0, no_dmabuf, &mhandle) == ncclSuccess)
        rank_fail(rank, "a range of two segments is refused if its DMA-BUF is",
                  "it was registered");
    close(no_dmabuf);
    driver_finish(driver);
}

/* NCCL registers a user's buffer when a collective first names it, whatever is outstanding. */
static void register_gpu_late(struct rank *rank, const struct trial *trial)
{
    struct driver *driver = driver_start(rank, trial, 0);
    driver_need_gpu(driver);
    struct driven_link *link = link_open(driver, 0, 1);
    /* Railyard's own plugin takes more than NCCL posts. */
    int receives = trial->transport ? 200 : driver->abi->max_requests;
    struct flow *flow = flow_uniform(link, receives, 8000);
    flow->receive_window = receives;
    flow->sender_held = flow->untested = true;
    flow_run_for(flow, driver_moment(driver));
    region_new(link_end(link), RANK_DEVICE, 4096);
    rank_barrier(rank);
    flow->sender_held = flow->untested = false;
    flow_run(flow);
    flow = flow_mixed(link, 8);
    flow_use_gpu(flow);
    flow_run(flow);
    driver_finish(driver);
}

static const struct rule rules[] = {
    {"MR-1", RULE_MUST, "any part of a registration is usable",
     "`regMr` works on both kinds of comm, and its handle, which may be NULL, covers every byte of "
     "the range."},
    {"MR-2", RULE_MUST, "registrations may overlap",
     "Equal, nested and neighbouring ranges are registered again and again, on any comms. Each "
     "lasts until its own `deregMr`."},
    {"MR-3", RULE_MUST, "a freed address is not served stale",
     "After the last `deregMr`, other memory may appear at the same address."},
    {"MR-4", RULE_SHOULD, "regIsGlobal has a cache behind it",
     "With that property, registering inside a live registration costs next to nothing on any "
     "comm."},
    {"MR-5", RULE_MUST, "a registration needs no descriptor, and may be refused",
     "NCCL closes a DMA-BUF descriptor when `regMrDmaBuf` returns. A refused registration leaves "
     "the comm working."},
    {"MR-6", RULE_MUST, "deregMr survives an abort",
     "It is called with requests outstanding on the memory, and with NULL after a failed `regMr`."},
    {"MR-7", RULE_UNSPECIFIED, "empty and late registration calls",
     "NCCL never registers no bytes, and never deregisters after the close."},
    {"MR-8", RULE_PROMISE, "a DMA-BUF of several segments is not replaced by its address",
     "A registration by address covers one allocation. If the NIC refuses the DMA-BUF of a cuMem "
     "range with several mappings, `regMrDmaBuf` fails."},
    {"MR-9", RULE_MUST, "GPU memory may be registered late",
     "A comm's first GPU buffer may be registered while receives into host memory are "
     "outstanding. They all finish."},
    {0},
};

#define ANY_DAMAGE "SIZE-2 LL-2"

static const struct check_case cases[] = {
    {"MR-1", "sub-ranges", "Uses the first byte, the last and others of an odd range.", sub_ranges,
     .includes = ANY_DAMAGE},
    {"MR-2", "one-page", "Registers separate buffers that share pages, and uses each.", one_page,
     .includes = ANY_DAMAGE},
    {"MR-2", "overlaps",
     "Registers equal and overlapping ranges on two comms, and drops them in turn.", overlaps,
     .includes = ANY_DAMAGE},
    {"MR-3", "reused-address", "Maps new pages at a deregistered address.", reused_address,
     .includes = ANY_DAMAGE},
    {"MR-4", "global-registration", "Counts the provider's registrations for repeated ranges.",
     global_registration, CASE_SIMULATED | CASE_NO_FAULTS, .first_abi = 8},
    {"MR-5", "dmabuf", "Gives the descriptor's number to another file before the first use.",
     dmabuf, .first_abi = 6},
    {"MR-5", "refused-registration", "Makes the provider refuse one regMr, and carries on.",
     refused_registration, .flags = CASE_SIMULATED},
    {"MR-6", "busy-memory", "Deregisters at each end with a full window outstanding.", busy_memory,
     .flags = 0},
    {"MR-6", "null-handle", "Deregisters NULL.", null_handle, .flags = 0},
    {"MR-7", "empty-registration", "Registers no bytes.", empty_registration, .flags = 0},
    {"MR-7", "deregister-late", "Deregisters after the close.", deregister_late,
     .flags = CASE_ONCE},
    {"MR-8", "refused-dmabuf", "Registers two mappings with a descriptor that is no DMA-BUF.",
     refused_dmabuf, CASE_SIMULATED | CASE_ONCE | CASE_MISUSES | CASE_NO_FAULTS, .first_abi = 6},
    {"MR-9", "register-gpu-late", "Registers GPU memory behind a full window of host receives.",
     register_gpu_late, .flags = CASE_ONCE, .includes = ANY_DAMAGE},
    {0},
};

CHECK_TOPIC(.order = 10, .title = "Memory", .rules = rules, .cases = cases);
