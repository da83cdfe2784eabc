#include "harness/no_gpu.h"

#include "common/units.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gelf.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* That of the library, which each copy overwrites. */
#define NO_GPU_SONAME "libcudart.so.standing-in"

__asm__(".pushsection .rodata\n"
        "no_gpu_start: .incbin \"library.so\"\n"
        "no_gpu_end:\n"
        ".popsection");
extern const char no_gpu_start[] __attribute__((visibility("hidden")));
extern const char no_gpu_end[] __attribute__((visibility("hidden")));

static void *stand_in;

bool no_gpu_stands_in(void)
{
    return stand_in;
}

/* The dynamic linker takes a loaded library for any file that has its SONAME. The descriptor stays
 * open, so that no later copy has the same path. */
static void *load_as(const char *soname)
{
    size_t size = no_gpu_end - no_gpu_start;
    const char *name = memmem(no_gpu_start, size, NO_GPU_SONAME, sizeof NO_GPU_SONAME);
    int file = memfd_create(soname, MFD_CLOEXEC);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", file);
    bool written = write(file, no_gpu_start, size) == (ssize_t)size &&
                   pwrite(file, soname, strlen(soname) + 1, name - no_gpu_start) > 0;
    return written ? dlopen(path, RTLD_NOW | RTLD_LOCAL) : NULL;
}

static bool mentions(Elf *file, const char *word)
{
    size_t size;
    const char *bytes = elf_rawfile(file, &size);
    return bytes && memmem(bytes, size, word, strlen(word));
}

/* Our own plugin does without CUDA by itself, and NCCL is no plugin. */
static bool needs_stand_in(Elf *file)
{
    return mentions(file, "libcuda") && !mentions(file, "RAILYARD_TRANSPORT") &&
           !mentions(file, "ncclCommInitRank") && !dlopen("libcuda.so.1", RTLD_LAZY | RTLD_LOCAL);
}

static void divert(char *function, const void *target)
{
#ifdef __x86_64__
    /* movabs $target, %r11; jmp *%r11 */
    struct __attribute__((packed)) {
        uint16_t load;
        const void *target;
        uint8_t jump[3];
    } code = {0xbb49, target, {0x41, 0xff, 0xe3}};
#else
    /* ldr x16, target; br x16 */
    struct {
        uint32_t load, jump;
        const void *target;
    } code = {0x58000050, 0xd61f0200, target};
#endif
    char *page = function - (uintptr_t)function % getpagesize();
    size_t size = function + sizeof code - page;
    if (mprotect(page, size, PROT_READ | PROT_WRITE) != 0)
        return;
    memcpy(function, &code, sizeof code);
    mprotect(page, size, PROT_READ | PROT_EXEC);
    __builtin___clear_cache(function, function + sizeof code);
}

/* A runtime that is linked in talks to the driver privately, so its own entry points must go. */
static void divert_static_runtime(Elf *file, void *library)
{
    struct link_map *map;
    GElf_Shdr header;
    GElf_Sym symbol;
    if (dlinfo(library, RTLD_DI_LINKMAP, &map) != 0)
        return;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type != SHT_SYMTAB)
            continue;
        for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
            const char *name = elf_strptr(file, header.sh_link, symbol.st_name);
            bool is_cuda = GELF_ST_TYPE(symbol.st_info) == STT_FUNC && symbol.st_size >= 16 &&
                           name && strncmp(name, "cuda", 4) == 0;
            const void *target = is_cuda ? dlsym(stand_in, name) : NULL;
            if (target)
                divert((char *)map->l_addr + symbol.st_value, target);
        }
    }
}

void *no_gpu_open(struct rank *rank, const char *path, struct error *error)
{
    static const char *const sonames[] = {"libcuda.so.1",    "libcuda.so",
                                          "libcudart.so",    "libcudart.so.13",
                                          "libcudart.so.12", "libcudart.so.11.0"};
    if (rank_is_simulated(rank))
        return rank_library_open(rank, path, error);
    elf_version(EV_CURRENT);
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    Elf *file = elf_begin(descriptor, ELF_C_READ_MMAP, NULL);
    if (!stand_in && file && needs_stand_in(file))
        for (size_t i = 0; i < COUNT_OF(sonames); i++)
            stand_in = load_as(sonames[i]);
    void *library = rank_library_open(rank, path, error);
    if (stand_in && file && library)
        divert_static_runtime(file, library);
    elf_end(file);
    close(descriptor);
    return library;
}
