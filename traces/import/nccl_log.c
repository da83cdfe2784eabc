#include "traces/import/log_state.h"

#include "common/random.h"
#include "traces/import/log_facts.h"
#include "traces/import/log_line.h"
#include "traces/import/names.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CONNECTIONS = 1 << 20,
    MAX_WARNINGS = 64,
    MAX_UNWINDING = 32 /* messages of a process, from its warning to the call that fails */
};

struct nccl_log *nccl_log_create(struct importer *importer)
{
    struct nccl_log *log = must_have(malloc(sizeof *log));
    *log = (struct nccl_log){importer,
                             &importer->rosters[SOURCE_NCCL_LOG],
                             TABLE_OF(struct speaker),
                             TABLE_OF(struct logged_handle *),
                             .counters = TABLE_OF(int64_t),
                             .transfers = TABLE_OF(int64_t),
                             .ops = TABLE_OF(enum trace_op),
                             .warnings = TABLE_OF(struct last_warning)};
    return log;
}

void nccl_log_destroy(struct nccl_log *log)
{
    for (size_t i = 0; i < table_count(&log->speakers); i++)
        free(((struct speaker *)table_value(&log->speakers, i))->rings.items);
    table_free(&log->speakers);
    table_free(&log->pointers);
    table_free(&log->counters);
    table_free(&log->transfers);
    table_free(&log->ops);
    table_free(&log->warnings);
    table_free(&log->connections);
    table_free(&log->writers);
    free(log->handles.items);
    arena_free(&log->arena);
    free(log);
}

/* A message with its writer. The device in its heading is the thread's current one, which need
 * not be that of the communicator that it speaks of. */
struct said {
    const char *line, *text, *host;
    int64_t pid, device;
    const char *start; /* of its heading */
};

/* A clock's time before a message looks like a heading too, but for the device. */
static struct trace_event writer_of(const struct said *said)
{
    struct trace_event writer = fact_of(FACT_WARNING);
    writer.text = said->device < 0 ? said->text : said->start;
    if (said->device >= 0) {
        writer.host = said->host;
        writer.pid = said->pid;
        writer.device = said->device;
    }
    return writer;
}

static struct speaker *speaker_of(struct nccl_log *log, const struct said *said, int64_t device)
{
    const int64_t key[] = {(intptr_t)said->host, said->pid, device};
    struct speaker *speaker = table_get(&log->speakers, key, sizeof key, NULL);
    if (!speaker->actor) {
        speaker->actor = roster_actor(log->roster, key, sizeof key);
        *speaker->actor = (struct actor){TRACE_NONE, log_prefix_task(said->line), said->pid, device,
                                         .host = said->host};
    }
    speaker->last_file = log->files;
    return speaker;
}

static struct logged_handle **pointer_of(struct nccl_log *log, const struct said *said,
                                         int64_t address)
{
    return table_get(&log->pointers, KEY((intptr_t)said->host, said->pid, address), NULL);
}

static int64_t count_up(struct nccl_log *log, const void *key, size_t length)
{
    return (*(int64_t *)table_get(&log->counters, key, length, NULL))++;
}

/* Communicators that look alike are told apart by order: each position is filled once in each. */
static struct logged_handle *join(struct nccl_log *log, struct speaker *speaker, int64_t likeness,
                                  int64_t size, int64_t position)
{
    int64_t earlier = count_up(log, KEY(likeness, size, position));
    struct group *group =
        roster_group(log->roster, KEY(likeness, size, position < 0 ? earlier / size : earlier));
    group->size = size;
    *vector_push(&group->seen) = (struct member){speaker->actor, position};
    struct logged_handle *handle = arena_take(&log->arena, sizeof *handle);
    *handle = (struct logged_handle){speaker, group, position, .last_count = -1};
    return *vector_push(&log->handles) = handle;
}

/* Without an id, a process's Nth communicator of a size is taken to be the others' Nth. */
static int64_t likeness_by_order(struct nccl_log *log, struct speaker *speaker, int64_t size)
{
    return count_up(log, KEY((intptr_t)speaker, size));
}

