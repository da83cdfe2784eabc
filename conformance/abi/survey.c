/* Runs the script at every exported version, and gathers the answers. */
#include "common/terminal.h"
#include "common/units.h"
#include "conformance/abi/abi.h"
#include "conformance/runner/signature.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define STALL_NS (4 * SECOND) /* in real time */
#define SIMULATED_STALL_NS (10 * SECOND)

enum {
    MOST_SLOW_FAILURES = 3 /* of one version; the rest of it is then not reached */
};

struct pass {
    struct abi_probe probe;
    struct world_options world;
    json_t *answers, *failures;
    json_t *stop_unless; /* the rows expected, or NULL to go on whatever comes */
};

static struct world_library library_met; /* by this process */

static json_t *printable(const char *prefix, const char *text)
{
    char value[512] = "";
    APPEND(value, "%s%s", prefix, text);
    for (char *c = value; (c = strchr(c, '\n'));)
        *c = '?';
    return json_string(value);
}

static void put_layout(json_t *answers, const struct plugin_abi *abi)
{
    json_object_set_new(answers, "handle limit", json_sprintf("%zu", abi->handle_bytes));
    json_object_set_new(answers, "table bytes", json_sprintf("%zu", abi->table_bytes));
    json_object_set_new(answers, "properties bytes", json_sprintf("%zu", abi->properties_bytes));
    json_object_set_new(answers, "message size bits",
                        json_string(abi->max_message_bytes > INT_MAX ? "64" : "32"));
    json_object_set_new(answers, "regMr size bits",
                        json_string(abi->max_register_bytes > INT_MAX ? "64" : "32"));
}

static void put_results(json_t *answers, const struct world_result *result)
{
    const char *at = result->data, *end = at + result->size;
    while (at < end) {
        const char *value = at + strnlen(at, end - at) + 1;
        if (value >= end || !memchr(value, 0, end - value))
            return;
        json_object_set_new(answers, at, printable("", value));
        at = value + strlen(value) + 1;
    }
}

static const struct abi_row *step_of(const struct abi_row *row)
{
    while (!row->step)
        row--;
    return row;
}

/* Warnings are left out, since any failure brings them. */
static void put_logger(json_t *answers, const struct world_outcome *outcome)
{
    bool used = false;
    for (size_t i = 0; i < outcome->entry_count; i++)
        used |= outcome->entries[i].kind == WORLD_LOG && outcome->entries[i].value != NCCL_LOG_WARN;
    json_object_set_new(answers, "logger", json_string(used ? "used" : "silent"));
}

static const char *last_complaint(const struct world_outcome *outcome)
{
    for (size_t i = outcome->entry_count; i-- > 0;) {
        const struct world_entry *entry = &outcome->entries[i];
        if (entry->kind == WORLD_MISUSE ||
            (entry->kind == WORLD_LOG && entry->value == NCCL_LOG_WARN))
            return entry->text;
    }
    return "";
}

/* Addresses and times stay out of the value, which a baseline may keep. Gives the row's step. */
static const struct abi_row *put_failure(struct pass *pass, const struct world_outcome *outcome)
{
    const struct abi_row *row = abi_row_find(outcome->label);
    const char *id = row ? outcome->label : pass->probe.first->id;
    row = row ?: pass->probe.first;
    bool failed = outcome->verdict == WORLD_FAILED;
    const char *what = failed ? outcome->observed : world_verdict_name(outcome->verdict);
    struct phrase before_log = phrase("%.*s", (int)strcspn(what, ":"), what);
    what = row->table == INTERFACE_NET ? what : before_log.text;
    /* A host may be unable to pin so much. */
    bool excused =
        row->flags & ROW_EXCUSED || (row->argument >= GIB && strstr(what, "regMr gives"));
    json_object_set_new(pass->answers, id, printable(excused ? "" : ABI_BROKEN, what));

    struct phrase place = signature_place(outcome->stack);
    json_t *text = failed ? printable("", last_complaint(outcome))
                          : printable(outcome->observed,
                                      *place.text ? phrase(", at %s", place.text).text : "");
    json_object_set_new(
        pass->failures, id,
        json_pack("{ss so}", "call", failed ? outcome->expected : outcome->call, "text", text));
    return step_of(row);
}

static const struct abi_row *next_step(const struct pass *pass, const struct abi_row *row)
{
    while (row->id &&
           !(row->step && abi_row_applies(row, &pass->probe, pass->world.on == WORLD_SIM)))
        row++;
    return row;
}

