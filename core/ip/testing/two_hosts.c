/* two-hosts RANK FOLDER: two ranks that meet in FOLDER. As under NCCL, each of rank 0's devices
 * sends a message to each of rank 1's. Then the two connect through the native API. */
#include "nccl/net_v11.h"
#include "railyard.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MUST(call) ((call) ? (puts("failed: " #call), exit(1)) : (void)0)

extern ncclNet_v11_t ncclNetPlugin_v11;
static ncclNet_v11_t *const net = &ncclNetPlugin_v11;
static void *context;
static char message[1 << 20];

__attribute__((format(printf, 5, 6))) static void print_line(ncclDebugLogLevel level,
                                                             unsigned long flags, const char *file,
                                                             int line, const char *format, ...)
{
    (void)flags, (void)file, (void)line;
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    printf("%s %s\n", level == NCCL_LOG_WARN ? "WARN" : "INFO", text);
}

static void rest(void)
{
    MUST(access("failed", F_OK) == 0);
    usleep(2000);
}

static void publish(const char *name, const void *data, size_t size)
{
    char draft[64];
    snprintf(draft, sizeof draft, "%s.draft", name);
    FILE *file = fopen(draft, "we");
    MUST(!file || fwrite(data, size, 1, file) != 1 || fclose(file) || rename(draft, name));
}

static void fetch(const char *name, void *data, size_t size)
{
    FILE *file;
    while (!(file = fopen(name, "re")))
        rest();
    MUST(fread(data, size, 1, file) != 1 || fclose(file));
}

static void move_message(int rank, void *comm)
{
    void *registration, *request = NULL, *buffer = message, *profiler = NULL;
    size_t size = sizeof message;
    int tag = 0, done = 0, received;
    memset(message, rank ? 0 : 'm', size);
    MUST(net->regMr(comm, message, size, NCCL_PTR_HOST, &registration));
    for (; !request; rest())
        MUST(rank ? net->irecv(comm, 1, &buffer, &size, &tag, &registration, &profiler, &request)
                  : net->isend(comm, message, size, tag, registration, NULL, &request));
    for (; !done; rest())
        MUST(net->test(request, &done, &received));
    MUST(memchr(message, 0, size) != NULL);
    MUST(net->deregMr(comm, registration));
}

static void carry(int rank, int from, int to)
{
    char handle[NCCL_NET_HANDLE_MAXSIZE], name[32];
    void *listener = NULL, *comm = NULL;
    ncclNetDeviceHandle_t *offload = NULL;
    snprintf(name, sizeof name, "handle-%d-%d", from, to);
    if (rank) {
        MUST(net->listen(context, to, handle, &listener));
        publish(name, handle, sizeof handle);
    } else {
        fetch(name, handle, sizeof handle);
    }
    for (; !comm; rest())
        MUST(rank ? net->accept(listener, &comm, &offload)
                  : net->connect(context, from, handle, &comm, &offload));
    move_message(rank, comm);
    MUST(rank ? net->closeRecv(comm) || net->closeListen(listener) : net->closeSend(comm));
}

static void use_plugin(int rank)
{
    int devices[2];
    ncclNetCommConfig_v11_t config = {NCCL_NET_TRAFFIC_CLASS_UNDEF};
    MUST(net->init(&context, 1, &config, print_line, NULL) || net->devices(&devices[rank]));
    printf("devices:");
    for (int device = 0; device < devices[rank]; device++) {
        ncclNetProperties_v11_t properties;
        MUST(net->getProperties(device, &properties));
        printf(" %s", properties.name);
    }
    putchar('\n');
    publish(rank ? "devices-1" : "devices-0", &devices[rank], sizeof(int));
    fetch(rank ? "devices-0" : "devices-1", &devices[!rank], sizeof(int));
    for (int from = 0; from < devices[0]; from++)
        for (int to = 0; to < devices[1]; to++)
            carry(rank, from, to);
    if (getenv("BEFORE_CLOSING"))
        MUST(system(getenv("BEFORE_CLOSING"))); /* NOLINT(cert-env33-c): the test's own command */
    MUST(net->finalize(context));
}

static void use_native_api(int rank)
{
    ry_context *native;
    if (ry_context_create(NULL, &native) != RY_OK) {
        printf("native: %s\n", ry_last_error());
        exit(1);
    }
    printf("the peer is %s\n", ry_is_local(native, !rank) ? "local" : "remote");
    MUST(ry_context_destroy(native));
}

static void tell_peer(int status, void *unused)
{
    (void)unused;
    FILE *file = status ? fopen("failed", "we") : NULL;
    if (file)
        fclose(file);
}

int main(int count, char **arguments)
{
    setlinebuf(stdout);
    MUST(count != 3 || chdir(arguments[2]));
    on_exit(tell_peer, NULL);
    int rank = strcmp(arguments[1], "0") != 0;
    setenv("RAILYARD_RANK", arguments[1], 1);
    setenv("RAILYARD_RANKS", "2", 1);
    setenv("RAILYARD_RENDEZVOUS", ".", 1);
    if (!getenv("NATIVE_ONLY"))
        use_plugin(rank);
    use_native_api(rank);
    return 0;
}
