/* Tells what kind a file is, and hands it to the reader of that kind. */
#include "traces/import/importer.h"

#include "common/units.h"
#include "traces/format/fields.h"
#include "traces/import/console.h"
#include "traces/import/inspector.h"
#include "traces/import/log_line.h"
#include "traces/import/names.h"
#include "traces/import/nccl_log.h"
#include "traces/import/nccl_tests.h"
#include "traces/import/pickle.h"
#include "traces/import/pytorch.h"
#include "traces/import/ras.h"
#include "traces/import/recordings.h"
#include "traces/record/record.h"
#include "traces/text/json.h"

#include <string.h>

#define NO_LINE "no line is from NCCL, nccl-tests or PyTorch"

enum {
    SNIFFED = 64 << 10,
    PICKLE_PROTO = 0x80
};

static enum reading foreign(struct importer *importer, const struct input *input, const char *why)
{
    error_set(importer->error, "%s:1: %s", input->path, why);
    return READ_FOREIGN;
}

/* NCCL's messages may follow another program's on one line, so they are taken off it first. */
static bool read_line(struct importer *importer, struct console *console, char *line,
                      const struct input *input)
{
    bool logged = nccl_log_line(importer->log, line, input);
    console->last_error_follows &= !logged || *line;
    return (*line &&
            (console_line(console, line) || inspector_line(importer->inspector, line) ||
             ras_line(importer->ras, line) || nccl_tests_line(importer->tests, line, input))) ||
           logged;
}

static enum reading read_text(struct importer *importer, struct input *input)
{
    int64_t known = 0, others = 0;
    bool cut_short = false;
    struct console console = {.facts = &importer->facts};
    size_t length;
    for (char *line; (line = input_line(input, &length));) {
        log_line_clean(line, length);
        bool blank = !line[strspn(line, " ")];
        bool ours = !blank && read_line(importer, &console, line, input);
        known += ours;
        others += !ours && !blank;
        cut_short = input->unterminated && !blank;
    }
    nccl_log_end_file(importer->log, cut_short || input->cut);
    nccl_tests_end_file(importer->tests);
    ras_end_file(importer->ras);
    if (input->fault) {
        input_fail(input, importer->error, "%s", input->fault);
        return READ_FAILED;
    }
    if (!known)
        return foreign(importer, input,
                       importer->consumer ? "not a Railyard trace, and " NO_LINE : NO_LINE);
    if (input->cut)
        importer_note(importer, "%s is cut short at line %lld.", input->path,
                      (long long)input->line);
    importer->report->skipped[SKIP_FOREIGN_LINE] += others;
    return READ_TAKEN;
}

struct document {
    struct importer *importer;
    const struct input *input;
    struct flight_dump *dump;
    struct profile *profile;
    bool has_results;
};

static void take_profile_record(struct document *document, bool is_node, const struct value *record)
{
    if (!document->profile && value_member(record, is_node ? "inputs" : "ph"))
        document->profile = profile_create(document->importer, document->input,
                                           is_node ? SOURCE_EXECUTION_TRACE : SOURCE_PROFILER);
    if (document->profile)
        (is_node ? profile_node : profile_event)(document->profile, record);
}

static bool take_record(void *context, const char *list, const struct value *record)
{
    struct document *document = context;
    if (strcmp(list, "results") == 0) {
        document->has_results |= value_member(record, "in_place") || value_member(record, "redop");
        if (document->has_results)
            nccl_tests_result(document->importer->tests, record);
    } else if (strcmp(list, "traceEvents") != 0 && !document->profile &&
               (document->dump || value_member(record, "profiling_name"))) {
        if (!document->dump)
            document->dump = flight_dump_create(document->importer, document->input);
        flight_dump_entry(document->dump, record);
    } else if (!document->dump) {
        take_profile_record(document, strcmp(list, "nodes") == 0, record);
    }
    return true;
}

static enum reading finish_document(struct document *document, const struct value *rest)
{
    bool is_test = document->has_results ||
                   value_member(value_member(rest, "config"), "maximum_bytes") ||
                   (value_member(rest, "args") && value_member(rest, "nccl_version"));
    if (is_test) {
        nccl_tests_document(document->importer->tests, rest, document->input);
        nccl_tests_end_file(document->importer->tests);
    }
    if (document->profile)
        return profile_finish(document->profile, rest);
    if (!document->dump && (value_member(rest, "pg_config") || value_member(rest, "pg_status") ||
                            (value_member(rest, "entries") && value_member(rest, "version"))))
        document->dump = flight_dump_create(document->importer, document->input);
    if (document->dump)
        return flight_dump_finish(document->dump, rest);
    if (is_test)
        return rest ? READ_TAKEN : READ_FAILED;
    /* Damage is fatal only in a file that may be some rank's, who would otherwise seem missing. */
    if (!rest && !document->input->cut)
        return rank_in_path(document->input->path) < 0 ? READ_FOREIGN : READ_FAILED;
    if (!rest)
        return READ_CUT;
    if (!document->input->cut)
        return foreign(
            document->importer, document->input,
            "it has no \"traceEvents\", flight-recorder \"entries\", \"nodes\" or \"results\"");
    input_fail(document->input, document->importer->error, "the JSON is cut short");
    return READ_CUT;
}

