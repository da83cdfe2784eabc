#include "conformance/gin/script.h"

#include "common/payload.h"
#include "common/random.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum {
    UNWRITTEN = 0xa5,
    OVERWRITTEN = 0x5a,
    GAP = 3,   /* between two steps' bytes, so that few are aligned */
    SKEW = 40, /* a step's bytes lie so much later in the outbox, so that its offsets differ */
    CHUNK = 32 * KIB,
    MODEST_DEPTH = 8,
};

#define FATAL_PATIENCE (5 * SECOND)

struct open_request {
    int step;
    void *request;
    bool flushing;
};

/* One rank's part in a script. */
struct gin_script_part {
    struct gin_stage *stage;
    struct gin_team *team;
    struct gin_rig *rig;
    int next; /* the first step that this rank may still have to post */
    int open_count;
    struct open_request open[GIN_MOST_STEPS];
    int awaited; /* the first step whose effects may still have to come here */
    size_t matched;
    bool shown[GIN_MOST_STEPS], whole[GIN_MOST_STEPS];
    uint64_t before[GIN_MOST_STEPS + 1], now[GIN_MOST_STEPS + 1];
};

int gin_queue_depth(const struct gin_rig *rig)
{
    return NCCL_NET_MAX_REQUESTS * MIN(MAX(rig->properties.maxRecvs, 1), 1024);
}

bool gin_can_get(const struct gin_rig *rig)
{
    return gin_has(&rig->table, "iget") && gin_has(&rig->table, "iflush");
}

struct gin_stage *gin_stage_new(struct gin_team *team, size_t bytes,
                                const struct gin_memory *memory)
{
    struct gin_rig *rig = team->rig;
    struct gin_memory kinds = memory ? *memory : (struct gin_memory){rig->gpu, rig->gpu, rig->gpu};
    bool never_reset = rig->table.version >= 13 && !(rig->liberties & GIN_RESET_SIGNALS);
    struct gin_stage *stage = trial_alloc(rig->rank, sizeof *stage);
    bytes = roundup(bytes + SKEW, 4 * KIB);
    stage->team = team;
    stage->outbox = gin_area_new(team, kinds.outbox, bytes, 0);
    stage->inbox = gin_area_new(team, kinds.inbox, bytes, kinds.inbox_flags);
    stage->signals = gin_area_new(team, kinds.signals, sizeof stage->words,
                                  NCCL_NET_MR_FLAG_FORCE_SO |
                                      (never_reset ? NCCL_NET_MR_FLAG_SIGNAL_NEVER_RESET : 0));
    if (rig->liberties & GIN_FLUSH_BY_PUT)
        stage->flush = gin_area_new(team, rig->gpu, 4 * KIB, NCCL_NET_MR_FLAG_FORCE_SO);
    stage->key = random_mix(rank_seed(rig->rank), (uint64_t)team->stride << 32 | bytes);
    return stage;
}

bool gin_add(struct gin_stage *stage, struct gin_step step)
{
    if (stage->played == stage->count)
        stage->used = stage->played = stage->count = 0;
    step.offset = stage->used;
    if (stage->count == GIN_MOST_STEPS ||
        step.offset + step.size + GAP + SKEW > stage->outbox->size)
        return false;
    step.context %= stage->team->context_count;
    step.weak &= stage->team->rig->table.version >= 14;
    stage->used += step.size + GAP;
    stage->steps[stage->count++] = step;
    return true;
}

void gin_add_ring(struct gin_stage *stage, struct gin_step step)
{
    for (step.origin = 0; step.origin < stage->team->ranks; step.origin++) {
        step.peer = (step.origin + 1) % stage->team->ranks;
        if (!gin_add(stage, step))
            rank_skip(stage->team->rig->rank, "the case has no room for so many ranks");
    }
}

static int giver(const struct gin_step *step)
{
    return step->gets ? step->peer : step->origin;
}

