/* The text of --fault: KIND[:KEY=VALUE]...[,KIND...] */
#include "sim/faults/kinds.h"

#include "common/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define HOUR_NS 3600000000000
#define MOST_EVENTS 1000000000000

enum value_type {
    NUMBER,
    TIME,
    CALLS,
    TRAIT
};

static const struct key {
    const char *name;
    enum fault_key bit;
    enum value_type type;
    size_t offset;
    uint64_t least, most;
    const char *unlimited; /* the word for UINT64_MAX */
} keys[] = {
    {"rank", KEY_RANK, NUMBER, offsetof(struct fault, rank), 0, 1000000, NULL},
    {"rail", KEY_RAIL, NUMBER, offsetof(struct fault, rail), 0, 1000, NULL},
    {"leaf", KEY_LEAF, NUMBER, offsetof(struct fault, leaf), 0, 100000000, NULL},
    {"pod", KEY_POD, NUMBER, offsetof(struct fault, pod), 0, 1000000, NULL},
    {"call", KEY_CALL, CALLS, offsetof(struct fault, calls), 0, 0, NULL},
    {"trait", KEY_TRAIT, TRAIT, offsetof(struct fault, amount), 0, 0, NULL},
    {"caller", KEY_CALLER, NUMBER, offsetof(struct fault, caller), 1, FAULT_MOST_CALLERS, NULL},
    {"manner", KEY_MANNER, NUMBER, offsetof(struct fault, amount), 0, 3, NULL},
    {"byte", KEY_BYTE, NUMBER, offsetof(struct fault, amount), 0, MOST_EVENTS, NULL},
    {"by", KEY_BY, TIME, offsetof(struct fault, amount), 1, HOUR_NS, NULL},
    {"depth", KEY_DEPTH, NUMBER, offsetof(struct fault, amount), 1, 1000000, NULL},
    {"factor", KEY_FACTOR, NUMBER, offsetof(struct fault, amount), 1, 10000, NULL},
    {"mbps", KEY_MBPS, NUMBER, offsetof(struct fault, amount), 1, 10000000, NULL},
    {"percent", KEY_PERCENT, NUMBER, offsetof(struct fault, percent), 1, 100, NULL},
    {"at", KEY_AT, TIME, offsetof(struct fault, at_ns), 0, HOUR_NS, NULL},
    {"after", KEY_AFTER, NUMBER, offsetof(struct fault, after), 0, MOST_EVENTS, NULL},
    {"for", KEY_FOR, TIME, offsetof(struct fault, for_ns), 1, HOUR_NS, "ever"},
    {"count", KEY_COUNT, NUMBER, offsetof(struct fault, count), 1, MOST_EVENTS, "all"},
};

struct word {
    const char *name;
    uint64_t value;
};

/* Both tables put the larger first, which gives the shortest text. */
static const struct word units[] = {{"s", 1000000000}, {"ms", 1000000}, {"us", 1000}, {"ns", 1}};
static const struct word calls[] = {
    {"setup", FAULT_CALL_SETUP},         {"transfer", FAULT_CALL_TRANSFER},
    {"transmit", FAULT_CALL_TRANSMIT},   {"send", FAULT_CALL_SEND},
    {"recv", FAULT_CALL_RECV},           {"write", FAULT_CALL_WRITE},
    {"read", FAULT_CALL_READ},           {"getinfo", FAULT_CALL_GETINFO},
    {"fabric", FAULT_CALL_FABRIC},       {"domain", FAULT_CALL_DOMAIN},
    {"cq_open", FAULT_CALL_CQ_OPEN},     {"av_open", FAULT_CALL_AV_OPEN},
    {"endpoint", FAULT_CALL_ENDPOINT},   {"bind", FAULT_CALL_BIND},
    {"enable", FAULT_CALL_ENABLE},       {"getname", FAULT_CALL_GETNAME},
    {"av_insert", FAULT_CALL_AV_INSERT}, {"mr_reg", FAULT_CALL_MR_REG},
    {"cuda", FAULT_CALL_CUDA},           {"memory", FAULT_CALL_MEMORY},
    {"option", FAULT_CALL_OPTION},       {"cq_read", FAULT_CALL_CQ_READ},
    {"file", FAULT_CALL_FILE},
};

static const char *const random_words[FAULT_RANDOM_WORDS] = {
    "random", "random-rail", "random-fatal", "random-load", "random-device", "random-socket"};

__attribute__((format(printf, 3, 4))) static void append(char *text, size_t size,
                                                         const char *format, ...)
{
    size_t used = strlen(text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text + used, size - used, format, arguments);
    va_end(arguments);
}

#define COMPLAIN(...) append(error, FAULT_ERROR_MAX, __VA_ARGS__)
#define PRINT(...) append(text, FAULT_TEXT_MAX, __VA_ARGS__)

