#include "sim/platform/platform.h"

#include "common/spelling.h"
#include "sim/platform/builtin.h"
#include "sim/platform/nccl_xml.h"
#include "sim/platform/pci.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

enum {
    FORMAT_VERSION = 2,
    LARGEST_FILE = 256 << 10
};

enum kind {
    TEXT,
    WHOLE,
    FLAG,
    NUMBER,
    RELEASE, /* 2.28.9, kept as 22809 */
    SWEEP,   /* may be repeated */
};

static const struct platform_key {
    const char *name;
    size_t offset, size;
    enum kind kind;
    double least, most;
    const char *choices; /* each between spaces */
} keys[] = {
#define KEY(field) #field, offsetof(struct platform, field), sizeof((struct platform *)0)->field
    {KEY(name), .kind = TEXT},
    {KEY(profile), TEXT, .choices = " efa efa-direct tcp cxi ib roce "},
    {KEY(instance), .kind = TEXT},
    {KEY(gpus), WHOLE, 0, PLATFORM_MAX_GPUS, NULL},
    {KEY(nics), WHOLE, 1, PLATFORM_MAX_NICS, NULL},
    {KEY(pci_switches), WHOLE, 1, PLATFORM_MAX_GPUS, NULL},
    {KEY(pci_flat), .kind = FLAG},
    {KEY(nic_pcie_gts), NUMBER, 2.5, 128, NULL},
    {KEY(nic_pcie_lanes), WHOLE, 1, 32, NULL},
    {KEY(nic_device_id), WHOLE, 0, 0xffff, NULL},
    {KEY(rdma_read), .kind = FLAG},
    {KEY(rdma_write), .kind = FLAG},
    {KEY(unsolicited_writes), .kind = FLAG},
    {KEY(in_order_option), .kind = FLAG},
    {KEY(gpu_direct), .kind = FLAG},
    {KEY(nic_gbps), NUMBER, 0.001, 1e6, NULL},
    {KEY(latency_us), NUMBER, 0, 1e6, NULL},
    {KEY(message_overhead_us), NUMBER, 0, 1e6, NULL},
    {KEY(message_gap_us), NUMBER, 0, 1e6, NULL},
    {KEY(stream_gbps), NUMBER, 0, 1e6, NULL},
    {KEY(topology), TEXT, .choices = " star fat-tree rail dragonfly "},
    {KEY(placement), TEXT, .choices = " packed spread random "},
    {KEY(leaf_hosts), WHOLE, 0, PLATFORM_MAX_HOSTS, NULL},
    {KEY(pod_hosts), WHOLE, 0, PLATFORM_MAX_HOSTS, NULL},
    {KEY(cluster_hosts), WHOLE, 0, PLATFORM_MAX_HOSTS, NULL},
    {KEY(oversubscription), NUMBER, 1, 1e3, NULL},
    {KEY(pod_oversubscription), NUMBER, 1, 1e3, NULL},
    {KEY(switch_buffer_kib), WHOLE, 0, 1 << 20, NULL},
    {KEY(hop_latency_us), NUMBER, 0, 1e6, NULL},
    {KEY(gpu), TEXT, .choices = " volta ampere hopper blackwell "},
    {KEY(cpu), TEXT, .choices = " intel amd arm "},
    {KEY(intra_gbps), NUMBER, 0.001, 1e6, NULL},
    {KEY(intra_latency_us), NUMBER, 0, 1e6, NULL},
    {KEY(host_launch_us), NUMBER, 0, 1e6, NULL},
    {KEY(kernel_launch_us), NUMBER, 0, 1e6, NULL},
    {KEY(kernel_step_us), NUMBER, 0, 1e6, NULL},
    {KEY(kernel_fence_us), NUMBER, 0, 1e6, NULL},
    {KEY(kernel_copy_gbps), NUMBER, 0.001, 1e6, NULL},
    {KEY(kernel_ll_us), NUMBER, 0, 1e6, NULL},
    {KEY(kernel_ll128_us), NUMBER, 0, 1e6, NULL},
    {KEY(kernel_simple_us), NUMBER, 0, 1e6, NULL},
    {KEY(proxy_us), NUMBER, 0, 1e6, NULL},
    {KEY(proxy_ll_gbps), NUMBER, 0, 1e6, NULL},
    {KEY(proxy_p2p_gbps), NUMBER, 0, 1e6, NULL},
    {KEY(nccl_version), .kind = RELEASE},
    {KEY(nccl_algorithm), TEXT, .choices = " ring tree nvls nvls_tree pat "},
    {KEY(nccl_protocol), TEXT, .choices = " LL LL128 Simple "},
    {KEY(nccl_bus_gbps), NUMBER, 0, 1e6, NULL},
    {KEY(nccl_nic_gbps), NUMBER, 0, 1e6, NULL},
    {KEY(nccl_latency_us), NUMBER, 0, 1e6, NULL},
    {KEY(nccl_ll128), .kind = FLAG},
    {KEY(nccl_nvls), .kind = FLAG},
    {KEY(nccl_pxn), .kind = FLAG},
    {KEY(nccl_channels), WHOLE, 0, 64, NULL},
    {KEY(nccl_buffer_kib), WHOLE, 0, 64 << 10, NULL},
    {KEY(nccl_p2p_chunk_kib), WHOLE, 0, 8 << 10, NULL},
    {KEY(nccl_nvls_chunk_kib), WHOLE, 0, 8 << 10, NULL},
    {KEY(fit_error_small), NUMBER, 0, 1e6, NULL},
    {KEY(fit_error_middle), NUMBER, 0, 1e6, NULL},
    {KEY(fit_error_large), NUMBER, 0, 1e6, NULL},
    {KEY(fitted_to), .kind = SWEEP},
};