static int64_t likeness_of(struct nccl_log *log, const struct said *said, struct speaker *speaker,
                           int64_t size)
{
    int64_t address = number_after(said->text, " parent "), id = number_after(said->text, "commId");
    struct logged_handle *parent = address < 0 ? NULL : *pointer_of(log, said, address);
    int64_t colour = number_after(said->text, " color ");
    if (!parent)
        return (int64_t)random_mix(id < 0 ? likeness_by_order(log, speaker, size) : id, colour);
    /* It is childCount from 2.29.2 on, and absent before 2.22. */
    int64_t split =
        number_after(said->text, strstr(said->text, "childCount") ? "childCount" : "splitCount");
    split = split < 0 ? parent->splits++ : split;
    return (int64_t)random_mix(random_mix(parent->group->index, split), colour);
}

static void hand_over_rings(struct speaker *speaker, struct group *group)
{
    for (size_t i = 0; i < speaker->rings.count; i++)
        *vector_push(&group->rings) = speaker->rings.items[i];
    if (speaker->channels > 0)
        group->channels = speaker->channels;
    speaker->rings.count = speaker->channels = 0;
}

static bool is_within_limit(struct nccl_log *log, int64_t size)
{
    log->importer->has_too_many_ranks |= size > TRACE_MAX_RANKS;
    return size <= TRACE_MAX_RANKS;
}

static bool read_life_event(struct nccl_log *log, const struct said *said)
{
    const char *text = strstr(said->text, "comm 0x");
    int64_t position = number_after(text, " rank "), size = number_after(text, " nranks ");
    if (position < 0 || position >= size || !is_within_limit(log, size))
        return false;
    struct logged_handle **handle = pointer_of(log, said, number_after(text, "comm "));
    if (!strstr(text, "Init ")) {
        if (*handle)
            (*handle)->destroyed = strstr(text, "Destroy") != NULL;
        *handle = NULL;
        return true;
    }
    int64_t device = number_after(text, "cudaDev");
    struct speaker *speaker = speaker_of(log, said, device < 0 ? said->device : device);
    bool starting = strstr(text, "START") != NULL;
    if (starting || !*handle || !(*handle)->initialising)
        *handle = join(log, speaker, likeness_of(log, said, speaker, size), size, position);
    (*handle)->initialising = starting;
    (*handle)->made_in_log = true;
    const char *id = strstr(text, "commId ");
    (*handle)->has_id = id || strstr(text, " parent ");
    if (id && !strstr(text, " parent "))
        (*handle)->group->name = table_intern(&log->roster->texts, id + 7, strcspn(id + 7, " "));
    if (!starting)
        hand_over_rings(speaker, (*handle)->group);
    return true;
}

static void release_held(struct nccl_log *log, struct speaker *speaker)
{
    if (speaker->held.group)
        roster_add(log->roster, &speaker->held);
    speaker->held.group = NULL;
}

/* opCount counts launches, not collectives: it stands still within a group and, in some versions,
 * on one node. Its jumps are still the only sign of lines that were lost. */
static void number_operation(struct nccl_log *log, struct logged_handle *handle, int64_t count,
                             struct roster_operation *operation)
{
    bool transfer = op_is_transfer(operation->op);
    if (transfer && (!handle->after_transfer || count != handle->last_count))
        handle->batch = log->batches++;
    if (transfer) {
        operation->batch = handle->batch;
        int64_t *earlier = table_get(
            &log->transfers,
            KEY(handle->group->index, handle->position, operation->peer, operation->op), NULL);
        operation->seq = handle->made_in_log ? (*earlier)++ : TRACE_NONE;
    } else {
        if (!handle->after_transfer && count > handle->last_count + 1)
            handle->next_seq = (handle->next_seq + count - handle->last_count - 1) % TRACE_MAX_TIME;
        operation->seq = handle->next_seq++;
    }
    handle->uncounted |= transfer || count <= handle->last_count;
    handle->after_transfer = transfer;
    handle->last_count = count;
}

/* Others, such as PutSignal, are issued by one rank alone. */
static enum trace_op op_named(struct nccl_log *log, const char *name, size_t length)
{
    bool added;
    enum trace_op *op = table_get(&log->ops, name, length, &added);
    if (added && !(*op = op_within(name, length)))
        importer_note(log->importer, "%.*s is no collective, send or receive: it is left out.",
                      length < 40 ? (int)length : 40, name);
    return *op;
}

