#include "harness/builtin.h"

#include "harness/exports.h"
#include "harness/runtime/child.h"
#include "harness/versions.h"
#include "nccl/gin.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define RELEASE_TEXT "NCCL version 2."
#define PROPERTIES_TYPE "ncclNetProperties_v"

enum {
    OLDEST_RELEASE = RELEASE(12, 7)
};

enum builtin_symbol {
    ANCHOR, /* exported, so that its address tells where the library lies */
    IB_TABLE,
    SOCKET_TABLE,
    IB_GIN_TABLE,
    IB_RMA_TABLE, /* its later name */
    SOCKET_RMA_TABLE,
    PLAIN_LOGGER,
    DETAILED_LOGGER,
    CURRENT_GPU,
    START_CUDA,
    SYMBOLS
};

static const char *const symbol_names[SYMBOLS] = {
    "ncclGetVersion",
    "ncclNetIb",
    "ncclNetSocket",
    "ncclGinIbProxy",
    "ncclRmaIbProxy",
    "ncclRmaSocketProxy",
    "_Z12ncclDebugLog17ncclDebugLogLevelmPKciS1_z",
    "_Z20ncclDebugLogInternal17ncclDebugLogLevelmPKcS1_iS1_z",
    "cudaGetDevice",
    "_Z19ncclCudaLibraryInitv"};

static struct builtin {
    struct builtin *next;
    char path[PATH_MAX];
    int version, gin_version;
    GElf_Sym symbols[SYMBOLS];
} * inspected;

bool builtin_is_nccl(Elf *elf)
{
    return exports_defines(elf, "ncclCommInitRank") && exports_defines(elf, symbol_names[ANCHOR]);
}

/* Gives the newest version of the interface that a name mentions. */
static int read_symbols(Elf *elf, struct builtin *builtin)
{
    GElf_Shdr header = {0};
    GElf_Sym symbol;
    Elf_Scn *section = exports_next_section(elf, NULL, SHT_SYMTAB, &header);
    Elf_Data *symbols = section ? elf_getdata(section, NULL) : NULL;
    long newest = 0;
    for (int i = 0; symbols && gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name) ?: "";
        const char *type = strstr(name, PROPERTIES_TYPE);
        long version = type ? strtol(type + strlen(PROPERTIES_TYPE), NULL, 10) : 0;
        newest = version > newest ? version : newest;
        for (int j = 0; j < SYMBOLS; j++)
            if (!strcmp(name, symbol_names[j]) && symbol.st_shndx != SHN_UNDEF)
                builtin->symbols[j] = symbol;
    }
    return (int)newest;
}

static int read_release(Elf *elf)
{
    size_t names;
    GElf_Shdr header;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL;
         (section = exports_next_section(elf, section, SHT_PROGBITS, &header));) {
        const char *name = elf_strptr(elf, names, header.sh_name) ?: "";
        const Elf_Data *data = strcmp(name, ".rodata") ? NULL : elf_rawdata(section, NULL);
        const char *text =
            data ? memmem(data->d_buf, data->d_size, RELEASE_TEXT, strlen(RELEASE_TEXT)) : NULL;
        if (!text || !memchr(text, '\0', (const char *)data->d_buf + data->d_size - text))
            continue;
        char *end;
        long minor = strtol(text + strlen(RELEASE_TEXT), &end, 10);
        long patch = *end == '.' ? strtol(end + 1, NULL, 10) : -1;
        if (minor > 0 && minor < 100 && patch >= 0 && patch < 100)
            return RELEASE((int)minor, (int)patch);
    }
    return 0;
}

/* 0 if the release has no proxy, or one of a size that the version does not have. */
static int version_of_proxy(const struct builtin *builtin, int release)
{
    static const struct {
        int first_release, version;
        size_t bytes;
    } known[] = {{RELEASE(32, 4)},
                 {RELEASE(32, 0), 16, sizeof(ncclRma_v16_t)},
                 {RELEASE(31, 0), 15, sizeof(ncclRma_v15_t)},
                 {RELEASE(30, 7), 14, sizeof(ncclRma_v14_t)},
                 {RELEASE(30, 0), 13, sizeof(ncclGin_v13_t)},
                 {RELEASE(29, 7), 12, sizeof(ncclGin_v12_t)},
                 {0, 11, sizeof(ncclGin_v11_t)}};
    size_t i = 0;
    while (known[i].first_release > release)
        i++;
    size_t bytes = builtin->symbols[IB_RMA_TABLE].st_size ?: builtin->symbols[IB_GIN_TABLE].st_size;
    return bytes == known[i].bytes ? known[i].version : 0;
}

