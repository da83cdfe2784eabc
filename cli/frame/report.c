/* What every command prints the same way: errors, JSON, failed runs and repeat commands. */
#include "cli/frame/frame.h"

#include "common/output.h"
#include "common/secret.h"
#include "common/terminal.h"
#include "common/units.h"
#include "nccl/common.h"

#include <inttypes.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_"

enum {
    MAX_ENTRIES_SHOWN = 5,
    MAX_OUTPUT_LINES = 60
};

PRINTF_LIKE(1, 0) static void complain(const char *format, va_list arguments)
{
    char text[4096];
    vsnprintf(text, sizeof text, format, arguments);
    progress_clear();
    fflush(stdout);
    char host[HOST_NAME_MAX + 1] = "";
    if (!world_is_leader())
        gethostname(host, sizeof host - 1);
    fprintf(stderr, "railyard%s%s%s%s: %s\n", cli_running ? " " : "",
            cli_running ? cli_running->name : "", *host ? " on " : "", host, text);
}

int cli_bad_input(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain(format, arguments);
    va_end(arguments);
    return CLI_BAD_INPUT;
}

int cli_failed(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    complain(format, arguments);
    va_end(arguments);
    return CLI_FAILED;
}

int cli_status_of(const struct world_outcome *outcome)
{
    return outcome->verdict == WORLD_PASSED             ? CLI_OK
           : world_verdict_is_failure(outcome->verdict) ? CLI_FAILED
                                                        : CLI_BAD_INPUT;
}

static bool write_json(const char *path, const json_t *document, struct error *error)
{
    FILE *stream = output_open(path, error);
    if (!stream)
        return false;
    if (json_dumpf(document, stream, JSON_INDENT(2) | JSON_REAL_PRECISION(12)) != 0) {
        error_set(error, "cannot write %s: %s", path,
                  ferror(stream) ? "the write failed" : "the results do not form JSON");
        output_discard(stream);
        return false;
    }
    fputc('\n', stream);
    return output_commit(stream, error);
}

int cli_finish(const struct cli_call *call, json_t *document, int status)
{
    struct error error;
    if (call->json && !write_json(call->json, document, &error))
        status = cli_bad_input("%s", error.text);
    json_decref(document);
    return status;
}

json_t *cli_json_text(const char *text)
{
    if (!text)
        return json_null();
    json_t *string = json_string(text);
    char *plain = string ? NULL : strdup(text);
    if (!plain)
        return string;
    for (char *at = plain; *at; at++)
        if ((unsigned char)*at >= 0x80)
            *at = '?';
    string = json_string(plain);
    free(plain);
    return string;
}

json_t *cli_json_hosts(enum world_kind on, int ranks)
{
    json_t *hosts = json_array(), *seen = json_object();
    for (int rank = 0; rank < ranks; rank++) {
        const char *host = world_host_of(on, ranks, rank);
        if (!json_object_get(seen, host))
            json_array_append_new(hosts, cli_json_text(host));
        json_object_set_new_nocheck(seen, host, json_true());
    }
    json_decref(seen);
    return hosts;
}

static void print_field(FILE *out, const char *name, const char *text)
{
    for (; *text; text += *text == '\n', name = "") {
        int length = (int)strcspn(text, "\n");
        fprintf(out, "  %-9s %.*s\n", name, length, text);
        text += length;
    }
}

static void print_entries(FILE *out, const struct world_outcome *outcome,
                          enum world_entry_kind kind, const char *name)
{
    int shown = 0;
    for (size_t i = 0; i < outcome->entry_count && shown < MAX_ENTRIES_SHOWN; i++) {
        const struct world_entry *entry = &outcome->entries[i];
        if (entry->kind == kind && (kind != WORLD_LOG || entry->value == NCCL_LOG_WARN) &&
            strcmp(entry->text, outcome->observed) != 0)
            fprintf(out, "  %-9s rank %d: %s\n", shown++ ? "" : name, entry->rank, entry->text);
    }
}

static const char *last_lines(const char *text, int count)
{
    const char *at = text + strlen(text);
    while (at > text && (at[-1] != '\n' || count-- > 0))
        at--;
    return at;
}

json_t *cli_json_add_library(json_t *report, const struct world_outcome *outcome)
{
    const char *release = world_outcome_setting(outcome, "libfabric");
    if (release) {
        json_object_set_new(report, "libfabric", json_string(release));
        json_object_set_new(report, "provider",
                            json_string(world_outcome_setting(outcome, "profile")));
    }
    return report;
}

