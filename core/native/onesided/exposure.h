/* The target's side of direct access: it tells its peers how their NICs reach its windows, takes
 * that back before a window closes, and seals its ports against writes that have failed. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_EXPOSURE_H
#define RAILYARD_CORE_NATIVE_ONESIDED_EXPOSURE_H

#include "core/native/base/patience.h"
#include "core/native/onesided/window.h"

/* Does nothing unless the NICs can serve accesses. */
void exposures_open(ry_context *context);
/* A window that the NICs refuse is left to records. */
void exposure_add(ry_window *window);
/* For a peer that has just joined. */
void exposures_tell(struct remote *remote);

/* Asks the peers to start no more accesses. */
void exposure_withdraw(ry_window *window);
/* Whether they have all finished theirs. One that has not answered `since` is taken for paused. */
bool exposures_are_withdrawn(const ry_context *context, uint64_t since);
/* Afterwards no NIC touches the window for a peer. */
void exposure_remove(ry_window *window);

bool exposure_take_answer(struct remote *remote, const void *body, size_t size);
bool exposure_take_seal(struct remote *remote, const void *body, size_t size);

#endif
