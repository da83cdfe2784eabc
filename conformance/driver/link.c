#include "conformance/driver/link.h"

#include "conformance/audit.h"
#include "conformance/driver/region.h"

#include <stdlib.h>
#include <string.h>

enum {
    JUNK = 0xd7,
    HANDLE_ROOM = 2 * NCCL_NET_HANDLE_MAXSIZE /* for a handle and a canary behind it */
};

struct owned {
    struct owned *next;
    max_align_t memory[];
};

void *link_alloc(struct driven_link *link, size_t size)
{
    struct owned *owned = trial_alloc(link->driver->rank, sizeof *owned + size);
    owned->next = link->owned;
    link->owned = owned;
    return owned->memory;
}

void link_free_allocations(struct driven_link *link)
{
    for (struct owned *owned = link->owned, *next; owned; owned = next) {
        next = owned->next;
        free(owned);
    }
    link->owned = NULL;
    link->regions = NULL;
}

struct driven_link *link_new(struct driver *driver, int from, int to)
{
    struct driven_link *link = trial_alloc(driver->rank, sizeof *link);
    *link = (struct driven_link){
        .driver = driver,
        .id = driver->links_made++,
        .context = driver->context,
        .send = {link, driver, .local = driver->index == from, .sends = true, .peer = to},
        .receive = {link, driver, .local = driver->index == to, .peer = from},
        .next = driver->links,
    };
    driver->links = link;
    return link;
}

struct end *link_end(struct driven_link *link)
{
    return link->send.local ? &link->send : &link->receive;
}

bool link_failed(const struct driven_link *link)
{
    return link->send.error != ncclSuccess || link->receive.error != ncclSuccess;
}

uint32_t end_record(struct end *end, struct trial_call call)
{
    call.link = end->link->id;
    call.sends = end->sends;
    call.peer = end->peer;
    call.device = end->device;
    call.after[0] = end->last_done_id;
    call.after[1] = end->driver->last_done_id;
    return trial_record(end->driver->rank, end->driver->trial, call);
}

void end_record_done(struct end *end, uint32_t id)
{
    end->last_done_id = end->driver->last_done_id = id;
}

bool end_check(struct end *end, ncclResult_t result, const char *call)
{
    if (driver_succeeded(end->driver, result))
        return true;
    struct driver *driver = end->driver;
    trial_narrate(driver->rank, driver->trial, "%s: %s", call, plugin_result_name(result));
    if (!driver->tolerant)
        driver_require(driver, result, call);
    if (end->error == ncclSuccess) {
        end->error = result;
        end->failed_call = call;
        audit_end_failed();
    }
    return false;
}

static bool maps_handles(const struct driver *driver)
{
    return driver->hostility & (GUARD_HANDLES | FREE_HANDLES);
}

static uint8_t *handle_new(struct driven_link *link)
{
    struct driver *driver = link->driver;
    size_t size = driver->abi->handle_bytes;
    if (maps_handles(driver))
        return rank_alloc(driver->rank, RANK_GUARDED, size);
    uint8_t *handle = link_alloc(link, HANDLE_ROOM);
    memset(handle + size, JUNK, HANDLE_ROOM - size);
    return handle;
}

static void handle_free(struct driven_link *link, void *handle)
{
    if (handle && maps_handles(link->driver))
        rank_free(link->driver->rank, RANK_GUARDED, handle, link->driver->abi->handle_bytes);
}

static void handle_check(struct driver *driver, const uint8_t *handle, const char *call)
{
    size_t size = driver->abi->handle_bytes;
    if (maps_handles(driver))
        return;
    for (size_t end = HANDLE_ROOM; end > size; end--)
        if (handle[end - 1] != JUNK)
            trial_blame(driver->rank, "CONN-1",
                        phrase("%s stays within the handle's %zu bytes", call, size).text,
                        "it wrote %zu bytes", end);
}

static void listen_and_tell(struct driven_link *link)
{
    struct driver *driver = link->driver;
    size_t size = driver->abi->handle_bytes;
    uint8_t *handle = handle_new(link);
    if (driver->hostility & GUARD_HANDLES)
        memset(handle, JUNK, size);

    trial_narrate(driver->rank, driver->trial, "listen, connection %d", link->id);
    link->receive.connect_id = end_record(&link->receive, (struct trial_call){"connect"});
    void *listener = NULL;
    ncclResult_t result =
        plugin_listen(driver->plugin, link->context, link->receive.device, handle, &listener);
    bool listening = end_check(&link->receive, result, "listen");
    handle_check(driver, handle, "listen");
    if (listening && !listener)
        trial_blame(driver->rank, "CONN-1", "listen gives a listenComm", "it left NULL");
    link->listener = listening ? listener : NULL;
    rank_send(driver->rank, link->receive.peer, handle, listening ? size : 1);
    handle_free(link, handle);
}

void link_listen(struct driven_link *link)
{
    struct driver *driver = link->driver;
    if (link->receive.local)
        listen_and_tell(link);
    if (link->send.local) {
        size_t size = driver->abi->handle_bytes;
        link->handle = handle_new(link);
        link->send.connect_id = end_record(&link->send, (struct trial_call){"connect"});
        if (rank_receive(driver->rank, link->send.peer, link->handle, size) != (ssize_t)size)
            end_check(&link->send, ncclRemoteError, "the peer's listen");
    }
    rank_advanced(driver->rank);
}

