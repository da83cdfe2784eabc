/* railyard-ctf FOLDER: decodes one LTTng trace with libbabeltrace2. It is a program of its own so
 * that `railyard` starts without that library, and outlives its aborts on damaged data. */
#include "traces/ctf/event.h"

#include <babeltrace2/babeltrace.h>
#include <byteswap.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define PROVIDER "railyard:"
#define METADATA_MAGIC 0x75D11D57U

static int64_t member(const bt_field *structure, const char *name)
{
    const bt_field *field =
        structure ? bt_field_structure_borrow_member_field_by_name_const(structure, name) : NULL;
    bt_field_class_type type = field ? bt_field_get_class_type(field) : BT_FIELD_CLASS_TYPE_BOOL;
    if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER))
        return (int64_t)bt_field_integer_unsigned_get_value(field);
    if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
        return bt_field_integer_signed_get_value(field);
    return -1;
}

static void identify(const bt_event *event, struct ctf_event *out)
{
    const bt_trace *trace = bt_stream_borrow_trace_const(bt_event_borrow_stream_const(event));
    const bt_value *host = bt_trace_borrow_environment_entry_value_by_name_const(trace, "hostname");
    const bt_value *pid = bt_trace_borrow_environment_entry_value_by_name_const(trace, "vpid");
    if (host && bt_value_is_string(host))
        snprintf(out->host, sizeof out->host, "%s", bt_value_string_get(host));
    if (out->pid < 0)
        out->pid = member(bt_event_borrow_common_context_field_const(event), "vpid");
    if (out->pid < 0 && pid && bt_value_is_signed_integer(pid))
        out->pid = bt_value_integer_signed_get(pid);
}

static void put_event(const bt_message *message)
{
    const bt_event *event = bt_message_event_borrow_event_const(message);
    const char *name = bt_event_class_get_name(bt_event_borrow_class_const(event));
    if (!name || strncmp(name, PROVIDER, strlen(PROVIDER)) != 0)
        return;
    const bt_field *fields = bt_event_borrow_payload_field_const(event);
    struct ctf_event out = {
        .pid = member(fields, "pid"),
        .conn = member(fields, "conn"),
        .request = member(fields, "request"),
        .link = member(fields, "link"),
        .size = member(fields, "size"),
        .tag = member(fields, "tag"),
        .status = member(fields, "status"),
        .rail = member(fields, "rail"),
        .is_send = member(fields, "is_send"),
        .device = member(fields, "device"),
    };
    snprintf(out.name, sizeof out.name, "%s", name + strlen(PROVIDER));
    identify(event, &out);
    if (bt_message_event_borrow_stream_class_default_clock_class_const(message))
        bt_clock_snapshot_get_ns_from_origin(
            bt_message_event_borrow_default_clock_snapshot_const(message), &out.time_ns);
    fwrite(&out, sizeof out, 1, stdout);
}

static void put_loss(const bt_message *message, bool events)
{
    uint64_t count = 1;
    if (events)
        bt_message_discarded_events_get_count(message, &count);
    fwrite(&(struct ctf_event){CTF_DISCARDED, .size = (int64_t)count}, sizeof(struct ctf_event), 1,
           stdout);
}

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator,
                                                                  void *unused)
{
    (void)unused;
    bt_message_array_const messages;
    uint64_t count;
    bt_message_iterator_next_status status = bt_message_iterator_next(iterator, &messages, &count);
    for (uint64_t i = 0; status == BT_MESSAGE_ITERATOR_NEXT_STATUS_OK && i < count; i++) {
        bt_message_type type = bt_message_get_type(messages[i]);
        if (type == BT_MESSAGE_TYPE_EVENT)
            put_event(messages[i]);
        else if (type == BT_MESSAGE_TYPE_DISCARDED_EVENTS ||
                 type == BT_MESSAGE_TYPE_DISCARDED_PACKETS)
            put_loss(messages[i], type == BT_MESSAGE_TYPE_DISCARDED_EVENTS);
        bt_message_put_ref(messages[i]);
    }
    /* The library gives its status enums the same values. */
    return (bt_graph_simple_sink_component_consume_func_status)status;
}

