/* Intrusive circular lists. A node that is in no list points at itself. */
#ifndef RAILYARD_CORE_BASE_LIST_H
#define RAILYARD_CORE_BASE_LIST_H

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *next, *previous;
};

#define owner_of(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

#define list_first(head, type, member)                                                             \
    (list_empty(head) ? NULL : owner_of((head)->next, type, member))

#define list_for_each(item, head, type, member)                                                    \
    for (__typeof__(type) *(item) = owner_of((head)->next, type, member);                          \
         &(item)->member != (head); (item) = owner_of((item)->member.next, type, member))

/* The body may remove the current item, and no other. */
#define list_for_each_safe(item, head, type, member)                                               \
    for (__typeof__(type) *(item) = owner_of((head)->next, type, member),                          \
                          *item##_next = owner_of((item)->member.next, type, member);              \
         &(item)->member != (head);                                                                \
         (item) = item##_next, item##_next = owner_of((item)->member.next, type, member))

static inline void list_init(struct list *node)
{
    node->next = node->previous = node;
}

static inline bool list_empty(const struct list *head)
{
    return head->next == head;
}

static inline bool list_linked(const struct list *node)
{
    return node->next != node;
}

/* Given a node instead of a head, inserts before that node. */
static inline void list_append(struct list *head, struct list *node)
{
    node->next = head;
    node->previous = head->previous;
    head->previous->next = node;
    head->previous = node;
}

/* Harmless on a node that is in no list. */
static inline void list_remove(struct list *node)
{
    node->previous->next = node->next;
    node->next->previous = node->previous;
    list_init(node);
}

/* Moves all of `from` to the end of `to`. */
static inline void list_move_all(struct list *to, struct list *from)
{
    if (list_empty(from))
        return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    list_init(from);
}

#endif