void cli_print_outcome(FILE *out, const struct world_outcome *outcome)
{
    bool no_verdict = cli_status_of(outcome) == CLI_BAD_INPUT;
    print_field(out, "expected", no_verdict ? "" : outcome->expected);
    print_field(out, no_verdict ? "because" : "observed", outcome->observed);
    print_field(out, "detail", outcome->detail);
    print_field(out, "harsher", world_outcome_setting(outcome, "harsher") ?: "");
    print_entries(out, outcome, WORLD_MISUSE, "misuse");
    print_entries(out, outcome, WORLD_LOG, "warned");
    print_entries(out, outcome, WORLD_ECHO, "echoes");
    if (outcome->verdict == WORLD_CRASHED)
        print_field(out, "printed", last_lines(outcome->output, MAX_OUTPUT_LINES));
}

void cli_print_word(FILE *out, const char *word)
{
    if (*word && !word[strspn(word, NAME_CHARACTERS "@%+=:,./-")]) {
        fputs(word, out);
        return;
    }
    fputc('\'', out);
    for (; *word; word++)
        if (*word == '\'')
            fputs("'\\''", out);
        else
            fputc(*word, out);
    fputc('\'', out);
}

static void print_option(FILE *out, const char *name, const char *value)
{
    if (!value)
        return;
    fprintf(out, " --%s ", name);
    cli_print_word(out, value);
}

void cli_print_world_options(FILE *out, const struct world_options *world)
{
    if (!world->platform)
        print_option(out, "on", world->on == WORLD_SIM ? "sim" : "live");
    print_option(out, "platform", world->platform);
    print_option(out, "libfabric", world->libfabric);
    print_option(out, "net", world->net);
    print_option(out, "provider", world->provider);
    for (const char *const *fault = world->faults; fault && *fault; fault++)
        print_option(out, "fault", *fault);
    fprintf(out, " --seed %" PRIu64, world->seed);
}

static void print_setting(FILE *out, const char *setting)
{
    const char *equals = strchr(setting, '=');
    if (!equals || setting + strspn(setting, NAME_CHARACTERS) != equals)
        return;
    int length = (int)(equals - setting);
    fprintf(out, "%.*s=", length, setting);
    if (may_be_secret(setting)) /* the shell then takes it from whoever repeats the run */
        fprintf(out, "\"${%.*s?}\"", length, setting);
    else
        cli_print_word(out, equals + 1);
    fputc(' ', out);
}

static bool shapes_a_run(const char *setting)
{
    static const char *const starts[] = {"RAILYARD_",        "FI_",         "OFI_NCCL_",    "NCCL_",
                                         "LD_LIBRARY_PATH=", "LD_PRELOAD=", "ASAN_OPTIONS="};
    /* Every session has its own of these. Container images describe their NCCL with the first. */
    static const char *const ambient[] = {"NCCL_VERSION=", "HOME=", "USER=", "PATH=", "PWD="};
    for (size_t i = 0; i < COUNT_OF(ambient); i++)
        if (strncmp(setting, ambient[i], strlen(ambient[i])) == 0)
            return false;
    for (size_t i = 0; i < COUNT_OF(starts); i++)
        if (strncmp(setting, starts[i], strlen(starts[i])) == 0)
            return true;
    return world_variable_was_read(setting);
}

static bool is_overridden(const struct world_options *world, const char *setting)
{
    size_t length = strcspn(setting, "=");
    for (const char *const *own = world->environment; own && *own; own++)
        if (strcspn(*own, "=") == length && strncmp(*own, setting, length) == 0)
            return true;
    return false;
}

static void print_launcher(FILE *out)
{
    int tasks = world_cluster_size();
    bool slurm = getenv("SLURM_STEP_ID") && !getenv("OMPI_COMM_WORLD_SIZE");
    fputs(slurm ? "srun --mpi=pmix --nodelist " : "mpirun -H ", out);
    for (int first = 0, end; first < tasks; first = end) {
        const char *host = world_host_of(WORLD_CLUSTER, tasks, first);
        for (end = first + 1; end < tasks && world_host_of(WORLD_CLUSTER, tasks, end) == host;)
            end++;
        fputs(first ? "," : "", out);
        cli_print_word(out, host);
        if (!slurm)
            fprintf(out, ":%d", end - first);
    }
    fprintf(out, slurm ? " --ntasks %d env " : " -np %d --bind-to none env ", tasks);
}

void cli_print_world_environment(FILE *out, const struct world_options *world)
{
    if (world->on == WORLD_CLUSTER)
        print_launcher(out);
    for (char **setting = environ; *setting; setting++)
        if (shapes_a_run(*setting) && !is_overridden(world, *setting))
            print_setting(out, *setting);
    for (const char *const *own = world->environment; own && *own; own++)
        print_setting(out, *own);
}