static int taker(const struct gin_step *step)
{
    return step->gets ? step->origin : step->peer;
}

static int word_of(const struct gin_stage *stage, int index)
{
    return stage->steps[index].signal == GIN_OWN_WORD ? index + 1 : 0;
}

static struct phrase name_of(const struct gin_stage *stage, int index)
{
    const struct gin_step *step = &stage->steps[index];
    return phrase("step %d, a %s of %zu B", index,
                  step->gets     ? "get"
                  : step->signal ? "put with a signal"
                                 : "put",
                  step->size);
}

/* With a key of 0, every byte is `value`. */
static void write_bytes(const struct gin_stage *stage, const struct gin_area *area, size_t offset,
                        size_t size, uint64_t key, uint8_t value)
{
    uint8_t chunk[CHUNK];
    for (size_t at = 0, length; (length = MIN(size - at, CHUNK)); at += length) {
        if (key)
            payload_fill(chunk, length, key, at);
        else
            memset(chunk, value, length);
        rank_write(stage->team->rig->rank, area->kind, area->base + offset + at, chunk, length);
    }
}

/* How far the inbox is right from `start` on, in a range that should hold the key's bytes. */
static size_t match(const struct gin_stage *stage, size_t offset, size_t size, uint64_t key,
                    size_t start)
{
    uint8_t chunk[CHUNK];
    for (size_t at = start, length; (length = MIN(size - at, at > start ? CHUNK : 64));
         at += length) {
        rank_peek(stage->team->rig->rank, stage->inbox->kind, chunk,
                  stage->inbox->base + offset + at, length);
        size_t right = key ? payload_check(chunk, length, key, at) : 0;
        if (!key && chunk[0] == UNWRITTEN && memcmp(chunk, chunk + 1, length - 1) == 0)
            right = length;
        if (right < length)
            return at + right;
    }
    return size;
}

static uint64_t key_of(const struct gin_stage *stage, int index)
{
    return random_mix(stage->key, index) | 1;
}

static size_t match_step(const struct gin_stage *stage, int index, size_t start)
{
    const struct gin_step *step = &stage->steps[index];
    return match(stage, step->offset, step->size, key_of(stage, index), start);
}

static void peek_words(const struct gin_stage *stage, uint64_t *words)
{
    rank_peek(stage->team->rig->rank, stage->signals->kind, words, stage->signals->base,
              (stage->count + 1) * sizeof *words);
}

static void prepare(struct gin_script_part *part)
{
    struct gin_stage *stage = part->stage;
    stage->key = random_scramble(stage->key);
    if (part->rig->liberties & GIN_RESET_SIGNALS) {
        memset(stage->words, 0, sizeof stage->words);
        write_bytes(stage, stage->signals, 0, sizeof stage->words, 0, 0);
    }
    memcpy(part->before, stage->words, sizeof stage->words);
    write_bytes(stage, stage->inbox, 0, stage->used, 0, UNWRITTEN);
    for (int i = 0; i < stage->count; i++) {
        const struct gin_step *step = &stage->steps[i];
        if (giver(step) == part->team->rank)
            write_bytes(stage, stage->outbox, step->offset + SKEW, step->size, key_of(stage, i), 0);
        if (step->signal && step->peer == part->team->rank)
            stage->words[word_of(stage, i)] += step->add ?: 1;
    }
}

static struct gin_operation operation_of(const struct gin_stage *stage, int index)
{
    const struct gin_step *step = &stage->steps[index];
    struct gin_operation operation = {
        stage->team->contexts, step->context,     step->peer, step->gets,
        .size = step->size,    .weak = step->weak};
    if (step->size) {
        operation.from = stage->outbox->handles.for_gpu;
        operation.from_offset = step->offset + SKEW;
        operation.to = stage->inbox->handles.for_gpu;
        operation.to_offset = step->offset;
    }
    if (step->signal) {
        operation.signal = stage->signals->handles.for_gpu;
        operation.signal_offset = word_of(stage, index) * sizeof(uint64_t);
        operation.signal_value = step->add ?: 1;
        operation.signal_operation = step->add ? NCCL_NET_SIGNAL_OP_ADD : NCCL_NET_SIGNAL_OP_INC;
    }
    return operation;
}

