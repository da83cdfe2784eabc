#include "traces/predict/sketch/courier.h"

#include <math.h>
#include <sys/param.h>

enum {
    RECORD_BYTES = 40,
    LONGEST_STRIPE = 1 << 20,
    LONG_BACKLOG = 1 << 20, /* with that much to do on every rail, a message takes only one */
};

enum letter_kind {
    /* Records, which share frames. */
    EAGER,
    ADVERT,
    LANDED,
    NOTICE, /* an announcement or an acknowledgement, which only takes time */
    /* On a lane. */
    REQUEST,
    PIECE,
    /* Signals, which take no bandwidth. */
    CLEAR,
    RECEIPT,
};

struct sketch_letter {
    struct parcel parcel;
    struct sketch_letter *next, *next_in_frame;
    enum letter_kind kind;
    struct sketch_session *session;
    struct sketched_connection *connection;
    uint64_t number; /* of the message */
    uint32_t bytes;  /* of the payload; in an outbox, what is left to send */
    int rail;
};

struct sketch_lane {
    struct letters outbox;
    uint64_t bytes_at_nic, backlog;
};

static void push(struct letters *list, struct sketch_letter *letter)
{
    letter->next = NULL;
    *(list->head ? &list->tail->next : &list->head) = letter;
    list->tail = letter;
}

static struct sketch_letter *pop(struct letters *list)
{
    struct sketch_letter *letter = list->head;
    if (letter)
        list->head = letter->next;
    return letter;
}

static struct sketch_letter *copy_of(struct sketch_letter letter)
{
    struct post_office *office = letter.session->from->office;
    struct sketch_letter *copy = office->spare ?: arena_take(&office->arena, sizeof *copy);
    office->spare = office->spare ? copy->next : NULL;
    *copy = letter;
    return copy;
}

static void discard(struct sketch_letter *letter)
{
    struct post_office *office = letter->session->from->office;
    letter->next = office->spare;
    office->spare = letter;
}

static struct sketch_lane *lane_of(const struct sketch_session *session, int rail)
{
    return &session->from
                ->lanes[session->from_nic % session->from->office->fabric.platform->nics + rail];
}

static double rail_speed(const struct sketch_session *session, int rail)
{
    const struct sketch_fabric *fabric = &session->from->office->fabric;
    return MIN(fabric_bytes_a_ns(fabric, session->from_nic + rail),
               fabric_bytes_a_ns(fabric, session->to_nic + rail));
}

static void post(struct courier *courier)
{
    courier->clock_ns += (uint64_t)(1000 * courier->office->fabric.platform->message_overhead_us);
}

static void hand_to_nic(struct sketch_letter *letter, uint32_t bytes, uint64_t time_ns)
{
    struct sketch_session *session = letter->session;
    letter->parcel = (struct parcel){.from = session->from_nic + letter->rail,
                                     .to = session->to_nic + letter->rail,
                                     .bytes = bytes,
                                     .posted_ns = time_ns};
    fabric_send(&session->from->office->fabric, &letter->parcel);
}

static void pump(struct sketch_lane *lane, uint64_t time_ns)
{
    for (struct sketch_letter *stripe; (stripe = lane->outbox.head);) {
        const struct manners *manners = &stripe->session->from->office->manners;
        if (lane->bytes_at_nic >= manners->window_bytes)
            return;
        uint32_t bytes = stripe->kind == PIECE ? MIN(stripe->bytes, manners->piece_bytes) : 0;
        struct sketch_letter *piece = bytes && bytes < stripe->bytes ? copy_of(*stripe) : stripe;
        if (piece == stripe)
            pop(&lane->outbox);
        stripe->bytes -= bytes;
        lane->bytes_at_nic += bytes;
        hand_to_nic(piece, bytes, time_ns);
    }
}

static void queue_stripe(struct sketch_letter *stripe)
{
    struct sketch_lane *lane = lane_of(stripe->session, stripe->rail);
    push(&lane->outbox, stripe);
    pump(lane, stripe->session->from->clock_ns);
}

static void reach(struct courier *courier, struct sketch_letter *letter)
{
    push(&courier->inbox, letter);
    courier->office->wake(&courier->alarm);
}

static void signal_arrived(struct alarm *alarm)
{
    struct sketch_letter *letter = (struct sketch_letter *)alarm;
    reach(letter->session->from, letter);
}

static void signal_back(struct sketch_letter *letter, enum letter_kind kind)
{
    struct sketch_fabric *fabric = &letter->session->from->office->fabric;
    letter->kind = kind;
    alarm_set(fabric->agenda, &letter->parcel.alarm,
              fabric->agenda->now_ns +
                  fabric_latency_ns(fabric, letter->session->to_nic, letter->session->from_nic),
              signal_arrived);
}