enum {
    KEYS = sizeof keys / sizeof *keys
};

static const struct platform defaults = {
    .profile = "efa-direct",
    .gpus = 1,
    .nics = 1,
    .pci_switches = 1,
    .nic_device_id = 0xefa1,
    .rdma_read = true,
    .rdma_write = true,
    .gpu_direct = true,
    .unsolicited_writes = true,
    .in_order_option = true,
    .nic_pcie_gts = 32,
    .nic_pcie_lanes = 16,
    .message_overhead_us = 0.2,
    .oversubscription = 1,
    .latency_us = -1, /* this and nic_gbps have no default */
    .intra_gbps = 2400,
    .intra_latency_us = 1,
    .kernel_launch_us = 8,
    .kernel_step_us = 1,
    .kernel_fence_us = 2.5,
    .kernel_copy_gbps = 160,
    .topology = "star",
    .placement = "packed",
    .pod_oversubscription = 1,
    .nccl_ll128 = true,
    .nccl_nvls = true,
    .nccl_pxn = true,
};

struct reader {
    struct platform *platform;
    const char *source;
    int line, settings;
    int version; /* 0 until it is given */
    int set_on[KEYS];
    char *error;
    size_t error_size;
};

__attribute__((format(printf, 2, 3))) static bool refuse(struct reader *reader, const char *format,
                                                         ...)
{
    char cause[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    snprintf(reader->error, reader->error_size, "%s:%d: %s", reader->source, reader->line, cause);
    return false;
}

static char *trim(char *text, const char *edges)
{
    text += strspn(text, edges);
    for (char *end = text + strlen(text); end > text && strchr(edges, end[-1]);)
        *--end = '\0';
    return text;
}

/* The choice as it is properly spelt, ended by a space. */
static const char *find_choice(const char *choices, const char *value)
{
    char padded[32];
    snprintf(padded, sizeof padded, " %s ", value);
    const char *found = strchr(value, ' ') ? NULL : strcasestr(choices, padded);
    return found && strlen(value) + 2 < sizeof padded ? found + 1 : NULL;
}

static bool read_text(struct reader *reader, const struct platform_key *key, const char *value,
                      char *field)
{
    size_t length = strlen(value);
    const char *spelt = key->choices ? find_choice(key->choices, value) : value;
    if (!spelt)
        return refuse(reader, "%s is '%.60s', not one of:%.*s", key->name, value,
                      (int)strlen(key->choices) - 1, key->choices);
    if (length >= key->size)
        return refuse(reader, "%s is longer than %zu bytes", key->name, key->size - 1);
    snprintf(field, key->size, "%.*s", (int)length, spelt);
    return true;
}

static bool read_release(struct reader *reader, const char *value, int *code)
{
    char *end = NULL;
    long minor = strncmp(value, "2.", 2) ? 0 : strtol(value + 2, &end, 10);
    long patch = minor && *end == '.' ? strtol(end + 1, &end, 10) : 0;
    if (minor < 1 || minor > 99 || patch < 0 || patch > 99 || *end)
        return refuse(reader, "nccl_version is '%.60s', not a release such as 2.28.9", value);
    *code = (int)(20000 + 100 * minor + patch);
    return true;
}

static bool read_sweep(struct reader *reader, const char *value)
{
    struct platform *platform = reader->platform;
    if (platform->sweep_count == PLATFORM_MAX_SWEEPS)
        return refuse(reader, "over %d fitted_to lines", PLATFORM_MAX_SWEEPS);
    struct platform_sweep *sweep = &platform->fitted_to[platform->sweep_count++];
    int end = 0;
    /* NOLINTNEXTLINE(cert-err34-c): the widths keep the numbers in range */
    sscanf(value, "%15s on %7d x %4d ranks, %18llu to %18llu bytes%n", sweep->op, &sweep->nodes,
           &sweep->ranks_per_node, &sweep->least_bytes, &sweep->most_bytes, &end);
    return (end && !value[end] && sweep->nodes > 0 && sweep->ranks_per_node > 0) ||
           refuse(reader, "fitted_to is not like 'all_reduce on 2 x 8 ranks, 8 to 4096 bytes'");
}

static bool read_value(struct reader *reader, const struct platform_key *key, const char *value)
{
    void *field = (char *)reader->platform + key->offset;
    if (!*value)
        return refuse(reader, "%s has no value", key->name);
    if (key->kind == TEXT)
        return read_text(reader, key, value, field);
    if (key->kind == RELEASE)
        return read_release(reader, value, field);
    if (key->kind == SWEEP)
        return read_sweep(reader, value);
    if (key->kind == FLAG) {
        *(bool *)field = find_choice(" yes true on 1 ", value);
        return *(bool *)field || find_choice(" no false off 0 ", value) ||
               refuse(reader, "%s is '%.60s', not yes or no", key->name, value);
    }
    char *end;
    double number = strtod(value, &end);
    if (*end)
        return refuse(reader, "%s is '%.60s', not a plain number such as 12.5", key->name, value);
    if (!(number >= key->least && number <= key->most))
        return refuse(reader, "%s is %.60s, outside %g to %g", key->name, value, key->least,
                      key->most);
    if (key->kind == NUMBER)
        *(double *)field = number;
    else if ((*(int *)field = (int)number) != number)
        return refuse(reader, "%s is %.60s, not a whole number", key->name, value);
    return true;
}

static bool read_base(struct reader *reader, const char *name)
{
    if (reader->settings > 1)
        return refuse(reader, "base must come before the figures that change it");
    if (!builtin_platform(name))
        return refuse(reader, "base '%.60s' is not a built-in platform", name);
    struct platform base;
    if (!platform_load(&base, name, reader->error, reader->error_size))
        return false;
    memcpy(base.name, reader->platform->name, sizeof base.name);
    *reader->platform = base;
    return true;
}

static bool read_setting(struct reader *reader, const char *name, const char *value)
{
    if (!strcmp(name, "version")) {
        char *end;
        double version = strtod(value, &end);
        reader->version = version == 1 ? 1 : FORMAT_VERSION;
        return ((version == 1 || version == FORMAT_VERSION) && !*end) ||
               refuse(reader, "version '%.60s' is unknown: this Railyard reads up to version %d",
                      value, FORMAT_VERSION);
    }
    reader->settings += strcmp(name, "name") != 0;
    if (!strcmp(name, "base"))
        return read_base(reader, value);
    for (size_t i = 0; i < KEYS; i++) {
        if (strcmp(name, keys[i].name) != 0)
            continue;
        if (reader->set_on[i] && keys[i].kind != SWEEP)
            return refuse(reader, "%s was already set on line %d", name, reader->set_on[i]);
        reader->set_on[i] = reader->line;
        return read_value(reader, &keys[i], value);
    }
    struct spelling spelling = {.typed = name};
    for (size_t i = 0; i < KEYS; i++)
        spelling_offer(&spelling, keys[i].name);
    if (spelling.best)
        return refuse(reader, "unknown key '%.60s'; did you mean %s?", name, spelling.best);
    return refuse(reader, "unknown key '%.60s'", name);
}

static bool read_line(struct reader *reader, char *line)
{
    line[strcspn(line, "#")] = '\0';
    line = trim(line, " \t");
    if (!*line)
        return true;
    size_t length = strcspn(line, "=: \t");
    char *value = line + length + strspn(line + length, " \t");
    value += *value == '=' || *value == ':';
    line[length] = '\0';
    for (char *letter = line; *letter; letter++) {
        if (!isalnum((unsigned char)*letter) && !strchr("-_", *letter))
            return refuse(reader, "expected 'key = value'");
        *letter = *letter == '-' ? '_' : (char)tolower((unsigned char)*letter);
    }
    return read_setting(reader, line, trim(value, " \t\"'"));
}

static int last_line_of(const struct reader *reader, const char *names)
{
    int line = 1;
    for (size_t i = 0; i < KEYS; i++)
        if (find_choice(names, keys[i].name) && reader->set_on[i] > line)
            line = reader->set_on[i];
    return line;
}

static bool check_switches(struct reader *reader)
{
    const struct platform *platform = reader->platform;
    reader->line = last_line_of(reader, " topology leaf_hosts pod_hosts ");
    if (!strcmp(platform->topology, "star"))
        return !(platform->leaf_hosts || platform->pod_hosts) ||
               refuse(reader, "a star has no leaves or pods: give a topology");
    if (!platform->leaf_hosts)
        return refuse(reader, "topology %s needs leaf_hosts", platform->topology);
    if (!platform->pod_hosts && !strcmp(platform->topology, "dragonfly"))
        return refuse(reader, "a dragonfly needs pod_hosts, the hosts of a group");
    return platform->pod_hosts % platform->leaf_hosts == 0 ||
           refuse(reader, "pod_hosts = %d is no multiple of leaf_hosts = %d", platform->pod_hosts,
                  platform->leaf_hosts);
}

static bool check_small_values(struct reader *reader)
{
    const struct platform *platform = reader->platform;
    const struct {
        const char *key;
        double value, least;
    } limits[] = {
        {"stream_gbps", platform->stream_gbps, 0.001},
        {"proxy_ll_gbps", platform->proxy_ll_gbps, 0.001},
        {"proxy_p2p_gbps", platform->proxy_p2p_gbps, 0.001},
        {"nccl_buffer_kib", platform->nccl_buffer_kib, 64},
        {"nccl_p2p_chunk_kib", platform->nccl_p2p_chunk_kib, 4},
        {"nccl_nvls_chunk_kib", platform->nccl_nvls_chunk_kib, 4},
    };
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        char padded[32];
        snprintf(padded, sizeof padded, " %s ", limits[i].key);
        reader->line = last_line_of(reader, padded);
        if (limits[i].value > 0 && limits[i].value < limits[i].least)
            return refuse(reader, "%s must be 0, or %g or more", limits[i].key, limits[i].least);
    }
    return true;
}

