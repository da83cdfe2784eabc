/* A rank has one device for all its peers. On IP it takes one that reaches a rank on another host.
 */
#ifndef RAILYARD_CORE_NATIVE_REACH_H
#define RAILYARD_CORE_NATIVE_REACH_H

#include "core/ip/beacon.h"
#include "core/native/startup/card.h"

/* Puts the beacon's address in the first round's card. Opens none where there is no need. */
int reach_open_beacon(struct beacon *beacon, const struct network *network, struct card *mine,
                      struct cause *cause);

/* Replaces `device` if that does not reach the next rank on another host. `left_ns` is negative for
 * no limit. */
int reach_choose_device(const struct network *network, const struct card *cards,
                        const struct card *mine, int64_t left_ns, unsigned *device,
                        struct cause *cause);

#endif
