#include "sim/guest/loader/breakpoints.h"

#include "sim/coverage.h"
#include "sim/engine/engine.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define BREAKPOINT "\xcc"
#define PAUSE "\xf3\x90"

/* In the file. Null outside the code, and where another kind of breakpoint may be. */
static const char *original(const struct image *image, size_t offset)
{
    for (const Elf64_Phdr *s = image->segments; s < image->segments + image->segment_count; s++) {
        const char *bytes = image->bytes + s->p_offset + (offset - s->p_vaddr);
        if (s->p_type == PT_LOAD && s->p_flags & PF_X && offset - s->p_vaddr < s->p_filesz - 1)
            return *bytes == *BREAKPOINT || memcmp(bytes, PAUSE, 2) == 0 ? NULL : bytes;
    }
    return NULL;
}

bool *breakpoints_set(const struct image *image, char *base)
{
    const struct sim_coverage *coverage = sim_coverage();
    if (!coverage || !coverage->offset_count || strcmp(coverage->library, image->path) != 0)
        return NULL;
    /* Not from the heap, which has to look the same when a failure is repeated. */
    bool *armed = mmap(NULL, coverage->offset_count, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (const Elf64_Phdr *s = image->segments; s < image->segments + image->segment_count; s++) {
        size_t slack = s->p_vaddr % getpagesize();
        if (armed == MAP_FAILED || (s->p_type == PT_LOAD && s->p_flags & PF_X &&
                                    mprotect(base + s->p_vaddr - slack, s->p_filesz + slack,
                                             PROT_READ | PROT_WRITE | PROT_EXEC)))
            sim_fail(SIM_UNSUPPORTED, "cannot set breakpoints in %s: %m", image->path);
    }
    for (size_t i = 0; i < coverage->offset_count; i++)
        if ((armed[i] = !coverage->reached[i] && original(image, coverage->offsets[i])))
            base[coverage->offsets[i]] = *BREAKPOINT;
    return armed;
}

static int by_value(const void *left, const void *right)
{
    uint32_t one = *(const uint32_t *)left, other = *(const uint32_t *)right;
    return (one > other) - (one < other);
}

bool breakpoints_pass(const struct image *image, char *base, bool *armed, char *instruction)
{
    struct sim_coverage *coverage = sim_coverage();
    uint32_t offset = instruction - base;
    const uint32_t *found =
        armed ? bsearch(&offset, coverage->offsets, coverage->offset_count, sizeof offset, by_value)
              : NULL;
    if (!found || !armed[found - coverage->offsets])
        return false;
    armed[found - coverage->offsets] = false;
    *instruction = *original(image, offset);
    uint8_t *reached = &coverage->reached[found - coverage->offsets];
    coverage->first_reached += !*reached;
    *reached = true;
    return true;
}