static bool check_whole(struct reader *reader)
{
    struct platform *platform = reader->platform;
    reader->line = 1;
    if (!reader->version)
        return refuse(reader, "no 'version = %d' line: is this a platform file?", FORMAT_VERSION);
    if (platform->nic_gbps == 0 || platform->latency_us < 0)
        return refuse(reader, "%s is missing: give it, or a base platform",
                      platform->nic_gbps == 0 ? "nic_gbps" : "latency_us");
    reader->line = last_line_of(reader, " gpus nics pci_switches ");
    if (platform->gpus % platform->pci_switches || platform->nics % platform->pci_switches)
        return refuse(reader, "%d GPUs and %d NICs do not spread evenly over pci_switches = %d",
                      platform->gpus, platform->nics, platform->pci_switches);
    if (platform->pci_flat && platform->gpus + platform->nics > PCI_SLOTS * platform->pci_switches)
        return refuse(reader, "with pci_flat, each of pci_switches has room for %d GPUs and NICs",
                      PCI_SLOTS);
    /* Version 1 was written, and fitted, for switches that hold nothing. */
    for (size_t i = 0; reader->version == 1 && i < KEYS; i++)
        if (!strcmp(keys[i].name, "switch_buffer_kib") && !reader->set_on[i])
            platform->switch_buffer_kib = 0;
    if (!platform->name[0])
        snprintf(platform->name, sizeof platform->name, "%s", basename(reader->source));
    return check_small_values(reader) && check_switches(reader);
}

