#include "sim/platform/nccl_xml.h"

#include <expat.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#if XML_MAJOR_VERSION * 100 + XML_MINOR_VERSION < 209
#define XML_GetCurrentLineNumber64 XML_GetCurrentLineNumber
#endif

#define GUESSED_LATENCY_US 5

enum {
    CLASS_NETWORK = 2,
    CLASS_DISPLAY = 3,
};

struct census {
    struct platform *platform;
    bool is_topology;
    int depth, pci_depth;
    int gpus, gpus_before_switch, switches, sm;
    int nvlinks; /* of the first GPU */
    int cards;   /* network cards on the PCI bus */
    double card_gbps;
    int ports; /* the fastest of those that NCCL lists */
    double port_gbps;
};

static const char *attribute(const char **attributes, const char *name)
{
    for (; *attributes; attributes += 2)
        if (!strcmp(attributes[0], name))
            return attributes[1];
    return "";
}

static double number(const char **attributes, const char *name)
{
    double value = strtod(attribute(attributes, name), NULL);
    return value > 0 && value < 1e9 ? value : 0;
}

static void count_pci(struct census *census, const char **attributes)
{
    long class = strtol(attribute(attributes, "class"), NULL, 16) >> 16;
    if (census->pci_depth++ == 0)
        census->gpus_before_switch = census->gpus;
    census->gpus += class == CLASS_DISPLAY;
    if (class != CLASS_NETWORK)
        return;
    /* A card is built to fill its slot: 16 lanes of 16 GT/s hold 200 Gbit/s. */
    double gbps = number(attributes, "link_speed") * number(attributes, "link_width") * 200 / 256;
    census->cards++;
    census->card_gbps = MAX(census->card_gbps, gbps);
}

/* Slower ports are for management or storage. */
static void count_port(struct census *census, const char **attributes)
{
    double gbps = number(attributes, "speed") / 1000;
    if (gbps < census->port_gbps)
        return;
    census->ports = gbps > census->port_gbps ? 1 : census->ports + 1;
    census->port_gbps = gbps;
    census->platform->gpu_direct = strcmp(attribute(attributes, "gdr"), "0") != 0;
    census->platform->nccl_latency_us = MIN(number(attributes, "latency"), 1e6);
}

static const char *cpu_kind(const char **attributes)
{
    if (!strcmp(attribute(attributes, "arch"), "arm64"))
        return "arm";
    return strcmp(attribute(attributes, "vendor"), "AuthenticAMD") ? "intel" : "amd";
}

static void enter(void *context, const char *name, const char **attributes)
{
    struct census *census = context;
    if (census->depth++ == 0)
        census->is_topology = !strcmp(name, "system");
    if (!strcmp(name, "pci"))
        count_pci(census, attributes);
    else if (!strcmp(name, "net"))
        count_port(census, attributes);
    else if (!strcmp(name, "gpu"))
        census->sm = (int)number(attributes, "sm");
    else if (!strcmp(name, "nvlink") && census->gpus == 1)
        census->nvlinks = MIN(census->nvlinks + (int)number(attributes, "count"), 1000);
    else if (!strcmp(name, "cpu"))
        snprintf(census->platform->cpu, sizeof census->platform->cpu, "%s", cpu_kind(attributes));
}

static void leave(void *context, const char *name)
{
    struct census *census = context;
    census->depth--;
    if (!strcmp(name, "pci") && --census->pci_depth == 0)
        census->switches += census->gpus > census->gpus_before_switch;
}

/* The rates of an NVLink are NCCL's, from src/graph/topo.h. */
static void describe_gpus(const struct census *census)
{
    static const struct {
        int sm;
        const char *kind;
        double link_gbps;
    } kinds[] = {
        {100, "blackwell", 320.8}, {90, "hopper", 164.8}, {80, "ampere", 160}, {1, "volta", 160}};
    struct platform *platform = census->platform;
    for (size_t i = 0; !*platform->gpu && i < sizeof kinds / sizeof *kinds; i++) {
        if (census->sm < kinds[i].sm)
            continue;
        snprintf(platform->gpu, sizeof platform->gpu, "%s", kinds[i].kind);
        if (census->nvlinks)
            platform->intra_gbps = census->nvlinks * kinds[i].link_gbps;
    }
}

static const char *describe_host(const struct census *census)
{
    struct platform *platform = census->platform;
    platform->gpus = census->gpus;
    platform->nics = census->port_gbps > 0 ? census->ports : census->cards;
    platform->nic_gbps = census->port_gbps > 0 ? census->port_gbps : census->card_gbps;
    platform->latency_us = GUESSED_LATENCY_US;
    platform->switch_buffer_kib = PLATFORM_USUAL_BUFFER_KIB;
    if (!census->is_topology)
        return "this is not NCCL's topology XML, which starts with <system>";
    if (!platform->nics || platform->nic_gbps < 0.001 || platform->nic_gbps > 1e6)
        return "the topology names no NIC with a speed";
    if (platform->gpus > PLATFORM_MAX_GPUS || platform->nics > PLATFORM_MAX_NICS)
        return "the topology has over 16 GPUs or 64 NICs";
    platform->pci_switches = MAX(census->switches, 1);
    while (platform->gpus % platform->pci_switches || platform->nics % platform->pci_switches)
        platform->pci_switches--;
    describe_gpus(census);
    return NULL;
}

bool nccl_xml_read(struct platform *platform, const char *text, int *line, char *cause, size_t size)
{
    struct census census = {.platform = platform};
    XML_Parser parser = XML_ParserCreate(NULL);
    const char *refusal = "out of memory";
    *line = 1;
    if (parser) {
        XML_SetUserData(parser, &census);
        XML_SetElementHandler(parser, enter, leave);
        for (; *text && *text != '<'; text++)
            *line += *text == '\n';
        if (XML_Parse(parser, text, (int)strlen(text), true) == XML_STATUS_OK) {
            refusal = describe_host(&census);
        } else {
            refusal = XML_ErrorString(XML_GetErrorCode(parser));
            *line += (int)XML_GetCurrentLineNumber64(parser) - 1;
        }
        XML_ParserFree(parser);
    }
    if (refusal)
        snprintf(cause, size, "%s", refusal);
    return !refusal;
}
