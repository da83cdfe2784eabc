#include "sim/gpu/memory.h"

#include "sim/effect.h"
#include "sim/engine/engine.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAGE ((size_t)4096)
#define LARGEST_ARENA ((size_t)1 << 41)
#define LEAST_DELAY (100 * SIM_US)

struct gpu_block {
    struct sim_allocation allocation;
    bool live;
    struct gpu_block *next_free;
};

struct late_write {
    struct late_write *next;
    const struct gpu_block *block;
    int nic;
    char *to;
    size_t size;
    sim_time due;
    char bytes[];
};

/* A rank's GPUs. */
struct devices {
    struct late_write *first, *last;
    struct sim_timer timer;
    struct sim_random random;
    struct gpu_block *free;
};

struct dmabuf {
    struct dmabuf *next;
    ino_t inode;
    void *start;
};

/* Device addresses are the arena's first half; their bytes are at the same place in the second. */
static char *arena;
static size_t arena_size, arena_used;
static struct gpu_block **blocks; /* by address */
static size_t block_count;
static struct devices *by_rank;
static struct dmabuf *dmabufs;

static void open_arena(void)
{
    /* A whole NCCL sets addresses aside, in each rank, for all the memory of its host's GPUs. */
    for (size_t size = LARGEST_ARENA << (sim_config()->idle_kernels ? 3 : 0); !arena_size;
         size /= 4) {
        if (size < PAGE)
            sim_fail(SIM_UNSUPPORTED, "the simulator has no address space for device memory");
        arena = mmap(NULL, 2 * size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        arena_size = arena == MAP_FAILED ? 0 : size;
    }
    by_rank = sim_alloc(sim_config()->ranks * sizeof *by_rank);
    for (int rank = 0; rank < sim_config()->ranks; rank++)
        by_rank[rank].random = sim_random_stream("device", rank);
}

bool sim_is_device(const void *address)
{
    return (uintptr_t)address - (uintptr_t)arena < arena_size;
}

static struct gpu_block *find(const void *address, size_t size)
{
    if (!sim_is_device(address) || !block_count)
        return NULL;
    size_t low = 0;
    for (size_t high = block_count; high - low > 1;) {
        size_t middle = (low + high) / 2;
        *((const char *)address < blocks[middle]->allocation.base ? &high : &low) = middle;
    }
    const struct sim_allocation *allocation = &blocks[low]->allocation;
    size_t offset = (const char *)address - allocation->base;
    bool inside = offset <= allocation->size && size <= allocation->size - offset;
    return inside && blocks[low]->live ? blocks[low] : NULL;
}

struct sim_allocation *sim_device_find(const void *address, size_t size)
{
    struct gpu_block *block = find(address, size);
    return block ? &block->allocation : NULL;
}

void *sim_device_bytes(const void *device, size_t size)
{
    const struct gpu_block *block = find(device, size);
    return block ? (char *)device + arena_size + block->allocation.alias : NULL;
}

void sim_device_fill(void *bytes, int value, size_t size)
{
    size_t head = -(uintptr_t)bytes % PAGE, whole = size > head ? (size - head) / PAGE * PAGE : 0;
    if (value || !whole)
        head = whole = 0;
    else
        madvise((char *)bytes + head, whole, MADV_DONTNEED);
    memset(bytes, value, head);
    memset((char *)bytes + head + whole, value, size - head - whole);
}

/* An address comes back soon, as it does from CUDA: stale registration caches then show. */
static struct gpu_block *reuse(struct devices *devices, size_t size)
{
    struct gpu_block **link = &devices->free;
    while (*link && (*link)->allocation.size != size)
        link = &(*link)->next_free;
    struct gpu_block *block = *link;
    if (block)
        *link = block->next_free;
    return block;
}

static struct gpu_block *extend(size_t size)
{
    size_t span = size + PAGE; /* a gap, so that an overrun meets no neighbour */
    if (span > arena_size - arena_used ||
        mprotect(arena + arena_size + arena_used, span, PROT_READ | PROT_WRITE))
        return NULL;
    struct gpu_block *block = sim_alloc(sizeof *block);
    block->allocation = (struct sim_allocation){.base = arena + arena_used, .size = size};
    arena_used += span;
    blocks = sim_resize(blocks, (block_count + 1) * sizeof *blocks);
    return blocks[block_count++] = block;
}

void *sim_device_alloc(int rank, int gpu, size_t size)
{
    static uint64_t serial;
    if (!arena_size)
        open_arena();
    if (size > arena_size)
        return NULL;
    size = size ? (size + PAGE - 1) / PAGE * PAGE : PAGE;
    struct gpu_block *block = reuse(&by_rank[rank], size);
    if (!block && !(block = extend(size)))
        return NULL;
    block->allocation = (struct sim_allocation){block->allocation.base, size, rank, gpu, ++serial};
    block->live = true;
    return block->allocation.base;
}

bool sim_device_free(void *base)
{
    struct gpu_block *block = find(base, 1);
    if (!block || block->allocation.base != base)
        return false;
    sim_device_flush(block->allocation.rank, block->allocation.gpu);
    madvise((char *)base + arena_size, block->allocation.size, MADV_DONTNEED);
    block->live = false;
    block->next_free = by_rank[block->allocation.rank].free;
    by_rank[block->allocation.rank].free = block;
    return true;
}

static void land(struct late_write **link)
{
    struct late_write *write = *link;
    memcpy(write->to, write->bytes, write->size);
    *link = write->next;
    free(write);
}

static void land_due(struct sim_timer *timer)
{
    struct devices *devices = SIM_CONTAINER(timer, struct devices, timer);
    while (devices->first && devices->first->due <= sim_now())
        land(&devices->first);
    if (devices->first)
        sim_timer_start(timer, devices->first->due - sim_now(), land_due);
}

static void flush(int rank, int gpu, int nic)
{
    for (struct late_write **link = by_rank ? &by_rank[rank].first : NULL; link && *link;) {
        if ((*link)->block->allocation.gpu == gpu &&
            (nic == SIM_EVERY_NIC || (*link)->nic == nic)) {
            land(link);
            continue;
        }
        by_rank[rank].last = *link;
        link = &(*link)->next;
    }
}

void sim_device_flush(int rank, int gpu)
{
    flush(rank, gpu, SIM_EVERY_NIC);
}

bool sim_device_nic_write(int nic, void *device, const void *from, size_t size)
{
    const struct gpu_block *block = find(device, size);
    if (!block || !size)
        return block;
    struct devices *devices = &by_rank[block->allocation.rank];
    sim_time delay = LEAST_DELAY + sim_random_below(&devices->random, LEAST_DELAY);
    struct late_write *write = sim_resize(NULL, sizeof *write + size);
    *write = (struct late_write){
        NULL, block, nic, sim_device_bytes(device, size), size, sim_now() + delay};
    memcpy(write->bytes, from, size);
    if (!devices->first)
        sim_timer_start(&devices->timer, delay, land_due);
    *(devices->first ? &devices->last->next : &devices->first) = write;
    devices->last = write;
    return true;
}

bool sim_device_nic_read(int nic, void *to, const void *device, size_t size)
{
    const struct gpu_block *block = find(device, size);
    if (block)
        flush(block->allocation.rank, block->allocation.gpu, nic);
    return sim_device_peek(to, device, size);
}

bool sim_device_peek(void *to, const void *device, size_t size)
{
    const void *bytes = sim_device_bytes(device, size);
    if (bytes && size)
        memcpy(to, bytes, size);
    return bytes;
}

bool sim_device_poke(void *device, const void *from, size_t size)
{
    void *bytes = sim_device_bytes(device, size);
    if (bytes && size)
        memcpy(bytes, from, size);
    return bytes;
}

/* Known by its inode, since the guest may close or duplicate the descriptor. */
int sim_device_export(const void *address, size_t size)
{
    struct stat status;
    int descriptor = find(address, size) ? memfd_create("dmabuf", MFD_CLOEXEC) : -1;
    if (fstat(descriptor, &status))
        return -1;
    struct dmabuf *dmabuf = sim_alloc(sizeof *dmabuf);
    *dmabuf = (struct dmabuf){dmabufs, status.st_ino, (void *)address};
    dmabufs = dmabuf;
    return descriptor;
}

void *sim_device_dmabuf(int descriptor)
{
    struct stat status;
    const struct dmabuf *dmabuf = fstat(descriptor, &status) ? NULL : dmabufs;
    while (dmabuf && dmabuf->inode != status.st_ino)
        dmabuf = dmabuf->next;
    if (dmabuf)
        sim_effect((struct sim_effect){SIM_DMABUF_IMPORTED, dmabuf->start});
    return dmabuf ? dmabuf->start : NULL;
}
