#include "traces/predict/sketch/sketch.h"

#include "traces/collective/gpu.h"
#include "traces/predict/sketch/courier.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    LONGEST_TURN_NS = 3000 /* after which a rank sees what has arrived meanwhile */
};

struct sketch {
    const struct traffic *traffic;
    struct job job;
    struct plan plan;
    struct agenda agenda;
    struct post_office office;
    struct gpu_queue queue;
    struct station *stations, *running;
    struct sketched_connection *connections; /* for each of the plan's links */
    struct table sessions;
    int runs;
};

/* A rank's proxy thread, which goes round the ports that have work. */
struct station {
    struct courier courier;
    struct sketch *sketch;
    struct gpu gpu;
    struct link_end **active;
    size_t active_count, next;
    bool goes_again;
    uint64_t deadline_ns, busy_ns;
    int runs, sessions_made;
    uint64_t half_ns; /* when the first half of its runs had ended */
};

static void take_turn(struct alarm *alarm);

static void wake(struct alarm *alarm)
{
    struct station *station = (struct station *)alarm;
    struct agenda *agenda = &station->sketch->agenda;
    uint64_t due_ns = MAX(station->courier.clock_ns, agenda->now_ns);
    station->goes_again |= station == station->sketch->running || station->next;
    if (station != station->sketch->running && (!alarm->place || alarm->due_ns > due_ns))
        alarm_set(agenda, alarm, due_ns, take_turn);
}

static void port_changed(struct link_end *port)
{
    struct station *station = port->gpu->owner;
    if (!port->proxy)
        station->active[station->active_count++] = port;
    port->proxy = station;
    wake(&station->courier.alarm);
}

static void entry_ended(struct gpu *gpu, size_t entry, uint64_t start_ns, uint64_t end_ns)
{
    (void)entry, (void)start_ns, (void)end_ns;
    wake(gpu->owner);
}

static void ignore_size(struct link_end *port, uint32_t expected, uint32_t got)
{
    (void)port, (void)expected, (void)got;
}

static bool is_due(struct station *station, uint64_t time_ns)
{
    if (time_ns > station->courier.clock_ns)
        station->deadline_ns = MIN(station->deadline_ns, time_ns);
    return time_ns <= station->courier.clock_ns;
}

/* Each of these two is false once the port has nothing left to do. */
static bool serve_sends(struct station *station, struct link_end *port,
                        struct sketched_connection *connection)
{
    while (connection->sends_done < connection->sends && courier_test_send(connection)) {
        station->goes_again = true;
        port_released(port, station->courier.clock_ns);
        gpu_queue_run(port->gpu->queue);
    }
    while (connection->sends < port->lane->produced) {
        uint64_t due_ns =
            port_send_due_ns(port, connection->sends, station->courier.clock_ns, &station->busy_ns);
        if (!is_due(station, due_ns) ||
            !courier_send(connection, port->lane->bytes[connection->sends % SLOTS]))
            return true;
        port->due_ns = 0;
        station->goes_again = true;
    }
    return connection->sends_done < connection->sends;
}

static bool serve_receives(struct station *station, struct link_end *port,
                           struct sketched_connection *connection)
{
    const struct sketch *sketch = station->sketch;
    for (enum arrival arrival; connection->receives_done < connection->receives &&
                               (arrival = courier_test_receive(connection));) {
        station->goes_again = true;
        port_delivered(port, arrival == ARRIVED, station->courier.clock_ns);
        gpu_queue_run(port->gpu->queue);
    }
    for (uint64_t time_ns; port_has_room(port, connection->receives, &time_ns);) {
        if (!is_due(station, time_ns))
            return true;
        const struct planned_link *link = &sketch->plan.links[port->link];
        courier_receive(connection, link->largest > sketch->office.manners.eager_bytes ||
                                        (link->route == ROUTE_EXCHANGE &&
                                         sketch->traffic->site->exchanges_advertise));
        station->goes_again = true;
    }
    return connection->receives_done < connection->receives;
}

static void launch_what_is_due(struct station *station)
{
    while (!station->gpu.unfinished && station->runs < station->sketch->runs) {
        uint64_t launch_ns = (uint64_t)(station->runs * station->gpu.costs->host_launch_ns);
        if (station->runs++ == station->sketch->runs / 2)
            station->half_ns = station->gpu.end_ns;
        gpu_launch(&station->gpu, 0, MAX(station->gpu.end_ns, launch_ns));
        gpu_queue_run(station->gpu.queue);
    }
}

/* False if the turn ran out first. */
static bool go_round(struct station *station)
{
    struct sketch *sketch = station->sketch;
    if (!station->next) {
        launch_what_is_due(station);
        station->goes_again = false;
        station->deadline_ns = UINT64_MAX;
    }
    while (station->next < station->active_count) {
        if (station->courier.clock_ns >= sketch->agenda.now_ns + LONGEST_TURN_NS)
            return false;
        struct link_end *port = station->active[station->next];
        if ((port->sends ? serve_sends : serve_receives)(station, port,
                                                         &sketch->connections[port->link])) {
            station->next++;
        } else {
            port->proxy = NULL;
            station->active[station->next] = station->active[--station->active_count];
        }
    }
    station->next = 0;
    return true;
}

static void take_turn(struct alarm *alarm)
{
    struct station *station = (struct station *)alarm;
    struct sketch *sketch = station->sketch;
    struct courier *courier = &station->courier;
    bool finished;
    sketch->running = station;
    courier->clock_ns = MAX(courier->clock_ns, sketch->agenda.now_ns);
    do
        finished = go_round(station);
    while (finished && station->goes_again);
    sketch->running = NULL;
    if (!finished || station->deadline_ns != UINT64_MAX)
        alarm_set(&sketch->agenda, alarm,
                  MAX(courier->clock_ns, finished ? station->deadline_ns : 0), take_turn);
}