static bool contradicts(json_t *rows, json_t *expected)
{
    const char *id;
    json_t *value;
    json_object_foreach (expected, id, value)
        if (json_is_string(value) && json_object_get(rows, id) &&
            !json_equal(value, json_object_get(rows, id)))
            return true;
    return false;
}

/* Steps share a world until one fails. The next then starts a new one, so no failure hides another.
 */
static bool run_pass(struct pass *pass, struct error *error)
{
    struct abi_probe *probe = &pass->probe;
    int slow_failures = 0;
    for (probe->first = next_step(pass, abi_rows);
         probe->first->id && slow_failures < MOST_SLOW_FAILURES;) {
        probe->end = next_step(pass, probe->first + 1);
        while (!(probe->first->flags & STEP_ALONE) && probe->end->id &&
               !(probe->end->flags & STEP_ALONE))
            probe->end = next_step(pass, probe->end + 1);
        struct world_outcome outcome;
        if (!world_run(&pass->world, abi_probe_run, probe, &outcome, error))
            return false;
        for (int rank = 0; rank < outcome.ranks; rank++)
            put_results(pass->answers, &outcome.results[rank]);
        if (!*library_met.text)
            library_met = world_outcome_library(&outcome);
        if (!json_object_get(pass->answers, "logger"))
            put_logger(pass->answers, &outcome);
        const struct abi_row *failed =
            world_verdict_is_failure(outcome.verdict) ? put_failure(pass, &outcome) : NULL;
        slow_failures +=
            outcome.verdict == WORLD_HUNG &&
            (pass->world.on != WORLD_SIM || strstr(outcome.observed, "held the simulator"));
        bool carried =
            outcome.verdict != WORLD_UNSUPPORTED || error_set(error, "%s", outcome.observed);
        world_outcome_free(&outcome);
        if (!carried || (failed && failed->flags & STEP_BASIC) ||
            contradicts(pass->answers, pass->stop_unless))
            return carried;
        probe->first = failed ? next_step(pass, MAX(failed, probe->first) + 1) : probe->end;
    }
    return true;
}

/* Every row that applies, in order. */
static json_t *complete(const struct pass *pass)
{
    json_t *rows = json_object();
    const char *count = json_string_value(json_object_get(pass->answers, "devices"));
    long devices = MIN(strtol(count ?: "", NULL, 10), ABI_MOST_DEVICES);
    bool simulated = pass->world.on == WORLD_SIM;
    for (const struct abi_row *row = abi_rows; row->id; row++) {
        if (!abi_row_applies(row, &pass->probe, simulated))
            continue;
        for (int device = 0; device < (row->flags & ROW_EACH_DEVICE ? MAX(devices, 1) : 1);
             device++) {
            struct phrase id = abi_device_row(row->id, device);
            json_t *value = json_incref(json_object_get(pass->answers, id.text));
            if (value || simulated || !device)
                json_object_set_new(rows, id.text, value ?: json_string(ABI_NOT_REACHED));
        }
    }
    return rows;
}

static json_t *expected_of(const struct abi_options *options, int version)
{
    return json_object_get(options->expected, phrase("%d", version).text);
}

static json_t *survey_once(const char *path, int version, const struct abi_options *options,
                           bool second, json_t *failures, struct error *error)
{
    const struct world_options *world = &options->world;
    struct pass pass = {{path, version, .second_pass = second, .table = options->table},
                        *world,
                        json_object(),
                        failures,
                        options->fail_fast ? expected_of(options, version) : NULL};
    pass.world.ranks = 2;
    pass.world.seed += second;
    pass.world.spin_ns = STALL_NS;
    pass.world.stall_ns = world->on == WORLD_SIM ? SIMULATED_STALL_NS : STALL_NS;
    if (options->table == INTERFACE_NET)
        put_layout(pass.answers, plugin_abi(version));
    json_t *rows = run_pass(&pass, error) ? complete(&pass) : NULL;
    json_decref(pass.answers);
    return rows;
}

static void mark_unstable(json_t *rows, const json_t *again)
{
    const char *id;
    json_t *value;
    json_object_foreach (rows, id, value) {
        const char *first = json_string_value(value);
        const char *second = json_string_value(json_object_get(again, id)) ?: ABI_NOT_REACHED;
        if (strcmp(first, second) != 0 && !abi_value_is(first, ABI_UNSTABLE))
            json_string_set(value, phrase(ABI_UNSTABLE "%.100s, or %.100s", first, second).text);
    }
}

