#include "conformance/mutants/slips/slips.h"

#include "common/units.h"

#include <string.h>

/* A signature, for the versions from `since` until its slot's next one: TYPE=NAME for each
 * argument. */
static const struct call_shape {
    enum plugin_slot slot;
    int since;
    const char *arguments;
} signatures[] = {
    {SLOT_init, 2, "p=logFunction"},
    {SLOT_init, 10, "p=logFunction p=profFunction"},
    {SLOT_init, 11, "o=ctx z=commId p=config p=logFunction p=profFunction"},
    {SLOT_devices, 2, "d=ndev"},
    {SLOT_pciPath, 2, "i=dev o=path"},
    {SLOT_ptrSupport, 2, "i=dev d=supportedTypes"},
    {SLOT_getProperties, 3, "i=dev R=props"},
    {SLOT_listen, 2, "i=dev p=handle o=listenComm"},
    {SLOT_listen, 11, "p=ctx i=dev p=handle o=listenComm"},
    {SLOT_connect, 2, "i=dev p=handle o=sendComm"},
    {SLOT_connect, 7, "i=dev p=handle o=sendComm o=sendDevComm"},
    {SLOT_connect, 10, "i=dev p=config p=handle o=sendComm o=sendDevComm"},
    {SLOT_connect, 11, "p=ctx i=dev p=handle o=sendComm o=sendDevComm"},
    {SLOT_accept, 2, "p=listenComm o=recvComm"},
    {SLOT_accept, 7, "p=listenComm o=recvComm o=recvDevComm"},
    {SLOT_regMr, 2, "p=comm p=data i=size i=type o=mhandle"},
    {SLOT_regMr, 8, "p=comm p=data z=size i=type o=mhandle"},
    {SLOT_regMrDmaBuf, 6, "p=comm p=data z=size i=type z=offset i=fd o=mhandle"},
    {SLOT_deregMr, 2, "p=comm p=mhandle"},
    {SLOT_isend, 2, "p=sendComm p=data i=size p=mhandle o=request"},
    {SLOT_isend, 5, "p=sendComm p=data i=size i=tag p=mhandle o=request"},
    {SLOT_isend, 9, "p=sendComm p=data z=size i=tag p=mhandle o=request"},
    {SLOT_isend, 10, "p=sendComm p=data z=size i=tag p=mhandle p=phandle o=request"},
    {SLOT_irecv, 2, "p=recvComm p=data i=size p=mhandle o=request"},
    {SLOT_irecv, 5, "p=recvComm i=n P=data I=sizes I=tags P=mhandles o=request"},
    {SLOT_irecv, 9, "p=recvComm i=n P=data Z=sizes I=tags P=mhandles o=request"},
    {SLOT_irecv, 10, "p=recvComm i=n P=data Z=sizes I=tags P=mhandles P=phandles o=request"},
    {SLOT_flush, 2, "p=recvComm p=data i=size p=mhandle"},
    {SLOT_iflush, 4, "p=recvComm p=data i=size p=mhandle o=request"},
    {SLOT_iflush, 5, "p=recvComm i=n P=data I=sizes P=mhandles o=request"},
    {SLOT_test, 2, "p=request d=done S=sizes"},
    {SLOT_closeSend, 2, "p=sendComm"},
    {SLOT_closeRecv, 2, "p=recvComm"},
    {SLOT_closeListen, 2, "p=listenComm"},
    {SLOT_makeVDevice, 9, "d=d p=props"},
    {SLOT_finalize, 11, "p=ctx"},
};

#define FIELD(name, member)                                                                        \
    {                                                                                              \
        name, offsetof(struct plugin_properties, member),                                          \
            sizeof((struct plugin_properties){0}.member)                                           \
    }

static const struct property {
    const char *name;
    size_t offset, size;
} properties[] = {
    FIELD("name", name),
    FIELD("pciPath", pci_path),
    FIELD("guid", guid),
    FIELD("ptrSupport", ptr_support),
    FIELD("regIsGlobal", reg_is_global),
    FIELD("forceFlush", force_flush),
    FIELD("speed", speed),
    FIELD("port", port),
    FIELD("latency", latency),
    FIELD("maxComms", max_comms),
    FIELD("maxRecvs", max_recvs),
    FIELD("netDeviceType", device_type),
    FIELD("netDeviceVersion", device_version),
    FIELD("vProps.ndevs", members.count),
    FIELD("vProps.devs", members.devices[0]),
    FIELD("maxP2pBytes", max_p2p_bytes),
    FIELD("maxCollBytes", max_coll_bytes),
    FIELD("maxMultiRequestSize", max_multi_request_size),
    FIELD("railId", rail_id),
    FIELD("planeId", plane_id),
};

struct argument {
    char name[32];
    struct slip_target target;
};

