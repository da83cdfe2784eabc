#include "core/endpoint/ending.h"

#include "core/endpoint/audit.h"
#include "core/endpoint/bulk/inlet.h"
#include "core/endpoint/bulk/landing.h"
#include "core/endpoint/bulk/outlet.h"
#include "core/endpoint/bulk/transfer.h"

static void finish(struct connection *connection)
{
    audit_peer(connection->peer);
    list_remove(&connection->of_endings);
    outlets_take_back(connection);
    inlets_take_back(connection);
    connection->state = CONNECTION_ENDED;
    transfers_fail(connection);
    landings_fail(connection);
    if (connection->handlers)
        connection->handlers->ended(connection);
}

void endings_serve(struct peer *peer, bool patient)
{
    /* Finishing one drains the NIC, whose handlers may start the end of more. */
    struct list waiting;
    list_init(&waiting);
    for (struct connection *connection;
         (connection = list_first(&peer->endings, struct connection, of_endings));) {
        if (!patient || connection->posted == 0 ||
            peer->endpoint->now - connection->ending_since >= SETTLE_TIME) {
            finish(connection);
            continue;
        }
        list_remove(&connection->of_endings);
        list_append(&waiting, &connection->of_endings);
    }
    list_move_all(&peer->endings, &waiting);
}

void connection_abort(struct connection *connection, const char *reason)
{
    connection_fail(connection, -ECANCELED, "%s", reason);
    if (connection->state == CONNECTION_ENDING)
        finish(connection);
}

void connection_close(struct connection *connection)
{
    connection->handlers = NULL;
    if (connection->state < CONNECTION_ENDING) {
        connection_start_ending(connection, -ECANCELED, "was closed", "");
        connection_send_close(connection->peer, connection->remote_id,
                              !list_empty(&connection->transfers), "");
    }
    if (connection->state == CONNECTION_ENDING)
        finish(connection);
    connection_destroy(connection);
}
