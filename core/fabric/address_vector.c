#include "core/fabric/address_vector.h"

#include "core/fabric/worker.h"
#include <netinet/in.h>
#include <rdma/fi_domain.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

enum {
    EXPECTED_ADDRESSES = 64, /* a hint: vectors grow */
    UNUSED_KEPT = 64,
    /* A new port leaves an unused address at each peer, which must not make those renew theirs. */
    UNUSED_KEPT_PER_USED = 4,
    EFA_QUEUE_PAIR_BYTES = 18, /* the GID and the number; the key follows */
};

static int compare_addresses(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct address));
}

static int compare_queue_pairs(const void *a, const void *b)
{
    return memcmp(((const struct address *)a)->bytes, ((const struct address *)b)->bytes,
                  EFA_QUEUE_PAIR_BYTES);
}

static void keep_destination(void *destination)
{
    (void)destination;
}

int address_vector_open(struct address_vector *vector, struct nic *nic, struct cause *cause)
{
    *vector = (struct address_vector){.is_efa = nic->provider->is_efa,
                                      .remembers_peers = nic->provider->remembers_peers};
    list_init(&vector->unused);
    if (nic->provider->interfaces && nic->info->addr_format == FI_SOCKADDR_IN6)
        vector->scope = ((const struct sockaddr_in6 *)nic->info->src_addr)->sin6_scope_id;
    vector->nic = nic;
    struct fi_av_attr attributes = {.type = FI_AV_TABLE, .count = EXPECTED_ADDRESSES};
    int error = fi_av_open(nic->domain, &attributes, &vector->handle, NULL);
    if (error)
        return cause_set(cause, -EIO, "cannot open %s: fi_av_open: %s",
                         nic->info->domain_attr->name, nic_error_text(error));
    return 0;
}

void address_vector_close(struct address_vector *vector)
{
    tdestroy(vector->latest, keep_destination);
    tdestroy(vector->tree, free);
    fi_close(&vector->handle->fid);
    *vector = (struct address_vector){0};
}

/* EFA gives a closed queue pair's number to the next one. */
static bool link_namesakes(struct address_vector *vector, struct destination *destination)
{
    struct destination **latest = tsearch(destination, &vector->latest, compare_queue_pairs);
    if (latest && *latest != destination) {
        destination->earlier = *latest;
        (*latest)->later = destination;
        *latest = destination;
    }
    return latest;
}

static void unlink_namesakes(struct address_vector *vector, struct destination *destination)
{
    struct destination **latest = tfind(destination, &vector->latest, compare_queue_pairs);
    if (destination->earlier)
        destination->earlier->later = destination->later;
    if (destination->later)
        destination->later->earlier = destination->earlier;
    else if (destination->earlier)
        *latest = destination->earlier;
    else if (latest)
        tdelete(destination, &vector->latest, compare_queue_pairs);
}

static void discard(struct address_vector *vector, struct destination *destination)
{
    unlink_namesakes(vector, destination);
    list_remove(&destination->unused);
    tdelete(destination, &vector->tree, compare_addresses);
    free(destination);
    vector->count--;
}

/* Before 2.6, removing an address takes the provider's record of its latest namesake with it, and
 * removing that one then crashes. Latest first is safe. */
static bool may_forget(const struct address_vector *vector, const struct destination *destination)
{
    bool removes_in_any_order = FI_VERSION_GE(fi_version(), FI_VERSION(2, 6));
    if (vector->remembers_peers)
        return destination->replaced && removes_in_any_order;
    return !destination->later || removes_in_any_order;
}

static void forget(struct address_vector *vector, struct destination *destination)
{
    nic_hold(vector->nic);
    fi_av_remove(vector->handle, &destination->index, 1, 0);
    nic_release(vector->nic);
    discard(vector, destination);
}

/* Once the new address is in, older releases could not remove these for as long as it stays. */
static void forget_unused_namesakes(struct address_vector *vector, const struct address *address)
{
    struct destination **latest;
    while (!vector->remembers_peers &&
           (latest = tfind(address, &vector->latest, compare_queue_pairs)) && !(*latest)->users)
        forget(vector, *latest);
}

static int add_destination(struct address_vector *vector, const struct address *address,
                           struct destination **added, struct cause *cause)
{
    struct destination *destination = malloc(sizeof *destination);
    if (!destination)
        return cause_no_memory(cause);
    *destination = (struct destination){.address = *address};
    list_init(&destination->unused);
    vector->count++;
    forget_unused_namesakes(vector, address);
    if (!tsearch(destination, &vector->tree, compare_addresses) ||
        (vector->is_efa && !link_namesakes(vector, destination))) {
        discard(vector, destination);
        return cause_no_memory(cause);
    }
    nic_hold(vector->nic);
    int inserted = fi_av_insert(vector->handle, address->bytes, 1, &destination->index, 0, NULL);
    nic_release(vector->nic);
    if (inserted != 1) {
        discard(vector, destination);
        return cause_set(cause, -EIO, "the provider refused the peer's address: %s",
                         inserted < 0 ? nic_error_text(inserted) : "not a valid one");
    }
    if (destination->earlier)
        destination->earlier->replaced = true;
    *added = destination;
    return 0;
}

/* An IPv6 link-local address names its link by a number that means something only on its host. */
static void set_own_scope(const struct address_vector *vector, struct address *address)
{
    if (vector->scope)
        memcpy(address->bytes + offsetof(struct sockaddr_in6, sin6_scope_id), &vector->scope,
               sizeof vector->scope);
}

int address_vector_acquire(struct address_vector *vector, const struct address *address,
                           struct destination **acquired, struct cause *cause)
{
    if (address->size != vector->address_size)
        return cause_set(
            cause, -EPROTO,
            "the peer's address has %zu bytes and ours %zu: the two ends use different "
            "providers or IP versions",
            (size_t)address->size, vector->address_size);
    struct address key = {.size = address->size};
    memcpy(key.bytes, address->bytes, address->size);
    set_own_scope(vector, &key);

    struct destination **found = tfind(&key, &vector->tree, compare_addresses);
    struct destination *destination = found ? *found : NULL;
    if (!destination) {
        int error = add_destination(vector, &key, &destination, cause);
        if (error)
            return error;
    }
    destination->users++;
    destination->aged = false;
    list_remove(&destination->unused);
    *acquired = destination;
    return 0;
}

void address_vector_release(struct address_vector *vector, struct destination *destination)
{
    if (--destination->users == 0)
        list_append(&vector->unused, &destination->unused);
}

void address_vector_describe(const struct address_vector *vector,
                             const struct destination *destination, char *text, size_t size)
{
    size_t room = size;
    fi_av_straddr(vector->handle, destination->address.bytes, text, &room);
    text[size - 1] = '\0';
}

bool address_vector_sweep(struct address_vector *vector)
{
    size_t unused = 0;
    list_for_each_safe (destination, &vector->unused, struct destination, unused) {
        if (destination->aged && may_forget(vector, destination)) {
            forget(vector, destination);
        } else {
            destination->aged = true;
            unused++;
        }
    }
    return vector->remembers_peers &&
           unused > UNUSED_KEPT + UNUSED_KEPT_PER_USED * (vector->count - unused);
}
