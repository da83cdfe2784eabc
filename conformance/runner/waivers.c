#include "conformance/runner/waivers.h"

#include "common/output.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define HEADER "railyard-waivers"
#define SEPARATORS " \t:,;|"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    FORMAT_VERSION = 2,
    WORD_MAX = 96,
    MOST_BYTES = 4 << 20
};

static char *skip_separators(char *text)
{
    return text + strspn(text, SEPARATORS);
}

/* Copies the word at the start of `text`, and returns what follows it. */
static char *take_word(char *text, char word[WORD_MAX])
{
    size_t length = strcspn(text, SEPARATORS);
    snprintf(word, WORD_MAX, "%.*s", (int)length, text);
    return skip_separators(text + length);
}

static bool is_version_word(const char *word)
{
    return tolower((unsigned char)word[0]) == 'v' && isdigit((unsigned char)word[1]);
}

static bool parse_versions(struct waiver *waiver, const char *word, struct error *error)
{
    char *end;
    long first = strtol(word + 1, &end, 10), last = first;
    if (*end == '-')
        last = strtol(end + 1 + (tolower((unsigned char)end[1]) == 'v'), &end, 10);
    if (*end || first < PLUGIN_OLDEST || last < first || last > INTERFACE_NEWEST)
        return error_set(error, "'%s' is not a version or a range from v%d to v%d, such as v9-v11",
                         word, PLUGIN_OLDEST, INTERFACE_NEWEST);
    if (waiver->first_abi)
        return error_set(error, "a second version, '%s'; give one range a line", word);
    waiver->first_abi = (int)first;
    waiver->last_abi = (int)last;
    return true;
}

/* Its signature, or else its rule. */
static const char *waiver_subject(const struct waiver *waiver)
{
    return *waiver->signature ? waiver->signature : waiver->rule->id;
}

static bool parse_entry(struct waiver *waiver, char *text, struct error *error)
{
    char word[WORD_MAX];
    text = take_word(text, word);
    if (strcmp(word, "*") != 0 && !(waiver->rule = rule_lookup(word, error)))
        return false;
    for (;;) {
        char *rest = take_word(text, word);
        if (is_version_word(word)) {
            if (!parse_versions(waiver, word, error))
                return false;
        } else if (strncasecmp(word, "case=", strlen("case=")) == 0) {
            if (!(waiver->check = case_lookup(word + strlen("case="), error)))
                return false;
        } else if (strncasecmp(word, "signature=", strlen("signature=")) == 0) {
            snprintf(waiver->signature, sizeof waiver->signature, "%.79s", strchr(word, '=') + 1);
            if (!*waiver->signature)
                return error_set(error, "signature= needs a value, with no space before it");
        } else {
            break;
        }
        text = rest;
    }
    text += strspn(text, "# \t");
    if (!waiver->rule && !*waiver->signature)
        return error_set(error, "a waiver for any rule, *, needs a signature=");
    if (!*text)
        return error_set(error, "the waiver of %s needs a reason", waiver_subject(waiver));
    waiver->reason = strdup(text);
    return waiver->reason || error_set(error, "out of memory");
}

/* Text pasted from a page has no-break spaces, and no control character may reach a report. */
static void plain_spaces(char *text)
{
    char *to = text;
    for (; *text; text++) {
        bool no_break = strncmp(text, NO_BREAK_SPACE, 2) == 0;
        text += no_break;
        *to++ = no_break || iscntrl((unsigned char)*text) ? ' ' : *text;
    }
    *to = '\0';
}

static bool parse_line(struct waivers *waivers, char *text, unsigned line, struct error *error)
{
    if (strlen(text) > WAIVER_LINE_MAX)
        return error_set(error, "longer than %d bytes", WAIVER_LINE_MAX);
    plain_spaces(text);
    for (size_t end = strlen(text); end && strchr(SEPARATORS, text[end - 1]); end--)
        text[end - 1] = '\0';
    text = skip_separators(text);
    if (!*text || *text == '#')
        return true;

    char word[WORD_MAX];
    char *rest = take_word(text, word);
    if (strcasecmp(word, HEADER) == 0)
        return (rest[0] >= '1' && rest[0] <= '0' + FORMAT_VERSION && !rest[1]) ||
               error_set(error, "this Railyard reads waivers of version 1 to %d, not '%.20s'",
                         FORMAT_VERSION, rest);
    if (waivers->count == MOST_WAIVERS)
        return error_set(error, "more than %d waivers", MOST_WAIVERS);
    struct waiver *waiver = &waivers->entries[waivers->count++];
    waiver->line = line;
    return parse_entry(waiver, text, error);
}

static bool parse(struct waivers *waivers, char *text, struct error *error)
{
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    for (unsigned line = 1; *text; line++) {
        char *end = text + strcspn(text, "\r\n");
        char *next = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        if (!parse_line(waivers, text, line, error))
            return error_set(error, "%.400s:%u: %s", waivers->path, line, error->text);
        text = next;
    }
    return true;
}

static bool read_text(const char *path, char *text, struct error *error)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return error_set(error, "%s: %m", path);
    size_t size = fread(text, 1, MOST_BYTES + 1, file);
    bool good = !ferror(file) || error_set(error, "%s: %m", path);
    fclose(file);
    if (good && memchr(text, '\0', size))
        return error_set(error, "%s is binary or UTF-16; save it as UTF-8 text", path);
    if (good && size > MOST_BYTES)
        return error_set(error, "%s is larger than %d MiB", path, MOST_BYTES >> 20);
    return good;
}

