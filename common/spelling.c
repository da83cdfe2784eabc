#include "common/spelling.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

enum {
    LONGEST = 63
};

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Insertions, deletions, replacements and swaps of neighbours each count one. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    unsigned char table[LONGEST + 1][LONGEST + 1];
    for (size_t i = 0; i <= a_length; i++)
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                table[i][j] = i + j;
                continue;
            }
            int best = MIN(table[i - 1][j], table[i][j - 1]) + 1;
            best = MIN(best, table[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]));
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                best = MIN(best, table[i - 2][j - 2] + 1);
            table[i][j] = best;
        }
    return table[a_length][b_length];
}

void spelling_offer(struct spelling *spelling, const char *known)
{
    size_t typed_length = strlen(spelling->typed), known_length = strlen(known);
    if (typed_length > LONGEST || known_length > LONGEST)
        return;
    size_t distance = edit_distance(spelling->typed, typed_length, known, known_length);
    size_t shorter = MIN(typed_length, known_length);
    bool shares_start = shorter >= 3 && strncasecmp(spelling->typed, known, shorter) == 0;
    if (distance > MIN(3, (typed_length + 1) / 3) && !shares_start)
        return;
    if (!spelling->best || distance < spelling->distance) {
        spelling->best = known;
        spelling->distance = distance;
    }
}