static bool same_queue(const struct gin_step *one, const struct gin_step *other)
{
    return one->origin == other->origin && one->peer == other->peer &&
           one->context == other->context;
}

static int room_for(const struct gin_script_part *part, const struct gin_step *step)
{
    int room = part->rig->liberties & GIN_FILL_QUEUES ? gin_queue_depth(part->rig) : MODEST_DEPTH;
    for (int i = 0; i < part->open_count; i++)
        room -= same_queue(&part->stage->steps[part->open[i].step], step);
    return room;
}

static void post_more(struct gin_script_part *part)
{
    const struct gin_stage *stage = part->stage;
    for (; part->next < stage->count; part->next++) {
        const struct gin_step *step = &stage->steps[part->next];
        if (step->origin != part->team->rank)
            continue;
        int room = room_for(part, step);
        if (room < 1)
            return;
        struct gin_operation operation = operation_of(stage, part->next);
        if (step->aggregates && room > 1 && part->next + 1 < stage->count &&
            same_queue(step, step + 1))
            operation.options = NCCL_RMA_OPT_AGGREGATE;
        trial_narrate(part->rig->rank, part->rig->trial, "%s, to rank %d",
                      name_of(stage, part->next).text, step->peer);
        part->open[part->open_count++] =
            (struct open_request){part->next, gin_post(part->team, &operation)};
    }
}

static void expect_whole(struct gin_script_part *part, int index, const char *expected,
                         const char *occasion)
{
    size_t size = part->stage->steps[index].size;
    size_t right = part->whole[index] ? size : match_step(part->stage, index, 0);
    if (right < size)
        rank_fail(part->rig->rank, expected, "%s, byte %zu of %s, was missing", occasion, right,
                  name_of(part->stage, index).text);
    part->whole[index] = true;
}

/* Whether the request's step is over. A get is followed by a flush, which may give no request. */
static bool conclude(struct gin_script_part *part, struct open_request *open)
{
    const struct gin_stage *stage = part->stage;
    const struct gin_step *step = &stage->steps[open->step];
    if (!step->gets) {
        if (part->rig->liberties & GIN_REUSE_SOURCE)
            write_bytes(stage, stage->outbox, step->offset + SKEW, step->size, 0, OVERWRITTEN);
        return true;
    }
    if (!open->flushing) {
        void *handle =
            part->rig->liberties & GIN_BARE_FLUSH ? NULL : stage->signals->handles.for_gpu;
        *open = (struct open_request){open->step, NULL, true};
        gin_require(part->rig,
                    gin_call_flush(&part->rig->table, part->team->contexts, step->context, handle,
                                   part->team->rank, &open->request),
                    "iflush");
        if (open->request)
            return false;
    }
    expect_whole(part, open->step, "a finished get is visible after iflush",
                 "when iflush was done");
    return true;
}

static bool test_all(struct gin_script_part *part)
{
    int count = part->open_count;
    for (int turn = 0; turn < count; turn++) {
        struct open_request *open =
            &part->open[part->rig->liberties & GIN_TEST_BACKWARDS ? count - 1 - turn : turn];
        if (gin_is_done(part->team, open->request) && conclude(part, open))
            open->step = -1;
    }
    part->open_count = 0;
    for (int i = 0; i < count; i++)
        if (part->open[i].step >= 0)
            part->open[part->open_count++] = part->open[i];
    return part->open_count < count;
}

