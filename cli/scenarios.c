#include "cli/scenarios.h"

#include "cli/cli.h"
#include "common/units.h"
#include "traces/format/trace.h"
#include "traces/replay/search.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#define SHRINK_BUDGET (5 * SECOND) /* for each */

enum {
    SEEDS = 16
};

static void write_call(struct trace_writer *writer, const struct trial_call *call, int64_t id,
                       int64_t group)
{
    struct trace_event event = trace_event_of(TRACE_CALL), end = trace_event_of(TRACE_CONNECTION);
    event.op = trace_op_named(call->op, strlen(call->op));
    event.rank = end.rank = call->rank;
    end.connection = 2 * call->link + !call->sends;
    end.op = call->sends ? TRACE_SEND : TRACE_RECV;
    end.peer = call->peer;
    end.link = call->link;
    end.device = call->device;
    if (event.op == TRACE_CONNECT)
        trace_writer_add(writer, &end);
    bool transfers = event.op == TRACE_SEND || event.op == TRACE_RECV;
    int64_t after[] = {MAX(call->after[0], call->after[1]), MIN(call->after[0], call->after[1])};
    event.after = (struct trace_list){after, (after[0] > 0) + (after[1] && after[1] != after[0])};
    event.id = id;
    event.time_ns = (int64_t)call->time_ns;
    event.connection = *call->fault ? TRACE_NONE : end.connection;
    event.text = *call->fault ? call->fault : NULL;
    event.memory = call->on_gpu ? "gpu" : NULL;
    event.bytes = transfers || event.op == TRACE_REGISTER ? (int64_t)call->bytes : TRACE_NONE;
    event.region = call->region ? (int64_t)call->region : TRACE_NONE;
    event.offset = transfers && call->region ? (int64_t)call->offset : TRACE_NONE;
    event.tag = transfers ? call->tag : TRACE_NONE;
    event.group = event.op == TRACE_RECV ? group : TRACE_NONE;
    trace_writer_add(writer, &event);
}

/* The last call on that end of the connection, or NULL. */
static const struct trial_call *last_on(const struct story *story, int link, bool sends)
{
    for (const struct trial_call *call = story->calls + story->calls_made; call-- > story->calls;)
        if (!*call->fault && call->link == link && call->sends == sends)
            return call;
    return NULL;
}

/* The failure cut the run short. A connect gets its other end, and where errors were no failure,
 * an abort says so. */
static void write_ending(struct trace_writer *writer, const struct story *story, bool aborts)
{
    int64_t id = story->calls_made;
    for (const struct trial_call *call = story->calls; call < story->calls + story->calls_made;
         call++) {
        if (strcmp(call->op, "connect") != 0)
            continue;
        struct trial_call more = {"connect",
                                  call->peer,
                                  call->link,
                                  call->rank,
                                  .sends = !call->sends,
                                  .time_ns = call->time_ns};
        if (!last_on(story, call->link, !call->sends))
            write_call(writer, &more, ++id, 0);
        more = (struct trial_call){"abort", call->rank, call->link, .sends = call->sends};
        more.time_ns = story->calls[story->calls_made - 1].time_ns + 50 * MILLISECOND;
        const char *last = last_on(story, call->link, call->sends)->op;
        if (aborts && strcmp(last, "close") != 0 && strcmp(last, "abort") != 0)
            write_call(writer, &more, ++id, 0);
    }
}

static bool write_story(const struct case_score *record, const char *path, struct error *error)
{
    const struct story *story = record->story;
    struct trace_writer *writer = trace_writer_open(path, error);
    if (!writer)
        return false;
    for (int64_t i = 0, group = 0; i < story->calls_made; i++) {
        group = story->calls[i].joins ? group : i + 1;
        write_call(writer, &story->calls[i], i + 1, group);
    }
    write_ending(writer, story, story->excuses_errors && record->finding.verdict != WORLD_HUNG);
    return trace_writer_commit(writer, &(struct trace_header){story->ranks, "check", NULL}, error);
}

static char *command_for(const char *path, const struct check_plan *plan,
                         const struct replay_options *options)
{
    char *text = NULL;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    cli_print_world_environment(out, &options->world);
    cli_print_word(out, program_invocation_name);
    fputs(" replay ", out);
    cli_print_word(out, path);
    if (plan->options.plugin) {
        fputs(" --plugin ", out);
        cli_print_word(out, plan->options.plugin);
    }
    fprintf(out, " --abi %d", options->abi);
    cli_print_world_options(out, &options->world);
    fclose(out);
    return text;
}

/* A misuse does not end a case, and does end a replay. */
static bool is_alike(const struct replay_search *search, const struct case_finding *finding)
{
    if (strncmp(finding->id.signature, "misuse", 6) == 0)
        return search->verdict == WORLD_MISUSED;
    return search->verdict == finding->verdict;
}

/* Sets `replay`, and writes the file, only if the scenario in `draft` fails as the case did. */
static bool try_scenario(const struct check_plan *plan, struct case_score *record, struct job *job,
                         const char *draft, const char *path, bool shrink, struct error *error)
{
    const struct attempt *attempt = &record->attempt;
    const char *transport = plan->transports[attempt->job.transport];
    struct phrase setting = phrase("RAILYARD_TRANSPORT=%s", transport ? transport : "");
    const char *environment[1 + MOST_AT_ONCE] = {setting.text};
    char faults[FAULT_TEXT_MAX];
    fault_list_print(&attempt->faults, faults);
    struct platform platform;
    struct replay_search search = {job, .options = {attempt_world(plan, attempt), plan->file.path,
                                                    attempt->job.abi, .iterations = 1,
                                                    .platform = &platform}};
    struct world_options *world = &search.options.world;
    setup_apply(&attempt->job.setup, world, environment + (transport != NULL));
    world->environment = environment;
    world->faults = NULL;
    if (!replay_platform(world, &platform, error))
        return false;
    if (!replay_search(&search, SEEDS, faults, &(struct error){0}) ||
        !is_alike(&search, &record->finding))
        return true;
    if (shrink)
        replay_shrink(&search, SHRINK_BUDGET);
    record->replay = command_for(path, plan, &search.options);
    return replay_save_calls(job, draft, path, record->replay, error);
}

static bool save(const struct check_plan *plan, struct case_score *record, const char *folder,
                 bool shrink, struct error *error)
{
    char path[PATH_MAX], draft[PATH_MAX + 16];
    snprintf(path, sizeof path, "%s/%s.jsonl", folder, record->finding.id.signature);
    snprintf(draft, sizeof draft, "%s.%d", path, getpid());
    /* It may have been edited since. */
    if (access(path, F_OK) == 0) {
        record->replay = strdup(phrase("not saved: %.200s is there already", path).text);
        return true;
    }
    const struct story *story = record->story;
    struct job job;
    bool good = true;
    if (story && story->calls_made && story->calls_made <= STORY_CALLS &&
        (good = write_story(record, draft, error)) &&
        job_load(&job, draft, &(struct job_options){0}, &(struct error){0})) {
        good = try_scenario(plan, record, &job, draft, path, shrink, error);
        job_free(&job);
    }
    unlink(draft);
    if (!record->replay)
        record->replay = strdup("not saved: its calls alone do not fail so in a replay");
    return good;
}

bool cli_save_scenarios(struct scorecard *scorecard, const char *folder, bool shrink,
                        struct error *error)
{
    for (struct case_score *record = NULL; (record = scorecard_next(scorecard, record));)
        if (record->shown && attempt_is_simulated(scorecard->plan, &record->attempt) &&
            !save(scorecard->plan, record, folder, shrink, error))
            return false;
    return true;
}
