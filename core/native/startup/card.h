/* What each rank tells all others at start-up. */
#ifndef RAILYARD_CORE_NATIVE_STARTUP_CARD_H
#define RAILYARD_CORE_NATIVE_STARTUP_CARD_H

#include "core/endpoint/handshake.h"
#include "core/include/railyard.h"

#define CARD_MAGIC UINT64_C(0x647261796c696172) /* "railyard" */

/* Its size and first three fields never change, so that any two versions can tell each other. */
struct card {
    uint64_t magic;
    uint32_t native_version, wire_version;
    int32_t rank, ranks;
    uint32_t failure, rails;
    uint64_t sparse;
    uint64_t eager_limit;
    uint64_t unused[2];
    char provider[32], transport[32];
    char host[120];
    uint64_t host_id; /* machines may share a name */
    union {
        char handle[HANDLE_SIZE_FULL]; /* in the first round, a beacon's address */
        char reason[HANDLE_SIZE_FULL]; /* of the failure */
    };
};

_Static_assert(sizeof(struct card) == 512, "wire layout");

/* `failure` is RY_OK, or goes with the last error of this thread. Until the context has an
 * endpoint, the card only says who and where the rank is. */
void card_write(struct card *card, const ry_context *context, ry_result failure);

/* Whether `card`, found at `rank`'s place, fits `mine`. Makes its texts safe to print. */
ry_result card_check(struct card *card, int rank, const struct card *mine);

#endif
