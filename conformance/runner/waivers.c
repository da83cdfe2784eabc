#include "conformance/runner/waivers.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS " \t:,;|"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
    FORMAT_VERSION = 1,
    MOST_BYTES = 4 << 20
};

static char *skip_separators(char *text)
{
    return text + strspn(text, SEPARATORS);
}

/* Copies the word at the start of `text`, and returns what follows it. */
static char *take_word(char *text, char word[64])
{
    size_t length = strcspn(text, SEPARATORS);
    snprintf(word, 64, "%.*s", (int)length, text);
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
    if (*end || first < PLUGIN_OLDEST || last < first || last > PLUGIN_NEWEST)
        return error_set(error, "'%s' is not a version or a range from v%d to v%d, such as v9-v11",
                         word, PLUGIN_OLDEST, PLUGIN_NEWEST);
    if (waiver->first_abi)
        return error_set(error, "a second version, '%s'; give one range a line", word);
    waiver->first_abi = (int)first;
    waiver->last_abi = (int)last;
    return true;
}

static bool parse_entry(struct waiver *waiver, char *text, struct error *error)
{
    char word[64];
    text = take_word(text, word);
    if (!(waiver->rule = rule_lookup(word, error)))
        return false;
    for (;;) {
        char *rest = take_word(text, word);
        if (is_version_word(word)) {
            if (!parse_versions(waiver, word, error))
                return false;
        } else if (strncasecmp(word, "case=", strlen("case=")) == 0) {
            if (!(waiver->check = case_lookup(word + strlen("case="), error)))
                return false;
        } else {
            break;
        }
        text = rest;
    }
    text += strspn(text, "# \t");
    if (!*text)
        return error_set(error, "the waiver of %s needs a reason", waiver->rule->id);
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

    char word[64];
    char *rest = take_word(text, word);
    if (strcasecmp(word, "railyard-waivers") == 0)
        return strcmp(rest, phrase("%d", FORMAT_VERSION).text) == 0 ||
               error_set(error, "this Railyard reads waivers of version %d, not '%.20s'",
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
    good = good && read_text(path, text, error) && parse(waivers, text, error);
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
    free(waivers);
}

static bool covers(const struct waiver *waiver, const struct rule *rule, const struct job *job)
{
    return waiver->rule == rule && (!waiver->check || waiver->check == job->check) &&
           (!waiver->first_abi || (job->abi >= waiver->first_abi && job->abi <= waiver->last_abi));
}

const char *waivers_use(struct waivers *waivers, const struct rule *rule, const struct job *job)
{
    const char *reason = NULL;
    for (size_t i = waivers->count; i-- > 0;) {
        if (covers(&waivers->entries[i], rule, job)) {
            waivers->entries[i].used = true;
            reason = waivers->entries[i].reason;
        }
    }
    return reason;
}

bool waiver_is_unneeded(const struct waiver *waiver, const struct ledger *ledger)
{
    if (waiver->used || ledger->stopped)
        return false;
    const struct result *results = ledger_results(ledger, waiver->rule);
    bool tried = false;
    for (size_t i = 0; i < RESULTS_PER_RULE; i++)
        for (const struct record *record = results[i].records; record; record = record->next)
            tried |= record->status != STATUS_SKIP && record->status != STATUS_UNJUDGED &&
                     covers(waiver, waiver->rule, &record->attempt.job);
    return tried;
}