static struct sketch_session *session_of(struct sketch *sketch, int from, int from_nic, int to,
                                         int to_nic)
{
    bool added;
    struct sketch_session *session =
        table_get(&sketch->sessions, KEY(from, from_nic, to, to_nic), &added);
    if (added)
        *session = (struct sketch_session){&sketch->stations[from].courier,
                                           &sketch->stations[to].courier, from_nic, to_nic};
    return session;
}

static void connect_all(struct sketch *sketch)
{
    const struct site *site = sketch->traffic->site;
    int nics = site->switches.nics;
    NEW_ARRAY(sketch->connections, sketch->plan.link_count);
    for (size_t i = 0; i < sketch->plan.link_count; i++) {
        const struct planned_link *link = &sketch->plan.links[i];
        if (link->local)
            continue;
        int near = site->job.ranks[link->from].node * nics +
                   site_sending_device(site, link->from, link->to) * site->rails;
        int far = site->job.ranks[link->to].node * nics + site_device(site, link->to) * site->rails;
        size_t known = table_count(&sketch->sessions);
        sketch->connections[i].forth = session_of(sketch, link->from, near, link->to, far);
        sketch->connections[i].back = session_of(sketch, link->to, far, link->from, near);
        if (table_count(&sketch->sessions) > known)
            sketch->connections[i].forth->frame_rail = sketch->connections[i].back->frame_rail =
                sketch->stations[link->from].sessions_made++ % site->rails;
    }
}

static struct gpu *gpu_of(void *sketch, int rank)
{
    return &((struct sketch *)sketch)->stations[rank].gpu;
}

static void open_stations(struct sketch *sketch, const struct gpu_costs *costs)
{
    static const struct gpu_hooks hooks = {port_changed, entry_ended, ignore_size};
    NEW_ARRAY(sketch->stations, sketch->job.rank_count);
    for (int rank = 0; rank < sketch->job.rank_count; rank++) {
        struct station *station = &sketch->stations[rank];
        courier_open(&station->courier, &sketch->office);
        station->sketch = sketch;
        station->gpu = (struct gpu){&sketch->plan, costs, &hooks, &sketch->queue, rank, station};
        gpu_model_open(&station->gpu);
        station->active = store_zeroed(station->gpu.port_count, sizeof(struct link_end *));
        if (job_takes_part(&sketch->job, sketch->job.shapes, rank))
            wake(&station->courier.alarm);
    }
    for (int rank = 0; rank < sketch->job.rank_count; rank++)
        gpu_join(gpu_of(sketch, rank), gpu_of, sketch);
}

static double time_of(const struct sketch *sketch, struct timing timing)
{
    int early = sketch->runs / 2, timed = 0;
    double total_ns = 0, slowest_ns = 0;
    for (int rank = 0; rank < sketch->job.rank_count; rank++) {
        const struct station *station = &sketch->stations[rank];
        assert(!station->gpu.unfinished);
        double late_ns = (double)(station->gpu.end_ns - station->half_ns) / (sketch->runs - early);
        slowest_ns = MAX(slowest_ns, station->gpu.end_ns);
        if (!station->runs || (timing.first_rank && timed))
            continue;
        total_ns += station->half_ns + late_ns * (timing.iterations - early);
        timed++;
    }
    return timing.iterations ? total_ns / timed / timing.iterations : slowest_ns;
}

double sketch_ns(const struct traffic *traffic, const struct speeds *speeds, struct timing timing,
                 int runs)
{
    const struct site *site = traffic->site;
    struct job_comm comm = site->comm;
    struct shape shape = traffic->shape;
    struct entry entry = {.next = NO_INDEX};
    uint32_t operation = shape.comm = 0;
    struct sketch sketch = {traffic, site->job, .sessions = TABLE_OF(struct sketch_session),
                            .runs = runs};
    struct job *job = &sketch.job;
    comm.channels = site->graph.channels;
    job->comms = &comm;
    job->shapes = &shape;
    job->operations = &operation;
    job->comm_count = job->shape_count = job->operation_count = 1;
    NEW_ARRAY(job->ranks, job->rank_count);
    for (int rank = 0; rank < job->rank_count; rank++) {
        job->ranks[rank] = site->job.ranks[rank];
        job->ranks[rank].entries = &entry;
        job->ranks[rank].entry_count = 1;
        *index_at(&job->positions, KEY(0, rank)) = rank;
    }
    struct error error;
    if (!plan_build(&sketch.plan, job, &site->graph.nccl, &error))
        must_have(NULL);
    sketch.office = (struct post_office){{&sketch.agenda, site, speeds->platform}, .wake = wake};
    post_office_open(&sketch.office);
    open_stations(&sketch, &speeds->gpu);
    connect_all(&sketch);
    agenda_run(&sketch.agenda);
    double ns = time_of(&sketch, timing);

    for (int rank = 0; rank < job->rank_count; rank++) {
        gpu_model_close(&sketch.stations[rank].gpu);
        free(sketch.stations[rank].active);
    }
    post_office_close(&sketch.office);
    plan_free(&sketch.plan);
    table_free(&sketch.sessions);
    table_free(&job->positions);
    free(sketch.connections);
    free(sketch.stations);
    free(job->ranks);
    return ns;
}
