#include "sim/guest/loader/image.h"

#include "sim/gpu/cuda.h"
#include "sim/guest/internal.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

/* A tag that the dynamic linker ignores. */
#define DT_REMOVED DT_CHECKSUM

enum {
    MANY_RANKS = 1024,
    LARGE_SECTION = 16 << 20
};

static struct image *images;

static _Noreturn void damaged(const struct image *image)
{
    sim_fail(SIM_UNSUPPORTED, "%s is damaged, or laid out as no linker does", image->path);
}

static void *at(const struct image *image, Elf64_Addr address, size_t size)
{
    for (const Elf64_Phdr *s = image->segments; s < image->segments + image->segment_count; s++)
        if (s->p_type == PT_LOAD && address >= s->p_vaddr && size <= s->p_filesz &&
            address - s->p_vaddr <= s->p_filesz - size)
            return image->bytes + s->p_offset + (address - s->p_vaddr);
    damaged(image);
}

static const char *string_at(const struct image *image, size_t offset)
{
    if (offset >= image->strings_size)
        damaged(image);
    return image->strings + offset;
}

static Elf64_Dyn *find(Elf64_Dyn *dynamic, Elf64_Sxword tag)
{
    for (; dynamic->d_tag != DT_NULL; dynamic++)
        if (dynamic->d_tag == tag)
            return dynamic;
    return NULL;
}

static Elf64_Xword value_of(Elf64_Dyn *dynamic, Elf64_Sxword tag)
{
    Elf64_Dyn *entry = find(dynamic, tag);
    return entry ? entry->d_un.d_val : 0;
}

static Elf64_Xword take(Elf64_Dyn *dynamic, Elf64_Sxword tag)
{
    Elf64_Dyn *entry = find(dynamic, tag);
    if (!entry)
        return 0;
    entry->d_tag = DT_REMOVED;
    return entry->d_un.d_val;
}

/* The dynamic linker looks no further for a local symbol, and adds no base to an absolute one. */
void image_bind(struct image *image, Elf64_Sym *symbol, void *address)
{
    symbol->st_info = ELF64_ST_INFO(STB_LOCAL, STT_NOTYPE);
    symbol->st_other = STV_HIDDEN;
    symbol->st_shndx = SHN_ABS;
    symbol->st_value = (Elf64_Addr)address;
    if (image->versions)
        image->versions[symbol - image->symbols] = VER_NDX_GLOBAL;
}

static void edit_symbol(struct image *image, Elf64_Sym *symbol)
{
    if (ELF64_ST_BIND(symbol->st_info) == STB_GNU_UNIQUE) {
        /* One of these is shared by the whole process, whatever dlopen is told. */
        symbol->st_info = ELF64_ST_INFO(STB_WEAK, ELF64_ST_TYPE(symbol->st_info));
        image->stays_loaded = true;
    }
    if (symbol->st_shndx != SHN_UNDEF || !symbol->st_name)
        return;
    void *address = binding_for(string_at(image, symbol->st_name));
    if (address) {
        image_bind(image, symbol, address);
        return;
    }
    image->imports = sim_resize(image->imports, (image->import_count + 1) * sizeof *image->imports);
    image->imports[image->import_count++] = symbol;
}

static void edit_relocations(struct image *image, Elf64_Dyn *dynamic, Elf64_Sxword table,
                             Elf64_Sxword table_size)
{
    size_t size = value_of(dynamic, table_size);
    const Elf64_Rela *relocations = size ? at(image, value_of(dynamic, table), size) : NULL;
    for (size_t i = 0; i < size / sizeof *relocations; i++) {
        size_t index = ELF64_R_SYM(relocations[i].r_info);
        Elf64_Sym *symbol =
            at(image, value_of(dynamic, DT_SYMTAB) + index * sizeof *symbol, sizeof *symbol);
        int type = ELF64_R_TYPE(relocations[i].r_info);
        if ((type == R_X86_64_TPOFF64 || type == R_X86_64_TLSDESC) &&
            (!index || symbol->st_shndx != SHN_UNDEF))
            sim_fail(SIM_UNSUPPORTED,
                     "%s has thread-local variables that simulated threads cannot keep apart "
                     "(build it with -ftls-model=global-dynamic -mtls-dialect=gnu)",
                     image->path);
        image->has_resolvers |=
            type == R_X86_64_IRELATIVE || ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC;
        edit_symbol(image, symbol);
    }
}

