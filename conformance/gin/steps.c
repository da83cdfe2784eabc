#include "conformance/gin/steps.h"

#include "common/random.h"
#include "conformance/abi/effects.h"
#include "conformance/gin/script.h"
#include "conformance/gin/tuning.h"

#include <string.h>

#define ANSWER(row, ...) (script_ask(script, row), script_answer(script, __VA_ARGS__))
#define FAR ((size_t)4 * GIB + 8 * KIB)

/* After a failure the script goes on in a new world, so each step starts what it lacks. */
static struct gin_rig *rig_of(struct script *script)
{
    if (script->gin)
        return script->gin;
    struct gin_rig *rig = script->gin =
        gin_adopt(script->rank, &script->trial, script->plugin, GIN_SEE_OWN_DATA | GIN_SEE_EARLIER);
    gin_start_net(rig);
    if (!gin_try_init(rig)) {
        ANSWER("offered", "no");
        script_leave(script);
    }
    return rig;
}

static struct gin_stage *stage_of(struct script *script)
{
    struct gin_rig *rig = rig_of(script);
    if (script->stage)
        return script->stage;
    gin_survey(rig);
    return script->stage = gin_stage_new(gin_team_open(rig, rig->devices - 1, 1, 2), 4 * MIB,
                                         &(struct gin_memory){RANK_HOST, rig->gpu, rig->gpu});
}

static struct phrase unwritten_fields(const ncclNetProperties_v12_t read[2])
{
#define FIELD(name)                                                                                \
    {                                                                                              \
#name, offsetof(ncclNetProperties_v12_t, name)                                             \
    }
    static const struct {
        const char *name;
        size_t offset;
    } fields[] = {FIELD(name),
                  FIELD(pciPath),
                  FIELD(guid),
                  FIELD(ptrSupport),
                  FIELD(regIsGlobal),
                  FIELD(forceFlush),
                  FIELD(speed),
                  FIELD(port),
                  FIELD(latency),
                  FIELD(maxComms),
                  FIELD(maxRecvs),
                  FIELD(netDeviceType),
                  FIELD(netDeviceVersion)};
    struct phrase names = {""};
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (((const uint8_t *)&read[0])[fields[i].offset] == 0 &&
            ((const uint8_t *)&read[1])[fields[i].offset] == UINT8_MAX)
            names = phrase("%s%s%s", names.text, *names.text ? ", " : "", fields[i].name);
    return *names.text ? names : phrase("none");
}

void step_gin_start(struct script *script)
{
    static const char *const slots[][2] = {{"regMrSymDmaBuf", "regMrSymDmaBuf"},
                                           {"progress", "progress"},
                                           {"iget slot", "iget"},
                                           {"iflush slot", "iflush"},
                                           {"queryLastError", "queryLastError"}};
    const struct gin_rig *rig = rig_of(script);
    script_answer(script, "yes");
    ANSWER("table name", "%s", *(const char *const *)rig->table.slots ?: "");
    for (size_t i = 0; i < COUNT_OF(slots); i++)
        ANSWER(slots[i][0], "%s", gin_has(&rig->table, slots[i][1]) ? "present" : "NULL");
    ANSWER("device count", "%d", rig->devices);
    script_ask(script, "device type");
    ncclNetProperties_v12_t read[2];
    for (int i = 0; i < 2; i++)
        script_need(script, "getProperties",
                    gin_call_properties(&rig->table, 0, i ? UINT8_MAX : 0, &read[i]));
    script_answer(script, "%d", (int)read->netDeviceType);
    ANSWER("memory kinds", "%#x", read->ptrSupport);
    ANSWER("queue depth", "%d", read->maxRecvs * NCCL_NET_MAX_REQUESTS);
    ANSWER("unwritten fields", "%s", unwritten_fields(read).text);
}

static struct phrase registered(const struct gin_area *area)
{
    return effects_registered(&(struct script_buffer){area->kind, (char *)area->base, area->size});
}

void step_gin_connect(struct script *script)
{
    const struct gin_stage *stage = stage_of(script);
    script_answer(script, "ok");
    ANSWER("host window", "%s", registered(stage->outbox).text);
    ANSWER("GPU window", "%s", registered(stage->inbox).text);
    if (script->trial.abi < 16)
        return;
    uint8_t flushes;
    script_ask(script, "signals flush all");
    script_need(
        script, "getRmaProperties",
        gin_call_rma_properties(&script->gin->table, stage->team->coll_comm, UINT8_MAX, &flushes));
    script_answer(script, "%s", flushes == UINT8_MAX ? ABI_UNWRITTEN : flushes ? "yes" : "no");
}

