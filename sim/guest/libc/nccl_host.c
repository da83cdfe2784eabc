/* What a whole NCCL needs of its host, beyond what a plugin does: files in /dev/shm that die with
 * the run, and the platform's processors in place of the real ones. */
#include "sim/guest/internal.h"
#include "sim/platform/pci.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SHARED_FOLDER "/dev/shm/"
#define DEFAULT_TOPOLOGY "/var/run/nvidia-topologyd/virtualTopology.xml"

enum {
    SERIAL_DIGITS = 6
};

/* By serial number, which ends the file's name; -1 once it is unlinked. */
static int *shared_files;
static size_t shared_count;

static bool is_shared(const char *path)
{
    return !strncmp(path, SHARED_FOLDER, strlen(SHARED_FOLDER));
}

static int *find_shared(const char *path)
{
    size_t serial = strtoul(path + strlen(path) - SERIAL_DIGITS, NULL, 16);
    errno = ENOENT;
    return serial < shared_count && shared_files[serial] >= 0 ? &shared_files[serial] : NULL;
}

static int open_shared(const char *path)
{
    const int *file = find_shared(path);
    return file ? dup(*file) : -1;
}

static int fake_mkstemp(char *path)
{
    if (!is_shared(path))
        return mkstemp(path);
    sprintf(path + strlen(path) - SERIAL_DIGITS, "%0*zx", SERIAL_DIGITS, shared_count);
    shared_files = sim_resize(shared_files, (shared_count + 1) * sizeof *shared_files);
    shared_files[shared_count++] = memfd_create("shared", MFD_CLOEXEC);
    return open_shared(path);
}

static int fake_unlink(const char *path)
{
    if (!is_shared(path))
        return unlink(path);
    int *file = find_shared(path);
    if (!file)
        return -1;
    close(*file);
    *file = -1;
    return 0;
}

static const char *processor_attributes(void)
{
    const char *kind = sim_config()->platform.cpu;
    return !strcmp(kind, "arm") ? " arch=\"arm64\""
           : !strcmp(kind, "amd")
               ? " arch=\"x86_64\" vendor=\"AuthenticAMD\" familyid=\"175\" modelid=\"1\""
               : " arch=\"x86_64\" vendor=\"GenuineIntel\" familyid=\"6\" modelid=\"85\"";
}

/* Copies the topology, with the platform's processors wherever it leaves them open. */
static void name_processors(const char *text, FILE *out)
{
    bool present[PCI_PACKAGES] = {false};
    for (const char *end; (end = strchr(text, '>')); text = end + 1) {
        size_t length = end - text - (end > text && end[-1] == '/');
        const char *node = memmem(text, length, "numaid=\"", 8);
        unsigned package = node ? (unsigned)atoi(node + 8) : PCI_PACKAGES;
        if (package < PCI_PACKAGES)
            present[package] = true;
        for (int i = 0; i < PCI_PACKAGES && memmem(text, length, "</system", 8); i++)
            if (!present[i])
                fprintf(out, "<cpu numaid=\"%d\"%s/>", i, processor_attributes());
        fprintf(out, "%.*s%s%.*s", (int)length, text,
                node && !memmem(text, length, "arch=", 5) ? processor_attributes() : "",
                (int)(end + 1 - text - length), text + length);
    }
    fputs(text, out);
}

/* NCCL asks the real processor for its make, with an instruction, unless this file has told it. */
static int open_topology(const char *path)
{
    char *text = NULL;
    if (strcmp(path, DEFAULT_TOPOLOGY) != 0) {
        FILE *given = fopen(path, "re");
        if (!given)
            return -1;
        if (getdelim(&text, &(size_t){0}, '\0', given) < 0 && text)
            *text = '\0';
        fclose(given);
    }
    int descriptor = memfd_create("topology", MFD_CLOEXEC);
    FILE *out = fdopen(dup(descriptor), "w");
    if (!out)
        sim_fail(SIM_UNSUPPORTED, "the simulator cannot make a file: %m");
    name_processors(text ?: "<system version=\"1\"></system>", out);
    fclose(out);
    free(text);
    lseek(descriptor, 0, SEEK_SET);
    return descriptor;
}

bool nccl_host_open(const char *path, int *descriptor)
{
    if (is_shared(path))
        *descriptor = open_shared(path);
    else if (!strcmp(path, getenv("NCCL_TOPO_FILE") ?: DEFAULT_TOPOLOGY))
        *descriptor = open_topology(path);
    else
        return false;
    return true;
}

static int fake_sched_setaffinity(void)
{
    return 0;
}

const struct sim_symbol nccl_host_symbols[] = {
    FAKE(mkstemp),
    FAKE(unlink),
    FAKE(sched_setaffinity),
    {NULL, NULL},
};