static bool read_all(struct reader *reader, char *text)
{
    *reader->platform = defaults;
    if (!strncmp(text, "\xef\xbb\xbf", 3))
        text += 3;
    if (text[strspn(text, " \t\r\n")] == '<') {
        char cause[256];
        reader->version = FORMAT_VERSION;
        return nccl_xml_read(reader->platform, text, &reader->line, cause, sizeof cause)
                   ? check_whole(reader)
                   : refuse(reader, "%s", cause);
    }
    for (reader->line = 1; *text; reader->line++) {
        char *line = text, *end = line + strcspn(line, "\r\n");
        text = end + (*end != '\0') + (end[0] == '\r' && end[1] == '\n');
        *end = '\0';
        if (!read_line(reader, line))
            return false;
    }
    return check_whole(reader);
}

static bool read_file(struct reader *reader, char text[LARGEST_FILE + 1])
{
    FILE *file = fopen(reader->source, "re");
    size_t size = file ? fread(text, 1, LARGEST_FILE + 1, file) : 0;
    bool failed = !file || ferror(file);
    int cause = errno;
    if (file)
        fclose(file);
    if (failed) {
        snprintf(reader->error, reader->error_size,
                 "platform '%s' is neither built in (%s) nor a readable file: %s", reader->source,
                 builtin_platform_names(), strerror(cause));
        return false;
    }
    if (size > LARGEST_FILE)
        return refuse(reader, "larger than %d KiB: is this a platform file?", LARGEST_FILE >> 10);
    text[size] = '\0';
    return strlen(text) == size || refuse(reader, "not plain text: save it as UTF-8");
}