/* Gives {rows, failures, library}, or {error}. */
static json_t *survey_version(const char *path, int version, const struct abi_options *options)
{
    struct error error;
    json_t *failures = json_object(), *ignored = json_object();
    json_t *rows = survey_once(path, version, options, false, failures, &error);
    /* Live, a second run costs seconds, and the host's values may change by themselves. */
    json_t *expected = expected_of(options, version);
    if (rows && options->world.on == WORLD_SIM &&
        (!expected || (contradicts(rows, expected) && !options->fail_fast))) {
        json_t *again = survey_once(path, version, options, true, ignored, &error);
        mark_unstable(rows, again);
        json_decref(again ?: rows);
        rows = again ? rows : NULL;
    }
    json_decref(ignored);
    if (rows)
        return json_pack("{so so ss}", "rows", rows, "failures", failures, "library",
                         library_met.text);
    json_decref(failures);
    return json_pack("{so}", "error", printable("", error.text));
}

struct surveyor {
    pid_t process;
    int result; /* a file */
    json_t *found;
};

/* Without a process of its own, the version is surveyed here and now. */
static void start_surveyor(struct surveyor *surveyor, const char *path, int version,
                           const struct abi_options *options, bool apart)
{
    fflush(NULL);
    surveyor->result = apart ? memfd_create("survey", MFD_CLOEXEC) : -1;
    surveyor->process = surveyor->result < 0 ? -1 : fork();
    if (surveyor->process == 0)
        prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (surveyor->process <= 0)
        surveyor->found = survey_version(path, version, options);
    if (surveyor->process == 0)
        _exit(json_dumpfd(surveyor->found, surveyor->result, JSON_COMPACT) != 0);
}

static json_t *finish_surveyor(struct surveyor *surveyor)
{
    FILE *result = surveyor->result < 0 ? NULL : fdopen(surveyor->result, "r");
    if (surveyor->process > 0 && waitpid(surveyor->process, NULL, 0) > 0 && result) {
        rewind(result);
        surveyor->found = json_loadf(result, 0, NULL);
    }
    if (result)
        fclose(result);
    return surveyor->found ?: json_pack("{ss}", "error", "a survey's process was killed");
}

static int surveyors_at_once(const struct world_options *world)
{
    cpu_set_t cpus;
    if (world->on == WORLD_CLUSTER || world->verbose ||
        sched_getaffinity(0, sizeof cpus, &cpus) != 0)
        return 1;
    return CPU_COUNT(&cpus) + 1;
}

json_t *abi_survey(const struct plugin_file *file, const struct abi_options *options,
                   json_t *failures, struct error *error)
{
    json_t *survey = json_object();
    struct surveyor surveyors[PLUGIN_MAX_VERSIONS] = {{0}};
    int versions[PLUGIN_MAX_VERSIONS], count = 0, at_once = surveyors_at_once(&options->world);
    uint64_t known = plugin_file_versions(file, options->table);
    for (int version = 1; version <= PLUGIN_MAX_VERSIONS; version++) {
        bool is_known = version <= INTERFACE_NEWEST && known >> version & 1;
        if (!is_known && !(options->table == INTERFACE_NET && plugin_file_exports(file, version)))
            continue;
        if (options->versions && (version >= 64 || !(options->versions >> version & 1)))
            continue;
        json_object_set_new(survey, phrase("%d", version).text, json_null());
        if (is_known)
            versions[count++] = version;
    }
    bool good = true;
    for (int started = 0, done = 0; done < (good ? count : started); done++) {
        for (; good && started < MIN(count, done + at_once); started++)
            start_surveyor(&surveyors[started], file->path, versions[started], options,
                           at_once > 1);
        progress_show(done, count, "v%d", versions[done]);
        json_t *found = finish_surveyor(&surveyors[done]);
        struct phrase key = phrase("%d", versions[done]);
        if (json_object_get(found, "error"))
            good = error_set(error, "%s", json_string_value(json_object_get(found, "error")));
        json_object_set(survey, key.text, json_object_get(found, "rows"));
        json_object_set(failures, key.text, json_object_get(found, "failures"));
        const char *library = json_string_value(json_object_get(found, "library"));
        if (options->library && library && *library)
            snprintf(options->library->text, sizeof options->library->text, "%s", library);
        json_decref(found);
    }
    progress_clear();
    if (!good)
        json_decref(survey);
    return good ? survey : NULL;
}

const char *abi_value(const json_t *survey, const char *version, const char *id)
{
    return json_string_value(json_object_get(json_object_get(survey, version), id));
}

bool abi_value_is(const char *value, const char *start)
{
    return strncmp(value, start, strlen(start)) == 0;
}