/* Each byte of the version's struct holds its own offset, and so tells where a field came from. */
static size_t list_fields(int version, int index, struct argument *fields)
{
    _Alignas(8) uint8_t numbered[256], unset = UINT8_MAX;
    struct plugin_properties read;
    for (size_t i = 0; i < sizeof numbered; i++)
        numbered[i] = (uint8_t)i;
    memset(&read, unset, sizeof read);
    plugin_version(version)->read_properties(numbered, &read);
    size_t count = 0;
    for (const struct property *field = properties; field < properties + COUNT_OF(properties);
         field++) {
        const uint8_t *bytes = (const uint8_t *)&read + field->offset;
        if (*bytes == unset)
            continue;
        size_t size = bytes[2] == *bytes + 2 ? field->size : sizeof(int16_t);
        snprintf(fields[count].name, sizeof fields->name, "%s", field->name);
        fields[count++].target = (struct slip_target){index, TYPE_PROPERTIES, *bytes, size};
    }
    return count;
}

static size_t list_arguments(const struct call_shape *signature, int version,
                             struct argument *arguments)
{
    size_t count = 0;
    int index = 0;
    for (const char *word = signature->arguments; *word; word += *word == ' ', index++) {
        int length = (int)strcspn(word, " ");
        if (*word == TYPE_PROPERTIES) {
            count += list_fields(version, index, arguments + count);
        } else {
            snprintf(arguments[count].name, sizeof arguments->name, "%.*s", length - 2, word + 2);
            arguments[count++].target = (struct slip_target){index, (enum slip_type) * word};
        }
        word += length;
    }
    return count;
}

struct slip_generator {
    void (*visit)(const struct slip *slip);
    struct slip slip;
};

static void offer(struct slip_generator *from, const char *argument, enum slip_kind kind,
                  const char *what, const char *detail)
{
    struct slip *slip = &from->slip;
    slip->kind = kind;
    snprintf(slip->name, sizeof slip->name, "v%d:%.16s:%.24s:%.16s%.24s", slip->version,
             plugin_slot_names[slip->slot], argument, what, detail);
    from->visit(slip);
}

static void offer_narrowings(struct slip_generator *from, const struct argument *argument)
{
    static const struct {
        int bits;
        const char *type;
    } widths[] = {{-16, "short"}, {24, "24-bits"}, {-32, "int"}, {32, "unsigned"}};
    /* Devices, counts, types and descriptors are small whatever the width. */
    if (!strstr("size sizes tag tags offset speed maxComms maxP2pBytes maxCollBytes guid",
                argument->name) ||
        strlen(argument->name) < 3)
        return;
    enum slip_type type = argument->target.type;
    bool wide = type == TYPE_SIZE || type == TYPE_SIZES || argument->target.size == sizeof(size_t);
    for (size_t i = 0; i < (wide ? 4 : 2); i++) {
        from->slip.bits = widths[i].bits;
        offer(from, argument->name, SLIP_NARROWED, "narrowed-to-", widths[i].type);
    }
}

static bool can_swap(const struct slip_target *one, const struct slip_target *other)
{
    bool numbers = strchr("iz", one->type) && strchr("iz", other->type);
    bool neighbours = one->size == other->size && one->offset + one->size == other->offset;
    return numbers || (one->type == other->type && neighbours);
}

static void offer_call(struct slip_generator *from, const struct call_shape *signature)
{
    struct argument arguments[SLIP_MOST_ARGUMENTS + COUNT_OF(properties)];
    size_t count = list_arguments(signature, from->slip.version, arguments);
    offer(from, "call", SLIP_NO_CALL, "dropped", "");
    offer(from, "result", SLIP_NO_RESULT, "dropped", "");
    for (const struct argument *argument = arguments; argument < arguments + count; argument++) {
        enum slip_type type = argument->target.type;
        from->slip.target = argument->target;
        offer(from, argument->name, SLIP_DROPPED, "dropped", "");
        offer_narrowings(from, argument);
        if (strchr("PIZS", type))
            offer(from, argument->name, SLIP_ELEMENT_0, "from-element-0", "");
        if (strchr("IZ", type))
            offer(from, argument->name, SLIP_MISREAD, "read-as-",
                  type == TYPE_INTS ? "size_t" : "int");
        for (const struct argument *other = argument + 1; other < arguments + count; other++) {
            from->slip.other = other->target;
            if (can_swap(&argument->target, &other->target))
                offer(from, argument->name, SLIP_SWAPPED, "swapped-with-", other->name);
        }
    }
}

void slips_each(void (*visit)(const struct slip *slip))
{
    const struct call_shape *end = signatures + COUNT_OF(signatures);
    for (int version = PLUGIN_OLDEST; version <= PLUGIN_NEWEST; version++)
        for (const struct call_shape *signature = signatures; signature < end; signature++) {
            const struct call_shape *next = signature + 1;
            bool outdated = next < end && next->slot == signature->slot && next->since <= version;
            if (signature->since <= version && !outdated &&
                plugin_version(version)->offsets[signature->slot])
                offer_call(
                    &(struct slip_generator){visit, {.version = version, .slot = signature->slot}},
                    signature);
        }
}
