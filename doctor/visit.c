#include "doctor/visit.h"

#include <unistd.h>

PRINTF_LIKE(5, 0)
static void send_finding(struct visit *visit, struct doctor_finding finding, const char *topic,
                         const char *fix, const char *format, va_list arguments)
{
    finding.task = rank_index(visit->rank);
    gethostname(finding.host, sizeof finding.host - 1);
    snprintf(finding.topic, sizeof finding.topic, "%s", topic);
    snprintf(finding.fix, sizeof finding.fix, "%s", fix ? fix : "");
    vsnprintf(finding.text, sizeof finding.text, format, arguments);
    rank_result(visit->rank, &finding, sizeof finding);
    rank_advanced(visit->rank);
}

void state_fact(struct visit *visit, const char *topic, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    send_finding(visit, (struct doctor_finding){.compared = true}, topic, NULL, format, arguments);
    va_end(arguments);
}

void state(struct visit *visit, enum finding_level level, const char *topic, const char *fix,
           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    send_finding(visit, (struct doctor_finding){.level = level}, topic, fix, format, arguments);
    va_end(arguments);
}