bool platform_load(struct platform *platform, const char *name_or_path, char *error, size_t size)
{
    struct reader reader = {platform, name_or_path, .line = 1, .error = error, .error_size = size};
    const char *builtin = builtin_platform(name_or_path);
    char *text = builtin ? strdup(builtin) : malloc(LARGEST_FILE + 1);
    if (!text)
        return refuse(&reader, "out of memory");
    bool loaded = (builtin || read_file(&reader, text)) && read_all(&reader, text);
    free(text);
    return loaded;
}

static void write_sweeps(const struct platform *platform, FILE *out)
{
    for (int i = 0; i < platform->sweep_count; i++) {
        const struct platform_sweep *sweep = &platform->fitted_to[i];
        fprintf(out, "fitted_to = %s on %d x %d ranks, %llu to %llu bytes\n", sweep->op,
                sweep->nodes, sweep->ranks_per_node, sweep->least_bytes, sweep->most_bytes);
    }
}

static void write_release(int code, FILE *out)
{
    if (code)
        fprintf(out, "nccl_version = 2.%d.%d\n", code / 100 % 100, code % 100);
}

void platform_write(const struct platform *platform, FILE *out)
{
    fprintf(out, "version = %d\n", FORMAT_VERSION);
    for (const struct platform_key *key = keys; key < keys + KEYS; key++) {
        const void *field = (const char *)platform + key->offset;
        if (key->kind == NUMBER)
            fprintf(out, "%s = %.9g\n", key->name, *(const double *)field);
        else if (key->kind == WHOLE)
            fprintf(out, key->most == 0xffff ? "%s = %#x\n" : "%s = %d\n", key->name,
                    *(const int *)field);
        else if (key->kind == RELEASE)
            write_release(*(const int *)field, out);
        else if (key->kind == SWEEP)
            write_sweeps(platform, out);
        else if (key->kind == FLAG)
            fprintf(out, "%s = %s\n", key->name, *(const bool *)field ? "yes" : "no");
        else if (strcspn(field, "#\r\n"))
            fprintf(out, "%s = %.*s\n", key->name, (int)strcspn(field, "#\r\n"),
                    (const char *)field);
    }
}

bool platform_has_verbs(const struct platform *platform)
{
    return !strcmp(platform->profile, "ib") || !strcmp(platform->profile, "roce");
}