static ncclResult_t call_connect_or_accept(struct end *end, const char *call)
{
    struct driven_link *link = end->link;
    struct driver *driver = end->driver;
    ncclNetDeviceHandle_t *device_comm = NULL;
    ncclNetDeviceHandle_t **argument = driver->hostility & NULL_ARGUMENTS ? NULL : &device_comm;
    ncclResult_t result = end->sends
                              ? plugin_connect(driver->plugin, link->context, end->device,
                                               link->handle, &end->comm, argument)
                              : plugin_accept(driver->plugin, link->listener, &end->comm, argument);
    if (device_comm && driver->properties.device_type == NCCL_NET_DEVICE_HOST)
        trial_blame(driver->rank, "CONN-6", "a host-only plugin leaves devComm alone", "%s set it",
                    call);
    if (end->sends)
        handle_check(driver, link->handle, call);
    return result;
}

static void became_connected(struct end *end, const char *call)
{
    struct driven_link *link = end->link;
    struct driver *driver = end->driver;
    trial_narrate(driver->rank, driver->trial, "%s done, connection %d", call, link->id);
    rank_advanced(driver->rank);
    audit_connected(end->device);
    end->last_done_id = end->connect_id;
    if (end->sends && (driver->hostility & FREE_HANDLES)) {
        handle_free(link, link->handle);
        link->handle = NULL;
    }
    if (!end->sends && (driver->hostility & CLOSE_LISTENERS))
        link_close_listener(link);
}

bool end_poll(struct end *end)
{
    if (!end->local || end->comm || end->error != ncclSuccess)
        return true;
    struct driver *driver = end->driver;
    const char *call = end->sends ? "connect" : "accept";
    rank_waiting(driver->rank, end->peer, "%s on connection %d", call, end->link->id);
    ncclResult_t result = call_connect_or_accept(end, call);
    if (result != ncclSuccess && end->comm)
        trial_blame(driver->rank, "CLOSE-3", phrase("a failed %s leaves its comm NULL", call).text,
                    "it returned %s and a comm", plugin_result_name(result));
    if (!end_check(end, result, call))
        return true;
    if (end->comm)
        became_connected(end, call);
    else if (driver->abi->blocking_connect)
        trial_blame(driver->rank, "VER-1", phrase("before v5, %s delivers a comm", call).text,
                    "it succeeded and left NULL, which NCCL would use");
    return end->comm != NULL;
}

bool end_poll_for(struct end *end, uint64_t ns)
{
    uint64_t deadline = driver_deadline(end->driver, ns);
    while (!end_poll(end))
        if (!driver_idle_before(end->driver, deadline))
            return false;
    return true;
}

bool links_poll(struct driven_link *const *links, size_t count, size_t round)
{
    bool finished = true;
    for (size_t i = 0; i < count; i++)
        finished &= end_poll(&links[(round + i) % count]->send);
    for (size_t i = 0; i < count; i++)
        finished &= end_poll(&links[(round + i) % count]->receive);
    return finished;
}

void links_establish(struct driven_link *const *links, size_t count)
{
    struct rank *rank = links[0]->driver->rank;
    for (size_t round = 0; !links_poll(links, count, round); round++)
        rank_idle(rank);
    /* NCCL moves no data until every rank has its comms. */
    rank_barrier(rank);
}

struct driven_link *link_open(struct driver *driver, int from, int to)
{
    struct driven_link *link = link_new(driver, from, to);
    link_listen(link);
    links_establish(&link, 1);
    return link;
}

struct driven_link *link_open_then_inject(struct driver *driver, const char *fault)
{
    struct driven_link *link = link_open(driver, 0, 1);
    if (driver->index == 0)
        driver_inject(driver, "%s", fault);
    rank_barrier(driver->rank);
    return link;
}

void link_close_listener(struct driven_link *link)
{
    if (!link->listener)
        return;
    struct driver *driver = link->driver;
    driver_require(driver, plugin_close_listen(driver->plugin, link->listener), "closeListen");
    link->listener = NULL;
}

void end_close(struct end *end)
{
    bool aborts = !end->comm || end->error != ncclSuccess;
    for (struct case_region *region = end->link->regions; region; region = region->next)
        aborts |= region->end == end && region->lent;
    if (end->connect_id)
        end_record(end, (struct trial_call){aborts ? "abort" : "close"});
    end->connect_id = 0;
    if (!end->comm)
        return;
    struct driver *driver = end->driver;
    const char *call = end->sends ? "closeSend" : "closeRecv";
    trial_narrate(driver->rank, driver->trial, "%s, connection %d", call, end->link->id);
    for (struct case_region *region = end->link->regions; region; region = region->next)
        if (region->end == end)
            region_release(region);
    ncclResult_t result = end->sends ? plugin_close_send(driver->plugin, end->comm)
                                     : plugin_close_recv(driver->plugin, end->comm);
    driver_require(driver, result, call);
    end->comm = NULL;
    if (end->error != ncclSuccess)
        audit_failed_end_closed();
    rank_advanced(driver->rank);
}

void link_abandon(struct driven_link *link)
{
    struct driven_link **place = &link->driver->links;
    while (*place != link)
        place = &(*place)->next;
    *place = link->next;

    handle_free(link, link->handle);
    link_free_allocations(link);
    free(link);
}

void link_destroy(struct driven_link *link)
{
    link_close_listener(link);
    end_close(&link->send);
    end_close(&link->receive);
    link_abandon(link);
}
