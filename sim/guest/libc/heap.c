/* Guests share the simulator's heap. It watches what they give back, and counts what each rank's
 * take from the C library. What comes through another, such as C++'s `new`, is not counted. */
#include "sim/effect.h"
#include "sim/engine/map.h"
#include "sim/guest/internal.h"
#include "sim/nic/registration.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum {
    LARGE_BLOCK = 128 << 10,
    HUGE_PAGE = 2 << 20,
    ARENA = 64 << 20, /* the C library's, which is aligned to its size */
    MOST_RANKS_ON_HUGE_PAGES = 16
};

/* C++'s operator delete, which a sanitiser tells apart from free. */
void _ZdlPv(void *block);

static struct held {
    int64_t now, peak;
} * by_rank;

static void count(int64_t bytes)
{
    if (sim_rank() < 0)
        return;
    if (!by_rank)
        by_rank = sim_alloc(sim_config()->ranks * sizeof *by_rank);
    struct held *held = &by_rank[sim_rank()];
    held->now += bytes;
    held->peak = MAX(held->peak, held->now);
}

uint64_t guest_peak_memory(int rank)
{
    return by_rank ? by_rank[rank].peak : 0;
}

/* A real libfabric writes a header into each buffer of its pools, some 30 MB for a port. Huge pages
 * make that four times quicker, and take twice the memory. */
static bool wants_huge_pages(void)
{
    return sim_config()->libfabric && sim_config()->ranks <= MOST_RANKS_ON_HUGE_PAGES;
}

/* The advice must come before the first touch, and malloc touches both ends of a block. So it is
 * given for the whole arena, and large blocks are kept there. */
static void advise_arena(char *block)
{
    static struct map advised;
    char *arena = block - (uintptr_t)block % ARENA;
    if (map_get(&advised, (uintptr_t)arena))
        return;
    map_put(&advised, (uintptr_t)arena, block);
    mallopt(M_MMAP_THRESHOLD, ARENA / 2);
    madvise(arena, ARENA, MADV_HUGEPAGE);
}

static void *counted(void *memory)
{
    count((int64_t)malloc_usable_size(memory));
    if (memory && wants_huge_pages())
        advise_arena(memory);
    return memory;
}

static bool runs_out(void)
{
    return guest_call_fails(FAULT_CALL_MEMORY, ENOMEM);
}

static void *fake_malloc(size_t size)
{
    return runs_out() ? NULL : counted(malloc(size));
}

/* Pages that are given back read as zeroes too. */
void *guest_clear(char *memory, size_t size)
{
    size_t page = wants_huge_pages() ? HUGE_PAGE : getpagesize();
    size_t head = -(uintptr_t)memory % page, tail = (size - head) % page;
    if (size < MAX(LARGE_BLOCK, head + page) ||
        madvise(memory + head, size - head - tail, MADV_DONTNEED))
        return memset(memory, 0, size);
    memset(memory + size - tail, 0, tail);
    return memset(memory, 0, head);
}

static void *fake_calloc(size_t items, size_t size)
{
    size_t bytes;
    if (runs_out())
        return NULL;
    if (__builtin_mul_overflow(items, size, &bytes) || bytes < LARGE_BLOCK)
        return counted(calloc(items, size));
    char *memory = malloc(bytes);
    return memory ? counted(guest_clear(memory, bytes)) : NULL;
}

static void *fake_aligned_alloc(size_t alignment, size_t size)
{
    return runs_out() ? NULL : counted(aligned_alloc(alignment, size));
}

static int fake_posix_memalign(void **memory, size_t alignment, size_t size)
{
    int error = runs_out() ? ENOMEM : posix_memalign(memory, alignment, size);
    if (!error)
        counted(*memory);
    return error;
}

static void *fake_realloc(void *memory, size_t size)
{
    if (runs_out())
        return NULL;
    int64_t before = (int64_t)malloc_usable_size(memory);
    void *moved = realloc(memory, size);
    if (moved || !size)
        count(-before);
    return counted(moved);
}

static void release(void *block, void (*real)(void *))
{
    if (!block)
        return;
    size_t size = malloc_usable_size(block);
    sim_effect((struct sim_effect){SIM_FREED, block, size});
    if (!registration_adopts(block, size, real))
        real(block);
}

static void fake_free(void *block)
{
    count(-(int64_t)malloc_usable_size(block));
    release(block, free);
}

static void fake_delete(void *block)
{
    release(block, _ZdlPv);
}

/* Where a mapping really ends, by where its owner thinks that it does. */
static struct map padded_ends;

static void *fake_mmap(void *address, size_t size, int protection, int flags, int descriptor,
                       off_t offset)
{
    bool huge = wants_huge_pages() && !address && size >= HUGE_PAGE &&
                flags == (MAP_PRIVATE | MAP_ANONYMOUS);
    /* Linux aligns only whole huge pages. */
    size_t length = huge ? roundup(size, HUGE_PAGE) : size;
    char *memory =
        runs_out() ? MAP_FAILED : mmap(address, length, protection, flags, descriptor, offset);
    if (memory == MAP_FAILED)
        return memory;
    count((int64_t)size);
    if (huge) {
        madvise(memory, length, MADV_HUGEPAGE);
        map_put(&padded_ends, (uintptr_t)memory + size, memory + length);
    }
    return memory;
}

static int fake_munmap(char *memory, size_t size)
{
    const char *end = map_get(&padded_ends, (uintptr_t)memory + size);
    count(-(int64_t)size);
    if (end)
        map_put(&padded_ends, (uintptr_t)memory + size, NULL);
    return munmap(memory, end ? (size_t)(end - memory) : size);
}

const struct sim_symbol heap_symbols[] = {
    FAKE(malloc),
    FAKE(calloc),
    FAKE(aligned_alloc),
    FAKE(posix_memalign),
    FAKE(realloc),
    FAKE(free),
    FAKE(mmap),
    FAKE_AS(mmap64, fake_mmap),
    FAKE(munmap),
    FAKE_AS(_ZdlPv, fake_delete),
    FAKE_AS(_ZdlPvm, fake_delete),
    {NULL, NULL},
};
