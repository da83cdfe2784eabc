/* A binomial tree over ranks, with rank 0 at its root. */
#ifndef RAILYARD_CORE_NATIVE_BASE_TREE_H
#define RAILYARD_CORE_NATIVE_BASE_TREE_H

#include "core/base/numbers.h"

static inline int tree_parent(int rank)
{
    return rank & (rank - 1);
}

/* A rank's subtree is the ranks from itself on, so many of them. Its children are 1, 2, 4, ...
 * ranks after it. */
static inline int tree_size(int rank, int ranks)
{
    return (int)smaller(rank ? rank & -rank : ranks, ranks - rank);
}

static inline bool tree_joins(int a, int b)
{
    return a < b ? tree_parent(b) == a : a > b && tree_parent(a) == b;
}

#endif
