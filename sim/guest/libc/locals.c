/* Thread-local variables, keys and their destructors, kept apart for each simulated thread. */
#include "sim/guest/internal.h"

#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct tls_index {
    size_t module, offset;
};
void *__tls_get_addr(struct tls_index *index);

/* A module's number is used again after dlclose; its serial is not. */
struct module {
    const struct tls_template *template;
    uint64_t serial;
};

struct thread_key {
    void (*destructor)(void *);
    uint64_t serial; /* 0 once deleted */
};

struct keys {
    struct thread_key *keys;
    unsigned count;
};

/* A module's block, a key's value, or an object to destroy. */
struct local {
    struct local *next;
    uint64_t serial;
    void *value;
    void (*destructor)(void *);
};

struct guest_thread {
    struct local *blocks, *values, *objects;
    char *tokens;
};

static struct module *modules;
static size_t module_count;
static struct keys *keys_by_rank;
static uint64_t serials;

void locals_start(void)
{
    keys_by_rank = sim_alloc(sim_config()->ranks * sizeof *keys_by_rank);
}

void locals_register(size_t module, const struct tls_template *template)
{
    if (module >= module_count)
        modules = sim_resize(modules, (module + 1) * sizeof *modules);
    while (module >= module_count)
        modules[module_count++] = (struct module){0};
    modules[module] = (struct module){template, ++serials};
}

static struct guest_thread *own(void)
{
    if (!thread_current->guest)
        thread_current->guest = sim_alloc(sizeof(struct guest_thread));
    return thread_current->guest;
}

static struct local *find_or_add(struct local **list, uint64_t serial)
{
    struct local *local = *list;
    while (local && local->serial != serial)
        local = local->next;
    if (local)
        return local;
    local = sim_alloc(sizeof *local);
    *local = (struct local){.next = *list, .serial = serial};
    return *list = local;
}

__attribute__((force_align_arg_pointer)) static void *fake___tls_get_addr(struct tls_index *index)
{
    const struct module *module = index->module < module_count ? &modules[index->module] : NULL;
    if (!module || !module->template || !thread_current)
        return __tls_get_addr(index);
    struct local *block = find_or_add(&own()->blocks, module->serial);
    if (!block->value) {
        const struct tls_template *template = module->template;
        size_t alignment = template->alignment > 16 ? template->alignment : 16;
        if (posix_memalign(&block->value, alignment, template->size + 1))
            sim_fail(SIM_UNSUPPORTED, "the simulator is out of memory for thread-local variables");
        memset(block->value, 0, template->size);
        memcpy(block->value, template->initial, template->initial_size);
    }
    return (char *)block->value + index->offset;
}

static int fake___cxa_thread_atexit_impl(void (*destructor)(void *), void *object)
{
    if (!thread_current) /* SimGrid's own, which last as long as the process */
        return 0;
    struct local *local = find_or_add(&own()->objects, ++serials);
    local->value = object;
    local->destructor = destructor;
    return 0;
}

static int fake_pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
{
    struct keys *keys = &keys_by_rank[sim_rank()];
    keys->keys = sim_resize(keys->keys, (keys->count + 1) * sizeof *keys->keys);
    keys->keys[keys->count] = (struct thread_key){destructor, ++serials};
    *key = keys->count++;
    return 0;
}

static struct thread_key *live_key(pthread_key_t key)
{
    struct keys *keys = &keys_by_rank[sim_rank()];
    return key < keys->count && keys->keys[key].serial ? &keys->keys[key] : NULL;
}

static int fake_pthread_key_delete(pthread_key_t key)
{
    if (!live_key(key))
        return EINVAL;
    live_key(key)->serial = 0;
    return 0;
}

static void *fake_pthread_getspecific(pthread_key_t key)
{
    return live_key(key) ? find_or_add(&own()->values, live_key(key)->serial)->value : NULL;
}

static int fake_pthread_setspecific(pthread_key_t key, void *value)
{
    if (!live_key(key))
        return EINVAL;
    find_or_add(&own()->values, live_key(key)->serial)->value = value;
    return 0;
}

/* The C library's place in the string would be shared by every rank. */
static char *fake_strtok(char *text, const char *separators)
{
    return strtok_r(text, separators, &own()->tokens);
}

static struct local pop(struct local **list)
{
    struct local local = **list;
    free(*list);
    *list = local.next;
    return local;
}

static void destroy_values(void)
{
    for (pthread_key_t key = 0; key < keys_by_rank[sim_rank()].count; key++) {
        void *value = fake_pthread_getspecific(key);
        if (!value || !live_key(key)->destructor)
            continue;
        fake_pthread_setspecific(key, NULL);
        live_key(key)->destructor(value);
    }
}

void locals_release(void)
{
    struct guest_thread *guest = thread_current->guest;
    if (!guest)
        return;
    while (guest->objects) {
        struct local object = pop(&guest->objects);
        /* Not if its library has gone. */
        if (library_holding((void *)object.destructor))
            object.destructor(object.value);
    }
    /* As a process exits, its main thread's values stay as they are. */
    if (thread_current->number == 0)
        return;
    for (int round = 0; round < PTHREAD_DESTRUCTOR_ITERATIONS; round++)
        destroy_values();
    while (guest->values)
        pop(&guest->values);
    while (guest->blocks)
        free(pop(&guest->blocks).value);
}

const struct sim_symbol local_symbols[] = {
    FAKE(__tls_get_addr),
    FAKE(__cxa_thread_atexit_impl),
    FAKE(pthread_key_create),
    FAKE(pthread_key_delete),
    FAKE(pthread_getspecific),
    FAKE(pthread_setspecific),
    FAKE(strtok),
    {NULL, NULL},
};
