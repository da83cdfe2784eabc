/* Defects in the transport under the plugin and the native API. transport.tsv lists them. */
#include "conformance/native/mutants/mutant.h"
#include "core/endpoint/bulk/gpu_flush.h"
#include "core/endpoint/bulk/outlet.h"
#include "core/endpoint/liveness/silence.h"

#include <stdarg.h>
#include <stdio.h>

WRAP(link_has_arrived);
bool __wrap_link_has_arrived(struct peer *peer, uint32_t mark)
{
    return __real_link_has_arrived(peer, mark) || mutant("done-when-queued");
}

WRAP(settings_read);
int __wrap_settings_read(struct settings *settings, struct cause *cause)
{
    int error = __real_settings_read(settings, cause);
    if (mutant("pause-taken-for-death"))
        settings->peer_timeout_ms = 1000;
    return error;
}

WRAP(device_nic_name);
const char *__wrap_device_nic_name(const struct device *device, unsigned rail)
{
    return __real_device_nic_name(device, mutant("first-nic-blamed") ? 0 : rail);
}

WRAP(log_line);
void __wrap_log_line(const struct logger *logger, enum log_level level, const char *format, ...)
{
    char line[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line, sizeof line, format, arguments);
    va_end(arguments);
    if (mutant("silence-not-warned-of") && strstr(line, "silent"))
        level = LOG_INFO;
    __real_log_line(logger, level, "%s", line);
}

WRAP(nic_open);
int __wrap_nic_open(struct nic *nic, const struct provider *provider, struct fi_info *info,
                    nic_write_handler *written, void *context, struct cause *cause)
{
    static unsigned opened;
    if (mutant("nic-never-reopened") && ++opened > RAILS_MAX)
        return cause_set(cause, -ENODEV, "it has failed before");
    return __real_nic_open(nic, provider, info, written, context, cause);
}

WRAP(gpu_flush_start);
void __wrap_gpu_flush_start(struct gpu_flush *flush, struct connection *connection,
                            struct span buffer)
{
    for (unsigned rail = 1; mutant("flush-reads-first-nic") && rail < RAILS_MAX; rail++)
        connection->flushed_stripes[rail] = connection->device_stripes[rail];
    __real_gpu_flush_start(flush, connection, buffer);
}

WRAP(outlet_take_error);
void __wrap_outlet_take_error(struct outlet *outlet, int error)
{
    if (error != OUTLET_LOSS || !mutant("lost-stripe-awaited"))
        __real_outlet_take_error(outlet, error);
}

WRAP(silence_tick);
void __wrap_silence_tick(struct peer *peer)
{
    if (!mutant("death-unnoticed"))
        __real_silence_tick(peer);
}

WRAP(buffer_take);
struct buffer *__wrap_buffer_take(struct buffers *buffers, size_t capacity)
{
    if (mutant("frames-kept-for-good"))
        __real_buffer_take(buffers, capacity);
    return __real_buffer_take(buffers, capacity);
}

static struct fi_ops_msg sound_messages;

static void forget(struct operation *operation, int error, size_t size)
{
    (void)error, (void)size;
    free(operation);
}

static ssize_t send_twice(struct fid_ep *port, const void *data, size_t size, void *descriptor,
                          fi_addr_t to, void *context)
{
    struct operation *spare = calloc(1, sizeof *spare);
    if (spare)
        spare->complete = forget;
    if (spare && sound_messages.send(port, data, size, descriptor, to, spare) != 0)
        free(spare);
    return sound_messages.send(port, data, size, descriptor, to, context);
}

static ssize_t receive_patiently(struct fid_ep *port, void *data, size_t size, void *descriptor,
                                 fi_addr_t from, void *context)
{
    return sound_messages.recv(port, data, size, descriptor, from, context) ? -FI_EAGAIN : 0;
}

WRAP(port_open);
int __wrap_port_open(struct port *port, struct nic *nic, unsigned rail, uint32_t traffic_class,
                     struct cause *cause)
{
    static struct fi_ops_msg messages;
    int error = __real_port_open(port, nic, rail, traffic_class, cause);
    if (error || !(mutant("frames-sent-twice") || mutant("receive-errors-retried")))
        return error;
    messages = sound_messages = *port->handle->msg;
    if (mutant("frames-sent-twice"))
        messages.send = send_twice;
    else
        messages.recv = receive_patiently;
    port->handle->msg = &messages;
    return 0;
}