static void edit_needed(struct image *image, Elf64_Dyn *dynamic)
{
    for (Elf64_Dyn *entry = dynamic; (entry = find(entry, DT_NEEDED)); entry++) {
        const char *file = string_at(image, entry->d_un.d_val);
        if (image->shared_count + image->private_count == IMAGE_MOST_NEEDED)
            sim_fail(SIM_UNSUPPORTED, "%s needs more than %d libraries", image->path,
                     IMAGE_MOST_NEEDED);
        if (library_is_shared(file)) {
            image->shared[image->shared_count++] = file;
            continue;
        }
        entry->d_tag = DT_REMOVED;
        if (!binding_replaces(file))
            image->private[image->private_count++] = file;
    }
}

/* Ranks share the simulator's C++ runtime, which may be older than the guest's. A function that it
 * really lacks still fails the load, by name. */
static void weaken_versions(struct image *image, Elf64_Addr address, const Elf64_Verneed *need)
{
    address += need->vn_aux;
    for (int i = 0; i < need->vn_cnt; i++) {
        Elf64_Vernaux *version = at(image, address, sizeof *version);
        version->vna_flags |= VER_FLG_WEAK;
        address += version->vna_next;
    }
}

/* Unlinks the version requirements on libraries that are no longer listed as needed. */
static void edit_versions(struct image *image, Elf64_Dyn *dynamic)
{
    Elf64_Dyn *head = find(dynamic, DT_VERNEED);
    Elf64_Verneed *kept = NULL;
    for (Elf64_Addr address = head ? head->d_un.d_ptr : 0, next; address; address = next) {
        Elf64_Verneed *need = at(image, address, sizeof *need);
        next = need->vn_next ? address + need->vn_next : 0;
        if (!library_is_shared(string_at(image, need->vn_file)))
            continue;
        if (!strncmp(string_at(image, need->vn_file), "libstdc++", 9))
            weaken_versions(image, address, need);
        if (kept)
            kept->vn_next = (char *)need - (char *)kept;
        else
            head->d_un.d_ptr = address;
        kept = need;
        kept->vn_next = 0;
    }
    if (kept)
        return;
    take(dynamic, DT_VERNEED);
    if (!find(dynamic, DT_VERDEF))
        take(dynamic, DT_VERSYM);
}

static void edit(struct image *image, Elf64_Dyn *dynamic)
{
    image->strings_size = value_of(dynamic, DT_STRSZ);
    image->strings = at(image, value_of(dynamic, DT_STRTAB), image->strings_size);
    image->symbols = at(image, value_of(dynamic, DT_SYMTAB), sizeof(Elf64_Sym));
    if (find(dynamic, DT_VERSYM))
        image->versions = at(image, value_of(dynamic, DT_VERSYM), sizeof(Elf64_Half));
    Elf64_Xword search = value_of(dynamic, find(dynamic, DT_RUNPATH) ? DT_RUNPATH : DT_RPATH);
    image->search_path = string_at(image, search);
    if (find(dynamic, DT_TEXTREL) || value_of(dynamic, DT_FLAGS_1) & DF_1_PIE)
        sim_fail(SIM_UNSUPPORTED, "%s was not built with -shared -fPIC", image->path);

    image->stays_loaded = value_of(dynamic, DT_FLAGS_1) & DF_1_NODELETE;
    image->init = take(dynamic, DT_INIT);
    image->fini = take(dynamic, DT_FINI);
    image->init_array = take(dynamic, DT_INIT_ARRAY);
    image->fini_array = take(dynamic, DT_FINI_ARRAY);
    image->init_count = take(dynamic, DT_INIT_ARRAYSZ) / sizeof(Elf64_Addr);
    image->fini_count = take(dynamic, DT_FINI_ARRAYSZ) / sizeof(Elf64_Addr);
    take(dynamic, DT_SONAME);

    edit_needed(image, dynamic);
    edit_versions(image, dynamic);
    edit_relocations(image, dynamic, DT_RELA, DT_RELASZ);
    edit_relocations(image, dynamic, DT_JMPREL, DT_PLTRELSZ);
}

