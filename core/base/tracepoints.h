/* LTTng-UST tracepoints. The probes live in librailyard-lttng.so, which a traced job preloads, so
 * the core needs no LTTng library; until then a tracepoint is one untaken branch. */
#ifdef RAILYARD_NO_TRACEPOINTS
#define TRACE(event, conn, a, b, c) ((void)(conn), (void)(a), (void)(b), (void)(c))
#else

#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER railyard
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "core/base/tracepoints.h"

#if !defined(RAILYARD_CORE_BASE_TRACEPOINTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#define RAILYARD_CORE_BASE_TRACEPOINTS_H

#include <lttng/tracepoint.h>
#include <stdint.h>
#include <unistd.h>

#define TRACE(event, ...) lttng_ust_tracepoint(railyard, event, __VA_ARGS__)

// clang-format off
/* Every event has its process, a connection and three more fields, all 64 bits wide. */
#define TRACE_EVENT(event, first_type, first, second, third) \
    LTTNG_UST_TRACEPOINT_EVENT(railyard, event, \
        LTTNG_UST_TP_ARGS(const void *, conn, first_type, first, int64_t, second, int64_t, third), \
        LTTNG_UST_TP_FIELDS( \
            lttng_ust_field_integer(int32_t, pid, getpid()) \
            lttng_ust_field_integer_hex(uint64_t, conn, (uintptr_t)(conn)) \
            lttng_ust_field_integer_hex(uint64_t, first, (uint64_t)(first)) \
            lttng_ust_field_integer(int64_t, second, second) \
            lttng_ust_field_integer(int64_t, third, third)))

/* Both ends of a connection give the same `link`. */
TRACE_EVENT(connect, uint64_t, link, is_send, device)
TRACE_EVENT(post_send, const void *, request, size, tag)
TRACE_EVENT(post_recv, const void *, request, size, tag)
TRACE_EVENT(post_flush, const void *, request, size, buffers)
TRACE_EVENT(complete, const void *, request, size, status)
TRACE_EVENT(eager, const void *, request, size, rail)
TRACE_EVENT(control, uint64_t, sequence, size, rail)
TRACE_EVENT(write, uint64_t, landing, size, rail)
TRACE_EVENT(landed, uint64_t, landing, size, rail)
TRACE_EVENT(retry, uint64_t, sequence, size, rail)
TRACE_EVENT(lane_reset, uint64_t, attempt, status, rail)
// clang-format on

#endif

#include <lttng/tracepoint-event.h>

#endif
