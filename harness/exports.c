#include "harness/exports.h"

#include "harness/versions.h"

#include <elf.h>
#include <string.h>

struct elf {
    const char *bytes;
    size_t size;
    Elf64_Ehdr header;
};

/* Every read goes through here, so no offset in the file is trusted. */
static bool copy_out(const struct elf *elf, uint64_t offset, void *to, size_t size)
{
    if (offset > elf->size || size > elf->size - offset)
        return false;
    memcpy(to, elf->bytes + offset, size);
    return true;
}

static bool read_section(const struct elf *elf, size_t index, Elf64_Shdr *section)
{
    return index < elf->header.e_shnum &&
           copy_out(elf, elf->header.e_shoff + index * sizeof *section, section, sizeof *section);
}

static bool read_entry(const struct elf *elf, const Elf64_Shdr *section, size_t index, void *entry,
                       size_t size)
{
    return index < section->sh_size / size &&
           copy_out(elf, section->sh_offset + index * size, entry, size);
}

static void read_text(const struct elf *elf, uint64_t offset, char *text, size_t size)
{
    size_t length = 0;
    while (length + 1 < size && copy_out(elf, offset + length, &text[length], 1) && text[length])
        length++;
    text[length] = '\0';
}

/* Past the file's end for an address that has no bytes in it. */
static uint64_t offset_of_address(const struct elf *elf, uint64_t address)
{
    Elf64_Shdr section;
    for (size_t i = 0; read_section(elf, i, &section); i++)
        if (section.sh_type == SHT_PROGBITS && (section.sh_flags & SHF_ALLOC) &&
            address - section.sh_addr < section.sh_size)
            return section.sh_offset + address - section.sh_addr;
    return elf->size;
}

/* A pointer within the library is in its relocation, or with packed relocations in its place. */
static uint64_t read_pointer(const struct elf *elf, uint64_t address)
{
    Elf64_Shdr section;
    Elf64_Rela relocation;
    for (size_t i = 0; read_section(elf, i, &section); i++)
        for (size_t j = 0; section.sh_type == SHT_RELA &&
                           read_entry(elf, &section, j, &relocation, sizeof relocation);
             j++)
            if (relocation.r_offset == address)
                return relocation.r_addend;
    uint64_t pointer = 0;
    copy_out(elf, offset_of_address(elf, address), &pointer, sizeof pointer);
    return pointer;
}

static void find_tables(const struct elf *elf, const Elf64_Shdr *symbols,
                        uint64_t tables[PLUGIN_MAX_VERSIONS + 1])
{
    Elf64_Shdr strings;
    Elf64_Sym symbol;
    if (!read_section(elf, symbols->sh_link, &strings))
        return;
    for (size_t i = 0; read_entry(elf, symbols, i, &symbol, sizeof symbol); i++) {
        char name[32], wanted[32];
        read_text(elf, strings.sh_offset + symbol.st_name, name, sizeof name);
        if (symbol.st_shndx == SHN_UNDEF ||
            strncmp(name, PLUGIN_SYMBOL_FORMAT, strlen("ncclNet")) != 0)
            continue;
        for (int version = 1; version <= PLUGIN_MAX_VERSIONS; version++) {
            snprintf(wanted, sizeof wanted, PLUGIN_SYMBOL_FORMAT, version);
            if (strcmp(name, wanted) == 0)
                tables[version] = symbol.st_value;
        }
    }
}

void exports_read(const char *bytes, size_t size, struct plugin_file *file)
{
    struct elf elf = {.bytes = bytes, .size = size};
    uint64_t tables[PLUGIN_MAX_VERSIONS + 1] = {0};
    Elf64_Shdr section;
    if (!copy_out(&elf, 0, &elf.header, sizeof elf.header) ||
        elf.header.e_ident[EI_CLASS] != ELFCLASS64)
        return;
    for (size_t i = 0; read_section(&elf, i, &section); i++)
        if (section.sh_type == SHT_DYNSYM)
            find_tables(&elf, &section, tables);

    for (int version = 1; version <= PLUGIN_MAX_VERSIONS; version++) {
        if (tables[version])
            file->versions[file->version_count++] = version;
        if (tables[version] && plugin_abi(version))
            file->newest = version;
    }
    if (file->newest)
        read_text(&elf, offset_of_address(&elf, read_pointer(&elf, tables[file->newest])),
                  file->name, sizeof file->name);
}
