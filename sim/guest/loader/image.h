/* A guest's file, edited in memory so that the dynamic linker binds it to the simulator. */
#ifndef RAILYARD_SIM_GUEST_LOADER_IMAGE_H
#define RAILYARD_SIM_GUEST_LOADER_IMAGE_H

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>

enum {
    IMAGE_MOST_NEEDED = 128,
    IMAGE_MOST_SPANS = 16,
    IMAGE_JUMP_BYTES = 13
};

/* Whole pages that never change, and that the dynamic linker does not read. */
struct image_span {
    size_t offset, size;
    Elf64_Addr address;
    bool is_code;
    size_t before, after; /* more that can be mapped with it, once the linker has read it */
};

struct image_jump {
    Elf64_Addr address;
    uint8_t code[IMAGE_JUMP_BYTES];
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
    bool has_resolvers; /* code that the dynamic linker runs */
    bool stays_loaded;  /* dlclose would not unload it */

    /* Copies map these from the file itself, in this order, and then get the jumps. */
    struct image_span spans[IMAGE_MOST_SPANS];
    int span_count;
    struct image_jump *jumps;
    size_t jump_count;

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
