/* JSON reports are read key by key: NCCL 2.28.9 leaves out a comma wherever a rank is missing,
 * which is when a report matters most. */
#include "traces/import/ras.h"

#include "traces/import/log_line.h"
#include "traces/import/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_GROUPS = 1 << 12,
    MAX_HELD = 1 << 16
};

/* How many objects are open within the JSON list of communicators. */
enum {
    IN_LIST,
    IN_COMM,
    IN_MEMBER
};

struct member_report {
    int64_t position, pid, device, error;
    int64_t launched[TRACE_SEND_RECV];
    const char *address;
    bool missing, unresponsive, dead;
};

struct ras {
    struct facts *facts;
    int64_t reports;
    enum {
        OUTSIDE,
        IN_TEXT,
        IN_JSON
    } form;
    VECTOR(struct trace_event) held; /* this report's facts, until its ranks are known */
    struct table ranks;              /* of the job, by address, pid and device */
    int64_t gpus, largest_comm;

    const char *comm;
    int64_t comm_size;

    VECTOR(int64_t) group_sizes;
    bool summary_follows, lists_launches;
    struct trace_event section; /* what a list of processes says of each, if it has a name */

    VECTOR(struct member_report) members;
    int64_t depth;
    bool lists_missing;
};

struct ras *ras_create(struct facts *facts)
{
    struct ras *ras = must_have(calloc(1, sizeof *ras));
    ras->facts = facts;
    ras->ranks = TABLE_OF(int64_t);
    return ras;
}

void ras_destroy(struct ras *ras)
{
    free(ras->held.items);
    free(ras->group_sizes.items);
    free(ras->members.items);
    table_free(&ras->ranks);
    free(ras);
}

static struct trace_event about_comm(const struct ras *ras, enum fact_kind kind)
{
    struct trace_event fact = fact_of(kind);
    fact.id = ras->reports;
    fact.value = ras->comm;
    fact.size = ras->comm_size > 0 ? ras->comm_size : TRACE_NONE;
    return fact;
}

static void hold(struct ras *ras, struct trace_event fact, const char *text)
{
    fact.text = facts_word(ras->facts, text, "");
    if (ras->held.count < MAX_HELD)
        *vector_push(&ras->held) = fact;
}

/* Positions in the first communicator that has every GPU are the job's ranks. */
static void place_process(struct ras *ras, const char *address, int64_t pid, int64_t device,
                          int64_t position)
{
    bool added;
    int64_t *rank = table_get(&ras->ranks, KEY((intptr_t)address, pid, device), &added);
    if (added || (*rank < 0 && ras->comm_size >= ras->largest_comm))
        *rank = ras->comm_size >= ras->largest_comm ? position : TRACE_NONE;
}

static void add_launches(struct ras *ras, enum trace_op op)
{
    struct table groups = TABLE_OF(int64_t);
    for (size_t i = 0; i < ras->members.count; i++)
        if (!ras->members.items[i].missing)
            ++*(int64_t *)table_get(&groups, KEY(ras->members.items[i].launched[op]), NULL);
    struct trace_event fact = about_comm(ras, FACT_LAUNCHED);
    fact.op = op;
    char text[200];
    for (size_t i = 0; table_count(&groups) > 1 && i < table_count(&groups); i++) {
        memcpy(&fact.count, table_key(&groups, i), sizeof fact.count);
        fact.group = *(int64_t *)table_value(&groups, i);
        snprintf(text, sizeof text, "%lld of %lld ranks have launched %lld of %s",
                 (long long)fact.group, (long long)ras->comm_size, (long long)fact.count,
                 trace_op_name(op));
        hold(ras, fact, text);
    }
    fact.group = TRACE_NONE;
    for (size_t i = 0; table_count(&groups) > 1 && i < ras->members.count; i++) {
        const struct member_report *member = &ras->members.items[i];
        fact.count = member->launched[op];
        fact.position = member->position;
        fact.address = member->address;
        fact.pid = member->pid;
        fact.device = member->device;
        if (!member->missing)
            hold(ras, fact, NULL);
    }
    table_free(&groups);
}

static void end_json_comm(struct ras *ras)
{
    if (ras->members.count && ras->comm_size > ras->largest_comm) {
        ras->largest_comm = ras->comm_size;
        for (size_t i = 0; i < table_count(&ras->ranks); i++)
            *(int64_t *)table_value(&ras->ranks, i) = TRACE_NONE;
    }
    for (size_t i = 0; i < ras->members.count; i++) {
        const struct member_report *member = &ras->members.items[i];
        bool lost = member->unresponsive || member->dead;
        place_process(ras, member->address, member->pid, member->device, member->position);
        struct trace_event fact = about_comm(ras, lost ? FACT_UNREACHABLE : FACT_COMM_ERROR);
        fact.position = member->position;
        fact.address = member->address;
        fact.pid = member->pid;
        fact.device = member->device;
        fact.state = member->dead ? TRACE_FAILED : TRACE_FINISHED;
        char text[200];
        snprintf(text, sizeof text, "Rank %lld, process %lld on node %s: %s",
                 (long long)member->position, (long long)member->pid, member->address ?: "?",
                 member->dead         ? "considered dead"
                 : lost               ? "unresponsive"
                 : member->error == 5 ? "Invalid usage"
                 : member->error == 6 ? "Remote process error"
                                      : "an error");
        /* 7 is ncclInProgress. */
        if (lost || (member->error > 0 && member->error != 7))
            hold(ras, fact, text);
    }
    for (enum trace_op op = TRACE_ALL_REDUCE; op < TRACE_SEND_RECV; op++)
        add_launches(ras, op);
    ras->members.count = 0;
    ras->lists_missing = false;
}

