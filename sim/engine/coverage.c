#include "sim/coverage.h"

#include "common/random.h"

#include <unwind.h>

enum {
    MOST_FRAMES = 18,
    FRAMES_OF_A_PATH = 6,
    STACK_SETS = 32,
    STACKS_OF_A_SET = 8,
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

/* Unwinding is slow, so a stack is known again by the return addresses that it still holds. */
struct known_stack {
    const uintptr_t *top;
    uint64_t path;
    int count, guest_frames;
    uint32_t depths[MOST_FRAMES];
    uintptr_t addresses[MOST_FRAMES];
};

static _Unwind_Reason_Code take_frame(struct _Unwind_Context *context, void *argument)
{
    struct known_stack *stack = argument;
    uintptr_t address = _Unwind_GetIP(context);
    const uintptr_t *slot = (const uintptr_t *)_Unwind_GetCFA(context) - 1;
    if (slot < stack->top)
        return _URC_NO_REASON;
    stack->depths[stack->count] = slot - stack->top;
    stack->addresses[stack->count++] = address;
    if (address < (uintptr_t)__ehdr_start || address >= (uintptr_t)__etext) {
        stack->path = random_mix(stack->path, address % SMALLEST_PAGE);
        stack->guest_frames++;
    }
    bool has_enough = stack->count == MOST_FRAMES || stack->guest_frames == FRAMES_OF_A_PATH;
    return has_enough ? _URC_END_OF_STACK : _URC_NO_REASON;
}

__attribute__((no_sanitize("address"))) static bool is_present(const struct known_stack *stack,
                                                               const uintptr_t *top)
{
    for (int i = 0; stack->top == top && i < stack->count; i++)
        if (top[stack->depths[i]] != stack->addresses[i])
            return false;
    return stack->top == top;
}

__attribute__((noinline)) uint64_t sim_call_path(void)
{
    static struct known_stack known[STACK_SETS][STACKS_OF_A_SET];
    static unsigned turn;
    const uintptr_t *top = __builtin_frame_address(0);
    struct known_stack *set = known[random_scramble((uintptr_t)top) % STACK_SETS];
    for (int i = 0; i < STACKS_OF_A_SET; i++)
        if (is_present(&set[i], top))
            return set[i].path;
    struct known_stack *stack = &set[turn++ % STACKS_OF_A_SET];
    *stack = (struct known_stack){top};
    _Unwind_Backtrace(take_frame, stack);
    return stack->path;
}

static void count(uint64_t thing)
{
    uint8_t *cell = &map->cells[thing % SIM_COVERAGE_CELLS];
    *cell += *cell < UINT8_MAX;
}

/* NULL if there is no room for another. */
static struct sim_site *site_of(uint64_t key, unsigned kind, unsigned call)
{
    static uint16_t places[2 * SIM_MOST_SITES]; /* from 1 */
    struct sim_sites *sites = &map->sites;
    size_t at = key % (2 * SIM_MOST_SITES);
    while (places[at] && sites->each[places[at] - 1].key != key)
        at = (at + 1) % (2 * SIM_MOST_SITES);
    if (!places[at] && sites->count < SIM_MOST_SITES) {
        struct sim_site *site = &sites->each[sites->count];
        *site = (struct sim_site){key, call, 1, kind};
        for (const struct sim_site *earlier = sites->each; earlier < site; earlier++)
            site->caller += earlier->kind == kind && earlier->call == call;
        places[at] = ++sites->count;
    }
    return places[at] ? &sites->each[places[at] - 1] : NULL;
}

void sim_cover_call(unsigned kind, unsigned call, bool struck)
{
    if (!map)
        return;
    uint64_t path = sim_call_path(), key = random_mix(random_mix(path, call), kind);
    count(struck ? key : path);
    struct sim_site *site = site_of(key, kind, call);
    if (site)
        site->struck |= struck;
}

void sim_cover_block(uintptr_t offset)
{
    static uintptr_t last;
    if (map)
        count(random_mix(last, offset));
    last = offset;
}
