/* A rank of `railyard bench --with mpi`. Open MPI is opened at run time, so building needs none.
 * The argument is "SAMPLE_NS SMALL LARGE"; rank 0 prints latency, rate and bandwidth on a line. */
#include "bench/messenger.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <time.h>

/* In Open MPI a handle is a pointer, and the predefined ones point at exported objects. Its errors
 * are fatal by default. */
static struct {
    void *library, *world, *byte, *requests[MESSENGER_DEPTH];
    int (*send)(const void *, int, void *, int, int, void *);
    int (*recv)(void *, int, void *, int, int, void *, void *);
    int (*isend)(const void *, int, void *, int, int, void *, void **);
    int (*irecv)(void *, int, void *, int, int, void *, void **);
    int (*waitall)(int, void **, void *);
} mpi;

static _Noreturn void fail(struct messenger *messenger, const char *why)
{
    (void)messenger;
    fprintf(stderr, "railyard bench: %s\n", why);
    exit(1);
}

static void *symbol(const char *name)
{
    void *address = mpi.library ? dlsym(mpi.library, name) : NULL;
    if (!address)
        fail(NULL, dlerror());
    return address;
}

static void transfer(struct messenger *messenger, bool sending, void *data, size_t size)
{
    if (sending)
        mpi.send(data, (int)size, mpi.byte, messenger->leads, 0, mpi.world);
    else
        mpi.recv(data, (int)size, mpi.byte, messenger->leads, 0, mpi.world, NULL);
}

static void post(struct messenger *messenger, bool sending, void *data, size_t size, int slot)
{
    if (sending)
        mpi.isend(data, (int)size, mpi.byte, messenger->leads, 0, mpi.world, &mpi.requests[slot]);
    else
        mpi.irecv(data, (int)size, mpi.byte, messenger->leads, 0, mpi.world, &mpi.requests[slot]);
}

static void wait_all(struct messenger *messenger)
{
    (void)messenger;
    mpi.waitall(MESSENGER_DEPTH, mpi.requests, NULL);
}

static uint64_t now_ns(struct messenger *messenger)
{
    (void)messenger;
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * UINT64_C(1000000000) + now.tv_nsec;
}

static int start_mpi(void)
{
    int rank;
    mpi.library = dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL);
    mpi.world = symbol("ompi_mpi_comm_world");
    mpi.byte = symbol("ompi_mpi_byte");
    mpi.send = symbol("MPI_Send");
    mpi.recv = symbol("MPI_Recv");
    mpi.isend = symbol("MPI_Isend");
    mpi.irecv = symbol("MPI_Irecv");
    mpi.waitall = symbol("MPI_Waitall");
    ((int (*)(int *, char ***))symbol("MPI_Init"))(NULL, NULL);
    ((int (*)(void *, int *))symbol("MPI_Comm_rank"))(mpi.world, &rank);
    return rank;
}

int main(int argument_count, char **arguments)
{
    if (argument_count != 2)
        fail(NULL, "this program is started by `railyard bench --with mpi`");
    char *at = arguments[1];
    uint64_t sample_ns = strtoull(at, &at, 10);
    size_t small = strtoull(at, &at, 10), large = strtoull(at, &at, 10);
    struct messenger messenger = {
        start_mpi() == 0, sample_ns, calloc(MESSENGER_DEPTH, MAX(small, large)),
        transfer,         post,      wait_all,
        now_ns,           fail};
    if (!messenger.memory)
        fail(NULL, "out of memory");
    messenger_take_a_cpu(&messenger);
    double latency = messenger_half_round_trip_us(&messenger, small);
    double rate = messenger_messages_a_second(&messenger, small);
    double bytes = large ? messenger_messages_a_second(&messenger, large) * (double)large : 0;
    if (messenger.leads)
        printf("%g %g %g\n", latency, rate, bytes / 1e9);
    free(messenger.memory);
    return ((int (*)(void))symbol("MPI_Finalize"))();
}