static enum reading read_json(struct importer *importer, struct input *input)
{
    static const char *const lists[] = {"traceEvents", "entries", "nodes", "results", NULL};
    struct document document = {.importer = importer, .input = input};
    struct json_reader *reader = json_reader_create();
    const struct value *rest = json_read_document(
        reader, input, &(struct json_records){lists, take_record, &document}, importer->error);
    enum reading reading = finish_document(&document, rest);
    json_reader_destroy(reader);
    return reading;
}

static enum reading read_pickle(struct importer *importer, struct input *input)
{
    struct document document = {.importer = importer, .input = input};
    struct arena arena = {0};
    const struct value *root = pickle_read(input, &arena, importer->error);
    const struct value *entries = value_length(root) ? root : value_member(root, "entries");
    for (size_t i = 0; i < value_length(entries); i++)
        take_record(&document, "entries", value_item(entries, i));
    enum reading reading = finish_document(&document, root);
    arena_free(&arena);
    return reading;
}

/* Where a JSON document starts: at once or, if it is plainly of a known kind, after a title. A log
 * may begin with '[' too, and a container's log is a JSON object on each line. */
static const char *json_start(const char *head)
{
    bool is_known = strstr(head, "\"traceEvents\"") || strstr(head, "\"profiling_name\"") ||
                    strstr(head, "\"pg_config\"") || strstr(head, "-chakra.") ||
                    strstr(head, "\"maximum_bytes\"");
    static const char *const by_lines[] = {"NCCL INFO", "NCCL WARN", "WorkNCCL(", INSPECTOR_MARK,
                                           "\"communicators\""};
    for (size_t i = 0; !is_known && i < COUNT_OF(by_lines); i++)
        if (strstr(head, by_lines[i]))
            return NULL;
    for (const char *line = head; line; line = is_known ? strchr(line, '\n') : NULL) {
        line += strspn(line, " \t\r\n");
        const char *next = *line ? line + 1 + strspn(line + 1, " \t\r\n") : line;
        if ((*line == '{' && (*next == '"' || is_known)) || (*line == '[' && *next == '{'))
            return line;
    }
    return NULL;
}

static enum reading read_trace(struct importer *importer, struct input *input)
{
    const struct import_consumer *consumer = importer->consumer;
    struct trace_reader *reader = trace_reader_adopt(input, importer->error);
    if (!reader)
        return READ_FAILED;
    consumer->begin(consumer->context, trace_reader_header(reader));
    struct trace_event event;
    int got;
    while ((got = trace_reader_next(reader, &event, importer->error)) > 0)
        consumer->take(consumer->context, &event);
    trace_reader_close(reader);
    importer->traces++;
    return got == 0 ? READ_TAKEN : READ_FAILED;
}

bool is_trace(const char *head)
{
    static const char name[] = "\"" TRACE_FORMAT_NAME "\"";
    return memmem(head, strnlen(head, TRACE_HEAD), name, strlen(name));
}

static enum reading read_input(struct importer *importer, struct input *input)
{
    size_t length;
    const char *head = input_peek(input, SNIFFED, &length);
    if (!length && !input->fault)
        return foreign(importer, input, "the file is empty");
    if (strncmp(head, RECORD_MAGIC, strlen(RECORD_MAGIC)) == 0)
        return recordings_add_file(importer->recordings, input->path);
    if (length > 1 && (uint8_t)head[0] == PICKLE_PROTO && head[1] >= 2 && head[1] < ' ')
        return read_pickle(importer, input);
    const char *json = json_start(head);
    if (is_trace(head))
        return importer->consumer ? read_trace(importer, input)
                                  : foreign(importer, input, "it is a trace already");
    if (strstr(head, "<system version="))
        return foreign(importer, input, "it is NCCL's topology, which --platform takes");
    if (!json)
        return read_text(importer, input);
    for (const char *at = head; at < json; at++)
        input->line += *at == '\n';
    input_skip(input, json - head);
    return read_json(importer, input);
}

enum reading importer_read_file(struct importer *importer, const char *path)
{
    struct input input;
    if (!input_open(&input, path, importer->error))
        return READ_FAILED;
    enum reading reading = read_input(importer, &input);
    input_close(&input);
    return reading;
}
