/* Creating and destroying windows, which drives. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_API_WINDOW_H
#define RAILYARD_CORE_NATIVE_ONESIDED_API_WINDOW_H

#include "core/include/railyard.h"

/* Before the context closes: lets peers finish the direct accesses that they have begun. */
void windows_withdraw(ry_context *context, int64_t timeout_ns);
void windows_free(ry_context *context);

#endif
