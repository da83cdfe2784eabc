#include "core/base/range_tree.h"

#include <stdbool.h>

enum {
    BEFORE,
    AFTER
};

static uint64_t priority(const struct range_node *node)
{
    uint64_t mixed = node->serial * UINT64_C(0x9e3779b97f4a7c15);
    return (mixed ^ mixed >> 32) * UINT64_C(0xd6e8feb86659fd93);
}

static int side_of(const struct range_node *node, const struct range_node *pivot)
{
    bool after =
        node->start == pivot->start ? node->serial > pivot->serial : node->start > pivot->start;
    return after ? AFTER : BEFORE;
}

static struct range_node *updated(struct range_node *node)
{
    node->furthest_end = node->end;
    for (int side = BEFORE; side <= AFTER; side++)
        if (node->below[side] && node->below[side]->furthest_end > node->furthest_end)
            node->furthest_end = node->below[side]->furthest_end;
    return node;
}

static struct range_node *with(struct range_node *top, struct range_node *node)
{
    if (!top)
        return updated(node);
    int side = side_of(node, top);
    struct range_node *child = top->below[side] = with(top->below[side], node);
    if (priority(child) <= priority(top))
        return updated(top);
    top->below[side] = child->below[!side];
    child->below[!side] = updated(top);
    return updated(child);
}

static struct range_node *merged(struct range_node *before, struct range_node *after)
{
    if (!before || !after)
        return before ? before : after;
    if (priority(before) > priority(after)) {
        before->below[AFTER] = merged(before->below[AFTER], after);
        return updated(before);
    }
    after->below[BEFORE] = merged(before, after->below[BEFORE]);
    return updated(after);
}

static struct range_node *without(struct range_node *top, const struct range_node *node)
{
    if (top == node)
        return merged(node->below[BEFORE], node->below[AFTER]);
    int side = side_of(node, top);
    top->below[side] = without(top->below[side], node);
    return updated(top);
}

static struct range_node *covering(struct range_node *top, uintptr_t start, uintptr_t end)
{
    for (; top && top->furthest_end >= end; top = top->below[BEFORE]) {
        if (top->start > start)
            continue;
        struct range_node *later = covering(top->below[AFTER], start, end);
        if (later || top->end >= end)
            return later ? later : top;
    }
    return NULL;
}

void range_tree_insert(struct range_tree *tree, struct range_node *node, uintptr_t start,
                       size_t size)
{
    *node = (struct range_node){.start = start, .end = start + size, .serial = ++tree->inserted};
    tree->root = with(tree->root, node);
}

void range_tree_remove(struct range_tree *tree, struct range_node *node)
{
    tree->root = without(tree->root, node);
}

struct range_node *range_tree_find(const struct range_tree *tree, uintptr_t start, size_t size)
{
    return covering(tree->root, start, start + size);
}
