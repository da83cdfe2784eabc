#include "sim/coverage.h"

#include "common/random.h"

#include <execinfo.h>

enum {
    MOST_FRAMES = 18,
    FRAMES_OF_A_PATH = 6,
    /* Each rank's copy of a library starts at another multiple of this. */
    SMALLEST_PAGE = 4096
};

/* The linker's bounds of the simulator's own code. */
extern const char __ehdr_start[] __attribute__((visibility("hidden")));
extern const char __etext[] __attribute__((visibility("hidden")));

static struct sim_coverage *map;

void sim_cover_into(struct sim_coverage *coverage)
{
    map = coverage;
}

struct sim_coverage *sim_coverage(void)
{
    return map;
}

uint64_t sim_call_path(void)
{
    void *frames[MOST_FRAMES];
    uint64_t path = 0;
    for (int i = 0, count = backtrace(frames, MOST_FRAMES), taken = 0;
         i < count && taken < FRAMES_OF_A_PATH; i++) {
        uintptr_t address = (uintptr_t)frames[i];
        if (address >= (uintptr_t)__ehdr_start && address < (uintptr_t)__etext)
            continue;
        path = random_mix(path, address % SMALLEST_PAGE);
        taken++;
    }
    return path;
}

static void count(uint64_t thing)
{
    uint8_t *cell = &map->cells[thing % SIM_COVERAGE_CELLS];
    *cell += *cell < UINT8_MAX;
}

void sim_cover_call(unsigned ending)
{
    if (map)
        count(random_mix(sim_call_path(), ending));
}

void sim_cover_block(uintptr_t offset)
{
    static uintptr_t last;
    if (map)
        count(random_mix(last, offset));
    last = offset;
}
