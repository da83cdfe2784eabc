/* Prints the name of every slip. */
#include "conformance/mutants/slips/slips.h"

static void print(const struct slip *slip)
{
    puts(slip->name);
}

int main(void)
{
    slips_each(print);
    return 0;
}
