/* The tables of the plugin that SLIP_CORE names, with the one slip that SLIP names planted in them.
 * If SLIP_WITNESS names a file, that is made once the slip has altered a value. */
#include "conformance/mutants/slips/slips.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define TABLE(version)                                                                             \
    __attribute__((visibility("default"))) ncclNet_v##version##_t ncclNetPlugin_v##version
TABLE(2);
TABLE(3);
TABLE(4);
TABLE(5);
TABLE(6);
TABLE(7);
TABLE(8);
TABLE(9);
TABLE(10);
TABLE(11);
TABLE(12);

/* `railyard` simulates only a plugin that names libfabric. */
__attribute__((used)) static const char uses[] = "fi_getinfo";

/* Every argument of every call is a word, in a register or on the stack. */
typedef ncclResult_t any_call(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t,
                              uintptr_t, uintptr_t);

static struct slip planted;
static any_call *sound;

static void witness(bool altered)
{
    static bool told;
    if (!altered || told)
        return;
    told = true;
    const char *path = getenv("SLIP_WITNESS");
    if (path)
        close(creat(path, 0600));
}

static uint64_t load(const void *from, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, from, size);
    return value;
}

static void store(void *to, size_t size, uint64_t value)
{
    witness(memcmp(to, &value, size) != 0);
    memcpy(to, &value, size);
}

static uint64_t narrowed(uint64_t value)
{
    int spare = 64 - abs(planted.bits);
    return planted.bits < 0 ? (uint64_t)((int64_t)(value << spare) >> spare)
                            : value << spare >> spare;
}

/* Of a number or a pointer, whether it is an argument, an element or a field. */
static void spoil(void *value, size_t size, void *other, size_t other_size)
{
    uint64_t was = load(value, size);
    if (planted.kind == SLIP_SWAPPED) {
        store(value, size, load(other, other_size));
        store(other, other_size, was);
    } else if (planted.kind == SLIP_ELEMENT_0) {
        store(value, size, load(other, size));
    } else {
        store(value, size, planted.kind == SLIP_NARROWED ? narrowed(was) : 0);
    }
}

static size_t width_of(enum slip_type type)
{
    return strchr("iIdS", type) ? sizeof(int) : sizeof(uintptr_t);
}

static ncclResult_t pass_on(const uintptr_t *a)
{
    return sound(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]);
}

static ncclResult_t pass_on_with(const uintptr_t *arguments, void *target)
{
    uintptr_t changed[8];
    memcpy(changed, arguments, sizeof changed);
    changed[planted.target.index] = (uintptr_t)target;
    return pass_on(changed);
}

static ncclResult_t spoil_array(uintptr_t *arguments)
{
    char copy[PLUGIN_MAX_GROUP * sizeof(uintptr_t)];
    const char *array = (const char *)arguments[planted.target.index];
    size_t width = width_of(planted.target.type), count = (unsigned)arguments[1];
    size_t other_width = sizeof(int) + sizeof(size_t) - width;
    if (!array)
        return pass_on(arguments);
    memcpy(copy, array, count * width);
    for (size_t i = 0; i < count; i++)
        if (planted.kind == SLIP_MISREAD)
            store(copy + i * width, width, load(array + i * other_width, other_width));
        else
            spoil(copy + i * width, width, copy, width);
    return pass_on_with(arguments, copy);
}

static ncclResult_t spoil_output(uintptr_t *arguments)
{
    uintptr_t elsewhere[PLUGIN_MAX_GROUP];
    char *output = (char *)arguments[planted.target.index];
    size_t width = width_of(planted.target.type);
    if (!output)
        return pass_on(arguments);
    if (planted.kind == SLIP_DROPPED) {
        ncclResult_t result = pass_on_with(arguments, memcpy(elsewhere, output, width));
        witness(memcmp(elsewhere, output, width) != 0);
        return result;
    }
    /* Only test's sizes are spoilt in other ways. Those that it wrote are no longer negative. */
    int *sizes = memset(elsewhere, 0xff, sizeof elsewhere);
    ncclResult_t result = pass_on_with(arguments, sizes);
    for (int i = 0; i < PLUGIN_MAX_GROUP && sizes[i] >= 0; i++)
        spoil(memcpy(output + i * width, &sizes[i], width), width, output, width);
    return result;
}

static ncclResult_t spoil_field(uintptr_t *arguments)
{
    char *all = (char *)arguments[planted.target.index], *field = all + planted.target.offset;
    uint64_t before = load(field, planted.target.size);
    ncclResult_t result = pass_on(arguments);
    if (planted.kind == SLIP_DROPPED)
        store(field, planted.target.size, before);
    else
        spoil(field, planted.target.size, all + planted.other.offset, planted.other.size);
    return result;
}

static ncclResult_t slip(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d, uintptr_t e,
                         uintptr_t f, uintptr_t g, uintptr_t h)
{
    uintptr_t arguments[SLIP_MOST_ARGUMENTS] = {a, b, c, d, e, f, g, h};
    enum slip_type type = planted.target.type;
    if (planted.kind == SLIP_NO_CALL || planted.kind == SLIP_NO_RESULT) {
        witness(planted.kind == SLIP_NO_CALL || pass_on(arguments) != ncclSuccess);
        return ncclSuccess;
    }
    if (type == TYPE_PROPERTIES)
        return spoil_field(arguments);
    if (planted.kind != SLIP_SWAPPED && strchr("PIZ", type))
        return spoil_array(arguments);
    if (planted.kind != SLIP_SWAPPED && strchr("odS", type))
        return spoil_output(arguments);
    bool number = strchr("iz", type);
    spoil(&arguments[planted.target.index], number ? width_of(type) : sizeof a,
          &arguments[planted.other.index], number ? width_of(planted.other.type) : sizeof a);
    return pass_on(arguments);
}

static void plant_if_chosen(const struct slip *candidate)
{
    static const char *chosen;
    chosen = chosen ?: getenv("SLIP") ?: "";
    if (strcmp(candidate->name, chosen) == 0)
        planted = *candidate;
}

__attribute__((constructor)) static void wrap(void)
{
    void *core = dlopen(getenv("SLIP_CORE") ?: "libnccl-net-railyard.so", RTLD_NOW);
    char *tables[] = {
        [2] = (char *)&ncclNetPlugin_v2, (char *)&ncclNetPlugin_v3, (char *)&ncclNetPlugin_v4,
        (char *)&ncclNetPlugin_v5,       (char *)&ncclNetPlugin_v6, (char *)&ncclNetPlugin_v7,
        (char *)&ncclNetPlugin_v8,       (char *)&ncclNetPlugin_v9, (char *)&ncclNetPlugin_v10,
        (char *)&ncclNetPlugin_v11,      (char *)&ncclNetPlugin_v12};
    for (int version = PLUGIN_OLDEST; core && version <= PLUGIN_NEWEST; version++) {
        char symbol[32];
        snprintf(symbol, sizeof symbol, PLUGIN_SYMBOL_FORMAT, version);
        const void *table = dlsym(core, symbol);
        if (table)
            memcpy(tables[version], table, plugin_abi(version)->table_bytes);
    }
    slips_each(plant_if_chosen);
    if (!planted.version)
        return;
    any_call **slot = (any_call **)(tables[planted.version] +
                                    plugin_version(planted.version)->offsets[planted.slot]);
    sound = *slot;
    *slot = sound ? slip : NULL;
}
