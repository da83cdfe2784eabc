#include "sim/platform/platform.h"

#include "common/random.h"
#include "common/unit/unit.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static struct platform platform;
static char error[1024];

static bool load_bytes(const char *bytes, size_t size)
{
    char path[64];
    int descriptor = memfd_create("platform", 0);
    CU_ASSERT(write(descriptor, bytes, size) == (ssize_t)size);
    snprintf(path, sizeof path, "/proc/self/fd/%d", descriptor);
    error[0] = '\0';
    bool loaded = platform_load(&platform, path, error, sizeof error);
    close(descriptor);
    return loaded;
}

static bool load(const char *text)
{
    return load_bytes(text, strlen(text));
}

static char *written(void)
{
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    platform_write(&platform, out);
    fclose(out);
    return text;
}

static void built_in_platforms_survive_being_written(void)
{
    size_t count = 0;
    for (const char *name; (name = platform_builtin_name(count)); count++) {
        CU_ASSERT_FATAL(platform_load(&platform, name, error, sizeof error));
        CU_ASSERT_STRING_EQUAL(platform.name, name);
        char *first = written();
        CU_ASSERT(load(first));
        char *second = written();
        CU_ASSERT_STRING_EQUAL(first, second);
        free(first);
        free(second);
    }
    CU_ASSERT(count == 10);
    CU_ASSERT(platform_load(&platform, "P5en", error, sizeof error));
    CU_ASSERT(platform.nics == 16 && platform.nic_gbps == 200 && platform.gpus == 8);
}

static void files_may_be_typed_in_many_ways(void)
{
    CU_ASSERT(load("\xef\xbb\xbf# Ours\r\n\r\nVersion: 1\r\n BASE\t\"P4D\" \rNIC-Gbps=50 # half\n"
                   "profile = EFA-Direct\nnccl_protocol = simple\nrdma_write = True"));
    CU_ASSERT(platform.nics == 4 && platform.nic_gbps == 50 && platform.rdma_write);
    CU_ASSERT_STRING_EQUAL(platform.profile, "efa-direct");
    CU_ASSERT_STRING_EQUAL(platform.nccl_protocol, "Simple");

    CU_ASSERT(load("version = 1\nname = ours\nbase = p4d"));
    CU_ASSERT(platform.nics == 4);
    CU_ASSERT_STRING_EQUAL(platform.name, "ours");
}

static void version_1_keeps_its_network(void)
{
    CU_ASSERT(load("base = p5\nversion = 1") && platform.switch_buffer_kib == 0);
    CU_ASSERT(load("version = 1\nbase = p5\nswitch_buffer_kib = 8") &&
              platform.switch_buffer_kib == 8);
    CU_ASSERT(load("version = 2\nbase = p4de") && platform.switch_buffer_kib > 0);
}

static void what_a_fit_adds_survives_being_written(void)
{
    CU_ASSERT(load("version = 2\nbase = p5\nnccl_version = 2.8\n"
                   "fitted_to = all_reduce on 2 x 8 ranks, 8 to 17179869184 bytes\n"
                   "fitted_to = broadcast on 4 x 8 ranks, 4 to 64 bytes"));
    char *text = written();
    CU_ASSERT(load(text));
    CU_ASSERT(platform.nccl_version == 20800 && platform.sweep_count == 2);
    CU_ASSERT(platform.fitted_to[0].most_bytes == 1ull << 34 && platform.fitted_to[1].nodes == 4);
    free(text);
}

#define XML_SWITCH(port)                                                                           \
    "<pci class='0x060400'><pci class='0x030200'><gpu sm='80'><nvlink count='12'/></gpu></pci>"    \
    "<pci class='0x020700' link_speed='16.0 GT/s PCIe' link_width='16'>" port "</pci></pci>"
#define XML_PORT "<nic><net speed='100000' gdr='1' latency='75.0'/></nic>"