/* Each CPU's stream goes through the muxer, which puts events in order of time. */
static bool build(bt_graph *graph, const bt_plugin *ctf, const bt_plugin *utils,
                  const bt_value *parameters)
{
    const bt_component_source *source;
    const bt_component_filter *muxer;
    const bt_component_sink *sink;
    if (bt_graph_add_source_component(
            graph, bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs"), "source",
            parameters, BT_LOGGING_LEVEL_NONE, &source) ||
        bt_graph_add_filter_component(
            graph, bt_plugin_borrow_filter_component_class_by_name_const(utils, "muxer"), "muxer",
            NULL, BT_LOGGING_LEVEL_NONE, &muxer) ||
        bt_graph_add_simple_sink_component(graph, "sink", NULL, consume, NULL, NULL, &sink))
        return false;
    for (uint64_t i = 0; i < bt_component_source_get_output_port_count(source); i++)
        if (bt_graph_connect_ports(
                graph, bt_component_source_borrow_output_port_by_index_const(source, i),
                bt_component_filter_borrow_input_port_by_index_const(muxer, i), NULL))
            return false;
    return !bt_graph_connect_ports(
        graph, bt_component_filter_borrow_output_port_by_index_const(muxer, 0),
        bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL);
}

static const bt_plugin *find_plugin(const char *name)
{
    const bt_plugin *plugin = NULL;
    bt_plugin_find(name, BT_FALSE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &plugin);
    return plugin;
}

/* Babeltrace 2.0 spins for ever on a metadata packet whose text ends past the end of the file. */
static bool metadata_is_cut(const char *folder)
{
    struct {
        uint32_t magic, uuid[4], checksum, content_bits, packet_bits;
    } header;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/metadata", folder);
    FILE *file = fopen(path, "rb");
    struct stat status;
    if (!file)
        return false;
    bool cut = fstat(fileno(file), &status) != 0, swapped = false;
    for (off_t at = 0;
         !cut && !fseeko(file, at, SEEK_SET) && fread(&header, sizeof header, 1, file);) {
        if (at == 0 && header.magic != METADATA_MAGIC) {
            if (bswap_32(header.magic) != METADATA_MAGIC)
                break; /* plain text */
            swapped = true;
        }
        off_t content = (swapped ? bswap_32(header.content_bits) : header.content_bits) / CHAR_BIT;
        off_t packet = (swapped ? bswap_32(header.packet_bits) : header.packet_bits) / CHAR_BIT;
        cut = content < (off_t)sizeof header || content > packet || at + content > status.st_size;
        at += packet;
    }
    fclose(file);
    return cut;
}

static int fail(const char *cause)
{
    fwrite(&(struct ctf_event){.name = CTF_FAILED}, sizeof(struct ctf_event), 1, stdout);
    fputs(cause, stdout);
    return 1;
}

int main(int argc, char **argv)
{
    if (argc == 2 && metadata_is_cut(argv[1]))
        return fail("its metadata file is cut short or damaged");
    const bt_plugin *ctf = find_plugin("ctf"), *utils = find_plugin("utils");
    bt_graph *graph = bt_graph_create(0);
    bt_value *parameters = bt_value_map_create(), *inputs;
    if (argc == 2 && ctf && utils && graph && parameters &&
        !bt_value_map_insert_empty_array_entry(parameters, "inputs", &inputs) &&
        !bt_value_array_append_string_element(inputs, argv[1]) &&
        build(graph, ctf, utils, parameters) && !bt_graph_run(graph))
        return fflush(stdout) != 0;
    const bt_error *error = bt_current_thread_take_error();
    return fail(error && bt_error_get_cause_count(error)
                    ? bt_error_cause_get_message(bt_error_borrow_cause_by_index(error, 0))
                    : "Babeltrace's ctf and utils plugins are not installed");
}
