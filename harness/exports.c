#include "harness/exports.h"

#include "harness/versions.h"

#include <string.h>
#include <sys/param.h>

Elf_Scn *exports_next_section(Elf *elf, Elf_Scn *section, Elf64_Word type, GElf_Shdr *header)
{
    while ((section = elf_nextscn(elf, section)))
        if (gelf_getshdr(section, header) && header->sh_type == type)
            break;
    return section;
}

/* Copies what the file has of the `size` bytes at that address. */
static void read_at(Elf *elf, uint64_t address, void *to, size_t size)
{
    GElf_Shdr header;
    for (Elf_Scn *section = NULL;
         (section = exports_next_section(elf, section, SHT_PROGBITS, &header));) {
        uint64_t offset = address - header.sh_addr;
        const Elf_Data *data = header.sh_flags & SHF_ALLOC ? elf_rawdata(section, NULL) : NULL;
        if (data && offset < data->d_size)
            memcpy(to, (char *)data->d_buf + offset, MIN(size, data->d_size - offset));
    }
}

/* A pointer within the library is in its relocation, or with packed relocations in its place. */
static uint64_t read_pointer(Elf *elf, uint64_t address)
{
    GElf_Shdr header;
    GElf_Rela relocation;
    for (Elf_Scn *section = NULL;
         (section = exports_next_section(elf, section, SHT_RELA, &header));)
        for (int i = 0; gelf_getrela(elf_getdata(section, NULL), i, &relocation); i++)
            if (relocation.r_offset == address)
                return relocation.r_addend;
    uint64_t pointer = 0;
    read_at(elf, address, &pointer, sizeof pointer);
    return pointer;
}

static void find_tables(Elf *elf, uint64_t tables[PLUGIN_MAX_VERSIONS + 1])
{
    GElf_Shdr header = {0};
    GElf_Sym symbol;
    Elf_Data *symbols = elf_getdata(exports_next_section(elf, NULL, SHT_DYNSYM, &header), NULL);
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
        if (!name || symbol.st_shndx == SHN_UNDEF ||
            strncmp(name, PLUGIN_SYMBOL_FORMAT, strlen("ncclNet")) != 0)
            continue;
        for (int version = 1; version <= PLUGIN_MAX_VERSIONS; version++) {
            char wanted[32];
            snprintf(wanted, sizeof wanted, PLUGIN_SYMBOL_FORMAT, version);
            if (strcmp(name, wanted) == 0)
                tables[version] = symbol.st_value;
        }
    }
}

static bool has_symbol(Elf *elf, const char *name, bool defined)
{
    GElf_Shdr header = {0};
    GElf_Sym symbol;
    Elf_Data *symbols = elf_getdata(exports_next_section(elf, NULL, SHT_DYNSYM, &header), NULL);
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++)
        if ((symbol.st_shndx != SHN_UNDEF) == defined &&
            strcmp(elf_strptr(elf, header.sh_link, symbol.st_name) ?: "", name) == 0)
            return true;
    return false;
}

bool exports_defines(Elf *elf, const char *name)
{
    return has_symbol(elf, name, true);
}

bool exports_needs(Elf *elf, const char *name)
{
    return has_symbol(elf, name, false);
}

static bool is_unknown_table(const char *name)
{
    bool is_akin = false;
    for (const struct interface_symbol *known = interface_symbols; known->name; known++) {
        if (strcmp(name, known->name) == 0)
            return false;
        is_akin |= strncmp(name, known->name, strcspn(known->name, "0123456789")) == 0;
    }
    return is_akin;
}

static void find_unknown_table(Elf *elf, struct plugin_file *file)
{
    GElf_Shdr header = {0};
    GElf_Sym symbol;
    Elf_Data *symbols = elf_getdata(exports_next_section(elf, NULL, SHT_DYNSYM, &header), NULL);
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        const char *name = elf_strptr(elf, header.sh_link, symbol.st_name) ?: "";
        if (symbol.st_shndx != SHN_UNDEF && is_unknown_table(name))
            snprintf(file->unknown_table, sizeof file->unknown_table, "%s", name);
    }
}

void exports_read(Elf *elf, struct plugin_file *file)
{
    uint64_t tables[PLUGIN_MAX_VERSIONS + 1] = {0};
    if (gelf_getclass(elf) == ELFCLASS64)
        find_tables(elf, tables);
    for (int version = 1; version <= PLUGIN_MAX_VERSIONS; version++) {
        if (tables[version])
            file->versions[file->version_count++] = version;
        if (tables[version] && plugin_abi(version))
            file->newest = version;
    }
    for (const struct interface_symbol *symbol = interface_symbols; symbol->name; symbol++)
        if (exports_defines(elf, symbol->name))
            file->tables[symbol->interface] |= 1U << symbol->version;
    find_unknown_table(elf, file);
    if (file->newest)
        read_at(elf, read_pointer(elf, tables[file->newest]), file->name, sizeof file->name - 1);
}
