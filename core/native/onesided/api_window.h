/* Creating and destroying windows, which drives. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_API_WINDOW_H
#define RAILYARD_CORE_NATIVE_ONESIDED_API_WINDOW_H

#include "core/include/railyard.h"

void windows_free(ry_context *context);

#endif
