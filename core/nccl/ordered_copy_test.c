#include "common/unit/unit.h"
#include "core/nccl/ordered_copy.h"

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

static void copies_exactly_its_range_at_any_alignment(void)
{
    _Alignas(128) uint8_t from[600], to[600], expected[600];
    for (size_t i = 0; i < sizeof from; i++)
        from[i] = (uint8_t)(i % 251 + 1);
    int wrong = 0;
    for (size_t offset = 0; offset < 137; offset++) {
        for (size_t size = 0; size < 400; size++) {
            memset(to, 0, sizeof to);
            memset(expected, 0, sizeof expected);
            memcpy(expected + offset, from + size % 9, size);
            ordered_copy(to + offset, from + size % 9, size);
            wrong += memcmp(to, expected, sizeof to) != 0;
        }
    }
    CU_ASSERT_EQUAL(wrong, 0);
}

enum {
    TRACED = 3 * 128 + 16,
    NO_TRACING = 77,
};

/* As the GPU reads them: the last `flag` bytes of each aligned `unit` vouch for the rest of it. */
static bool flag_leads_data(const uint8_t *to, size_t unit, size_t flag)
{
    for (size_t start = 0; start + unit <= TRACED; start += unit) {
        bool flagged = !memchr(to + start + unit - flag, 0, flag);
        if (flagged && memchr(to + start, 0, unit - flag))
            return true;
    }
    return false;
}

/* Runs the copy one instruction at a time, and counts the moments at which a flag led its data.
 * -1 where a process cannot be traced. */
static int count_torn_moments(void (*copy)(void *to, const void *from, size_t size))
{
    uint8_t from[TRACED + 3];
    memset(from, 0xee, sizeof from);
    uint8_t *to = mmap(NULL, TRACED, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    pid_t child = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, NULL, NULL) != 0)
            _exit(NO_TRACING);
        raise(SIGSTOP);
        copy(to, from + 3, TRACED);
        _exit(0);
    }
    int torn = 0, status = 0;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
        torn += flag_leads_data(to, 8, 4) || flag_leads_data(to, 128, 8);
        ptrace(memchr(to, 0, TRACED) ? PTRACE_SINGLESTEP : PTRACE_CONT, child, NULL, NULL);
    }
    bool traced = !WIFEXITED(status) || WEXITSTATUS(status) != NO_TRACING;
    CU_ASSERT(!traced || !memchr(to, 0, TRACED));
    munmap(to, TRACED);
    return traced ? torn : -1;
}

static void copy_backwards(void *to, const void *from, size_t size)
{
    while (size-- > 0)
        ((volatile uint8_t *)to)[size] = ((const uint8_t *)from)[size];
}

static void no_flag_is_stored_before_its_data(void)
{
    int torn = count_torn_moments(ordered_copy);
    if (torn < 0) {
        puts("\nskip: the order of stores, since ptrace is not allowed here");
        return;
    }
    CU_ASSERT_EQUAL(torn, 0);
    CU_ASSERT(count_torn_moments(copy_backwards) > 0);
}

UNIT_TESTS(UNIT(copies_exactly_its_range_at_any_alignment),
           UNIT(no_flag_is_stored_before_its_data));
