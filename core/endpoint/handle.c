#include "core/endpoint/handle.h"

#include "core/endpoint/transport.h"

#include <string.h>

enum {
    HANDLE_MAGIC = 0x64725952
}; /* "RYrd" */

/* Addresses follow. The first five bytes mean the same in every wire version. */
struct handle_header {
    uint32_t magic;
    uint8_t version;
    uint8_t transport;
    uint8_t rail_count;
    uint8_t address_size;
    uint32_t address_count;
    uint32_t checksum;
    uint64_t identity;
    uint64_t listener;
};

_Static_assert(sizeof(struct handle_header) == 32, "wire layout");

static uint32_t fnv1a(uint32_t hash, const void *data, size_t size)
{
    for (const uint8_t *byte = data; size-- > 0; byte++)
        hash = (hash ^ *byte) * 16777619U;
    return hash;
}

/* A damaged handle must not send us to some other address. */
static uint32_t checksum_of(struct handle_header header, const void *addresses)
{
    header.checksum = 0;
    return fnv1a(fnv1a(2166136261U, &header, sizeof header), addresses,
                 (size_t)header.address_count * header.address_size);
}

int handle_write(const struct endpoint *endpoint, uint64_t listener, void *handle, size_t size,
                 struct cause *cause)
{
    size_t address_size = endpoint->control.rails[0].port.address.size;
    struct handle_header header = {
        .magic = HANDLE_MAGIC,
        .version = WIRE_VERSION,
        .transport = endpoint->transport->wire_id,
        .rail_count = (uint8_t)endpoint->rail_count,
        .address_size = (uint8_t)address_size,
        .identity = endpoint->identity,
        .listener = listener,
    };
    if (size < sizeof header + address_size)
        return cause_set(cause, -ENOTSUP, "a %zu-byte address does not fit a %zu-byte handle",
                         address_size, size);
    header.address_count = smaller(endpoint->rail_count, (size - sizeof header) / address_size);

    char *addresses = (char *)handle + sizeof header;
    memset(handle, 0, size);
    for (unsigned rail = 0; rail < header.address_count; rail++)
        memcpy(addresses + rail * address_size, endpoint->control.rails[rail].port.address.bytes,
               address_size);
    header.checksum = checksum_of(header, addresses);
    memcpy(handle, &header, sizeof header);
    return 0;
}

static const char *transport_name(unsigned wire_id)
{
    for (const struct transport *const *transport = transport_table; *transport; transport++) {
        if ((*transport)->wire_id == wire_id)
            return (*transport)->name;
    }
    return "an unknown one";
}

int handle_check_match(const struct endpoint *endpoint, unsigned transport, unsigned rail_count,
                       struct cause *cause)
{
    if (transport != endpoint->transport->wire_id)
        return cause_set(cause, -EPROTO,
                         "the two ends differ in transport, %s here and %s there: set "
                         "RAILYARD_TRANSPORT alike on every rank",
                         endpoint->transport->name, transport_name(transport));
    if (rail_count != endpoint->rail_count)
        return cause_set(cause, -EPROTO,
                         "the two ends differ in rail count, %u here and %u there: set "
                         "RAILYARD_RAILS alike on every rank",
                         endpoint->rail_count, rail_count);
    return 0;
}

int handle_read(const struct endpoint *endpoint, const void *handle, size_t size,
                struct handle_contents *contents, struct cause *cause)
{
    struct handle_header header = {0};
    memcpy(&header, handle, smaller(size, sizeof header));
    if (size < sizeof header || header.magic != HANDLE_MAGIC)
        return cause_set(cause, -EINVAL,
                         "the handle is not Railyard's: does every rank load the same plugin?");
    if (header.version != WIRE_VERSION)
        return cause_set(cause, -EPROTO,
                         "the two ends differ in wire version, %d here and %u there: run the same "
                         "release on every rank",
                         WIRE_VERSION, header.version);

    const char *addresses = (const char *)handle + sizeof header;
    if (header.address_count > RAILS_MAX || header.address_size > ADDRESS_SIZE_MAX ||
        header.address_count * header.address_size > size - sizeof header ||
        header.checksum != checksum_of(header, addresses))
        return cause_set(cause, -EINVAL, "the handle is damaged");

    *contents = (struct handle_contents){.identity = header.identity, .listener = header.listener};
    for (unsigned rail = 0; rail < header.address_count; rail++) {
        contents->rails[rail].size = header.address_size;
        memcpy(contents->rails[rail].bytes, addresses + rail * header.address_size,
               header.address_size);
    }
    return handle_check_match(endpoint, header.transport, header.rail_count, cause);
}