static bool read_operation(struct nccl_log *log, const struct said *said, const char *label)
{
    const char *text = strstr(label, " count ");
    if (!text || !strstr(text, " stream"))
        return false;
    int64_t count = number_after(text, "count"), type = number_after(text, "datatype");
    int64_t root = number_after(text, " root"), address = number_after(text, " comm");
    int64_t size = number_after(text, "nranks="), launches = strtoll(label + 10, NULL, 16);
    if (count < 0 || type < 0 || address < 0 || launches < 0 || launches >= TRACE_MAX_TIME)
        return false;
    struct logged_handle **handle = pointer_of(log, said, address);
    if (!*handle || (size >= 0 && size != (*handle)->group->size)) {
        if (size < 1 || !is_within_limit(log, size))
            return false;
        struct speaker *speaker = speaker_of(log, said, said->device);
        *handle = join(log, speaker, likeness_by_order(log, speaker, size), size, TRACE_NONE);
    }
    struct speaker *speaker = (*handle)->speaker;
    struct group *group = (*handle)->group;
    release_held(log, speaker);
    speaker->last_file = log->files;
    speaker->logs_operations = true;
    enum trace_op op = op_named(log, said->text, label - said->text);
    if (!op) {
        (*handle)->after_transfer = (*handle)->uncounted = true;
        log->importer->report->skipped[SKIP_UNKNOWN_OPERATION]++;
        return true;
    }
    struct roster_operation *operation = &speaker->held;
    *operation = operation_of(speaker->actor, group, op);
    const struct datatype *datatype = datatype_numbered(type);
    speaker->held_share = nccl_bytes(TRACE_SEND, count, datatype, 1);
    operation->bytes = nccl_bytes(operation->op, count, datatype, group->size);
    operation->datatype = datatype ? datatype->name : NULL;
    root = root < group->size ? root : TRACE_NONE;
    operation->root = op_has_root(operation->op) ? root : TRACE_NONE;
    operation->peer = op_is_transfer(operation->op) ? root : TRACE_NONE;
    number_operation(log, *handle, launches, operation);
    return true;
}

static void read_tuning(struct nccl_log *log, const struct said *said, const char *label)
{
    struct speaker *speaker =
        table_find(&log->speakers, KEY((intptr_t)said->host, said->pid, said->device));
    const char *size = label, *algorithm = text_after(label, "Algo ");
    const char *protocol = algorithm ? strstr(algorithm, " proto ") : NULL;
    while (size > said->text && isdigit((unsigned char)size[-1]))
        size--;
    /* An all-gather's size is the whole before 2.24, and one rank's share since. */
    int64_t bytes = strtoll(size, NULL, 10);
    if (!speaker || (speaker->held.bytes != bytes && speaker->held_share != bytes))
        return;
    if (strstr(said->text, "[Symmetric]"))
        speaker->held.algorithm = "symmetric";
    else if (strstr(said->text, "[Copy Engine]") || strstr(said->text, " CE]"))
        speaker->held.algorithm = "copy_engine";
    if (!protocol)
        return;
    speaker->held.algorithm = nccl_algorithm(algorithm, protocol - algorithm);
    speaker->held.protocol = nccl_protocol(protocol + 7, strcspn(protocol + 7, " "));
    int64_t low = number_after(protocol, "}={"), high = -1;
    if (low >= 0)
        high = number_after(strstr(protocol, "}={"), "..");
    if (high >= low && low >= 0 && high < TRACE_MAX_CHANNELS)
        speaker->held.channels = high - low + 1;
}

/* "Channel 01/08 :    0   3  10 ...", which older versions cut off at 20 ranks. */
static void read_ring(struct nccl_log *log, const struct said *said, int64_t channel, char *at)
{
    struct roster_ring ring = {channel, 0,
                               arena_take(&log->arena, (strlen(at) + 1) * sizeof(int64_t))};
    for (char *end; ring.order[ring.size] = strtoll(at, &end, 10), end != at; at = end)
        ring.size++;
    bool *listed = must_have(calloc(ring.size + 1, 1)), whole = true;
    for (int64_t i = 0; whole && i < ring.size; i++) {
        whole = ring.order[i] >= 0 && ring.order[i] < ring.size && !listed[ring.order[i]];
        listed[whole ? ring.order[i] : 0] = true;
    }
    free(listed);
    struct speaker *speaker = speaker_of(log, said, said->device);
    speaker->channels = number_after(said->text, "/");
    if (whole)
        *vector_push(&speaker->rings) = ring;
}

