#include "traces/replay/player.h"

#include "common/units.h"

#include <sys/param.h>

#define LONG_WAIT (2 * MILLISECOND)

void player_tell(struct player *player, struct player_report record)
{
    rank_result(player->rank, &record, sizeof record);
}

void player_count_send(struct player *player, int device, uint64_t bytes)
{
    player->devices[device % PLATFORM_MAX_NICS].messages++;
    player->devices[device % PLATFORM_MAX_NICS].bytes += bytes;
}

void player_advanced(struct player *player)
{
    rank_advanced(player->rank);
    player->quiet_since_ns = 0;
    player->described = false;
}

bool player_idle(struct player *player, uint64_t deadline_ns)
{
    uint64_t now_ns = rank_now_ns(player->rank);
    if (!player->quiet_since_ns)
        player->quiet_since_ns = now_ns + 1;
    uint64_t quiet_ns = now_ns + 1 - player->quiet_since_ns;
    if (quiet_ns >= LONG_WAIT && !player->described)
        return player->described = true;
    /* A plugin may have timers that only a call serves, so the polling thins out but goes on. */
    rank_idle_until(player->rank, MIN(deadline_ns, now_ns + MAX(LONG_WAIT, quiet_ns / 4)));
    return false;
}
