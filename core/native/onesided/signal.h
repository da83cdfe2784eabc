/* Signals are 64-bit words in windows. Only their own rank adds to them, under its lock, so no NIC
 * needs atomics. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_SIGNAL_H
#define RAILYARD_CORE_NATIVE_ONESIDED_SIGNAL_H

#include "core/native/memory/extent.h"

ry_result signal_add(ry_context *context, const struct extent *word, uint64_t add);

#endif
