/* Reads an earlier run's results, to compare with. */
#include "traces/replay/report.h"

#include "common/units.h"
#include "traces/format/fields.h"
#include "traces/text/input.h"

#include <string.h>
#include <sys/stat.h>

#define MOST_BYTES (64 * MIB) /* about 200,000 rows */

static bool check_report(json_t *report, struct error *error)
{
    const char *status = "", *format = json_string_value(json_object_get(report, "format"));
    json_error_t refusal;
    json_int_t version = 1; /* which had no such field at first */
    if (format && strcmp(format, TRACE_FORMAT_NAME) == 0)
        return error_set(error, "this is a trace; give what 'railyard replay --json' wrote for it");
    if (json_unpack(report, "{s?I}", "version", &version) == 0 && version > REPORT_VERSION)
        return error_set(error, "results of version %lld are too new: this Railyard reads up to %d",
                         version, REPORT_VERSION);
    if (json_unpack_ex(report, &refusal, 0, "{s:s, s:[], s:F}", "status", &status, "operations",
                       "time_us", &(double){0}) != 0)
        return error_set(error,
                         "this is not what 'railyard replay --json' writes, with \"status\", "
                         "\"operations\" and \"time_us\": %s",
                         refusal.text);
    return strcmp(status, world_verdict_name(WORLD_PASSED)) == 0 ||
           error_set(error, "this run did not pass");
}

static json_t *read_report(struct input *input, struct error *error)
{
    struct stat status;
    size_t length = stat(input->path, &status) == 0 ? (size_t)status.st_size : 0;
    const char *text = length > MOST_BYTES ? "" : input_peek(input, MOST_BYTES + 1, &length);
    if (length > MOST_BYTES || input->fault) {
        error_set(error, "%s", input->fault ?: "results of more than 64 MiB cannot be compared");
        return NULL;
    }
    json_error_t refusal;
    json_t *report = json_loadb(text, length, JSON_DISABLE_EOF_CHECK, &refusal);
    if (!report) {
        input->line = refusal.line > 0 ? refusal.line : 0;
        error_set(error, "this is not what 'railyard replay --json' writes: %s", refusal.text);
    } else if (check_report(report, error)) {
        if (refusal.position + strspn(text + refusal.position, " \t\r\n") == length)
            return report;
        error_set(error, "something follows the results; give one run's");
    }
    json_decref(report);
    return NULL;
}

json_t *report_load(const char *path, struct error *error)
{
    struct input input;
    if (!input_open(&input, path, error))
        return NULL;
    json_t *report = read_report(&input, error);
    if (!report)
        input_fail(&input, error, "%s", error->text);
    input_close(&input);
    return report;
}
