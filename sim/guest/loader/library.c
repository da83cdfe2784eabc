/* A rank's private copies of libraries. */
#include "sim/coverage.h"
#include "sim/guest/internal.h"
#include "sim/guest/loader/breakpoints.h"
#include "sim/guest/loader/image.h"
#include "sim/guest/loader/search.h"

#include <dlfcn.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

struct library {
    struct library *next; /* a library comes before those that it needs */
    struct image *image;
    void *handle;
    char *base;
    bool *armed; /* a search's breakpoints */
    int users;
    bool finished;
    size_t tls_module;
    struct tls_template tls;
    struct library *needed[];
};

static struct library **by_rank;

void libraries_start(void)
{
    by_rank = sim_alloc(sim_config()->ranks * sizeof *by_rank);
}

static struct library *own_libraries(void)
{
    return sim_rank() < 0 ? NULL : by_rank[sim_rank()];
}

/* The dynamic linker knows a library by its name, so each copy's spells a serial number in
 * slashes and dots. A debugger opens that name too, hence the process id. */
static void name_copy(int descriptor, char name[128])
{
    static unsigned serial;
    char *end = name + sprintf(name, "/proc/%d/fd", getpid());
    /* Padded, since the heap must look the same whatever the process id. */
    while (end < name + 20)
        *end++ = '/';
    for (unsigned bits = ++serial; bits; bits >>= 1)
        end = stpcpy(end, bits & 1 ? "/." : "/");
    sprintf(end, "/%d", descriptor);
}

/* Copies then share physical pages, and so the processor's caches. */
static void share_spans(const struct library *library)
{
    const struct image *image = library->image;
    for (const struct image_span *s = image->spans; s < image->spans + image->span_count; s++)
        if (mmap(library->base + s->address - s->before, s->before + s->size + s->after,
                 PROT_READ | (s->is_code ? PROT_EXEC : 0), MAP_PRIVATE | MAP_FIXED,
                 image->descriptor, (off_t)(s->offset - s->before)) == MAP_FAILED)
            sim_fail(SIM_UNSUPPORTED, "cannot map another copy of %s: %m", image->path);
}

static void write_jumps(const struct library *library)
{
    const struct image *image = library->image;
    Elf64_Addr first = UINT64_MAX, end = 0;
    for (size_t i = 0; i < image->jump_count; i++) {
        first = MIN(first, image->jumps[i].address / getpagesize() * getpagesize());
        end = MAX(end, image->jumps[i].address + IMAGE_JUMP_BYTES);
    }
    if (!end)
        return;
    if (mprotect(library->base + first, end - first, PROT_READ | PROT_WRITE))
        sim_fail(SIM_UNSUPPORTED, "cannot edit a copy of %s: %m", image->path);
    for (const struct image_jump *j = image->jumps; j < image->jumps + image->jump_count; j++)
        memcpy(library->base + j->address, j->code, sizeof j->code);
    mprotect(library->base + first, end - first, PROT_READ | PROT_EXEC);
}

/* A file with holes where the spans go. */
static int write_copy(const struct image *image, size_t size)
{
    int descriptor = memfd_create(basename(image->path), MFD_CLOEXEC);
    bool written = !ftruncate(descriptor, (off_t)size);
    for (size_t i = 0, from = 0; written && i <= (size_t)image->span_count; i++) {
        bool last = i == (size_t)image->span_count;
        size_t length = (last ? size : image->spans[i].offset) - from;
        written = pwrite(descriptor, image->bytes + from, length, (off_t)from) == (ssize_t)length;
        from += length + (last ? 0 : image->spans[i].size);
    }
    if (!written)
        sim_fail(SIM_UNSUPPORTED, "cannot make another copy of %s: %m", image->path);
    return descriptor;
}

static bool load_copy(struct library *library)
{
    const struct image *image = library->image;
    bool debug = sim_config()->debug;
    int descriptor = write_copy(image, debug ? image->size : image->loaded_size);
    char name[128];
    name_copy(descriptor, name);
    library->handle = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!debug)
        close(descriptor);
    struct link_map *map;
    if (!library->handle || dlinfo(library->handle, RTLD_DI_LINKMAP, &map)) {
        const char *cause = dlerror(), *copy = strstr(cause, name);
        guest_error_set("%s: %s", image->path, copy == cause ? copy + strlen(name) + 2 : cause);
        return false;
    }
    library->base = (char *)map->l_addr;
    share_spans(library);
    write_jumps(library);
    if (debug)
        return true;
    library->armed = breakpoints_set(image, library->base);
    /* For dladdr, stack traces and the sanitisers' symboliser. */
    free(map->l_name);
    map->l_name = strdup(image->path);
    return true;
}

static bool load_shared(const struct image *image)
{
    for (int i = 0; i < image->shared_count; i++) {
        char path[PATH_MAX];
        if (!strncmp(image->shared[i], "libstdc++", 9))
            bind_cxx_runtime();
        if (dlopen(image->shared[i], RTLD_LAZY | RTLD_NOLOAD))
            continue;
        if (!search_library(image->shared[i], image, path))
            return false;
        dlopen(path, RTLD_LAZY | RTLD_LOCAL); /* a failure shows when the copy is loaded */
    }
    return true;
}

/* Only what the library or its private dependencies define, and nothing of the shared ones. */
static void *private_symbol(const struct library *library, const char *name)
{
    char *address = dlsym(library->handle, name);
    const struct image *image = library->image;
    for (const Elf64_Phdr *s = image->segments; s < image->segments + image->segment_count; s++)
        if (s->p_type == PT_LOAD &&
            (uintptr_t)address - (uintptr_t)library->base - s->p_vaddr < s->p_memsz)
            return address;
    address = NULL;
    for (int i = 0; i < image->private_count && !address; i++)
        address = private_symbol(library->needed[i], name);
    return address;
}