static bool has_shown(const struct gin_script_part *part, int index)
{
    const struct gin_step *step = &part->stage->steps[index];
    if (step->signal == GIN_OWN_WORD)
        return part->now[index + 1] != part->before[index + 1];
    return part->rig->liberties & GIN_SEE_PUT_ORDER && step->size == GIN_FLAG_BYTES &&
           match_step(part->stage, index, 0) == step->size;
}

static void flush_by_put(const struct gin_script_part *part)
{
    void *handle = part->stage->flush->handles.for_host;
    uint64_t offset = part->team->rank * sizeof(uint64_t);
    gin_run(part->team, &(struct gin_operation){part->team->contexts, 0, part->team->rank, false,
                                                handle, handle, offset, offset, sizeof(uint64_t)});
}

static void expect_earlier(struct gin_script_part *part, int index)
{
    const struct gin_stage *stage = part->stage;
    const struct gin_step *step = &stage->steps[index];
    const char *expected = step->signal ? "a strong signal follows its context's earlier accesses"
                                        : "a put into an ordered region follows earlier puts";
    peek_words(stage, part->now);
    for (int earlier = 0; earlier < index; earlier++) {
        const struct gin_step *other = &stage->steps[earlier];
        if (!same_queue(other, step) || other->gets)
            continue;
        expect_whole(part, earlier, expected, "when a later step showed");
        if (other->signal == GIN_OWN_WORD && !has_shown(part, earlier))
            rank_fail(part->rig->rank, expected, "the signal of step %d passed that of step %d",
                      index, earlier);
    }
}

static void watch(struct gin_script_part *part)
{
    const struct gin_stage *stage = part->stage;
    unsigned liberties = part->rig->liberties;
    peek_words(stage, part->now);
    for (int i = part->awaited; i < stage->count; i++) {
        const struct gin_step *step = &stage->steps[i];
        if (step->peer != part->team->rank || step->gets || part->shown[i] || !has_shown(part, i))
            continue;
        part->shown[i] = true;
        trial_narrate(part->rig->rank, part->rig->trial, "sees step %d", i);
        if (liberties & GIN_FLUSH_BY_PUT) {
            flush_by_put(part);
            expect_whole(part, i, "incoming writes are visible once a put to oneself is done",
                         "after such a put");
        }
        if (liberties & GIN_SEE_OWN_DATA)
            expect_whole(part, i, "a put's data is visible before its signal",
                         "when its signal showed");
        if (liberties & (GIN_SEE_EARLIER | GIN_SEE_PUT_ORDER) && !step->weak)
            expect_earlier(part, i);
    }
}

static bool has_signal(const struct gin_script_part *part, int index)
{
    int word = word_of(part->stage, index);
    uint64_t added = part->now[word] - part->before[word];
    uint64_t due = part->stage->words[word] - part->before[word];
    if (added > due || (word && added && added != due))
        rank_fail(part->rig->rank, "each signal adds its value once",
                  "a word grew by %#lx, where %#lx was sent", added, due);
    return added == due;
}

/* Moves on past the steps that have had all their effects here. */
static bool await_more(struct gin_script_part *part)
{
    const struct gin_stage *stage = part->stage;
    int first = part->awaited;
    for (; part->awaited < stage->count; part->awaited++, part->matched = 0) {
        const struct gin_step *step = &stage->steps[part->awaited];
        if (step->peer != part->team->rank || step->gets)
            continue;
        part->matched = part->whole[part->awaited]
                            ? step->size
                            : match_step(stage, part->awaited, part->matched);
        if (part->matched < step->size || (step->signal && !has_signal(part, part->awaited)))
            break;
        part->whole[part->awaited] = true;
    }
    return part->awaited > first;
}

static void say_what_is_awaited(const struct gin_script_part *part)
{
    bool own = part->open_count > 0;
    int index = own ? part->open[0].step : MIN(part->awaited, part->stage->count - 1);
    const struct gin_step *step = &part->stage->steps[index];
    int other = part->team->first + (own ? step->peer : step->origin) * part->team->stride;
    rank_waiting(part->rig->rank, other, "%s of %s",
                 own                          ? "the request"
                 : part->matched < step->size ? "the right bytes"
                                              : "the signal",
                 name_of(part->stage, index).text);
}