static char *trim(char *text)
{
    while (isspace((unsigned char)*text))
        text++;
    for (size_t end = strlen(text); end && isspace((unsigned char)text[end - 1]); end--)
        text[end - 1] = '\0';
    return text;
}

static const struct word *find_word(const struct word *words, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (!strcasecmp(words[i].name, name))
            return &words[i];
    return NULL;
}

static uint64_t calls_allowed(enum fault_kind kind)
{
    switch (kind) {
    case FAULT_FAIL:
        return FAULT_CALL_ANY;
    case FAULT_GARBLE:
        return FAULT_CALL_SEND | FAULT_CALL_WRITE | FAULT_CALL_MR_REG;
    case FAULT_ERROR:
        return FAULT_CALL_TRANSFER;
    default:
        return fault_kinds[kind].calls;
    }
}

static bool parse_calls(struct fault *fault, char *text, char *error)
{
    uint64_t refused = ~calls_allowed(fault->kind);
    fault->calls = 0;
    for (char *name; (name = strsep(&text, "+"));) {
        name = trim(name);
        const struct word *call =
            find_word(calls, COUNT_OF(calls), strncasecmp(name, "fi_", 3) ? name : name + 3);
        if (call && !(call->value & refused)) {
            fault->calls |= call->value;
            continue;
        }
        COMPLAIN("call=%.40s is not one of:", name);
        for (size_t i = 0; i < COUNT_OF(calls); i++)
            if (!(calls[i].value & refused))
                COMPLAIN(" %s", calls[i].name);
        return false;
    }
    return true;
}

static bool parse_trait(struct fault *fault, const char *text, char *error)
{
    for (fault->amount = 0; fault->amount < ODD_TRAITS; fault->amount++)
        if (!strcasecmp(text, odd_trait_names[fault->amount]))
            return true;
    COMPLAIN("trait=%.40s is not one of:", text);
    for (size_t i = 0; i < ODD_TRAITS; i++)
        COMPLAIN(" %s", odd_trait_names[i]);
    return false;
}

static bool parse_amount(const struct key *key, char *text, uint64_t *value, char *error)
{
    if (key->unlimited && !strcasecmp(text, key->unlimited)) {
        *value = UINT64_MAX;
        return true;
    }
    struct error ignored;
    bool is_whole = !text[strspn(text, "0123456789")];
    bool valid = key->type == TIME && !is_whole ? duration_parse(text, value, &ignored)
                                                : is_whole && count_parse(text, value, &ignored);
    bool lacks_unit = valid && key->type == TIME && is_whole && *value != 0;
    if (valid && !lacks_unit && *value >= key->least && *value <= key->most)
        return true;
    if (key->type == TIME)
        COMPLAIN("%s=%.40s is not a time from %" PRIu64 "ns to 3600s with its unit (ns, us, ms, s)",
                 key->name, text, key->least);
    else
        COMPLAIN("%s=%.40s is not a whole number from %" PRIu64 " to %" PRIu64, key->name, text,
                 key->least, key->most);
    if (key->unlimited)
        COMPLAIN(", or '%s'", key->unlimited);
    return false;
}

static void complain_keys(unsigned bits, char *error)
{
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (bits & keys[i].bit)
            COMPLAIN(" %s=", keys[i].name);
}

static bool parse_setting(struct fault *fault, char *text, unsigned *given, char *error)
{
    const char *name = trim(strsep(&text, "="));
    unsigned taken = fault_kinds[fault->kind].keys;
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (!(taken & key->bit) || strcasecmp(key->name, name) != 0)
            continue;
        if (!text || *given & key->bit) {
            COMPLAIN("%s%s", key->name, text ? "= is given twice" : " needs = and a value");
            return false;
        }
        *given |= key->bit;
        if (key->type == CALLS)
            return parse_calls(fault, text, error);
        if (key->type == TRAIT)
            return parse_trait(fault, trim(text), error);
        return parse_amount(key, trim(text), (uint64_t *)((char *)fault + key->offset), error);
    }
    COMPLAIN("'%.40s' is not one of its settings:", name);
    complain_keys(taken, error);
    return false;
}

static bool parse_fault(struct fault *fault, enum fault_kind kind, char *settings, char *error)
{
    *fault = fault_default(kind);
    COMPLAIN("fault %s: ", fault_kinds[kind].name);
    unsigned given = 0;
    for (char *setting; (setting = strsep(&settings, ":"));)
        if (!parse_setting(fault, setting, &given, error))
            return false;
    if (fault_kinds[kind].required & ~given) {
        COMPLAIN("needs");
        complain_keys(fault_kinds[kind].required & ~given, error);
        return false;
    }
    /* "Refuse the next 20" means each of them, whatever share the kind hits by default. */
    if (given & KEY_COUNT && !(given & KEY_PERCENT))
        fault->percent = 100;
    return true;
}

