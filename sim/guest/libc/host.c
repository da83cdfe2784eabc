/* What a guest learns of its host and process, and its random numbers. */
#include "sim/guest/internal.h"
#include "sim/sockets/sockets.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

static int own_host(void)
{
    return sim_host_of(sim_rank());
}

static pid_t fake_getpid(void)
{
    /* Above Linux's largest, so that a signal sent to it can reach no real process. */
    return 5000000 + 1000 * sim_rank();
}

static pid_t fake_gettid(void)
{
    return fake_getpid() + thread_current->number;
}

static int fake_gethostname(char *name, size_t size)
{
    snprintf(name, size, SIM_HOST_NAME, own_host());
    return 0;
}

static long fake_gethostid(void)
{
    return 1 + own_host();
}

static int fake_uname(struct utsname *name)
{
    *name = (struct utsname){.sysname = "Linux", .release = "6.8.0", .machine = "x86_64"};
    return fake_gethostname(name->nodename, sizeof name->nodename);
}

static int fake_get_nprocs(void)
{
    return GUEST_PROCESSORS;
}

static long fake_sysconf(int name)
{
    bool processors = name == _SC_NPROCESSORS_CONF || name == _SC_NPROCESSORS_ONLN;
    return processors ? GUEST_PROCESSORS : sysconf(name);
}

static int fake_getifaddrs(struct ifaddrs **list)
{
    struct {
        struct ifaddrs entry;
        struct sockaddr_in address, mask;
        char name[8];
    } *block = sim_alloc(sizeof *block);
    strcpy(block->name, "eth0");
    block->address.sin_family = block->mask.sin_family = AF_INET;
    block->address.sin_addr.s_addr = htonl(SIM_FIRST_ADDRESS + own_host());
    block->mask.sin_addr.s_addr = htonl(0xfffe0000);
    block->entry = (struct ifaddrs){.ifa_name = block->name,
                                    .ifa_flags = IFF_UP | IFF_RUNNING,
                                    .ifa_addr = (struct sockaddr *)&block->address,
                                    .ifa_netmask = (struct sockaddr *)&block->mask};
    *list = &block->entry;
    return 0;
}

struct randomness {
    struct sim_random entropy, library;
};

static struct randomness *own_randomness(void)
{
    static struct randomness *by_rank;
    if (!by_rank) {
        by_rank = sim_alloc(sim_config()->ranks * sizeof *by_rank);
        for (int rank = 0; rank < sim_config()->ranks; rank++)
            by_rank[rank].entropy = sim_random_stream("entropy", rank);
    }
    return &by_rank[sim_rank()];
}

static uint32_t fake_arc4random(void)
{
    return (uint32_t)sim_random_next(&own_randomness()->entropy);
}

ssize_t guest_getrandom(void *buffer, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)buffer)[i] = (uint8_t)fake_arc4random();
    return (ssize_t)size;
}

static int fake_getentropy(void *buffer, size_t size)
{
    guest_getrandom(buffer, size);
    return 0;
}

static void fake_srandom(unsigned seed)
{
    own_randomness()->library.state = seed;
}

static long fake_random(void)
{
    return (long)(sim_random_next(&own_randomness()->library) & RAND_MAX);
}

static double fake_drand48(void)
{
    return (double)fake_random() / (RAND_MAX + 1.0);
}

static long fake_syscall(long number, long a, long b, long c, long d, long e, long f)
{
    switch (thread_current ? number : -1) {
    case SYS_getpid:
        return fake_getpid();
    case SYS_gettid:
        return fake_gettid();
    case SYS_getrandom:
        return guest_getrandom((void *)a, b);
    case SYS_futex:
        return guest_futex((uint32_t *)a, (int)b, (uint32_t)c, (const struct timespec *)d);
    case SYS_socket:
    case SYS_clone:
    case SYS_clone3:
    case SYS_fork:
    case SYS_io_uring_setup:
    case SYS_nanosleep:
    case SYS_clock_gettime:
        sim_fail(SIM_UNSUPPORTED, "it makes system call %ld itself, which leaves the simulator",
                 number);
    default:
        return syscall(number, a, b, c, d, e, f);
    }
}

const struct sim_symbol host_symbols[] = {
    FAKE(getpid),
    FAKE(gettid),
    FAKE(gethostname),
    FAKE_AS(__gethostname_chk, fake_gethostname),
    FAKE(gethostid),
    FAKE(uname),
    FAKE(get_nprocs),
    FAKE(sysconf),
    FAKE(getifaddrs),
    FAKE_AS(freeifaddrs, free),
    FAKE_AS(getrandom, guest_getrandom),
    FAKE(getentropy),
    FAKE(arc4random),
    FAKE_AS(arc4random_buf, guest_getrandom),
    FAKE_AS(_ZNSt13random_device9_M_getvalEv, fake_arc4random),
    FAKE(random),
    FAKE_AS(rand, fake_random),
    FAKE_AS(lrand48, fake_random),
    FAKE(drand48),
    FAKE(srandom),
    FAKE_AS(srand, fake_srandom),
    FAKE_AS(srand48, fake_srandom),
    FAKE(syscall),
    {NULL, NULL},
};
