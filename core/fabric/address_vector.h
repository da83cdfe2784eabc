/* The addresses that a port knows. Providers differ on inserting one twice, so we count uses. */
#ifndef RAILYARD_CORE_FABRIC_ADDRESS_VECTOR_H
#define RAILYARD_CORE_FABRIC_ADDRESS_VECTOR_H

#include "core/base/list.h"
#include "core/fabric/nic.h"

enum {
    ADDRESS_SIZE_MAX = 56
};

/* Travels as it is. Bytes past `size` are zero. */
struct address {
    uint64_t size;
    uint8_t bytes[ADDRESS_SIZE_MAX];
};

struct destination {
    struct address address; /* first: it is the key */
    fi_addr_t index;
    unsigned users;
    bool accepts; /* the provider took the last write to it, so it is connected */
    /* Where the provider remembers peers, it delivers nothing behind a message that is missing.
     * These are for the port's owner: whether one is, and the stamp of the last to complete. */
    bool blocked;
    uint64_t completed_stamp;
    bool aged;
    struct list unused;
    /* On EFA, those with the same NIC and queue-pair number, in the order of their insertion. */
    struct destination *earlier, *later;
    bool replaced; /* a later one has come, so its queue pair is gone */
};

struct address_vector {
    struct nic *nic;
    struct fid_av *handle;
    void *tree;
    void *latest; /* a tree of the last destination of each queue-pair number; on EFA only */
    struct list unused;
    size_t count;
    size_t address_size;
    uint32_t scope; /* of the port's own address, if that is link-local IPv6 */
    bool is_efa, remembers_peers;
};

int address_vector_open(struct address_vector *vector, struct nic *nic, struct cause *cause);
/* Forgets every destination, used or not. */
void address_vector_close(struct address_vector *vector);

int address_vector_acquire(struct address_vector *vector, const struct address *address,
                           struct destination **destination, struct cause *cause);
void address_vector_release(struct address_vector *vector, struct destination *destination);
void address_vector_describe(const struct address_vector *vector,
                             const struct destination *destination, char *text, size_t size);
/* Forgets the destinations that nobody has used since the sweep before, if that is safe. True if so
 * many are left that the port should make way for a new one. */
bool address_vector_sweep(struct address_vector *vector);

#endif
