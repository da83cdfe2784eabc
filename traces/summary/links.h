/* How long messages took on each connection of a recording.
 *
 * A message's time is the shorter of its send's and its receive's: the one that was posted later
 * waited for nobody. That needs no common clock, and a rank that is late does not lengthen it. */
#ifndef RAILYARD_TRACES_SUMMARY_LINKS_H
#define RAILYARD_TRACES_SUMMARY_LINKS_H

#include "traces/summary/layout.h"

struct timed_message {
    int64_t id;
    float duration_ns, bytes;
};

/* Of each pair, the sender's comes first. */
struct timed_link {
    int64_t ranks[2], devices[2];
    VECTOR(struct timed_message) messages[2]; /* the first few thousand */
};

struct link_speed {
    const struct timed_link *link;
    int size_class; /* of its messages: their size's power of two */
    double ns_per_byte, bytes;
};

struct links {
    struct table timed;
    size_t messages;
    VECTOR(struct link_speed) speeds; /* by links_finish */
};

void links_init(struct links *links);
void links_free(struct links *links);
void links_add(struct links *links, const struct open_call *call, const struct trace_event *done);
void links_finish(struct links *links);

#endif