static void bind_private(const struct library *library)
{
    struct image *image = library->image;
    for (size_t i = 0; image->private_count && i < image->import_count; i++) {
        void *address = NULL;
        for (int j = 0; j < image->private_count && !address; j++)
            address =
                private_symbol(library->needed[j], image->strings + image->imports[i]->st_name);
        if (address)
            image_bind(image, image->imports[i], address);
    }
}

static void start(struct library *library)
{
    const struct image *image = library->image;
    if (image->tls && !dlinfo(library->handle, RTLD_DI_TLS_MODID, &library->tls_module)) {
        library->tls =
            (struct tls_template){library->base + image->tls->p_vaddr, image->tls->p_filesz,
                                  image->tls->p_memsz, image->tls->p_align};
        locals_register(library->tls_module, &library->tls);
    }
    typedef void constructor(int, char **, char **);
    static char *no_arguments[] = {NULL};
    if (image->init)
        ((constructor *)(library->base + image->init))(0, no_arguments, environ);
    for (size_t i = 0; i < image->init_count; i++)
        ((constructor **)(library->base + image->init_array))[i](0, no_arguments, environ);
}

static void finish(struct library *library)
{
    const struct image *image = library->image;
    typedef void destructor(void);
    if (library->finished)
        return;
    library->finished = true;
    for (size_t i = image->fini_count; i--;)
        ((destructor **)(library->base + image->fini_array))[i]();
    if (image->fini)
        ((destructor *)(library->base + image->fini))();
}

static void discard(struct library *library)
{
    for (int i = library->image->private_count; i--;)
        if (library->needed[i])
            library_close(library->needed[i]);
    free(library);
}

static struct library *open_for(const char *name, const struct image *user, bool only_if_open,
                                int depth)
{
    char path[PATH_MAX];
    struct image *image = search_library(name, user, path) ? image_get(path) : NULL;
    for (struct library *library = own_libraries(); library; library = library->next)
        if (library->image == image) {
            library->users++;
            return library;
        }
    if (!image || only_if_open || !load_shared(image))
        return NULL;
    if (depth > IMAGE_MOST_NEEDED)
        sim_fail(SIM_UNSUPPORTED, "%s and its libraries need each other in a circle", image->path);

    struct library *library =
        sim_alloc(sizeof *library + image->private_count * sizeof *library->needed);
    library->image = image;
    library->users = 1;
    bool loaded = true;
    for (int i = 0; i < image->private_count && loaded; i++) {
        library->needed[i] = open_for(image->private[i], image, false, depth + 1);
        loaded = library->needed[i];
    }
    if (loaded)
        bind_private(library);
    if (!loaded || !load_copy(library)) {
        /* Copies do not see each other as libraries do, so this may be no fault of theirs. */
        if (loaded && (depth || image->private_count))
            sim_fail(SIM_UNSUPPORTED, "a private copy does not load: %s", guest_error());
        discard(library);
        return NULL;
    }
    library->next = by_rank[sim_rank()];
    by_rank[sim_rank()] = library;
    start(library);
    return library;
}

static const struct library *copy_holding(const void *address)
{
    for (const struct library *library = own_libraries(); library; library = library->next) {
        const struct image *image = library->image;
        for (int i = 0; i < image->segment_count; i++)
            if ((uintptr_t)address - (uintptr_t)library->base - image->segments[i].p_vaddr <
                image->segments[i].p_memsz)
                return library;
    }
    return NULL;
}

static const struct image *image_holding(const void *address)
{
    const struct library *library = copy_holding(address);
    return library ? library->image : NULL;
}

/* Code built with -fsanitize-coverage=trace-pc calls this in each of its blocks. */
static void trace_block(void)
{
    const char *address = __builtin_return_address(0);
    const struct library *library = copy_holding(address);
    if (library)
        sim_cover_block(address - library->base);
}

bool library_pass_breakpoint(char *instruction)
{
    const struct library *library = copy_holding(instruction);
    return library && breakpoints_pass(library->image, library->base, library->armed, instruction);
}

const struct sim_symbol coverage_symbols[] = {
    FAKE_AS(__sanitizer_cov_trace_pc, trace_block),
    {NULL, NULL},
};

const char *library_holding(const void *address)
{
    const struct image *image = image_holding(address);
    return image ? image->path : NULL;
}

struct library *library_open_from(const char *name, const void *caller, bool only_if_open)
{
    return open_for(name, image_holding(caller), only_if_open, 0);
}

void *library_symbol(struct library *library, const char *name)
{
    void *address = NULL;
    if (library) {
        address = private_symbol(library, name);
        return address ? address : dlsym(library->handle, name);
    }
    for (library = own_libraries(); library && !address; library = library->next)
        address = private_symbol(library, name);
    return address;
}

bool library_is_private(const void *handle)
{
    const struct library *library = own_libraries();
    while (library && library != handle)
        library = library->next;
    return library;
}

void *library_handle(const struct library *library)
{
    return library->handle;
}

void library_close(struct library *library)
{
    if (--library->users || library->image->stays_loaded || library->finished)
        return;
    finish(library);
    struct library **link = &by_rank[sim_rank()];
    while (*link != library)
        link = &(*link)->next;
    *link = library->next;
    if (library->tls_module)
        locals_register(library->tls_module, NULL);
    dlclose(library->handle);
    discard(library);
}

void guest_exit(void)
{
    locals_release();
    for (struct library *library = own_libraries(); library; library = library->next)
        finish(library);
    process_end(thread_current->process);
    __builtin_unreachable();
}
