/* One send or receive, from its first attempt to its checked bytes. */
#ifndef RAILYARD_CONFORMANCE_TRANSFER_H
#define RAILYARD_CONFORMANCE_TRANSFER_H

#include "conformance/driver/region.h"

enum {
    FENCE = 128,           /* bytes either side of a receive buffer that must not change */
    JUNK_INT = -0x21524111 /* in what test is to write */
};

/* One buffer, and the message that the model says it carries. */
struct part {
    struct case_region *region;
    size_t offset;
    size_t size;
    size_t room; /* that a receive offers */
    int tag;
    uint64_t number; /* among the connection's messages; decides the bytes */
};

enum transfer_state {
    TRANSFER_NEW,
    TRANSFER_REFUSED,
    TRANSFER_POSTED,
    TRANSFER_FLUSHING,
    TRANSFER_ARRIVING, /* reported done under the optional-completion hint, bytes still to come */
    TRANSFER_DONE,
    TRANSFER_FAILED,
};

struct case_transfer {
    struct end *end;
    int count;
    struct part parts[MAX_GROUP];
    bool hinted;     /* a receive with the optional-completion marker */
    bool unchecked;  /* its outcome is unspecified, so the case looks at it itself */
    bool keep_bytes; /* somebody else reads the buffer, so it is not wiped once checked */

    enum transfer_state state;
    uint32_t id; /* in a scenario */
    void *request;
    bool flushed_at_once;
    bool sizes_given; /* test had an array, which filled `reported` */
    int reported[MAX_GROUP];
    struct {
        void *data[MAX_GROUP], *mhandles[MAX_GROUP];
        size_t sizes[MAX_GROUP];
        int tags[MAX_GROUP];
    } arguments;
};

/* The connection's next message, in host memory of its own. It lasts as long as the connection. */
struct case_transfer *transfer_new(struct end *end, size_t size, size_t room);
/* The same in memory of the caller's choice. */
struct case_transfer *transfer_in(struct case_region *region, size_t offset, size_t size,
                                  size_t room);

/* One call of isend or irecv, unless it is posted. True once it is posted, or has failed. */
bool transfer_try(struct case_transfer *transfer);
/* The next call that it needs, of whatever kind. True once it is done, or has failed. */
bool transfer_step(struct case_transfer *transfer);

void transfer_post(struct case_transfer *transfer);
void transfer_finish(struct case_transfer *transfer);
/* Both give up after so long, and say whether they got there without an error. */
bool transfer_post_within(struct case_transfer *transfer, uint64_t ns);
bool transfer_finish_within(struct case_transfer *transfer, uint64_t ns);

/* Tells the hang report that the rank waits for this. */
void transfer_await(const struct case_transfer *transfer);

uint64_t message_key(int link_id, uint64_t number);

#endif
