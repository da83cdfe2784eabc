/* A guest's file, edited in memory so that the dynamic linker binds it to the simulator. */
#ifndef RAILYARD_SIM_GUEST_LOADER_IMAGE_H
#define RAILYARD_SIM_GUEST_LOADER_IMAGE_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    IMAGE_MOST_NEEDED = 128
};

struct image {
    struct image *next;
    char *path;
    int descriptor;
    char *bytes;
    size_t size, loaded_size;

    const Elf64_Phdr *segments, *tls;
    int segment_count;
    Elf64_Sym *symbols;
    const char *strings, *search_path;
    size_t strings_size;
    Elf64_Half *versions;

    /* Taken out of the dynamic section, for the loader to run once it can follow them. */
    Elf64_Addr init, fini, init_array, fini_array;
    size_t init_count, fini_count;
    bool code_edited;
    bool stays_loaded; /* dlclose would not unload it */

    /* Libraries that it needs: those that ranks share, and those of which each gets a copy. */
    const char *shared[IMAGE_MOST_NEEDED], *private[IMAGE_MOST_NEEDED];
    int shared_count, private_count;
    Elf64_Sym **imports; /* undefined, and not the simulator's */
    size_t import_count;
};

/* Read once for each path. Null, with the cause in guest_error, if it is no shared object. */
struct image *image_get(const char *path);
void image_bind(struct image *image, Elf64_Sym *symbol, void *address);

#endif
