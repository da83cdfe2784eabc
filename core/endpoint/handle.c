#include "core/endpoint/handle.h"

#include "core/endpoint/address_list.h"
#include "core/endpoint/transport.h"

#include <string.h>

enum {
    HANDLE_MAGIC = 0x64725952
}; /* "RYrd" */

/* An address list follows. The first five bytes mean the same in every wire version. */
struct __attribute__((packed)) handle_header {
    uint32_t magic;
    uint8_t version;
    uint8_t transport;
    uint8_t rail_count : 4, rails_up : 4; /* the list skips the others */
    uint8_t address_size;
    uint64_t identity;
    uint64_t listener;
    uint32_t checksum;
};

_Static_assert(sizeof(struct handle_header) == 28, "wire layout");

static uint32_t fnv1a(uint32_t hash, const void *data, size_t size)
{
    for (const uint8_t *byte = data; size-- > 0; byte++)
        hash = (hash ^ *byte) * 16777619U;
    return hash;
}

/* A damaged handle must not send us to some other address. */
static uint32_t checksum_of(struct handle_header header, const struct address *addresses,
                            unsigned count)
{
    header.checksum = 0;
    uint32_t hash = fnv1a(2166136261U, &header, sizeof header);
    for (unsigned rail = 0; rail < count; rail++)
        hash = fnv1a(hash, addresses[rail].bytes, header.address_size);
    return hash;
}

int handle_write(const struct endpoint *endpoint, uint64_t listener, void *handle, size_t size,
                 struct cause *cause)
{
    struct address addresses[RAILS_MAX] = {0};
    unsigned up = 0;
    for (unsigned rail = 0; rail < endpoint->rail_count; rail++) {
        if (endpoint->rails_up & 1U << rail)
            addresses[up++] = endpoint->control.rails[rail].main.rx.port.address;
    }
    struct handle_header header = {
        .magic = HANDLE_MAGIC,
        .version = WIRE_VERSION,
        .transport = endpoint->transport->wire_id,
        .rail_count = (uint8_t)endpoint->rail_count,
        .rails_up = endpoint->rails_up,
        .address_size = (uint8_t)addresses->size,
        .identity = endpoint->identity,
        .listener = listener,
    };
    unsigned count = 0;
    if (size > sizeof header)
        count = address_list_pack(addresses, up, (uint8_t *)handle + sizeof header,
                                  size - sizeof header);
    if (count == 0)
        return cause_set(cause, -ENOTSUP, "a %u-byte address does not fit a %zu-byte handle",
                         header.address_size, size);
    header.checksum = checksum_of(header, addresses, count);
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

    *contents = (struct handle_contents){.identity = header.identity, .listener = header.listener};
    struct address addresses[RAILS_MAX] = {0};
    unsigned count =
        address_list_unpack((const uint8_t *)handle + sizeof header, size - sizeof header,
                            header.address_size, addresses, RAILS_MAX);
    if (header.checksum != checksum_of(header, addresses, count))
        return cause_set(cause, -EINVAL, "the handle is damaged");
    for (unsigned rail = 0, taken = 0; rail < RAILS_MAX; rail++) {
        if (header.rails_up & 1U << rail)
            contents->rails[rail] = addresses[taken++];
    }
    return handle_check_match(endpoint, header.transport, header.rail_count, cause);
}
