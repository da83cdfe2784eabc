#include "harness/lines.h"

#include "harness/stack.h"

#include <elfutils/libdw.h>
#include <err.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/param.h>

/* Code that the linker dropped seems to lie at the start of the file, where other code may be. */
static Dwarf_Addr end_of_dropped_code(Dwarf_Die *unit)
{
    Dwarf_Addr base, start, end, highest = 0;
    for (ptrdiff_t next = 0; (next = dwarf_ranges(unit, next, &base, &start, &end)) > 0;)
        if (start <= 1)
            highest = MAX(highest, end);
    return highest;
}

static void read_unit(Dwarf_Die *unit, struct code_line **list, size_t *count)
{
    Dwarf_Lines *rows;
    size_t row_count;
    if (dwarf_getsrclines(unit, &rows, &row_count) != 0 || !row_count)
        return;
    *list = reallocarray(*list, *count + row_count, sizeof **list);
    if (!*list)
        err(2, "no memory for the plugin's lines");
    Dwarf_Addr dropped = end_of_dropped_code(unit), address;
    for (size_t i = 0; i < row_count; i++) {
        Dwarf_Line *row = dwarf_onesrcline(rows, i);
        const char *source = dwarf_linesrc(row, NULL, NULL);
        bool starts = false, ends = true;
        int number = 0;
        dwarf_linebeginstatement(row, &starts);
        dwarf_lineendsequence(row, &ends);
        dwarf_lineno(row, &number);
        if (starts && !ends && number && source && !is_system_header(source) &&
            dwarf_lineaddr(row, &address) == 0 && address > dropped && address <= UINT32_MAX &&
            dwarf_haspc(unit, address) > 0)
            (*list)[(*count)++] = (struct code_line){(uint32_t)address, number, source};
    }
}

static int by_offset(const void *left, const void *right)
{
    const struct code_line *one = left, *other = right;
    return (one->offset > other->offset) - (one->offset < other->offset);
}

struct code_line *code_lines_read(const char *library, size_t *count)
{
    static Dwarf *debugging; /* stays open, for the names */
    debugging = dwarf_begin(open(library, O_RDONLY | O_CLOEXEC), DWARF_C_READ);
    struct code_line *list = NULL;
    Dwarf_Die unit;
    *count = 0;
    for (Dwarf_CU *at = NULL;
         debugging && dwarf_get_units(debugging, at, &at, NULL, NULL, &unit, NULL) == 0;)
        read_unit(&unit, &list, count);
    if (list)
        qsort(list, *count, sizeof *list, by_offset);
    return list;
}
