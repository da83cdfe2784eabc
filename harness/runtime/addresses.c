/*
 * Code with a memory bug does what the addresses and the heap's leftovers tell it to. So that a
 * seed decides that too, a simulated run inherits neither from the process that forked it.
 */
#include "harness/runtime/addresses.h"

#include "common/random.h"
#include "common/units.h"
#include "harness/world.h"

#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Below wherever Linux may start to hand out mappings, and above the program's own. */
#define CEILING UINT64_C(0x6f0000000000)
#define LAST_SHORT_DESCRIPTOR 99
#define ARENA_BYTES (64 * MIB)
/* The C library's cache of freed blocks marks them with a random number. */
#define NO_MALLOC_CACHE "glibc.malloc.tcache_count=0"

void world_restart_repeatably(char **arguments)
{
    int persona = personality(0xffffffff);
    if (persona & ADDR_NO_RANDOMIZE || getenv("RESTARTED_BY_RAILYARD")) {
        personality(persona & ~ADDR_NO_RANDOMIZE); /* for the programs that this one starts */
        unsetenv("RESTARTED_BY_RAILYARD");
        return;
    }
    if (strstr(getenv("LD_PRELOAD") ?: "", "vgpreload")) /* valgrind would not follow */
        return;
    personality(persona | ADDR_NO_RANDOMIZE); /* a container may forbid it */
    setenv("GLIBC_TUNABLES", NO_MALLOC_CACHE, false);
    setenv("RESTARTED_BY_RAILYARD", "1", true);
    execv((const char *)getauxval(AT_EXECFN), arguments);
    personality(persona);
}

/* Mappings are handed out from the top down, so once all above the ceiling is taken, they follow
 * from it. The system calls are made directly, since a sanitiser would shadow these terabytes. */
static void fill_down_to(uintptr_t ceiling)
{
    for (size_t size = (size_t)1 << 44; size >= (size_t)getpagesize();) {
        long address = syscall(SYS_mmap, NULL, size, PROT_NONE,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
        if (address == -1) /* address space is limited, and the run needs what there is */
            return;
        if ((uintptr_t)address >= ceiling)
            continue;
        syscall(SYS_munmap, address, size);
        size /= 2;
    }
}

/* A descriptor's number goes into paths, whose lengths would move the heap. */
static void take_short_descriptors(void)
{
    int taken = open("/dev/null", O_RDONLY | O_CLOEXEC);
    while (taken >= 0 && taken < LAST_SHORT_DESCRIPTOR)
        taken = fcntl(taken, F_DUPFD_CLOEXEC, 0);
}

static sigset_t blocked_before;

static void *begin(void *body)
{
    pthread_sigmask(SIG_SETMASK, &blocked_before, NULL);
    ((void (*)(void))body)();
    return NULL;
}

void addresses_run_afresh(uint64_t seed, void (*body)(void))
{
    uint64_t pages = random_mix(seed, 0) % (1 << 24);
    fill_down_to(CEILING - pages * getpagesize());
    take_short_descriptors();
    /* setenv's array grows with the environment, so it has to begin in the old heap. */
    setenv("SET_ONLY_FOR_A_MOMENT", "", true);
    unsetenv("SET_ONLY_FOR_A_MOMENT");
    /* A new thread gets a new heap. Left alone, that would grow a page at a time. */
    mallopt(M_TOP_PAD, ARENA_BYTES);
    mallopt(M_TRIM_THRESHOLD, ARENA_BYTES);
    mallopt(M_MMAP_THRESHOLD, 4 * MIB);
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &blocked_before);
    pthread_t thread;
    if (pthread_create(&thread, NULL, begin, (void *)body) == 0)
        pthread_join(thread, NULL);
}
