/* Memory that a NIC may touch, on the host or on a GPU, and its reads and writes of it. */
#ifndef RAILYARD_SIM_NIC_REGISTRATION_H
#define RAILYARD_SIM_NIC_REGISTRATION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct nic_registration {
    int rank;
    char *base;
    size_t length;
    uint64_t remote_base; /* what a peer calls its first byte */
    uint64_t allocation;  /* the device allocation's id; 0 for host memory */
    int nic;              /* its index on the host */
    bool closed;
    /* The face's report of an access to device memory that was freed after it was registered. */
    void (*report_freed)(int rank, const char *call);

    struct nic_registration *next_on_page;
    struct freed_block *freed; /* the block of the heap that it starts in, if that has been freed */
};

/* False if some of its pages are not there, on the host or on the GPU. */
bool registration_pin(struct nic_registration *registration);
void registration_open(struct nic_registration *registration);
void registration_close(struct nic_registration *registration);
/* A guest frees a block of the heap. True if it is still registered, and so is held back until it
 * is not: a NIC that touches it then is reported, and cannot corrupt the simulator's own memory. */
bool registration_adopts(void *block, size_t size, void (*release)(void *block));

enum {
    NIC_SEGMENTS = 4,
    BOUNDS_TEXT_MAX = 128
};

/* Words for an access that does not fit, the same wherever the run's memory happens to lie. */
const char *registration_overrun(const struct nic_registration *registration, uint64_t offset,
                                 size_t length, char text[BOUNDS_TEXT_MAX]);

/* Whether [start, start + length) lies in [base, base + size), with no overflow. */
static inline bool range_within(uint64_t start, size_t length, uint64_t base, size_t size)
{
    return start >= base && start - base <= size && length <= size - (start - base);
}

/* A scatter-gather list. */
struct nic_buffer {
    const char *call; /* that lent it */
    size_t length, count;
    struct nic_segment {
        char *base;
        size_t length;
        const struct nic_registration *registration; /* null where none is needed */
    } segments[NIC_SEGMENTS];
    int nic; /* that reaches a segment without a registration */
};

/* Whether hardware could still reach it: no registration under it has been closed. */
bool buffer_registered(const struct nic_buffer *buffer);
void buffer_read(const struct nic_buffer *buffer, size_t offset, void *to, size_t length);
void buffer_write(const struct nic_buffer *buffer, size_t offset, const void *from, size_t length);
/* For a crash report: the call that lent the buffer which a NIC is touching now, or null. */
const char *buffer_in_use(int *rank);
/* Changes when the bytes do: any of a short buffer's, a sample of a long one's. */
uint64_t buffer_fingerprint(const struct nic_buffer *buffer);

#endif
