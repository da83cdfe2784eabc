/* Fake device memory. Its addresses fault when the CPU touches them; the bytes live elsewhere. */
#ifndef RAILYARD_SIM_GPU_MEMORY_H
#define RAILYARD_SIM_GPU_MEMORY_H

#include "sim/sim.h"

/* Whether the address is in the range set aside for devices, allocated or not. */
bool sim_is_device(const void *address);

struct sim_allocation {
    char *base;
    size_t size;
    int rank, gpu;
    uint64_t id;
    bool synchronous;          /* CU_POINTER_ATTRIBUTE_SYNC_MEMOPS */
    bool pooled;               /* cudaMallocAsync's, on which that attribute has no effect */
    bool unreachable;          /* by a NIC */
    size_t segment;            /* the size of each mapping in a cuMem range; 0 for other memory */
    struct physical *physical; /* what was last mapped there */
    ptrdiff_t alias; /* to the range that holds the bytes, if that memory was mapped before */
};

/* The live allocation that holds the whole range, or null. */
struct sim_allocation *sim_device_find(const void *address, size_t size);

/* A NIC's access. Both return false, and do nothing, unless the range is in a live allocation.
 * Written bytes reach the GPU late; a read first flushes what that NIC has written to that GPU. */
#define SIM_EVERY_NIC (-1)
bool sim_device_nic_write(int nic, void *device, const void *from, size_t size);
bool sim_device_nic_read(int nic, void *to, const void *device, size_t size);

/* A running kernel's access: it does not see writes that are still on their way. */
bool sim_device_peek(void *to, const void *device, size_t size);
bool sim_device_poke(void *device, const void *from, size_t size);

/* The bytes behind a device range, as a kernel sees them, or null. */
void *sim_device_bytes(const void *device, size_t size);
/* As memset on those bytes, but whole pages of zeroes take no memory. */
void sim_device_fill(void *bytes, int value, size_t size);
void sim_device_flush(int rank, int gpu);

/* The start of the range that a DMA-BUF descriptor was exported from, or null. */
void *sim_device_dmabuf(int descriptor);
int sim_device_export(const void *address, size_t size);

/* In whole pages, filled with zeroes. Null when the range for devices is used up. */
void *sim_device_alloc(int rank, int gpu, size_t size);
bool sim_device_free(void *base);

#endif
