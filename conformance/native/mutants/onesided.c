#include "conformance/native/mutants/mutant.h"

#include "core/native/base/counter.h"
#include "core/native/onesided/access.h"
#include "core/native/onesided/barrier.h"
#include "core/native/onesided/exposure.h"
#include "core/native/onesided/ordering.h"
#include "core/native/onesided/origin.h"

WRAP(window_check_range);
ry_result __wrap_window_check_range(const ry_context *context, const ry_window *window, int peer,
                                    size_t offset, size_t length)
{
    if (length && mutant("one-byte-past-the-end"))
        length--;
    return __real_window_check_range(context, window, peer, offset, length);
}

WRAP(request_delay);
void __wrap_request_delay(ry_request *request)
{
    if (!request->parent || !mutant("copy-puts-too-soon"))
        __real_request_delay(request);
}

void spoil_access(ry_request *request)
{
    if (request->kind == REQUEST_PUT && mutant("blocking-put-not-visible"))
        request->access.confirmed = false;
    if (request->kind == REQUEST_FLUSH && mutant("flush-is-a-fence"))
        request->kind = REQUEST_FENCE;
    if (request->kind == REQUEST_BARRIER && mutant("barrier-without-flush"))
        list_for_each_safe (flush, &request->children, ry_request, siblings)
            request_discard(flush);
    if (request->kind == REQUEST_PUT && request->counter && mutant("counted-at-post")) {
        counter_count(request->counter, &request->status);
        request->counter = NULL;
    }
}

WRAP(ordering_holds_bytes);
bool __wrap_ordering_holds_bytes(const ry_request *earlier, const ry_request *later)
{
    if ((earlier->kind == REQUEST_GET && later->kind == REQUEST_PUT && mutant("put-passes-get")) ||
        (later->kind == REQUEST_GET && mutant("get-passes-put")))
        return false;
    return __real_ordering_holds_bytes(earlier, later);
}

WRAP(unapplied_holds_back);
bool __wrap_unapplied_holds_back(const struct unapplied *unapplied, const struct access *later)
{
    return !mutant("direct-passes-record") && __real_unapplied_holds_back(unapplied, later);
}

WRAP(origin_reaches);
bool __wrap_origin_reaches(const struct remote *remote, const ry_request *request)
{
    return !(request->buffer.staged && mutant("staged-needs-target")) &&
           __real_origin_reaches(remote, request);
}

WRAP(direct_seal);
void __wrap_direct_seal(struct direct *direct, unsigned rail, const struct address *port)
{
    if (!mutant("port-not-sealed"))
        __real_direct_seal(direct, rail, port);
}

WRAP(direct_start);
void __wrap_direct_start(struct direct_access *access)
{
    access->remote.on_device &= !mutant("gpu-window-not-flushed");
    __real_direct_start(access);
}

WRAP(exposure_withdraw);
void __wrap_exposure_withdraw(ry_window *window)
{
    if (!mutant("window-closes-under-a-put"))
        __real_exposure_withdraw(window);
}

WRAP(exposure_remove);
void __wrap_exposure_remove(ry_window *window)
{
    window->exposed->users += mutant("key-outlives-window");
    __real_exposure_remove(window);
}

WRAP(ordering_holds_back);
bool __wrap_ordering_holds_back(const ry_request *earlier, const ry_request *later)
{
    if ((later->kind == REQUEST_ATOMIC && mutant("atomic-passes-put")) ||
        (later->kind == REQUEST_FENCE && mutant("fence-does-nothing")) ||
        (later->access.signal.window && mutant("signal-passes-stripes")))
        return false;
    return __real_ordering_holds_back(earlier, later);
}

static ry_memory closed_memory;
static ry_window closed_window;

WRAP(heap_remove);
void __wrap_heap_remove(ry_memory *heap)
{
    if (mutant("closed-window-lingers")) {
        closed_memory = *heap;
        closed_window.memory = &closed_memory;
    }
    __real_heap_remove(heap);
}

WRAP(window_find);
ry_window *__wrap_window_find(const ry_context *context, uint64_t id)
{
    ry_window *window = __real_window_find(context, id);
    return !window && closed_window.memory ? &closed_window : window;
}

WRAP(threshold_reached);
bool __wrap_threshold_reached(uint64_t value, uint64_t threshold)
{
    return mutant("threshold-without-wrap") ? value >= threshold
                                            : __real_threshold_reached(value, threshold);
}

WRAP(barrier_take_entry);
bool __wrap_barrier_take_entry(struct remote *remote, const void *body, size_t size)
{
    if (mutant("barrier-works-once"))
        remote->accesses.barriers = UINT32_MAX;
    return __real_barrier_take_entry(remote, body, size);
}