static bool fits(const struct image *image, size_t offset, size_t size)
{
    return offset <= image->size && size <= image->size - offset;
}

static Elf64_Dyn *read_segments(struct image *image)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image->bytes;
    if (memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_type != ET_DYN ||
        header->e_machine != EM_X86_64 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        !fits(image, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
        return NULL;
    image->segments = (const Elf64_Phdr *)(image->bytes + header->e_phoff);
    image->segment_count = header->e_phnum;

    Elf64_Dyn *dynamic = NULL;
    for (const Elf64_Phdr *s = image->segments; s < image->segments + image->segment_count; s++) {
        if (!fits(image, s->p_offset, s->p_filesz))
            return NULL;
        if (s->p_offset + s->p_filesz > image->loaded_size)
            image->loaded_size = s->p_offset + s->p_filesz;
        if (s->p_type == PT_DYNAMIC)
            dynamic = (Elf64_Dyn *)(image->bytes + s->p_offset);
        if (s->p_type == PT_TLS)
            image->tls = s;
    }
    return dynamic;
}

static Elf64_Dyn *map(struct image *image)
{
    struct stat status;
    if (fstat(image->descriptor, &status) || status.st_size < (off_t)sizeof(Elf64_Ehdr))
        return NULL;
    image->size = status.st_size;
    image->bytes =
        mmap(NULL, image->size, PROT_READ | PROT_WRITE, MAP_PRIVATE, image->descriptor, 0);
    if (image->bytes == MAP_FAILED)
        return NULL;
    Elf64_Dyn *dynamic = read_segments(image);
    if (!dynamic)
        munmap(image->bytes, image->size);
    return dynamic;
}

static void divert(struct image *image, const Elf64_Sym *symbol, const char *name, bool before_12)
{
    /* movabs $target, %r11; jmp *%r11 */
    struct image_jump jump = {symbol->st_value, {0x49, 0xbb, [10] = 0x41, 0xff, 0xe3}};
    if (ELF64_ST_TYPE(symbol->st_info) != STT_FUNC || symbol->st_shndx == SHN_UNDEF ||
        symbol->st_size < sizeof jump.code || strncmp(name, "cuda", 4) != 0)
        return;
    bool is_shorter = before_12 && !strncmp(name, "cudaGetDriverEntryPoint", 23);
    void *target = is_shorter ? (void *)cuda_lookup_before_12 : binding_of_fake_cuda(name);
    if (!target)
        return;
    at(image, jump.address, sizeof jump.code);
    memcpy(jump.code + 2, &target, sizeof target);
    image->jumps = sim_resize(image->jumps, (image->jump_count + 1) * sizeof jump);
    image->jumps[image->jump_count++] = jump;
}

/* The static CUDA runtime reaches the driver through a private interface. Where the file still has
 * its symbol table, the runtime's own entry points can be made to jump to the fake ones. */
static void divert_static_cuda(struct image *image)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image->bytes;
    if (!fits(image, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image->bytes + header->e_shoff);
    for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
        if (table->sh_type != SHT_SYMTAB || table->sh_link >= header->e_shnum)
            continue;
        const Elf64_Shdr *names = &sections[table->sh_link];
        if (!fits(image, table->sh_offset, table->sh_size) ||
            !fits(image, names->sh_offset, names->sh_size))
            damaged(image);
        const Elf64_Sym *symbols = (const Elf64_Sym *)(image->bytes + table->sh_offset);
        const char *text = image->bytes + names->sh_offset;
        bool before_12 = !memmem(text, names->sh_size, "cudaStreamGetId", 15);
        for (size_t i = 0; i < table->sh_size / sizeof *symbols; i++)
            if (symbols[i].st_name < names->sh_size)
                divert(image, &symbols[i], text + symbols[i].st_name, before_12);
    }
}