/* "Channel 00/0 : 1[101d0] -> 8[101c0] [send] via NET/AWS Libfabric/1/GDRDMA" */
static void read_channel(struct nccl_log *log, const struct said *said)
{
    int64_t channel = number_after(said->text, " ");
    char *body = strstr(said->text, " : ");
    if (!body || channel < 0 || channel >= TRACE_MAX_CHANNELS)
        return;
    if (!strstr(body, "->")) {
        read_ring(log, said, channel, body + 3);
        return;
    }
    const char *network = strstr(body, " via NET/");
    int64_t from = number_after(body, ":"), to = number_after(body, "->");
    int64_t device = network ? number_after(network + 9, "/") : TRACE_NONE;
    if ((from | to | device) < 0 || (from | to | device) >= TRACE_MAX_RANKS ||
        table_count(&log->connections) >= MAX_CONNECTIONS)
        return;
    bool sends = strstr(body, "[send]") != NULL;
    struct logged_connection connection = {sends ? from : to, sends ? to : from, channel, device,
                                           sends};
    table_get(&log->connections, &connection, sizeof connection, NULL);
}

/* An error leaves "FILE:LINE -> CODE" at each level on its way out. NCCL recovers from many, but
 * not from one that reaches the files of its public calls. */
static void follow_warning(struct nccl_log *log, const struct said *said)
{
    struct last_warning *last = table_find(&log->warnings, KEY((intptr_t)said->host, said->pid));
    if (!last || last->messages_since++ > MAX_UNWINDING)
        return;
    char file[16];
    int64_t code = number_after(said->text, " ->");
    snprintf(file, sizeof file, " %.*s ", (int)strcspn(said->text, ".") % 16, said->text);
    if (code < 1 || code > 6 || !strstr(" init group enqueue ", file))
        return;
    struct trace_event fact = writer_of(said);
    fact.name = fact_name(FACT_FAILURE);
    fact.value = FAILURE_AFTER_WARNING;
    fact.text = last->text;
    facts_add(&log->importer->facts, &fact);
}

/* False if the message is of a kind that matters, but is not whole. */
static bool read_message(struct nccl_log *log, const struct said *said)
{
    const char *text = said->text, *label;
    if ((label = strstr(text, ": opCount ")))
        return strstr(label, " sendbuff") ? read_operation(log, said, label) : !!strchr(label, '[');
    if ((label = strstr(text, " Bytes -> "))) {
        read_tuning(log, said, label);
        return true;
    }
    if ((label = strstr(text, "comm 0x")) &&
        (strstr(label, " COMPLETE") || strstr(label, "Init START")))
        return read_life_event(log, said);
    if (strncmp(text, "Channel ", 8) == 0 || strncmp(text, "Ring ", 5) == 0)
        read_channel(log, said);
    follow_warning(log, said);
    struct trace_event writer = writer_of(said);
    log_facts_info(&log->importer->facts, &writer, text);
    return true;
}

static void read_warning(struct nccl_log *log, const struct said *said)
{
    struct facts *facts = &log->importer->facts;
    struct trace_event writer = writer_of(said);
    if (log_facts_warning(facts, &writer, said->text))
        return;
    struct last_warning *last =
        table_get(&log->warnings, KEY((intptr_t)said->host, said->pid), NULL);
    if (!last->text || last->messages_since > 0)
        *last = (struct last_warning){facts_word(facts, writer.text, ""), 0};
    if (facts->counts[FACT_WARNING] >= MAX_WARNINGS)
        return;
    /* One of each kind, which its first words tell. */
    char kind[48];
    snprintf(kind, sizeof kind, "%.*s", (int)strcspn(said->text, "0123456789"), said->text);
    struct trace_event fact = fact_of(FACT_WARNING);
    fact.value = kind;
    fact.text = writer.text;
    facts_add(facts, &fact);
}

