#include "conformance/runner/reach.h"

#include "common/random.h"
#include "conformance/runner/signature.h"
#include "nccl/common.h"

#include <err.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

static _Atomic uint8_t *seen; /* a bit for each size of count, shared by the workers */
static struct code_line *lines;
static size_t line_count;
static struct sim_coverage blank, *present; /* of this worker's run */
static struct sim_sites last_sites;

static void *shared_memory(size_t size)
{
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
        err(2, "no memory for the search");
    return memory;
}

void reach_start(const char *plugin)
{
    seen = shared_memory(SIM_COVERAGE_CELLS);
    lines = code_lines_read(plugin, &line_count);
    uint32_t *offsets = shared_memory((line_count + 1) * sizeof *offsets);
    for (size_t i = 0; i < line_count; i++)
        if (i == 0 || lines[i].offset != lines[i - 1].offset)
            offsets[blank.offset_count++] = lines[i].offset;
    blank.library = plugin;
    blank.offsets = offsets;
    blank.reached = shared_memory(line_count + 1);
}

void reach_watch(struct world_options *world)
{
    if (!seen)
        return;
    world->coverage = present = shared_memory(sizeof *present);
    memcpy(present, &blank, offsetof(struct sim_coverage, cells));
}

static size_t cell_of(const char *signature)
{
    uint64_t hash = 0;
    for (const char *at = signature; *at; at++)
        hash = random_mix(hash, *at);
    return hash % SIM_COVERAGE_CELLS;
}

static void count_warning(const char *text)
{
    present->cells[cell_of(signature_of_text("warning", text).signature)] = 1;
}

uint64_t reach_defect(const char *signature)
{
    return seen && *signature && !(atomic_fetch_or(&seen[cell_of(signature)], 1) & 1);
}

void reach_take_sites(struct sim_sites *sites)
{
    *sites = last_sites;
    last_sites.count = 0;
}

uint64_t reach_novelties(const struct world_outcome *outcome)
{
    if (!present)
        return 0;
    for (size_t i = 0; outcome && i < outcome->entry_count; i++)
        if (outcome->entries[i].kind == WORLD_LOG && outcome->entries[i].value == NCCL_LOG_WARN)
            count_warning(outcome->entries[i].text);
    uint64_t novelties = present->first_reached;
    for (size_t i = 0; i < SIM_COVERAGE_CELLS; i++) {
        uint8_t count = present->cells[i], size = count < 8 ? 1 : count < UINT8_MAX ? 2 : 4;
        novelties += count && !(atomic_fetch_or(&seen[i], size) & size);
    }
    last_sites.count = MIN(present->sites.count, SIM_MOST_SITES);
    memcpy(last_sites.each, present->sites.each, last_sites.count * sizeof *last_sites.each);
    munmap(present, sizeof *present);
    present = NULL;
    return novelties;
}

static int by_place(const void *left, const void *right)
{
    const struct reached_line *one = left, *other = right;
    return strcmp(one->source, other->source) ?: one->number - other->number;
}

struct reach reach_end(void)
{
    struct reach reach = {.lines = calloc(line_count + 1, sizeof *reach.lines)};
    if (!reach.lines)
        err(2, "no memory for the search");
    for (size_t i = 0; seen && i < SIM_COVERAGE_CELLS; i++)
        reach.paths += seen[i] != 0;
    for (size_t i = 0, at = 0; i < line_count; i++) {
        at += lines[i].offset != blank.offsets[at];
        reach.lines[i] = (struct reached_line){lines[i].source, lines[i].number, blank.reached[at]};
    }
    qsort(reach.lines, line_count, sizeof *reach.lines, by_place);
    for (size_t i = 0; i < line_count; i++) {
        if (reach.line_count && by_place(&reach.lines[reach.line_count - 1], &reach.lines[i]) == 0)
            reach.lines[reach.line_count - 1].reached |= reach.lines[i].reached;
        else
            reach.lines[reach.line_count++] = reach.lines[i];
    }
    free(lines);
    seen = NULL;
    return reach;
}