void ras_end_file(struct ras *ras)
{
    end_json_comm(ras);
    int64_t gpus = ras->form == IN_JSON ? (int64_t)table_count(&ras->ranks) : ras->gpus;
    bool has_world = ras->largest_comm >= gpus;
    for (size_t i = 0; i < ras->held.count; i++) {
        struct trace_event *fact = &ras->held.items[i];
        const int64_t *rank =
            table_find(&ras->ranks, KEY((intptr_t)fact->address, fact->pid, fact->device));
        fact->rank = rank && has_world ? *rank : TRACE_NONE;
        facts_add(ras->facts, fact);
    }
    if (gpus > ras->facts->ranks && gpus <= TRACE_MAX_RANKS)
        ras->facts->ranks = gpus;
    table_free(&ras->ranks);
    ras->held.count = ras->group_sizes.count = 0;
    ras->gpus = ras->largest_comm = ras->comm_size = 0;
    ras->comm = ras->section.name = NULL;
    ras->form = OUTSIDE;
}

static void begin_report(struct ras *ras, bool in_json)
{
    ras_end_file(ras);
    ras->reports++;
    ras->form = in_json ? IN_JSON : IN_TEXT;
    hold(ras, about_comm(ras, FACT_RAS_REPORT), NULL);
}

static bool is_key(const char *key, const char *name)
{
    return strncmp(key, name, strlen(name)) == 0 && key[strlen(name)] == '"';
}

static void read_member_key(struct ras *ras, const char *key, const char *value)
{
    struct member_report *member = &ras->members.items[ras->members.count - 1];
    int64_t number = isdigit((unsigned char)*value) ? strtoll(value, NULL, 10) : TRACE_NONE;
    enum trace_op op = isupper((unsigned char)*key) ? op_within(key, strcspn(key, "\"")) : 0;
    if (op && op < TRACE_SEND_RECV)
        member->launched[op] = number;
    else if (is_key(key, "rank"))
        member->position = number;
    else if (is_key(key, "host"))
        member->address = facts_word(ras->facts, value, "\"");
    else if (is_key(key, "pid"))
        member->pid = number;
    else if (is_key(key, "cuda_dev"))
        member->device = number;
    else if ((is_key(key, "init_state") || is_key(key, "async_error")) && number > 0)
        member->error = number;
    else if (is_key(key, "unresponsive"))
        member->unresponsive = *value == 't';
    else if (is_key(key, "considered_dead"))
        member->dead = *value == 't';
}

static void read_key(struct ras *ras, const char *key, const char *value)
{
    if (is_key(key, "communicators")) {
        begin_report(ras, true);
        ras->depth = IN_LIST;
    } else if (ras->form != IN_JSON) {
        return;
    } else if (ras->depth >= IN_MEMBER && ras->members.count) {
        read_member_key(ras, key, value);
    } else if (is_key(key, "hash")) {
        ras->comm = facts_word(ras->facts, value, "\"");
    } else if (is_key(key, "size")) {
        ras->comm_size = number_after(value, "");
    } else {
        ras->lists_missing = is_key(key, "missing_ranks");
    }
}

/* A launcher's prefix may have square brackets too, but none that ends a value. */
static void read_bracket(struct ras *ras, const char *at)
{
    if (*at == '{' && ++ras->depth == IN_MEMBER && ras->members.count < TRACE_MAX_RANKS)
        *vector_push(&ras->members) =
            (struct member_report){TRACE_NONE, .missing = ras->lists_missing};
    else if (*at == '}' && ras->depth > IN_LIST && --ras->depth == IN_LIST)
        end_json_comm(ras);
    else if (*at == ']' && ras->depth == IN_LIST && strchr(",}", at[1 + strspn(at + 1, " ")]))
        ras_end_file(ras);
}

static void read_json_line(struct ras *ras, const char *line)
{
    for (const char *at = line; *(at += strcspn(at, "\"{}]")); at++) {
        const char *end = *at == '"' ? strchr(at + 1, '"') : NULL;
        const char *colon = end ? end + 1 + strspn(end + 1, " ") : "";
        if (*colon == ':')
            read_key(ras, at + 1, colon + 1 + strspn(colon + 1, " \""));
        else if (ras->form == IN_JSON)
            read_bracket(ras, at);
        at = end ?: at;
    }
}

/* "Rank 11 ... -- GPU 3 managed by process 5123 on node H", or "Process 5123 on node H ... GPU 3"
 */
