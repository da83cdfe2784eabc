/* When a one-sided operation may not pass a large access that is still under way. */
#ifndef RAILYARD_CORE_NATIVE_ONESIDED_ORDERING_H
#define RAILYARD_CORE_NATIVE_ONESIDED_ORDERING_H

#include "core/native/base/request.h"

bool ordering_holds_back(const ry_request *earlier, const ry_request *later);

#endif
