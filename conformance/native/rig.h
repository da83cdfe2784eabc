/* What the native API's cases share: a context on every rank, checked calls and checked bytes. */
#ifndef RAILYARD_CONFORMANCE_NATIVE_RIG_H
#define RAILYARD_CONFORMANCE_NATIVE_RIG_H

#include "common/payload.h"
#include "common/units.h"
#include "conformance/case.h"
#include "harness/native_api.h"

enum {
    SMALL = 64,
    LARGE = 300 * 1000, /* past every eager limit, and striped */
    UNTOUCHED = 0xdead, /* the payload key of a buffer that nothing should have written */
};

struct rig {
    struct rank *rank;
    const struct trial *trial;
    struct native_api ry;
    ry_context *context;
    ry_comm *comm;
    ry_info info;
    int me, ranks;
    struct rig_buffer *buffers;
};

/* A case's body runs between these two, unless it wants options of its own (NULL otherwise). */
void rig_open(struct rig *rig, struct rank *rank, const struct trial *trial,
              const ry_context_options *options);
void rig_close(struct rig *rig);

/* rig_open without a context, and the rest of it. */
void rig_load(struct rig *rig, struct rank *rank, const struct trial *trial);
void rig_join(struct rig *rig, const ry_context_options *options);

#define NATIVE_CASE(name)                                                                          \
    static void name##_body(struct rig *rig);                                                      \
    static void name(struct rank *rank, const struct trial *trial)                                 \
    {                                                                                              \
        struct rig rig;                                                                            \
        rig_open(&rig, rank, trial, NULL);                                                         \
        name##_body(&rig);                                                                         \
        rig_close(&rig);                                                                           \
    }                                                                                              \
    static void name##_body(struct rig *rig)

/* On the simulator, a case's usual weather. */
#define STORMY .flags = CASE_SEEDED, .faults = "reorder,delay,eagain"

/* An environment without direct access. */
extern const char *const rig_by_records[];

/* MUST(send(...)) calls ry_send through the `rig` in scope, and fails unless it gives RY_OK. */
#define MUST(call) EXPECT(RY_OK, call)
#define EXPECT(wanted, call) rig_expect(rig, wanted, rig->ry.call, "ry_" #call)
#define REQUIRE(condition, expected, ...)                                                          \
    ((condition) ? (void)0 : rank_fail(rig->rank, expected, __VA_ARGS__))
#define BLOCKING RY_OPTIONS(.flags = RY_BLOCKING)
#define UNORDERED RY_OPTIONS(.flags = RY_UNORDERED)

void rig_expect(struct rig *rig, ry_result wanted, ry_result got, const char *call);
/* The last refusal's text has these words. */
void rig_expect_error(struct rig *rig, const char *words);

/* Memory lives until rig_close, and ends at a guard page. A buffer holds the payload `key`. */
void *rig_zeroed(struct rig *rig, size_t size);
void *rig_buffer(struct rig *rig, size_t size, uint64_t key);
void *rig_device_buffer(struct rig *rig, size_t size, uint64_t key);
void rig_free_buffers(struct rig *rig);
void rig_holds(struct rig *rig, const void *buffer, size_t size, uint64_t key, const char *what);
void rig_device_holds(struct rig *rig, const void *buffer, size_t size, uint64_t key,
                      const char *what);

/* Out of band. Hearing and meeting drive the communicator; rank_barrier meets without. */
void rig_tell(struct rig *rig, int to, uint64_t value);
uint64_t rig_hear(struct rig *rig, int from);
uint64_t rig_hear_idle(struct rig *rig, int from);
void rig_meet(struct rig *rig);
void rig_drive(struct rig *rig);
void rig_drive_for(struct rig *rig, uint64_t ns);
void rig_drive_until(struct rig *rig, const unsigned *count, unsigned target);

/* Waits, checks the result and releases the handle. */
ry_status rig_finish(struct rig *rig, ry_request *request, ry_result wanted);

struct receipt {
    ry_request *request;
    char *buffer;
    size_t capacity;
};

/* Nothing waits for this send, whose buffer holds the payload `key`. */
void rig_send(struct rig *rig, size_t size, int peer, int64_t tag, uint64_t key);
struct receipt rig_recv(struct rig *rig, size_t capacity, int peer, int64_t tag);
/* The receive ends with exactly this message, and the rest of its buffer is untouched. */
void rig_received(struct rig *rig, struct receipt receipt, int peer, int64_t tag, size_t size,
                  uint64_t key);
void rig_take(struct rig *rig, size_t size, int peer, int64_t tag, uint64_t key);
/* Drives until such a message is here, unmatched. */
void rig_await_message(struct rig *rig, int peer, int64_t tag);

ry_window *rig_window(struct rig *rig, void *base, size_t size);

struct rig_tally {
    unsigned calls;
    ry_status last;
};

void tally_callback(const ry_status *status, void *tally);
#define TALLIED(tally) RY_OPTIONS(.callback = tally_callback, .argument = (tally))

/* One try at a race, on every rank. Rank 0 acts after `delay_ns` and returns whether it was late.
 */
typedef bool race_attempt(struct rig *rig, uint64_t delay_ns);

/* Widens the delay until both orders have happened, then closes in on the moment between them. */
void rig_race(struct rig *rig, race_attempt *attempt, const char *early, const char *late);

#endif