struct waivers *waivers_read(const char *path, struct error *error)
{
    struct waivers *waivers = calloc(1, sizeof *waivers);
    char *text = calloc(1, MOST_BYTES + 2);
    bool good = waivers && text;
    if (good)
        waivers->path = path;
    else
        error_set(error, "out of memory");
    good = good && (!path || read_text(path, text, error)) &&
           ((waivers->text = strdup(text)) || error_set(error, "out of memory")) &&
           parse(waivers, text, error);
    free(text);
    if (good)
        return waivers;
    waivers_free(waivers);
    return NULL;
}

void waivers_free(struct waivers *waivers)
{
    for (size_t i = 0; waivers && i < waivers->count; i++)
        free(waivers->entries[i].reason);
    if (waivers)
        free(waivers->text);
    free(waivers);
}

static bool covers(const struct waiver *waiver, const struct rule *rule, const struct case_run *job)
{
    return (!waiver->rule || waiver->rule == rule) &&
           (!waiver->check || waiver->check == job->check) &&
           (!waiver->first_abi || (job->abi >= waiver->first_abi && job->abi <= waiver->last_abi));
}

/* Only a signature accepts the lack of a verdict. */
static bool names(const struct waiver *waiver, const struct charge *charge)
{
    return *waiver->signature ? strcasecmp(waiver->signature, charge->finding.id.signature) == 0
                              : charge->status == STATUS_FAIL;
}

const char *waivers_use(struct waivers *waivers, const struct case_run *job,
                        const struct charge *charge)
{
    const char *reason = NULL;
    for (size_t i = waivers->count; i-- > 0;) {
        struct waiver *waiver = &waivers->entries[i];
        if (covers(waiver, charge->rule, job) && names(waiver, charge)) {
            waiver->used = true;
            reason = waiver->reason;
        }
    }
    return reason;
}

/* A place in the code is the same defect under any rule. A symptom under another may be new. */
static bool add_entry(struct waivers *waivers, const struct case_score *record, FILE *out)
{
    const struct case_finding *finding = &record->finding;
    if (waivers->count == MOST_WAIVERS)
        return false;
    struct waiver *waiver = &waivers->entries[waivers->count++];
    /* A symptom that every case looks for is charged to those cases' rules as well. */
    bool anywhere = finding->id.located || rule_holds_everywhere(record->result->rule);
    waiver->rule = anywhere ? NULL : record->result->rule;
    memcpy(waiver->signature, finding->id.signature, sizeof waiver->signature);
    waiver->reason = strdup(phrase("known: %s%s%s", finding->id.where,
                                   *finding->id.where ? ": " : "", finding->observed)
                                .text);
    if (waiver->reason)
        fprintf(out, "%-8s signature=%s  %s\n", waiver->rule ? waiver->rule->id : "*",
                waiver->signature, waiver->reason);
    return waiver->reason;
}

/* The user's lines stay as they are, under today's header. */
static void copy_lines(const char *text, FILE *out)
{
    fprintf(out, HEADER " %d\n", FORMAT_VERSION);
    if (strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        text += strlen(BYTE_ORDER_MARK);
    for (size_t length; *text; text += length) {
        length = strcspn(text, "\r\n");
        if (strncasecmp(text + strspn(text, SEPARATORS), HEADER, strlen(HEADER)) != 0)
            fprintf(out, "%.*s\n", (int)length, text);
        length += (text[length] != '\0') + (text[length] == '\r' && text[length + 1] == '\n');
    }
}

bool waivers_accept(struct waivers *waivers, struct scorecard *scorecard, const char *path,
                    size_t *added, struct error *error)
{
    FILE *out = output_open(world_is_leader() ? path : "/dev/null", error);
    if (!out)
        return false;
    copy_lines(waivers->text, out);
    size_t before = waivers->count;
    for (struct case_score *record = NULL; (record = scorecard_next(scorecard, record));) {
        struct charge charge = {record->result->rule, record->status, record->finding};
        if (record->status != STATUS_FAIL)
            continue;
        if (!waivers_use(waivers, &record->attempt.job, &charge) &&
            !add_entry(waivers, record, out)) {
            output_discard(out);
            return error_set(error, "%s would have more than %d waivers", path, MOST_WAIVERS);
        }
        record->waiver = waivers_use(waivers, &record->attempt.job, &charge);
        record->status = STATUS_WAIVED;
    }
    *added = waivers->count - before;
    return output_commit(out, error);
}

bool waiver_is_unneeded(const struct waiver *waiver, const struct scorecard *scorecard)
{
    /* A signature may need a rare seed, and a rule may fail in a case that was left out. */
    const struct check_options *options = &scorecard->plan->options;
    if (waiver->used || scorecard->stopped || *waiver->signature ||
        (!waiver->check &&
         (*options->cases || (options->own_cases && rule_holds_everywhere(waiver->rule)))))
        return false;
    const struct result *results = scorecard_results(scorecard, waiver->rule);
    bool tried = false;
    for (size_t i = 0; i < RESULTS_PER_RULE; i++)
        for (const struct case_score *record = results[i].records; record; record = record->next) {
            if (!covers(waiver, waiver->rule, &record->attempt.job))
                continue;
            if (record->status == STATUS_UNJUDGED || record->status == STATUS_NO_VERDICT)
                return false;
            tried |= record->status != STATUS_SKIP;
        }
    return tried;
}
