/* Finds the host that is not like the others. */
#include "doctor/doctor.h"

#include <stdlib.h>
#include <string.h>

enum {
    MAX_ODD_NAMED = 8
};

struct answer {
    const char *host, *text;
    int task;
};

static int by_text(const void *left, const void *right)
{
    const struct answer *a = left, *b = right;
    int order = strcmp(a->text, b->text);
    return order ? order : a->task - b->task;
}

/* Sorts the answers, and returns the first of the longest run; of equal runs, the lowest task's. */
static const struct answer *commonest(struct answer *answers, int count, int *holders)
{
    const struct answer *best = answers;
    qsort(answers, count, sizeof *answers, by_text);
    *holders = 0;
    for (int start = 0, end = 0; start < count; start = end) {
        while (end < count && strcmp(answers[end].text, answers[start].text) == 0)
            end++;
        if (end - start > *holders ||
            (end - start == *holders && answers[start].task < best->task)) {
            best = &answers[start];
            *holders = end - start;
        }
    }
    return best;
}

static void collect(const struct checkup *diagnosis, const char *topic, struct answer *answers)
{
    for (int task = 0; task < diagnosis->tasks; task++)
        answers[task] = (struct answer){"", "none", task};
    for (const struct doctor_finding *at = diagnosis->findings;
         at < diagnosis->findings + diagnosis->count; at++) {
        answers[at->task].host = at->host;
        if (at->compared && strcmp(at->topic, topic) == 0)
            answers[at->task].text = at->text;
    }
}

/* False if all agree. */
static bool describe_difference(struct answer *answers, int count, struct doctor_finding *finding)
{
    int holders, named = 0;
    const struct answer *usual = commonest(answers, count, &holders);
    struct error text = {""};
    for (const struct answer *at = answers; at < answers + count && named < MAX_ODD_NAMED; at++)
        if (strcmp(at->text, usual->text) != 0)
            error_set(&text, "%s%s%s (task %d) has %.200s", text.text, named++ ? "; " : "",
                      at->host, at->task, at->text);
    if (count - holders > named)
        error_set(&text, "%s; %d more differ too", text.text, count - holders - named);
    if (holders == 1)
        error_set(&text, "%s, but %s (task %d) has %s", text.text, usual->host, usual->task,
                  usual->text);
    else
        error_set(&text, "%s, but %d others have %s", text.text, holders, usual->text);
    snprintf(finding->text, sizeof finding->text, "%.*s", (int)sizeof finding->text - 1, text.text);
    return named > 0;
}

static bool is_first_of_its_topic(const struct checkup *diagnosis, size_t index)
{
    const struct doctor_finding *finding = &diagnosis->findings[index];
    for (const struct doctor_finding *earlier = diagnosis->findings; earlier < finding; earlier++)
        if (earlier->compared && strcmp(earlier->topic, finding->topic) == 0)
            return false;
    return true;
}

bool doctor_compare_hosts(struct checkup *diagnosis)
{
    /* The differences are added last, since adding moves the findings. */
    struct checkup differences = {0};
    struct answer *answers = calloc(diagnosis->tasks, sizeof *answers);
    bool kept = answers != NULL;
    for (size_t i = 0; kept && i < diagnosis->count; i++) {
        if (!diagnosis->findings[i].compared || !is_first_of_its_topic(diagnosis, i))
            continue;
        struct doctor_finding difference = {
            FINDING_FAILURE, -1, .fix = "make the hosts alike, or leave the odd one out"};
        memcpy(difference.topic, diagnosis->findings[i].topic, sizeof difference.topic);
        collect(diagnosis, difference.topic, answers);
        if (describe_difference(answers, diagnosis->tasks, &difference))
            kept = diagnosis_add(&differences, &difference);
    }
    for (size_t i = 0; kept && i < differences.count; i++)
        kept = diagnosis_add(diagnosis, &differences.findings[i]);
    free(differences.findings);
    free(answers);
    return kept;
}
