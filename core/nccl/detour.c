#include "core/nccl/detour.h"

#include "core/base/secret.h"
#include "core/ip/path.h"
#include "core/ip/socket.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    BEACON_BYTES = DETOUR_HANDLE_BYTES - DETOUR_ENDPOINT_BYTES,
    ASKINGS_MAX = 100,
};

/* One for each peer process and pair of devices that NCCL has chosen. */
struct known_path {
    struct {
        union ip_address address;
        uint32_t network, device;
    } key; /* first, and without padding */
    struct ip_path_search *search;
};

struct detour_request {
    struct list of_offer;
    struct beacon_question question;
};

/* A question to a peer's beacon. The answer comes when that peer next calls accept. */
struct asking {
    struct list of_all;
    uint64_t key;
    unsigned interface;
    int descriptor;
    bool sent;
    unsigned tries;
};

/* No other lock is taken under this one. */
static struct {
    pthread_mutex_t lock;
    struct beacon beacon;
    struct list offers, askings;
    void *paths;
    uint64_t warned; /* devices, as a mask */
} detours = {.lock = PTHREAD_MUTEX_INITIALIZER,
             .offers = {&detours.offers, &detours.offers},
             .askings = {&detours.askings, &detours.askings}};

_Static_assert(IP_INTERFACES_MAX <= 64, "a mask has a bit for each device");

static const char refusal[DETOUR_ENDPOINT_BYTES];

bool detour_is_possible(const struct network *network, size_t handle_size)
{
    const struct ip_interfaces *interfaces = network->provider.interfaces;
    return handle_size >= DETOUR_HANDLE_BYTES && interfaces && ip_interfaces_lead_out(interfaces);
}

int detour_offer(struct detour_offer *offer, const struct network *network, unsigned device,
                 void *handle, struct cause *cause)
{
    pthread_mutex_lock(&detours.lock);
    int error = detours.beacon.interfaces
                    ? 0
                    : beacon_open(&detours.beacon, network->provider.interfaces, cause);
    if (!error) {
        offer->key = secret_draw() | 1;
        list_init(&offer->requests);
        list_append(&detours.offers, &offer->of_all);
        beacon_address_pack(&detours.beacon, network->devices.items[device].first_nic, offer->key,
                            (char *)handle + DETOUR_ENDPOINT_BYTES, BEACON_BYTES);
    }
    pthread_mutex_unlock(&detours.lock);
    return error;
}

void detour_answer(const struct beacon_question *question, const char *handle)
{
    beacon_answer(question, handle ? handle : refusal, DETOUR_ENDPOINT_BYTES);
}

static void hand_over(const struct beacon_question *question)
{
    list_for_each (offer, &detours.offers, struct detour_offer, of_all) {
        struct detour_request *request =
            offer->key == question->key ? malloc(sizeof *request) : NULL;
        if (request) {
            request->question = *question;
            list_append(&offer->requests, &request->of_offer);
            return;
        }
    }
    detour_answer(question, NULL);
}

bool detour_take_request(struct detour_offer *offer, struct beacon_question *question)
{
    if (!offer->key)
        return false;
    pthread_mutex_lock(&detours.lock);
    while (beacon_take_question(&detours.beacon, question))
        hand_over(question);
    struct detour_request *request = list_first(&offer->requests, struct detour_request, of_offer);
    if (request) {
        *question = request->question;
        list_remove(&request->of_offer);
    }
    pthread_mutex_unlock(&detours.lock);
    bool taken = request != NULL;
    free(request);
    return taken;
}

void detour_withdraw(struct detour_offer *offer)
{
    if (!offer->key)
        return;
    pthread_mutex_lock(&detours.lock);
    list_remove(&offer->of_all);
    for (struct beacon_question question; beacon_take_question(&detours.beacon, &question);)
        hand_over(&question);
    list_for_each_safe (request, &offer->requests, struct detour_request, of_offer) {
        detour_answer(&request->question, NULL);
        free(request);
    }
    pthread_mutex_unlock(&detours.lock);
    offer->key = 0;
}

static int compare_paths(const void *a, const void *b)
{
    return memcmp(a, b, sizeof((struct known_path *)NULL)->key);
}

static void free_path(void *known)
{
    ip_path_search_free(((struct known_path *)known)->search);
    free(known);
}

static struct known_path *know_path(const struct network *network, unsigned device,
                                    const struct beacon_address *peer)
{
    struct known_path wanted = {{peer->addresses[0], peer->network, device}};
    struct known_path **found = tfind(&wanted, &detours.paths, compare_paths);
    if (found)
        return *found;
    struct known_path *known = malloc(sizeof *known);
    if (!known)
        return NULL;
    struct ip_path_wish wish = {network->devices.items[device].first_nic, KEEP_PEERS_CHOICE,
                                network->settings.connect_timeout_ms};
    *known = wanted;
    known->search = ip_path_search_start(network->provider.interfaces, peer, wish);
    if (known->search && tsearch(known, &detours.paths, compare_paths))
        return known;
    free_path(known);
    return NULL;
}