static void nccl_topology_xml_gives_a_host(void)
{
    CU_ASSERT(load("<?xml version='1.0'?>\r\n<system version='1'><cpu vendor='AuthenticAMD'>" //
                   XML_SWITCH(XML_PORT) XML_SWITCH(XML_PORT) "</cpu></system>"));
    CU_ASSERT(platform.gpus == 2 && platform.nics == 2 && platform.pci_switches == 2);
    CU_ASSERT(platform.nic_gbps == 100 && platform.intra_gbps == 1920 && platform.gpu_direct);
    CU_ASSERT(platform.nccl_latency_us == 75);
    CU_ASSERT(!strcmp(platform.gpu, "ampere") && !strcmp(platform.cpu, "amd"));

    /* Clouds publish files with the PCI tree alone, which NCCL fills in. */
    CU_ASSERT(load("<system><cpu>" XML_SWITCH("") "</cpu></system>"));
    CU_ASSERT(platform.gpus == 1 && platform.nics == 1 && platform.nic_gbps == 200);
}

static void a_bad_file_gets_its_line_and_cause(void)
{
    static const char *const cases[][2] = {
        {"", ":1: no 'version = 2' line"},
        {"version = 3", ":1: version '3' is unknown"},
        {"version = 2\nnccl_version = 22809", ":2: nccl_version is '22809', not a release"},
        {"version = 2\nfitted_to = all_reduce", ":2: fitted_to is not like"},
        {"version = 2\nbase = p5\ntopology = rail", ":3: topology rail needs leaf_hosts"},
        {"version = 2\nbase = p5\nleaf_hosts = 4", ":3: a star has no leaves"},
        {"version = 2\nbase = p5\nnccl_buffer_kib = 1", ":3: nccl_buffer_kib must be 0, or 64"},
        {"<system>\n<cpu></system>", ":2: mismatched tag"},
        {"<html/>", "not NCCL's topology XML"},
        {"<system><pci class='0x030200'/></system>", "names no NIC"},
        {"version = 1\nlatency_us = 1", "nic_gbps is missing"},
        {"version = 1\r\n\r\nnic_gbs = 1", ":3: unknown key 'nic_gbs'; did you mean nic_gbps?"},
        {"version = 1\nnic_gbps = 1,5", ":2: nic_gbps is '1,5', not a plain number"},
        {"version = 1\nnic_gbps = nan", ":2: nic_gbps is nan, outside"},
        {"version = 1\nnics = 65", ":2: nics is 65, outside 1 to 64"},
        {"version = 1\nnics = 1.5", ":2: nics is 1.5, not a whole number"},
        {"version = 1\nnics =", ":2: nics has no value"},
        {"version = 1\nnics = 1\nnics = 2", ":3: nics was already set on line 2"},
        {"version = 1\nprofile = verbs", ":2: profile is 'verbs', not one of: efa efa-direct tcp"},
        {"version = 1\nnics = 1\nbase = p5", ":3: base must come before"},
        {"version = 1\nbase = p9", ":2: base 'p9' is not a built-in platform"},
        {"version = 1\nbase = p5\nnics = 3\npci_switches = 2", ":4: 8 GPUs and 3 NICs do not"},
        {"{\"version\": 1}", ":1: expected 'key = value'"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        bool refused = !load(cases[i][0]) && strstr(error, cases[i][1]);
        if (!refused)
            printf("\nwanted '%s', got '%s'\n", cases[i][1], error);
        CU_ASSERT(refused);
    }
    CU_ASSERT(!load_bytes("v\0e\0", 4) && strstr(error, "UTF-8"));
    CU_ASSERT(!platform_load(&platform, "p7", error, sizeof error) && strstr(error, "p5en, p6"));
}

static void a_damaged_file_loads_soundly_or_is_refused(void)
{
    CU_ASSERT_FATAL(platform_load(&platform, "p5", error, sizeof error));
    struct platform whole = platform;
    struct random random = random_seeded(1, 0);
    for (int round = 0; round < 1000; round++) {
        platform = whole;
        char *text = written();
        size_t size = strlen(text);
        text[random_below(&random, size)] = (char)random_next(&random);
        if (load_bytes(text, size - random_below(&random, 9)))
            CU_ASSERT(platform.nic_gbps > 0 && platform.nics % platform.pci_switches == 0)
        else
            CU_ASSERT(error[0] != '\0')
        free(text);
    }
}

UNIT_TESTS(UNIT(built_in_platforms_survive_being_written), UNIT(files_may_be_typed_in_many_ways),
           UNIT(version_1_keeps_its_network), UNIT(what_a_fit_adds_survives_being_written),
           UNIT(nccl_topology_xml_gives_a_host), UNIT(a_bad_file_gets_its_line_and_cause),
           UNIT(a_damaged_file_loads_soundly_or_is_refused));
