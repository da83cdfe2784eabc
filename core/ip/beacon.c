#include "core/ip/beacon.h"

#include "core/base/hash.h"
#include "core/base/numbers.h"
#include "core/ip/machine.h"
#include "core/ip/socket.h"

#include <netinet/tcp.h>
#include <string.h>
#include <unistd.h>

enum {
    DEFERRAL_SECONDS = 120
};

/* Addresses follow. Each is a mask of the bytes in which it differs from the one before, and then
 * those bytes. An empty mask, or the end of the room, ends the list. */
struct __attribute__((packed)) packed_header {
    uint32_t checksum; /* of all that follows it */
    uint32_t network;
    uint64_t key;
    uint16_t port;
};

static const struct in6_addr before_the_first = {.s6_addr = {[10] = 0xff, [11] = 0xff}};

int beacon_open(struct beacon *beacon, const struct ip_interfaces *interfaces, struct cause *cause)
{
    int listeners[IP_INTERFACES_MAX];
    int port = ip_listen(interfaces, listeners, cause);
    if (port < 0)
        return port;
    *beacon = (struct beacon){.interfaces = interfaces, .port = port};
    for (unsigned i = 0; i < interfaces->count; i++) {
        beacon->listeners[i] = (struct pollfd){.fd = listeners[i], .events = POLLIN};
        /* The kernel then keeps a connection to itself until its question has come. */
        setsockopt(listeners[i], IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){DEFERRAL_SECONDS},
                   sizeof(int));
    }
    return 0;
}

void beacon_close(struct beacon *beacon)
{
    for (unsigned i = 0; beacon->interfaces && i < beacon->interfaces->count; i++)
        if (beacon->listeners[i].fd >= 0)
            close(beacon->listeners[i].fd);
    beacon->interfaces = NULL;
}

static uint32_t checksum_of(const uint8_t *packed, size_t room)
{
    return hash_fold(hash_add(HASH_START, packed + sizeof(uint32_t), room - sizeof(uint32_t)));
}

struct packing {
    uint8_t *at, *end;
    struct in6_addr before;
};

static void pack_one(struct packing *packing, const union ip_address *address)
{
    struct in6_addr bits = ip_address_bits(address);
    uint8_t entry[sizeof(uint16_t) + sizeof bits];
    uint16_t mask = 0;
    size_t used = sizeof mask;
    for (size_t i = 0; i < sizeof bits; i++) {
        if (bits.s6_addr[i] == packing->before.s6_addr[i])
            continue;
        mask |= 1U << i;
        entry[used++] = bits.s6_addr[i];
    }
    if (!mask || used > (size_t)(packing->end - packing->at))
        return;
    memcpy(entry, &mask, sizeof mask);
    packing->at = mempcpy(packing->at, entry, used);
    packing->before = bits;
}

void beacon_address_pack(const struct beacon *beacon, unsigned chosen, uint64_t key, void *packed,
                         size_t room)
{
    const struct ip_interface *items = beacon->interfaces->items;
    struct packed_header header = {0, hash_fold(machine_network_id()), key, beacon->port};
    memset(packed, 0, room);
    struct packing packing = {mempcpy(packed, &header, sizeof header), (uint8_t *)packed + room,
                              before_the_first};
    pack_one(&packing, &items[chosen].address);
    /* Where not all fit, one of each kind is worth more than many of the best kind. */
    for (int pass = 0; pass < 2; pass++) {
        for (unsigned i = 0; i < beacon->interfaces->count; i++) {
            bool leads = i == 0 || items[i].standing != items[i - 1].standing;
            bool is_unlikely = items[i].standing < STANDING_VIRTUAL;
            if (beacon->listeners[i].fd >= 0 && (leads && !is_unlikely) == (pass == 0) &&
                !ip_same_host(&items[i].address, &items[chosen].address))
                pack_one(&packing, &items[i].address);
        }
    }
    header.checksum = checksum_of(packed, room);
    memcpy(packed, &header, sizeof header);
}

bool beacon_address_unpack(struct beacon_address *address, const void *packed, size_t room)
{
    struct packed_header header;
    memcpy(&header, packed, sizeof header);
    if (header.checksum != checksum_of(packed, room))
        return false;
    *address = (struct beacon_address){.network = header.network, .key = header.key};
    struct in6_addr bits = before_the_first;
    const uint8_t *at = (const uint8_t *)packed + sizeof header, *end = at + room - sizeof header;
    for (uint16_t mask; address->count < BEACON_ADDRESSES_MAX && at + sizeof mask <= end;) {
        memcpy(&mask, at, sizeof mask);
        at += sizeof mask;
        if (!mask || __builtin_popcount(mask) > end - at)
            break;
        for (; mask; mask &= mask - 1)
            bits.s6_addr[__builtin_ctz(mask)] = *at++;
        address->addresses[address->count++] =
            ip_address_with_port(ip_address_from_bits(bits), header.port);
    }
    return address->count > 0;
}

int beacon_accept(struct beacon *beacon, int timeout_ms, unsigned *interface)
{
    errno = EAGAIN;
    if (poll(beacon->listeners, beacon->interfaces->count, timeout_ms) <= 0)
        return -1;
    for (*interface = 0; !beacon->listeners[*interface].revents;)
        ++*interface;
    int descriptor = accept4(beacon->listeners[*interface].fd, NULL, NULL, SOCK_CLOEXEC);
    if (descriptor < 0 && errno == EAGAIN)
        errno = ECONNABORTED;
    return descriptor;
}

bool beacon_take_question(struct beacon *beacon, struct beacon_question *question)
{
    question->descriptor = beacon_accept(beacon, 0, &question->interface);
    if (question->descriptor < 0)
        return false;
    if (recv(question->descriptor, &question->key, sizeof question->key, MSG_DONTWAIT) ==
        sizeof question->key)
        return true;
    close(question->descriptor); /* a peer that did have a question puts it again */
    return false;
}

void beacon_answer(const struct beacon_question *question, const void *answer, size_t size)
{
    send(question->descriptor, answer, size, MSG_DONTWAIT | MSG_NOSIGNAL);
    close(question->descriptor);
}
