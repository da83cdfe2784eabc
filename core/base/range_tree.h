/* Finds a range that covers another, among ranges that may overlap, in logarithmic time. A treap,
 * whose nodes the caller owns. A zeroed tree is empty. */
#ifndef RAILYARD_CORE_BASE_RANGE_TREE_H
#define RAILYARD_CORE_BASE_RANGE_TREE_H

#include <stddef.h>
#include <stdint.h>

struct range_node {
    struct range_node *below[2];
    uintptr_t start, end;
    uintptr_t furthest_end; /* of this node and all below it */
    uint64_t serial;        /* orders equal starts, and gives the node its priority */
};

struct range_tree {
    struct range_node *root;
    uint64_t inserted;
};

void range_tree_insert(struct range_tree *tree, struct range_node *node, uintptr_t start,
                       size_t size);
void range_tree_remove(struct range_tree *tree, struct range_node *node);
/* Of those that cover the range, the one that starts last; or NULL. */
struct range_node *range_tree_find(const struct range_tree *tree, uintptr_t start, size_t size);

#endif