static int find_path(const struct network *network, unsigned device,
                     const struct beacon_address *peer, struct ip_path *path, struct cause *cause)
{
    struct known_path *known = know_path(network, device, peer);
    if (!known)
        return cause_no_memory(cause);
    int error = ip_path_search_poll(known->search, path, cause);
    if (error && error != -EINPROGRESS) {
        tdelete(known, &detours.paths, compare_paths);
        free_path(known);
    }
    return error;
}

static struct asking *find_asking(uint64_t key, unsigned interface)
{
    list_for_each (asking, &detours.askings, struct asking, of_all) {
        if (asking->key == key && asking->interface == interface)
            return asking;
    }
    struct asking *asking = malloc(sizeof *asking);
    if (asking) {
        *asking = (struct asking){.key = key, .interface = interface, .descriptor = -1};
        list_append(&detours.askings, &asking->of_all);
    }
    return asking;
}

static void end_asking(struct asking *asking)
{
    if (asking->descriptor >= 0)
        close(asking->descriptor);
    list_remove(&asking->of_all);
    free(asking);
}

static int advance_asking(struct asking *asking, const struct ip_interface *from,
                          union ip_address to, char *answer)
{
    if (asking->descriptor < 0) {
        asking->sent = false;
        asking->descriptor = ip_connect(from, to);
        if (asking->descriptor < 0)
            return asking->descriptor;
    }
    if (!asking->sent) {
        int error = ip_connect_state(asking->descriptor, 0);
        if (error)
            return error;
        send(asking->descriptor, &asking->key, sizeof asking->key, MSG_NOSIGNAL);
        asking->sent = true;
    }
    ssize_t size = recv(asking->descriptor, answer, DETOUR_ENDPOINT_BYTES, MSG_PEEK);
    if (size == DETOUR_ENDPOINT_BYTES)
        return 0;
    if (size > 0 || (size < 0 && (errno == EAGAIN || errno == EINTR)))
        return -EINPROGRESS;
    /* A beacon drops a connection that it meets before the question has come. */
    close(asking->descriptor);
    asking->descriptor = -1;
    return ++asking->tries < ASKINGS_MAX ? -EINPROGRESS : -ECONNRESET;
}

static int ask_for_handle(const struct network *network, const struct beacon_address *peer,
                          struct ip_path path, char *answer, struct cause *cause)
{
    const struct ip_interface *from = &network->provider.interfaces->items[path.local];
    const union ip_address *to = &peer->addresses[path.remote];
    struct asking *asking = find_asking(peer->key, path.local);
    if (!asking)
        return cause_no_memory(cause);
    int error = advance_asking(asking, from, *to, answer);
    if (error == -EINPROGRESS)
        return error;
    end_asking(asking);
    if (!error && memcmp(answer, refusal, sizeof refusal) != 0)
        return 0;
    return cause_set(cause, -ECONNRESET, "the peer at %s could not be reached from %s: %s",
                     ip_address_text(to).text, from->name,
                     error ? strerror(-error)
                           : "its listener has closed, or cannot use that address");
}

int detour_find(const struct network *network, unsigned device, const void *handle, bool under_way,
                struct detour *detour, struct cause *cause)
{
    struct beacon_address peer;
    bool has_beacon =
        beacon_address_unpack(&peer, (const char *)handle + DETOUR_ENDPOINT_BYTES, BEACON_BYTES);
    detour->device = device;
    detour->handle_size = has_beacon ? DETOUR_ENDPOINT_BYTES : DETOUR_HANDLE_BYTES;
    memcpy(detour->handle, handle, detour->handle_size);
    if (!has_beacon || !network->provider.interfaces)
        return 0;

    struct ip_path path;
    pthread_mutex_lock(&detours.lock);
    int error = find_path(network, device, &peer, &path, cause);
    bool warns = !error && path.avoids_failure && !(detours.warned >> device & 1);
    detours.warned |= (uint64_t)warns << device;
    struct cause avoided = warns ? *cause : (struct cause){""};
    if (!error)
        detour->device = device_of_interface(&network->devices, path.local);
    if (!error && path.remote != 0 && !under_way)
        error = ask_for_handle(network, &peer, path, detour->handle, cause);
    pthread_mutex_unlock(&detours.lock);
    if (warns)
        log_line(&network->logger, LOG_WARNING,
                 "the way to a peer from device %s is closed, so its traffic goes from %s to %s. "
                 "NCCL_SOCKET_IFNAME can leave an interface out. Tried %s",
                 network->devices.items[device].name,
                 network->provider.interfaces->items[path.local].name,
                 ip_address_text(&peer.addresses[path.remote]).text, avoided.text);
    return error;
}

void detours_close(void)
{
    pthread_mutex_lock(&detours.lock);
    beacon_close(&detours.beacon);
    tdestroy(detours.paths, free_path);
    detours.paths = NULL;
    detours.warned = 0;
    list_for_each_safe (asking, &detours.askings, struct asking, of_all)
        end_asking(asking);
    pthread_mutex_unlock(&detours.lock);
}