static void add_process(struct ras *ras, struct trace_event fact, const char *text)
{
    fact.position = *text == 'R' ? number_after(text, "Rank") : TRACE_NONE;
    fact.pid = number_after(text, "rocess ");
    fact.device = number_after(text, "GPU ");
    fact.address = facts_word(ras->facts, text_after(text, "on node "), " ");
    fact.group = TRACE_NONE;
    if (fact.position >= 0)
        place_process(ras, fact.address, fact.pid, fact.device, fact.position);
    hold(ras, fact, text);
}

static void read_launched(struct ras *ras, const char *text, bool one_rank)
{
    ras->section.name = fact_name(FACT_LAUNCHED);
    ras->section.count = strstr(text, "not launched") ? 0 : number_after(text, "operation");
    ras->section.group = one_rank ? 1 : number_after(text, "");
    hold(ras, ras->section, text);
    if (one_rank)
        add_process(ras, ras->section, text);
}

/* "#0-0 (1c4be07d55a0f392) MISMATCH" */
static void begin_comm(struct ras *ras, const char *heading)
{
    int64_t group = number_after(heading, "#");
    ras->comm = facts_word(ras->facts, text_after(heading, "("), ")");
    ras->comm_size = (size_t)group < ras->group_sizes.count ? ras->group_sizes.items[group] : 0;
    ras->section = about_comm(ras, strstr(heading, "ERROR") ? FACT_COMM_ERROR : FACT_UNREACHABLE);
    if (strstr(heading, "MISMATCH"))
        ras->section.name = NULL;
}

/* The last `count` words before `end`, if they are all numbers or ranges. */
static bool last_numbers(const char *line, const char *end, int64_t *numbers, int count)
{
    while (count--) {
        while (end > line && end[-1] == ' ')
            end--;
        while (end > line && (isdigit((unsigned char)end[-1]) || end[-1] == '-'))
            end--;
        if (!isdigit((unsigned char)*end))
            return false;
        numbers[count] = strtoll(end, NULL, 10);
    }
    return true;
}

static bool read_table_row(struct ras *ras, const char *line)
{
    int64_t numbers[6];
    if (ras->summary_follows && last_numbers(line, strchr(line, '\0'), numbers, 1)) {
        ras->gpus = numbers[0];
        ras->summary_follows = false;
        return true;
    }
    const char *status = strchr(line, '\0');
    while (status > line && !isdigit((unsigned char)status[-1]))
        status--;
    if (!isupper((unsigned char)status[strspn(status, " ")]) ||
        !last_numbers(line, status, numbers, 6) || numbers[0] >= MAX_GROUPS)
        return false;
    *vector_at(&ras->group_sizes, numbers[0]) = numbers[4];
    ras->largest_comm = numbers[4] > ras->largest_comm ? numbers[4] : ras->largest_comm;
    return true;
}

static const char *comm_heading(const char *line)
{
    const char *mark = strchr(line, '#');
    int end = 0;
    if (mark && isdigit((unsigned char)mark[1]))
        sscanf(mark, "#%*[0-9]-%*[0-9] (%*[0-9a-fx]) %*[MISATCHNOPLER]%n", &end);
    return end ? mark : NULL;
}

static const char *number_before(const char *line, const char *end)
{
    while (end > line && isdigit((unsigned char)end[-1]))
        end--;
    return end;
}

static bool read_text_line(struct ras *ras, const char *line)
{
    const char *at, *rank = strstr(line, " -- ") ? strstr(line, "Rank ") : NULL;
    if ((at = comm_heading(line))) {
        begin_comm(ras, at);
    } else if (strstr(line, "(total)")) {
        ras->summary_follows = true;
    } else if ((at = text_after(line, "ranks have different "))) {
        ras->section = about_comm(ras, FACT_LAUNCHED);
        ras->section.op = op_within(at, strcspn(at, " "));
        ras->section.name = NULL;
        ras->lists_launches = strstr(at, "operation counts") != NULL;
    } else if (strstr(line, " launched ") && (rank || (at = strstr(line, " ranks have")))) {
        if (ras->lists_launches)
            read_launched(ras, rank ? rank : number_before(line, at), rank != NULL);
    } else if (strstr(line, " job process")) {
        ras->comm = NULL;
        ras->comm_size = 0;
        ras->section = about_comm(ras, FACT_UNREACHABLE);
        ras->section.state = strstr(line, "dead") ? TRACE_FAILED : TRACE_FINISHED;
    } else if ((at = rank) || (strstr(line, " managing GPU") && (at = strstr(line, "Process ")))) {
        if (ras->section.name)
            add_process(ras, ras->section, at);
    } else {
        return read_table_row(ras, line);
    }
    return true;
}

bool ras_line(struct ras *ras, const char *line)
{
    if (strstr(line, "Job summary") || (ras->form == OUTSIDE && comm_heading(line))) {
        begin_report(ras, false);
        read_text_line(ras, line);
        return true;
    }
    if (ras->form == IN_JSON || strstr(line, "\"communicators\"")) {
        read_json_line(ras, line);
        return true;
    }
    return ras->form == IN_TEXT && read_text_line(ras, line);
}
