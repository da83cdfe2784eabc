/* What must wait for what, among one communicator's accesses to one peer. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_ORDERING_H
#define RAILYARD_CORE_NATIVE_ONESIDED_ORDERING_H

#include "core/native/base/request.h"

/* Whether `later` must wait for an access that is under way. */
bool ordering_holds_back(const ry_request *earlier, const ry_request *later);
/* The same for its bytes alone, without its signal. */
bool ordering_holds_bytes(const ry_request *earlier, const ry_request *later);

/* At least the bytes that records touch which the target may not have applied yet. A direct access
 * would overtake those. Empty when zeroed. */
struct unapplied {
    bool everything;
    unsigned count;
    struct window_span {
        uint64_t window, start, end;
    } spans[4];
};

void unapplied_add(struct unapplied *unapplied, const struct access *access);
bool unapplied_holds_back(const struct unapplied *unapplied, const struct access *later);

#endif