/* "NCCL version 2.28.9+cuda13.0", alone or as the text of another message. */
static void read_version(struct nccl_log *log, const struct said *said)
{
    importer_set_version(log->importer, said->text + strlen("version "));
    struct trace_event fact = fact_of(FACT_NCCL_VERSION);
    fact.host = writer_of(said).host;
    fact.value = facts_word(&log->importer->facts, said->text + strlen("version "), " +,");
    if (fact.value && isdigit((unsigned char)*fact.value))
        facts_add(&log->importer->facts, &fact);
}

/* A message may begin in the middle of other output, whose last word then runs into the host's. */
static const char *host_of(struct nccl_log *log, struct log_message *message)
{
    struct table *hosts = &log->roster->texts;
    for (size_t skip = 0; skip < message->host_length; skip++) {
        const void *known = table_find(hosts, message->start + skip, message->host_length - skip);
        if (known && table_find(&log->writers, KEY((intptr_t)known, message->pid))) {
            message->start += skip;
            return known;
        }
    }
    const char *host =
        table_intern(hosts, message->host_length ? message->start : NULL, message->host_length);
    table_get(&log->writers, KEY((intptr_t)host, message->pid), NULL);
    return host;
}

bool nccl_log_line(struct nccl_log *log, char *line, const struct input *input)
{
    struct log_message message, next;
    if (!log_message_find(line, &message))
        return false;
    if (!*log->first_place.text)
        input_fail(input, &log->first_place, "%s", "");
    struct said said = {.line = line, .host = host_of(log, &message)};
    char *first = message.start;
    /* Processes that share a pipe write into each other's lines. */
    while (true) {
        if (strncmp(message.text, "NCCL version ", 13) == 0) {
            message.text += strlen("NCCL ");
            message.is_info = false;
        }
        bool more = log_message_find(message.text, &next);
        const char *next_host = more ? host_of(log, &next) : NULL;
        char *end = more ? next.start : strchr(message.text, '\0'), kept = *end;
        said = (struct said){said.line,   message.text,   said.host,
                             message.pid, message.device, message.start};
        *end = '\0';
        if (strncmp(message.text, "version ", 8) == 0)
            read_version(log, &said);
        if (strncmp(message.text, "WARN ", 5) == 0)
            read_warning(log, &said);
        if (message.is_info && !read_message(log, &said))
            log->importer->report->skipped[SKIP_DAMAGED_LINE]++;
        *end = kept;
        if (!more)
            break;
        message = next;
        said = (struct said){.line = "", .host = next_host};
    }
    *first = '\0';
    return true;
}

void nccl_log_end_file(struct nccl_log *log, bool cut_short)
{
    for (size_t i = 0; cut_short && i < table_count(&log->speakers); i++) {
        struct speaker *speaker = table_value(&log->speakers, i);
        speaker->cut_off |= speaker->last_file == log->files;
    }
    log->files++;
}

void nccl_log_finish(struct nccl_log *log)
{
    for (size_t i = 0; i < table_count(&log->speakers); i++)
        release_held(log, table_value(&log->speakers, i));
    log_conclude(log);
}

const char *nccl_log_first_place(const struct nccl_log *log)
{
    return *log->first_place.text ? log->first_place.text : NULL;
}

void nccl_log_write_connections(const struct nccl_log *log, int64_t ranks,
                                struct trace_writer *writer)
{
    if (table_count(&log->roster->groups) != 1)
        return;
    struct trace_event event = trace_event_of(TRACE_CONNECTION);
    VECTOR(int64_t) counts = {0};
    for (size_t i = 0; i < table_count(&log->connections); i++) {
        const struct logged_connection *connection = table_key(&log->connections, i);
        if (connection->rank >= ranks || connection->peer >= ranks)
            continue;
        event.rank = connection->rank;
        event.connection = (*vector_at(&counts, connection->rank))++;
        event.op = connection->sends ? TRACE_SEND : TRACE_RECV;
        event.peer = connection->peer;
        event.comm = 0;
        event.channel = connection->channel;
        event.device = connection->device;
        trace_writer_add(writer, &event);
    }
    free(counts.items);
}
