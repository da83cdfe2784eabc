#include "sim/engine/keep.h"

#include "sim/engine/engine.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

enum {
    CHUNK = 4 << 20
};

void *keep(size_t size)
{
    static char *next;
    static size_t left;
    size = roundup(size, _Alignof(max_align_t));
    if (size > left) {
        left = MAX(size, CHUNK);
        next = mmap(NULL, left, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (next == MAP_FAILED)
            sim_fail(SIM_UNSUPPORTED, "the simulator is out of memory");
        sim_prefer_huge_pages(next, left);
    }
    next += size;
    left -= size;
    return next - size;
}

void *keep_more(const void *array, size_t *capacity, size_t element_size)
{
    size_t used = *capacity * element_size;
    *capacity = 2 * *capacity + 4;
    void *larger = keep(*capacity * element_size);
    return used ? memcpy(larger, array, used) : larger;
}