static void arrived(struct alarm *alarm)
{
    struct sketch_letter *letter = (struct sketch_letter *)alarm;
    if (letter->kind == PIECE) {
        lane_of(letter->session, letter->rail)->backlog -= letter->parcel.bytes;
        if (letter->connection->missing_bytes[letter->number % SLOTS] -= letter->parcel.bytes) {
            discard(letter);
            return;
        }
    }
    for (struct sketch_letter *next; letter; letter = next) {
        next = letter->next_in_frame;
        reach(letter->session->to, letter);
    }
}

static void left(struct parcel *parcel, uint64_t arrival_ns)
{
    struct sketch_letter *letter = (struct sketch_letter *)parcel;
    struct post_office *office = letter->session->from->office;
    arrival_ns += (uint64_t)(office->manners.jitter_ns * random_fraction(&office->random));
    alarm_set(office->fabric.agenda, &parcel->alarm, arrival_ns, arrived);
    if (letter->kind != PIECE)
        return;
    struct sketch_lane *lane = lane_of(letter->session, letter->rail);
    lane->bytes_at_nic -= parcel->bytes;
    pump(lane, 0);
}

void post_office_open(struct post_office *office)
{
    office->manners = manners_of(office->fabric.platform);
    office->random = random_seeded(1, 0);
    office->fabric.left = left;
    fabric_open(&office->fabric);
}

void post_office_close(struct post_office *office)
{
    fabric_close(&office->fabric);
    arena_free(&office->arena);
}

void courier_open(struct courier *courier, struct post_office *office)
{
    size_t size = office->fabric.platform->nics * sizeof *courier->lanes;
    *courier = (struct courier){.office = office, .lanes = arena_take(&office->arena, size)};
    memset(courier->lanes, 0, size);
}

static void post_frame(struct sketch_session *session)
{
    struct sketch_letter *first = session->frame.head;
    if (!first)
        return;
    for (struct sketch_letter *record = first; record; record = record->next)
        record->next_in_frame = record->next;
    post(session->from);
    while (!rail_speed(session, session->frame_rail))
        session->frame_rail = (session->frame_rail + 1) % session->from->office->fabric.site->rails;
    first->rail = session->frame_rail;
    hand_to_nic(first, session->frame_bytes, session->from->clock_ns);
    session->frame.head = NULL;
    session->frame_bytes = 0;
}

static void append(struct sketch_letter record)
{
    struct sketch_session *session = record.session;
    struct courier *courier = session->from;
    if (session->frame_bytes + record.bytes > courier->office->manners.eager_bytes)
        post_frame(session);
    push(&session->frame, copy_of(record));
    session->frame_bytes += RECORD_BYTES + record.bytes;
    if (session->pending)
        return;
    session->pending = true;
    session->next_pending = NULL;
    *(courier->first_pending ? &courier->last_pending->next_pending : &courier->first_pending) =
        session;
    courier->last_pending = session;
}

static void submit(struct courier *courier)
{
    for (struct sketch_session *session; (session = courier->first_pending);) {
        courier->first_pending = session->next_pending;
        session->pending = false;
        post_frame(session);
    }
}

static void take_letter(struct sketch_letter *letter)
{
    struct sketched_connection *connection = letter->connection;
    struct sketch_session *session = letter->session;
    uint8_t *arrival = &connection->arrivals[letter->number % COURIER_CREDIT];
    switch (letter->kind) {
    case EAGER:
        *arrival = letter->bytes ? ARRIVED : ARRIVED_EMPTY;
        if (session->to->office->manners.acknowledges &&
            2 * (session->eager_bytes - session->confirmed_bytes) >
                session->to->office->manners.will_bytes)
            append((struct sketch_letter){.kind = NOTICE, .session = connection->back, connection});
        signal_back(letter, RECEIPT);
        return;
    case REQUEST:
        signal_back(letter, CLEAR);
        return;
    case CLEAR:
        letter->kind = PIECE;
        queue_stripe(letter);
        return;
    case PIECE:
        *arrival = ARRIVED;
        append((struct sketch_letter){
            .kind = LANDED, .session = connection->back, connection, letter->number});
        break;
    case ADVERT:
        connection->adverts = MAX(connection->adverts, letter->number + 1);
        break;
    case RECEIPT:
        session->confirmed_bytes += RECORD_BYTES + letter->bytes;
        break;
    case LANDED:
        connection->marks[letter->number % SLOTS] = 0;
        break;
    case NOTICE:
        break;
    }
    discard(letter);
}