static bool parse_item(struct fault_list *list, char *text, char *error)
{
    const char *name = trim(strsep(&text, ":"));
    *error = '\0';
    if (!text && (!*name || !strcasecmp(name, "none")))
        return true;
    for (size_t i = 0; i < FAULT_RANDOM_WORDS; i++) {
        if (strcasecmp(name, random_words[i]) != 0)
            continue;
        if (text)
            COMPLAIN("fault %s: takes no settings; --seed decides it", random_words[i]);
        list->random[i] = true;
        return !text;
    }
    for (enum fault_kind kind = 0; kind < FAULT_KINDS; kind++) {
        if (strcasecmp(name, fault_kinds[kind].name) != 0)
            continue;
        if (list->count < FAULT_LIST_MAX)
            return parse_fault(&list->faults[list->count++], kind, text, error);
        COMPLAIN("more than %d faults", FAULT_LIST_MAX);
        return false;
    }
    if (strchr(name, '=')) {
        COMPLAIN("'%.40s': settings follow a fault after colons, as in kill:rank=1:at=2ms", name);
        return false;
    }
    COMPLAIN("unknown fault '%.40s'; there are: none", name);
    for (size_t i = 0; i < FAULT_RANDOM_WORDS; i++)
        COMPLAIN(" %s", random_words[i]);
    for (enum fault_kind kind = 0; kind < FAULT_KINDS; kind++)
        COMPLAIN(" %s", fault_kinds[kind].name);
    return false;
}

bool fault_list_parse(struct fault_list *list, const char *spec, char error[FAULT_ERROR_MAX])
{
    char copy[FAULT_TEXT_MAX];
    *error = '\0';
    if ((size_t)snprintf(copy, sizeof copy, "%s", spec) >= sizeof copy) {
        COMPLAIN("a list of faults is at most %d characters long", FAULT_TEXT_MAX - 1);
        return false;
    }
    struct fault_list longer = *list;
    for (char *rest = copy, *item; (item = strsep(&rest, ",;\n"));)
        if (!parse_item(&longer, item, error))
            return false;
    *error = '\0';
    *list = longer;
    return true;
}

bool fault_list_fits(const struct fault_list *list, int ranks, int rails,
                     char error[FAULT_ERROR_MAX])
{
    *error = '\0';
    for (size_t i = 0; i < list->count && !*error; i++) {
        const struct fault *fault = &list->faults[i];
        const char *name = fault_kinds[fault->kind].name;
        if (fault->rank != FAULT_ANY && fault->rank >= (uint64_t)ranks)
            COMPLAIN("fault %s: rank=%" PRIu64 ", but the ranks are 0 to %d", name, fault->rank,
                     ranks - 1);
        else if (fault->rail != FAULT_ANY && fault->rail >= (uint64_t)rails)
            COMPLAIN("fault %s: rail=%" PRIu64 ", but the rails are 0 to %d", name, fault->rail,
                     rails - 1);
    }
    return !*error;
}

static void print_value(const struct key *key, uint64_t value, char *text)
{
    if (value == UINT64_MAX) {
        PRINT("%s", key->unlimited);
    } else if (key->type == NUMBER) {
        PRINT("%" PRIu64, value);
    } else if (key->type == TRAIT) {
        PRINT("%s", odd_trait_names[value]);
    } else if (key->type == TIME) {
        const struct word *unit = units;
        while (value % unit->value)
            unit++;
        PRINT("%" PRIu64 "%s", value / unit->value, unit->name);
    } else {
        for (size_t i = 0; i < COUNT_OF(calls); i++) {
            if ((value & calls[i].value) != calls[i].value)
                continue;
            value &= ~calls[i].value;
            PRINT("%s%s", calls[i].name, value ? "+" : "");
        }
    }
}

static uint64_t value_of(const struct fault *fault, const struct key *key)
{
    return *(const uint64_t *)((const char *)fault + key->offset);
}

static void print_fault(const struct fault *fault, char *text)
{
    struct fault implied = fault_default(fault->kind);
    if (fault->count != implied.count)
        implied.percent = 100;
    PRINT("%s%s", *text ? "," : "", fault_kinds[fault->kind].name);
    for (const struct key *key = keys; key < keys + COUNT_OF(keys); key++) {
        if (!(fault_kinds[fault->kind].keys & key->bit) ||
            value_of(fault, key) == value_of(&implied, key))
            continue;
        PRINT(":%s=", key->name);
        print_value(key, value_of(fault, key), text);
    }
}

void fault_list_print(const struct fault_list *list, char text[FAULT_TEXT_MAX])
{
    *text = '\0';
    for (size_t i = 0; i < list->count; i++)
        print_fault(&list->faults[i], text);
    for (size_t i = 0; i < FAULT_RANDOM_WORDS; i++)
        if (list->random[i])
            PRINT("%s%s", *text ? "," : "", random_words[i]);
    if (!*text)
        PRINT("none");
}
