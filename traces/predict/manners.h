/* How our plugin and a platform's provider move a message, as far as time goes. */
#ifndef RAILYARD_TRACES_PREDICT_MANNERS_H
#define RAILYARD_TRACES_PREDICT_MANNERS_H

#include "sim/platform/platform.h"

#include <stdint.h>
#include <string.h>

enum {
    CALL_NS = 15, /* of the plugin */
    NIC_POLL_NS = 20,
};

struct manners {
    uint32_t eager_bytes;  /* so many go at once in a frame; more wait for the receive's advert */
    uint32_t will_bytes;   /* in frames that count as sent before they have arrived */
    uint32_t least_stripe; /* that is worth another rail */
    uint32_t piece_bytes;  /* that a NIC sends without a pause */
    uint32_t window_bytes; /* of one lane in a NIC's queue */
    /* The sendrecv transport announces each stripe, and its provider asks leave for a long one. */
    bool announces;
    uint32_t rendezvous_above;
    uint32_t jitter_ns;
    bool acknowledges; /* frames, which the provider does not say have arrived */
};

static inline struct manners manners_of(const struct platform *platform)
{
    if (strcmp(platform->profile, "tcp") == 0)
        return (struct manners){65000,   56 << 10, 64 << 10,   128 << 10,
                                4 << 20, false,    UINT32_MAX, .acknowledges = true};
    bool sendrecv = strcmp(platform->profile, "efa") == 0 && !platform->rdma_write;
    return (struct manners){
        .eager_bytes = 8128,
        .will_bytes = 8 << 10,
        .least_stripe = strcmp(platform->profile, "cxi") == 0 ? 64 << 10 : 16 << 10,
        .piece_bytes = 21 << 20,
        .window_bytes = 512 << 10,
        .announces = sendrecv,
        .rendezvous_above = sendrecv ? 64 << 10 : UINT32_MAX,
        .jitter_ns = 400,
    };
}

#endif