void courier_progress(struct courier *courier)
{
    submit(courier);
    courier->clock_ns += CALL_NS + NIC_POLL_NS * courier->office->fabric.site->rails;
    for (struct sketch_letter *letter; (letter = pop(&courier->inbox));)
        take_letter(letter);
    submit(courier);
}

/* The rails take turns, and share a message by their speeds. */
static void share_among_rails(const struct sketch_session *session, uint32_t bytes,
                              uint32_t *shares)
{
    struct courier *courier = session->from;
    const struct sketch_fabric *fabric = &courier->office->fabric;
    int rails = fabric->site->rails;
    uint64_t backlog = UINT64_MAX;
    double speeds[PLATFORM_MAX_NICS], total = 0;
    bool alike = true;
    for (int rail = 0; rail < rails; rail++) {
        speeds[rail] = rail_speed(session, rail);
        backlog = MIN(backlog, lane_of(session, rail)->backlog);
        alike &= speeds[rail] == speeds[0];
    }
    uint64_t least =
        alike && backlog > LONG_BACKLOG ? backlog : courier->office->manners.least_stripe;
    int wanted = alike ? MIN(MAX((int)(bytes / least), 1), rails) : rails;
    for (int i = 0; i < wanted; i++)
        total += speeds[(courier->turn + i) % rails];
    double before = 0;
    for (int i = 0; i < wanted; i++) {
        int rail = courier->turn++ % rails;
        shares[rail] =
            lround(bytes * (before + speeds[rail]) / total) - lround(bytes * before / total);
        before += speeds[rail];
    }
}

static void send_stripes(struct sketch_letter message)
{
    struct sketch_session *session = message.session;
    const struct post_office *office = session->from->office;
    uint32_t shares[PLATFORM_MAX_NICS] = {0};
    share_among_rails(session, message.bytes, shares);
    message.connection->missing_bytes[message.number % SLOTS] = message.bytes;
    for (message.rail = 0; message.rail < office->fabric.site->rails; message.rail++) {
        lane_of(session, message.rail)->backlog += shares[message.rail];
        for (uint32_t rest = shares[message.rail]; rest; rest -= message.bytes) {
            message.bytes = MIN(rest, LONGEST_STRIPE);
            message.kind = message.bytes > office->manners.rendezvous_above ? REQUEST : PIECE;
            if (office->manners.announces) {
                append(
                    (struct sketch_letter){.kind = NOTICE, .session = session, message.connection});
                post_frame(session);
            }
            post(session->from);
            queue_stripe(copy_of(message));
        }
    }
    submit(session->from);
}

static bool can_send(const struct sketched_connection *connection, bool eager)
{
    return connection->sends <
           (eager ? connection->receives_done + COURIER_CREDIT : connection->adverts);
}

bool courier_send(struct sketched_connection *connection, uint32_t bytes)
{
    struct sketch_session *session = connection->forth;
    const struct manners *manners = &session->from->office->manners;
    bool eager = bytes <= manners->eager_bytes;
    if (!can_send(connection, eager))
        courier_progress(session->from);
    if (!can_send(connection, eager))
        return false;
    struct sketch_letter message = {
        .kind = EAGER, .session = session, connection, connection->sends++, bytes};
    session->from->clock_ns += CALL_NS;
    session->eager_bytes += eager ? RECORD_BYTES + bytes : 0;
    connection->marks[message.number % SLOTS] = eager ? session->eager_bytes : UINT64_MAX;
    if (eager)
        append(message);
    else
        send_stripes(message);
    return true;
}

void courier_receive(struct sketched_connection *connection, bool advertises)
{
    connection->back->from->clock_ns += CALL_NS;
    if (advertises)
        append((struct sketch_letter){
            .kind = ADVERT, .session = connection->back, connection, connection->receives});
    connection->receives++;
}

static bool oldest_is_done(const struct sketched_connection *connection)
{
    const struct sketch_session *session = connection->forth;
    return connection->marks[connection->sends_done % SLOTS] <=
           session->confirmed_bytes + session->from->office->manners.will_bytes;
}

bool courier_test_send(struct sketched_connection *connection)
{
    if (oldest_is_done(connection))
        submit(connection->forth->from);
    else
        courier_progress(connection->forth->from);
    bool done = oldest_is_done(connection);
    connection->sends_done += done;
    return done;
}

enum arrival courier_test_receive(struct sketched_connection *connection)
{
    uint8_t *noted = &connection->arrivals[connection->receives_done % COURIER_CREDIT];
    if (*noted)
        submit(connection->back->from);
    else
        courier_progress(connection->back->from);
    enum arrival arrival = *noted;
    *noted = NOT_ARRIVED;
    connection->receives_done += arrival != NOT_ARRIVED;
    return arrival;
}