void step_gin_access(struct script *script)
{
    static const struct gin_step scripts[][3] = {
        [GIN_STEP_PUT] = {{0, 1, 1000}, {0, 1, 2 * MIB}},
        [GIN_STEP_SELF] = {{1, 1, 1000}},
        [GIN_STEP_CONTEXT] = {{0, 1, 1000, .context = 1}},
        [GIN_STEP_SIGNAL] = {{0, 1, 0, GIN_OWN_WORD}},
        [GIN_STEP_WIDE] = {{0, 1, 1000, GIN_OWN_WORD, (UINT64_C(5) << 32) + 7}},
        [GIN_STEP_ORDER] = {{0, 1, 2 * MIB, GIN_OWN_WORD, .weak = true}, {0, 1, 8, GIN_OWN_WORD}},
        [GIN_STEP_AGGREGATE] = {{0, 1, 1000, .aggregates = true},
                                {0, 1, 100, GIN_OWN_WORD, .aggregates = true},
                                {0, 1, 8, GIN_OWN_WORD}},
        [GIN_STEP_GET] = {{1, 0, 1000, .gets = true}},
    };
    struct gin_stage *stage = stage_of(script);
    const struct gin_step *steps = scripts[script->step->argument];
    if (steps->gets && !gin_can_get(script->gin)) {
        script_answer(script, ABI_NOT_OFFERED);
        return;
    }
    for (size_t i = 0; i < COUNT_OF(*scripts) && steps[i].origin + steps[i].peer; i++)
        gin_add(stage, steps[i]);
    effects_forget_traffic();
    gin_play(stage);
    script_answer(script, "ok");
    if (script->step->argument == GIN_STEP_PUT)
        ANSWER("NICs of the last device", "%s", effects_nics(false).text);
}

void step_gin_far_offsets(struct script *script)
{
    struct gin_team *team = stage_of(script)->team;
    struct gin_area *area = gin_area_new(team, RANK_HOST, FAR + 64 * KIB, 0);
    volatile uint64_t *words = (void *)(area->base + FAR);
    void *handle = area->handles.for_gpu;
    words[0] = script->sends ? UINT64_MAX : 0;
    gin_meet(team);
    if (script->sends)
        gin_run(team,
                &(struct gin_operation){team->contexts, 0, 1, false, handle, handle, FAR, FAR + 8,
                                        8, handle, FAR + 16, 1, NCCL_NET_SIGNAL_OP_INC});
    while (!script->sends && (words[1] != UINT64_MAX || words[2] != 1)) {
        gin_progress_once(team);
        rank_idle(script->rank);
    }
    gin_meet(team);
    script_answer(script, "ok");
}

void step_gin_close(struct script *script)
{
    gin_end(stage_of(script));
    script_answer(script, "ok");
}

/* One cluster is spelt out, and the rest are digests. */
struct choices {
    struct phrase text[NCCL_NUM_FUNCTIONS], last[NCCL_NUM_FUNCTIONS];
    uint64_t others, with_pat, limited, chunks;
};

static void note_choice(struct rank *rank, const struct tuning *tuning, void *argument)
{
    struct choices *choices = argument;
    int function = tuning->question.function;
    if (tuning->result != ncclSuccess)
        rank_fail(rank, tuning->call, "%s gives %s", tuning->call,
                  plugin_result_name(tuning->result));
    uint64_t *digest = tuning->ranks == tuning->nodes ? &choices->with_pat
                       : *tuning->limit               ? &choices->limited
                       : tuning->ranks != 128         ? &choices->others
                                                      : NULL;
    choices->chunks = random_mix(choices->chunks, tuning->chunk_bytes);
    if (digest) {
        *digest = random_mix(*digest, (uint64_t)tuning->choice << 32 | (uint32_t)tuning->channels);
        return;
    }
    struct phrase choice = tuning->choice < 0 ? phrase("none") : tuning_entry_name(tuning->choice);
    if (tuning->channels)
        choice = phrase("%s x%d", choice.text, tuning->channels);
    struct phrase *text = &choices->text[function];
    if (!*text->text)
        *text = choice;
    else if (strcmp(choice.text, choices->last[function].text) != 0)
        *text = phrase("%s, from %s %s", text->text, size_text(tuning->question.bytes).text,
                       choice.text);
    choices->last[function] = choice;
}

void step_tuner(struct script *script)
{
    if (!script->sends)
        return;
    struct choices choices = {0};
    tuning_sweep(script->rank, script->plugin, script->trial.abi, note_choice, &choices);
    script_answer(script, "ok");
    for (int function = 0; function < NCCL_NUM_FUNCTIONS; function++)
        ANSWER(tuning_function_name(function), "%s", choices.text[function].text);
    ANSWER("other clusters", "#%06x", (unsigned)choices.others >> 8);
    ANSWER("with PAT", "#%06x", (unsigned)choices.with_pat >> 8);
    ANSWER("with entries ruled out", "#%06x", (unsigned)choices.limited >> 8);
    ANSWER("chunk sizes", "#%06x", (unsigned)choices.chunks >> 8);
}