static void expect_no_error(const struct gin_script_part *part)
{
    bool has_error;
    gin_require(part->rig,
                gin_call_query_error(&part->rig->table, part->team->contexts, &has_error),
                "queryLastError");
    if (has_error && part->rig->trial->may_fail)
        rank_skip(part->rig->rank, "a fatal fault ended it: queryLastError said so");
    if (has_error)
        rank_fail(part->rig->rank, "no error is reported", "queryLastError reported one");
}

static void perform(struct gin_script_part *part)
{
    struct gin_rig *rig = part->rig;
    int count = part->stage->count;
    uint64_t moved_at = rank_now_ns(rig->rank);
    for (bool told = false; part->next < count || part->open_count || part->awaited < count;) {
        post_more(part);
        bool moved = test_all(part);
        if (!(rig->liberties & (part->open_count ? GIN_ONLY_TEST : GIN_IDLE_TARGET)))
            gin_progress_once(part->team);
        watch(part);
        if (await_more(part) || moved) {
            rank_advanced(rig->rank);
            moved_at = rank_now_ns(rig->rank);
            told = false;
            continue;
        }
        if (!told)
            say_what_is_awaited(part);
        told = true;
        /* Nobody tells a target that the signal it waits for will never be sent. */
        if (rig->trial->may_fail && !part->open_count &&
            rank_now_ns(rig->rank) - moved_at > FATAL_PATIENCE)
            rank_skip(rig->rank, "a fatal fault left a target waiting");
        rank_idle(rig->rank);
    }
}

void gin_verify(const struct gin_stage *stage)
{
    struct rank *rank = stage->team->rig->rank;
    for (int i = 0; i < stage->count; i++) {
        const struct gin_step *step = &stage->steps[i];
        size_t written = taker(step) == stage->team->rank ? step->size : 0;
        size_t rest = step->size + GAP - written;
        if (written && match_step(stage, i, 0) < written)
            rank_fail(rank, "bytes that have arrived stay", "those of %s, changed",
                      name_of(stage, i).text);
        if (match(stage, step->offset + written, rest, 0, 0) < rest)
            rank_fail(rank, "an access writes only its own bytes, at its own rank", "%s, wrote %s",
                      name_of(stage, i).text, written ? "past its end" : "at another rank");
    }
    uint64_t *words = trial_alloc(rank, sizeof stage->words);
    peek_words(stage, words);
    for (int word = 0; word <= stage->count; word++)
        if (words[word] != stage->words[word])
            rank_fail(rank, "each signal adds its value once", "word %d holds %#lx, and not %#lx",
                      word, words[word], stage->words[word]);
    free(words);
}

void gin_play(struct gin_stage *stage)
{
    struct gin_team *team = stage->team;
    struct gin_script_part *part = trial_alloc(team->rig->rank, sizeof *part);
    part->stage = stage;
    part->team = team;
    part->rig = team->rig;
    prepare(part);
    gin_meet(team);
    perform(part);
    gin_meet(team);
    gin_verify(stage);
    expect_no_error(part);
    stage->played = stage->count;
    free(part);
}

struct gin_stage *gin_begin(struct gin_rig *rig, size_t bytes, const struct gin_memory *memory)
{
    return gin_stage_new(gin_team_open(rig, 0, 1, 2), bytes, memory);
}

void gin_leave(struct gin_stage *stage)
{
    if (stage->played < stage->count)
        gin_play(stage);
    gin_team_close(stage->team);
    free(stage);
}

void gin_end(struct gin_stage *stage)
{
    struct gin_rig *rig = stage->team->rig;
    gin_leave(stage);
    gin_finish(rig);
}