/* Sections say what segments do not: older linkers put code, constants and the edited tables in
 * one.
 */
static void find_spans(struct image *image)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)image->bytes;
    if (!fits(image, header->e_shoff, header->e_shnum * sizeof(Elf64_Shdr)))
        return;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(image->bytes + header->e_shoff);
    size_t page = getpagesize(), taken = 0;
    for (const Elf64_Shdr *s = sections; s < sections + header->e_shnum; s++) {
        size_t start = roundup(s->sh_offset, page), end = (s->sh_offset + s->sh_size) / page * page;
        bool is_code = s->sh_flags & SHF_EXECINSTR;
        /* A debugger loses its breakpoints in code that changes, and reads the rest from the copy.
         */
        bool wanted = sim_config()->debug ? !is_code && s->sh_size > LARGE_SECTION
                                          : !is_code || !image->has_resolvers;
        if (s->sh_type != SHT_PROGBITS || (s->sh_flags & (SHF_ALLOC | SHF_WRITE)) != SHF_ALLOC ||
            !wanted || start < taken || start >= end || image->span_count == IMAGE_MOST_SPANS ||
            at(image, s->sh_addr, s->sh_size) != image->bytes + s->sh_offset)
            continue;
        image->spans[image->span_count++] =
            (struct image_span){start, end - start, s->sh_addr + start - s->sh_offset, is_code};
        taken = end;
    }
}

/* Linux gives a process 65,530 mappings, and a span in the middle of a segment costs two more. */
static void widen_spans(struct image *image)
{
    const char *file = mmap(NULL, image->size, PROT_READ, MAP_PRIVATE, image->descriptor, 0);
    if (file == MAP_FAILED)
        return;
    size_t page = getpagesize();
    for (struct image_span *span = image->spans; span < image->spans + image->span_count; span++) {
        for (const Elf64_Phdr *s = image->segments; s < image->segments + image->segment_count;
             s++) {
            if (s->p_type != PT_LOAD || s->p_flags != (span->is_code ? PF_R | PF_X : PF_R) ||
                span->offset - s->p_offset >= s->p_filesz ||
                !fits(image, s->p_offset, s->p_filesz) ||
                memcmp(file + s->p_offset, image->bytes + s->p_offset, s->p_filesz) != 0)
                continue;
            span->before = span->offset - s->p_offset / page * page;
            span->after = roundup(s->p_offset + s->p_filesz, page) - span->offset - span->size;
        }
    }
    munmap((void *)file, image->size);
}

struct image *image_get(const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real)) {
        guest_error_set("%s: %m", path);
        return NULL;
    }
    for (struct image *image = images; image; image = image->next)
        if (!strcmp(image->path, real))
            return image;

    struct image *image = sim_alloc(sizeof *image);
    image->descriptor = open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    Elf64_Dyn *dynamic = map(image);
    if (!dynamic) {
        guest_error_set("%s: not a readable x86-64 shared object", path);
        close(image->descriptor);
        free(image);
        return NULL;
    }
    image->path = strdup(real);
    edit(image, dynamic);
    divert_static_cuda(image);
    find_spans(image);
    if (sim_config()->ranks > MANY_RANKS)
        widen_spans(image);
    image->next = images;
    return images = image;
}
