/* The JSON that nccl-tests writes under -J. */
#include "traces/import/test_run.h"

#include "common/secret.h"

#include <string.h>

static double figure(const struct value *object, const char *key)
{
    return (double)value_thousandfold(value_member(object, key)) / 1000;
}

void nccl_tests_result(struct nccl_tests *tests, const struct value *result)
{
    const struct value *in_place = value_member(result, "in_place");
    const struct value *timed = value_member(result, "out_of_place");
    timed = timed && timed->kind == VALUE_MAP ? timed : in_place;
    const struct value *time = value_member(timed, "time") ?: value_member(timed, "cpu_time");
    const char *name = value_text(value_member(result, "experiment_name"));
    const char *reduction = value_text(value_member(result, "redop"));
    struct test_row row = {
        .bytes = value_count(value_member(result, "size")),
        .count = value_count(value_member(result, "count")),
        .root = value_count(value_member(result, "root")),
        .duration_ns = value_thousandfold(time),
        .type = datatype_named(value_text(value_member(result, "type"))),
        .algorithm_bandwidth = figure(timed, "alg_bw"),
        .bus_bandwidth = figure(timed, "bus_bw"),
        .reduces = reduction && strcmp(reduction, "none") != 0,
        .wrong = figure(timed, "nwrong") > 0 || figure(in_place, "nwrong") > 0,
    };
    enum trace_op op = name ? op_within(name, strlen(name)) : TRACE_OP_UNKNOWN;
    if (op && op <= TRACE_SEND_RECV)
        tests->run.named = op;
    row.root = row.root < TRACE_MAX_RANKS ? row.root : TRACE_NONE;
    if (row.type && row.duration_ns >= 0 && row.count >= 0 && row.count <= row.bytes &&
        row.bytes <= TRACE_MAX_BYTES)
        *vector_push(&tests->run.rows) = row;
    else
        tests->importer->report->skipped[SKIP_DAMAGED_LINE]++;
}

static void read_devices(struct nccl_tests *tests, const struct value *devices)
{
    for (size_t i = 0; i < value_length(devices); i++) {
        const struct value *item = value_item(devices, i);
        struct test_device device = {
            value_count(value_member(item, "rank")),
            value_count(value_member(item, "group")),
            value_count(value_member(item, "pid")),
            value_count(value_member(item, "device")),
            roster_text(tests->roster, value_text(value_member(item, "hostname"))),
            roster_text(tests->roster, value_text(value_member(item, "device_info"))),
        };
        if (device.rank >= 0 && device.rank < TRACE_MAX_RANKS && device.host)
            *vector_push(&tests->run.devices) = device;
    }
}

/* The file holds the whole environment, of which only the network's settings are of use. */
static void read_settings(struct facts *facts, const struct value *environment)
{
    for (size_t i = 0; i < value_length(environment); i++) {
        struct trace_event fact = fact_of(FACT_SETTING);
        fact.value = value_text(value_item(environment, i));
        if (fact.value && strchr(fact.value, '=') && !may_be_secret(fact.value) &&
            (strncmp(fact.value, "NCCL_", 5) == 0 || strncmp(fact.value, "OFI_NCCL_", 9) == 0 ||
             strncmp(fact.value, "FI_", 3) == 0))
            facts_add(facts, &fact);
    }
}

void nccl_tests_document(struct nccl_tests *tests, const struct value *document,
                         const struct input *input)
{
    struct test_run *run = &tests->run;
    const struct value *config = value_member(document, "config");
    const struct value *factor = value_member(config, "step_factor");
    const struct value *check = value_member(document, "out_of_bounds");
    const char *program = value_text(value_item(value_member(document, "args"), 0));
    enum trace_op op = program ? op_within(basename(program), strlen(basename(program))) : 0;
    test_run_place(tests, input);
    test_run_set_version(tests, value_count(value_member(document, "nccl_version")));
    read_devices(tests, value_member(config, "devices"));
    read_settings(&tests->importer->facts, value_member(document, "env"));
    if (!run->named && op <= TRACE_SEND_RECV)
        run->named = op;
    run->begun = run->has_columns = true;
    run->max_bytes = value_count(value_member(config, "maximum_bytes"));
    run->steps_by_factor = factor != NULL;
    run->step = value_count(factor ? factor : value_member(config, "step_bytes")) % TRACE_MAX_BYTES;
    run->iterations = value_count(value_member(config, "iterations"));
    run->ended = check != NULL;
    if (value_count(value_member(check, "count")) > 0)
        run->wrong_line = "\"out_of_bounds\": {\"okay\": false}";
    const struct value *errors = value_member(document, "errors");
    for (size_t i = 0; i < value_length(errors); i++)
        if (value_text(value_item(errors, i)) && *value_item(errors, i)->text)
            run->failure_line = roster_text(tests->roster, value_item(errors, i)->text);
}
