/* Like signals, atomics are applied by the window's own rank, under its lock. Its connection hands
 * each record over exactly once, whatever happens to the rails. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_ATOMIC_H
#define RAILYARD_CORE_NATIVE_ONESIDED_ATOMIC_H

#include "core/native/memory/extent.h"
#include "core/native/records.h"

bool atomic_is_valid(const struct atomic_update *update);
/* `word` has the update's width. False if CUDA failed. */
bool atomic_apply(ry_context *context, const struct extent *word,
                  const struct atomic_update *update, uint64_t *previous);

#endif
