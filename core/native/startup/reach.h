/* A rank has one device for all its peers. It takes the one nearest its GPU, and on IP one that
 * reaches a rank on another host. */
#ifndef RAILYARD_CORE_NATIVE_REACH_H
#define RAILYARD_CORE_NATIVE_REACH_H

#include "core/ip/beacon.h"
#include "core/native/startup/card.h"

/* Puts the beacon's address in the first round's card. Opens none where there is no need. */
int reach_open_beacon(struct beacon *beacon, const struct network *network, struct card *mine,
                      struct cause *cause);

/* The next rank on another IP network, or NULL. */
const struct card *reach_find_far_rank(const struct card *cards, const struct card *mine);

/* The NICs nearest this thread's GPU. The ranks of a host spread over those that are as near. */
unsigned reach_nearest_device(const struct network *network, bool has_gpu, unsigned index_on_host);

/* Replaces `device` if that does not reach the `far` rank, which may be zeroed. `left_ns` is
 * negative for no limit. */
int reach_choose_device(const struct network *network, const struct card *far, int64_t left_ns,
                        unsigned *device, struct cause *cause);

#endif
