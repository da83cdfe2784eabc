#include "core/base/range_tree.h"

#include "common/random.h"
#include "common/unit/unit.h"

#include <stdlib.h>

static void finds_what_a_plain_search_finds(void)
{
    enum {
        NODES = 200
    };
    struct range_tree tree = {0};
    struct range_node nodes[NODES];
    bool present[NODES] = {0};
    struct random random = random_seeded(1, 0);
    unsigned found = 0, rounds = 20000;
    for (unsigned round = 0; round < rounds; round++) {
        size_t i = random_below(&random, NODES);
        if (present[i])
            range_tree_remove(&tree, &nodes[i]);
        else
            range_tree_insert(&tree, &nodes[i], random_below(&random, 500),
                              random_below(&random, 40));
        present[i] = !present[i];

        uintptr_t start = random_below(&random, 500), size = random_below(&random, 30);
        const struct range_node *best = NULL;
        for (const struct range_node *node = nodes; node < nodes + NODES; node++)
            if (present[node - nodes] && node->start <= start && node->end >= start + size &&
                (!best || node->start > best->start ||
                 (node->start == best->start && node->serial > best->serial)))
                best = node;
        CU_ASSERT_PTR_EQUAL_FATAL(range_tree_find(&tree, start, size), best);
        found += best != NULL;
    }
    CU_ASSERT(found > rounds / 4 && found < rounds * 9 / 10);
}

static unsigned depth_of(const struct range_node *node)
{
    if (!node)
        return 0;
    unsigned before = depth_of(node->below[0]), after = depth_of(node->below[1]);
    return 1 + (before > after ? before : after);
}

static void stays_shallow_when_filled_and_emptied_in_order(void)
{
    enum {
        NODES = 200000
    };
    struct range_tree tree = {0};
    struct range_node *nodes = calloc(NODES, sizeof *nodes);
    for (size_t i = 0; i < NODES; i++)
        range_tree_insert(&tree, &nodes[i], i * 4096, 4096);
    CU_ASSERT(depth_of(tree.root) < 60);
    for (size_t i = 0; i < NODES; i++) {
        range_tree_remove(&tree, &nodes[i]);
        if (i == NODES / 2)
            CU_ASSERT(depth_of(tree.root) < 60);
    }
    CU_ASSERT_PTR_NULL(tree.root);
    free(nodes);
}

UNIT_TESTS(UNIT(finds_what_a_plain_search_finds),
           UNIT(stays_shallow_when_filled_and_emptied_in_order));
