#include "core/native/onesided/exposure.h"

#include "core/native/context.h"

static void tell(struct remote *remote, const ry_window *window)
{
    if (remote->own || !remote->joined || remote->context->closed)
        return;
    const struct exposure_record record = {
        window->id, direct_expose(&remote->context->direct, window->exposed)};
    remote_send(remote, NATIVE_EXPOSE, &record, sizeof record);
}

void exposures_tell(struct remote *remote)
{
    list_for_each (window, &remote->context->windows.exposed, ry_window, of_exposed)
        tell(remote, window);
}

static void confirm_seals(struct remote *remote)
{
    for (; remote->accesses.seals_owed; remote->accesses.seals_owed--)
        remote_send(remote, NATIVE_SEALED, NULL, 0);
}

static void changed(struct direct *direct)
{
    remotes_for_each (remote, owner_of(direct, ry_context, direct)) {
        exposures_tell(remote);
        confirm_seals(remote);
    }
}

void exposures_open(ry_context *context)
{
    if (context->network.provider.direct_access)
        direct_open(&context->direct, context->endpoint, changed);
}

void exposure_add(ry_window *window)
{
    ry_context *context = window->context;
    const struct extent *extent = &window->memory->extent;
    struct cause cause;
    if (!context->direct.endpoint || !extent->length || extent->staged || context->ranks == 1)
        return;
    if (extent_acquire(context, extent, REGION_WINDOW, &window->exposed, &cause) != 0) {
        log_line(&context->network.logger, LOG_WARNING,
                 "%s; this rank applies the accesses to window %u itself, which is slower",
                 cause.text, window->id);
        return;
    }
    list_append(&context->windows.exposed, &window->of_exposed);
    remotes_for_each (remote, context)
        tell(remote, window);
}

void exposure_withdraw(ry_window *window)
{
    const struct withdrawal_record record = {window->id};
    list_remove(&window->of_exposed);
    remotes_for_each (remote, window->context)
        if (!remote->own && remote->joined)
            remote->accesses.withdrawals_asked +=
                remote_send(remote, NATIVE_WITHDRAW, &record, sizeof record);
}

bool exposures_are_withdrawn(const ry_context *context, uint64_t since)
{
    bool patient = clock_now() - since < context->network.settings.rail_timeout_ms * MILLISECOND;
    remotes_for_each (remote, context) {
        const struct access_peer *peer = &remote->accesses;
        if (!remote->gone && (peer->withdrawals_delayed || (patient && peer->withdrawals_asked)))
            return false;
    }
    return true;
}

void exposure_remove(ry_window *window)
{
    region_release(&window->context->endpoint->domain, window->exposed,
                   window->exposed->range.size);
    window->exposed = NULL;
}

bool exposure_take_answer(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    uint64_t answer = ((const struct withdrawn_record *)body)->answer;
    struct access_peer *peer = &remote->accesses;
    uint32_t *count =
        answer == WITHDRAWN_AT_LAST ? &peer->withdrawals_delayed : &peer->withdrawals_asked;
    if (answer > WITHDRAWN_AT_LAST || *count == 0)
        return false;
    --*count;
    peer->withdrawals_delayed += answer == WITHDRAWN_SOON;
    return true;
}

bool exposure_take_seal(struct remote *remote, const void *body, size_t size)
{
    (void)size;
    const struct seal_record *record = body;
    struct direct *direct = &remote->context->direct;
    for (unsigned rail = 0; rail < RAILS_MAX; rail++)
        direct_seal(direct, rail, &record->ports[rail]);
    remote->accesses.seals_owed++;
    if (direct_is_sealed(direct))
        confirm_seals(remote);
    return true;
}
