#include "core/native/onesided/ordering.h"

static bool touches(const ry_request *request, uint64_t window, size_t offset, size_t length)
{
    const struct access *access = &request->access;
    return access->window == window && access->offset < offset + length &&
           offset < access->offset + access->length;
}

bool ordering_holds_back(const ry_request *earlier, const ry_request *later)
{
    if (later->kind == REQUEST_FENCE || later->kind == REQUEST_FLUSH || later->access.signal.window)
        return true;
    const struct access *first = &earlier->access;
    if (first->unordered || later->access.unordered ||
        (earlier->kind == REQUEST_GET && later->kind == REQUEST_GET))
        return false;
    return touches(later, first->window, first->offset, first->length) ||
           touches(later, first->signal.window, first->signal.offset, sizeof(uint64_t));
}
