#include "core/native/onesided/ordering.h"

#include "core/base/numbers.h"

static bool touches(const struct access *access, uint64_t window, size_t offset, size_t length)
{
    return access->window == window && access->offset < offset + length &&
           offset < access->offset + access->length;
}

bool ordering_holds_bytes(const ry_request *earlier, const ry_request *later)
{
    const struct access *first = &earlier->access, *second = &later->access;
    if (first->unordered || second->unordered ||
        (earlier->kind == REQUEST_GET && later->kind == REQUEST_GET))
        return false;
    return touches(second, first->window, first->offset, first->length) ||
           touches(second, first->signal.window, first->signal.offset, sizeof(uint64_t));
}

bool ordering_holds_back(const ry_request *earlier, const ry_request *later)
{
    return later->kind == REQUEST_FENCE || later->kind == REQUEST_FLUSH ||
           later->access.signal.window || ordering_holds_bytes(earlier, later);
}

/* When all places are taken, the nearest span of that window grows. */
static void add_span(struct unapplied *unapplied, struct window_span added)
{
    struct window_span *nearest = NULL;
    uint64_t least_gap = UINT64_MAX;
    for (struct window_span *span = unapplied->spans; span < unapplied->spans + unapplied->count;
         span++) {
        uint64_t start = larger(span->start, added.start), end = smaller(span->end, added.end);
        uint64_t gap = start > end ? start - end : 0;
        if (span->window == added.window && gap < least_gap) {
            nearest = span;
            least_gap = gap;
        }
    }
    if (least_gap && unapplied->count < COUNT_OF(unapplied->spans))
        unapplied->spans[unapplied->count++] = added;
    else if (nearest)
        *nearest = (struct window_span){added.window, smaller(nearest->start, added.start),
                                        larger(nearest->end, added.end)};
    else
        unapplied->everything = true;
}

void unapplied_add(struct unapplied *unapplied, const struct access *access)
{
    const struct signal *signal = &access->signal;
    if (access->length)
        add_span(unapplied, (struct window_span){access->window, access->offset,
                                                 access->offset + access->length});
    if (signal->window)
        add_span(unapplied, (struct window_span){signal->window, signal->offset,
                                                 signal->offset + sizeof(uint64_t)});
}

bool unapplied_holds_back(const struct unapplied *unapplied, const struct access *later)
{
    for (unsigned i = 0; i < unapplied->count && !later->unordered; i++) {
        const struct window_span *span = &unapplied->spans[i];
        if (touches(later, span->window, span->start, span->end - span->start))
            return true;
    }
    return unapplied->everything;
}
