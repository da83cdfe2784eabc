/* A distributed hash table that counts words. Its slots are spread over the ranks. Whoever meets a
 * key claims a slot for it with compare-and-swap, and then adds to its count; no rank takes a lock.
 *
 *   cc hash_table.c -lrailyard -o hash_table && railyard run --ranks 4 -- ./hash_table */
#include <railyard.h>

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    KEYS = 100,
    SLOTS = 128,
    EMPTY = 0,
};

struct table_slot {
    uint64_t key, count;
};

static void must(ry_result result)
{
    if (result != RY_OK) {
        fprintf(stderr, "hash_table: %s: %s\n", ry_result_name(result), ry_last_error());
        exit(1);
    }
}

/* Slot i is on rank i % ranks. Collisions go on to the next slot. */
static void count_key(ry_comm *comm, ry_window *window, uint64_t key)
{
    int ranks = ry_comm_ranks(comm);
    for (size_t slot = key * key * 2654435761U % SLOTS;; slot = (slot + 1) % SLOTS) {
        int owner = (int)(slot % ranks);
        size_t at = slot / ranks * sizeof(struct table_slot);
        uint64_t holder;
        must(ry_atomic64(comm, RY_ATOMIC_COMPARE_SWAP, key, EMPTY, &holder, window, owner,
                         at + offsetof(struct table_slot, key), RY_OPTIONS(.flags = RY_BLOCKING),
                         NULL));
        if (holder == EMPTY || holder == key) {
            must(ry_atomic64(comm, RY_ATOMIC_ADD, 1, 0, NULL, window, owner,
                             at + offsetof(struct table_slot, count),
                             RY_OPTIONS(.flags = RY_UNORDERED), NULL));
            return;
        }
    }
}

int main(void)
{
    const ry_options *blocking = RY_OPTIONS(.flags = RY_BLOCKING);
    struct table_slot slots[SLOTS] = {{EMPTY, 0}};
    ry_context *context;
    ry_comm *comm;
    ry_window *window;
    must(ry_context_create(NULL, &context));
    must(ry_comm_create(context, &comm));
    must(ry_window_create(comm, slots, sizeof slots, RY_FOREVER, &window));

    /* Every rank counts every key once, each from another start. */
    int rank = ry_rank(context), ranks = ry_ranks(context);
    for (int i = 0; i < KEYS; i++)
        count_key(comm, window, 1 + (i + 3 * rank) % KEYS);
    must(ry_barrier(comm, blocking, NULL));

    int32_t found[2] = {0, 0}; /* keys, and wrong counts */
    for (int i = 0; i < SLOTS; i++) {
        bool used = slots[i].key != EMPTY;
        found[0] += used;
        found[1] += used && slots[i].count != (uint64_t)ranks;
    }
    must(ry_all_reduce(comm, found, found, 2, RY_INT32, RY_SUM, blocking, NULL));
    if (rank == 0)
        printf("hash_table: %d keys on %d ranks, %d wrong\n", found[0], ranks, found[1]);
    must(ry_context_destroy(context));
    return found[0] != KEYS || found[1];
}
