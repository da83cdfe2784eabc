/* What a shared library's symbol table says of it, read without loading it. */
#ifndef RAILYARD_HARNESS_EXPORTS_H
#define RAILYARD_HARNESS_EXPORTS_H

#include "harness/plugin.h"

#include <gelf.h>

/* Fills in the versions that the file defines, and the name that the newest known table starts
 * with. Whatever a damaged or stripped file does not yield is left alone. */
void exports_read(Elf *elf, struct plugin_file *file);
bool exports_defines(Elf *elf, const char *name);
bool exports_needs(Elf *elf, const char *name);

/* The next section of that type, with its header. */
Elf_Scn *exports_next_section(Elf *elf, Elf_Scn *section, Elf64_Word type, GElf_Shdr *header);

#endif