bool builtin_inspect(Elf *elf, struct plugin_file *file, struct error *error)
{
    struct builtin found = {inspected, .version = PLUGIN_NEWEST};
    int named = read_symbols(elf, &found), release = read_release(elf);
    snprintf(file->name, sizeof file->name, "NCCL 2.%d.%d", release / 100 % 100, release % 100);
    if (!release)
        return error_set(error, "%.800s is a build of NCCL that does not state its release",
                         file->path);
    if (release < OLDEST_RELEASE)
        return error_set(error, "%.800s is %s, and Railyard knows releases from 2.12", file->path,
                         file->name);
    if (!found.symbols[IB_TABLE].st_value || !found.symbols[SOCKET_TABLE].st_value)
        return error_set(error,
                         "%.800s is %s without the symbols that locate its transports; use a "
                         "build that is not stripped, such as pip's or conda-forge's",
                         file->path, file->name);
    while (plugin_version(found.version)->first_release / 100 > release / 100)
        found.version--;
    if (named > PLUGIN_NEWEST ||
        found.symbols[IB_TABLE].st_size != plugin_abi(found.version)->table_bytes)
        return error_set(error, "%.800s is %s, whose transports have an interface unknown here",
                         file->path, file->name);
    found.gin_version = version_of_proxy(&found, release);
    file->tables[INTERFACE_GIN] = found.gin_version ? 1U << found.gin_version : 0;
    snprintf(found.path, sizeof found.path, "%s", file->path);
    struct builtin *kept = malloc(sizeof *kept);
    if (!kept)
        return error_set(error, "out of memory");
    *kept = found;
    inspected = kept;
    file->nccl_release = release;
    file->newest = file->versions[0] = found.version;
    file->version_count = 1;
    return true;
}

/* Elsewhere, NCCL's log stays its own. */
static void divert(char *base, const GElf_Sym *function, void *target)
{
#ifdef __x86_64__
    uint8_t jump[] = {0x49, 0xbb, [10] = 0x41, 0xff, 0xe3}; /* movabs $target, %r11; jmp *%r11 */
    char *start = base + function->st_value, *page = start - (uintptr_t)start % getpagesize();
    size_t size = start + sizeof jump - page;
    if (function->st_size < sizeof jump || mprotect(page, size, PROT_READ | PROT_WRITE | PROT_EXEC))
        return;
    memcpy(jump + 2, &target, sizeof target);
    memcpy(start, jump, sizeof jump);
    mprotect(page, size, PROT_READ | PROT_EXEC);
#else
    (void)base, (void)function, (void)target;
#endif
}

/* The Socket transport asks, only to name its threads, and fails where there is no GPU. */
static int first_gpu(int *gpu)
{
    return *gpu = 0;
}

bool builtin_net_is_socket(const char *net)
{
    return net && !strcasecmp(net, "Socket");
}

static const struct builtin *inspected_at(const char *path)
{
    const struct builtin *builtin = inspected;
    while (builtin && strcmp(builtin->path, path) != 0)
        builtin = builtin->next;
    return builtin;
}

const void *builtin_open(struct rank *rank, const char *path, void *library,
                         struct builtin_loggers loggers, int *version)
{
    const struct builtin *builtin = inspected_at(path);
    if (!builtin)
        return NULL;
    const GElf_Sym *symbols = builtin->symbols;
    char *base =
        (char *)rank_library_symbol(rank, library, symbol_names[ANCHOR]) - symbols[ANCHOR].st_value;
    divert(base, &symbols[PLAIN_LOGGER], (void *)loggers.plain);
    divert(base, &symbols[DETAILED_LOGGER], (void *)loggers.detailed);
    if (!rank_is_simulated(rank) && !rank_has_device(rank))
        divert(base, &symbols[CURRENT_GPU], (void *)first_gpu);
    *version = builtin->version;
    return base + symbols[builtin_net_is_socket(child.host.options->net) ? SOCKET_TABLE : IB_TABLE]
                      .st_value;
}

const void *builtin_proxy(const char *path, const void *net_table, int version)
{
    const struct builtin *builtin = inspected_at(path);
    if (!builtin)
        return NULL;
    const GElf_Sym *symbols = builtin->symbols;
    bool socket = builtin_net_is_socket(child.host.options->net);
    uint64_t place = socket ? symbols[SOCKET_RMA_TABLE].st_value
                            : symbols[IB_RMA_TABLE].st_value ?: symbols[IB_GIN_TABLE].st_value;
    const char *base = (const char *)net_table - symbols[socket ? SOCKET_TABLE : IB_TABLE].st_value;
    if (!place || version != builtin->gin_version)
        return NULL;
    /* The proxy calls CUDA's driver through pointers that NCCL fills in before any communicator. */
    if (symbols[START_CUDA].st_value)
        ((int (*)(void))(base + symbols[START_CUDA].st_value))();
    return base + place;
}
