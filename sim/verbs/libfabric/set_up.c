/* Taps on the calls that open, bind and close objects. */
#include "sim/nic/counters.h"
#include "sim/verbs/libfabric/tap.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <string.h>

#define DOORBELL_PERIOD (50 * SIM_US)
#define REAL(tap, table, type) ((const struct type *)(tap)->real[table])

/* An EFA address is a GID, then the queue pair's number and key. */
struct efa_name {
    uint8_t gid[16];
    uint16_t queue_pair;
    uint8_t rest[14];
};

enum tapped_entry {
    FROM_PROVIDER,
    FROM_CLIENT,
    FAILS
};

/* Unless the call fails, tap_leave must follow. */
static enum tapped_entry enter(const struct tap *tap, enum fault_call call)
{
    if (!tap_enter(0))
        return FROM_PROVIDER;
    if (!fault_hit(FAULT_FAIL, tap->end.site, call))
        return FROM_CLIENT;
    tap_leave();
    return FAILS;
}

static int leave(int status)
{
    tap_leave();
    return status;
}

/* An endpoint of the efa fabric closes in a loop that writes and reads the rings, and makes no
 * call. Time passes there as in any spin, and the device has to look at the doorbells by itself. */
static void watch_doorbells(struct sim_timer *timer)
{
    const struct tap *tap = SIM_CONTAINER(timer, struct tap, closing);
    if (tap->qp->destroyed)
        return;
    srd_answer_doorbells(tap->qp);
    sim_timer_start(timer, DOORBELL_PERIOD, watch_doorbells);
}

static int close_object(struct fid *fid)
{
    struct tap *tap = tap_of(fid);
    tap_enter(0);
    if (tap->qp)
        sim_timer_start(&tap->closing, DOORBELL_PERIOD, watch_doorbells);
    int status = REAL(tap, TAP_OBJECT, fi_ops)->close(fid);
    sim_timer_stop(&tap->closing);
    if (!status)
        tap_close(tap);
    return leave(status);
}

/* Null unless the client has opened it. */
static struct tap *adopt(enum tapped_entry entry, int status, void *result, struct nic_end end)
{
    if (status || entry != FROM_CLIENT)
        return NULL;
    struct fid *fid;
    memcpy(&fid, result, sizeof fid);
    struct tap *tap = tap_open(fid, end);
    ((struct fi_ops *)tap_overlay(tap, TAP_OBJECT, &fid->ops))->close = close_object;
    return tap;
}

/* Endpoints. */

static int bind_endpoint(struct fid *fid, struct fid *other, uint64_t flags)
{
    const struct tap *tap = tap_of(fid);
    if (enter(tap, FAULT_CALL_BIND) == FAILS)
        return -FI_ENOMEM;
    return leave(REAL(tap, TAP_OBJECT, fi_ops)->bind(fid, other, flags));
}

static int control_endpoint(struct fid *fid, int command, void *argument)
{
    struct tap *tap = tap_of(fid);
    if (command != FI_ENABLE)
        return REAL(tap, TAP_OBJECT, fi_ops)->control(fid, command, argument);
    if (enter(tap, FAULT_CALL_ENABLE) == FAILS)
        return -FI_ENOMEM;
    struct efa_name name;
    int status = REAL(tap, TAP_OBJECT, fi_ops)->control(fid, command, argument);
    if (!status && !REAL(tap, TAP_OWN, fi_ops_cm)->getname(fid, &name, &(size_t){sizeof name}))
        tap->qp = qp_numbered(tap->end.nic, name.queue_pair);
    return leave(status);
}

static int get_name(struct fid *fid, void *name, size_t *size)
{
    const struct tap *tap = tap_of(fid);
    if (enter(tap, FAULT_CALL_GETNAME) == FAILS)
        return -FI_EIO;
    return leave(REAL(tap, TAP_OWN, fi_ops_cm)->getname(fid, name, size));
}

static int get_option(struct fid *fid, int level, int name, void *value, size_t *size)
{
    const struct tap *tap = tap_of(fid);
    if (enter(tap, FAULT_CALL_OPTION) == FAILS)
        return -FI_EIO;
    return leave(REAL(tap, TAP_OPTIONS, fi_ops_ep)->getopt(fid, level, name, value, size));
}

static int set_option(struct fid *fid, int level, int name, const void *value, size_t size)
{
    const struct tap *tap = tap_of(fid);
    if (enter(tap, FAULT_CALL_OPTION) == FAILS)
        return -FI_EIO;
    return leave(REAL(tap, TAP_OPTIONS, fi_ops_ep)->setopt(fid, level, name, value, size));
}

static int open_endpoint(struct fid_domain *fid, struct fi_info *info, struct fid_ep **result,
                         void *context)
{
    const struct tap *domain = tap_of(fid);
    enum tapped_entry entry = enter(domain, FAULT_CALL_ENDPOINT);
    if (entry == FAILS)
        return -FI_ENOMEM;
    int status = REAL(domain, TAP_OWN, fi_ops_domain)->endpoint(fid, info, result, context);
    struct tap *tap = adopt(entry, status, result, domain->end);
    if (tap) {
        (*result)->fid.ops->bind = bind_endpoint;
        (*result)->fid.ops->control = control_endpoint;
        ((struct fi_ops_cm *)tap_overlay(tap, TAP_OWN, &(*result)->cm))->getname = get_name;
        struct fi_ops_ep *options = tap_overlay(tap, TAP_OPTIONS, &(*result)->ops);
        options->getopt = get_option;
        options->setopt = set_option;
        tap_transfers(tap, *result);
    }
    return leave(status);
}

/* Address vectors. */

static void note_address(struct tap *tap, fi_addr_t address, bool held)
{
    if (address == FI_ADDR_NOTAVAIL || (map_get(&tap->addresses, address) != NULL) == held)
        return;
    map_put(&tap->addresses, address, held ? tap : NULL);
    tap->address_count += held ? 1 : -1;
    counters_of(tap->end.site.rank)->live_addresses += held ? 1 : -1;
}

static int insert_addresses(struct fid_av *fid, const void *names, size_t count,
                            fi_addr_t *addresses, uint64_t flags, void *context)
{
    struct tap *tap = tap_of(fid);
    if (enter(tap, FAULT_CALL_AV_INSERT) == FAILS) {
        for (size_t i = 0; addresses && i < count; i++)
            addresses[i] = FI_ADDR_NOTAVAIL;
        return 0;
    }
    int inserted =
        REAL(tap, TAP_OWN, fi_ops_av)->insert(fid, names, count, addresses, flags, context);
    for (int i = 0; addresses && i < inserted; i++)
        note_address(tap, addresses[i], true);
    return leave(inserted);
}

static int remove_addresses(struct fid_av *fid, fi_addr_t *addresses, size_t count, uint64_t flags)
{
    struct tap *tap = tap_of(fid);
    tap_enter(0);
    int status = REAL(tap, TAP_OWN, fi_ops_av)->remove(fid, addresses, count, flags);
    for (size_t i = 0; !status && i < count; i++)
        note_address(tap, addresses[i], false);
    return leave(status);
}

static int open_av(struct fid_domain *fid, struct fi_av_attr *attr, struct fid_av **result,
                   void *context)
{
    const struct tap *domain = tap_of(fid);
    enum tapped_entry entry = enter(domain, FAULT_CALL_AV_OPEN);
    if (entry == FAILS)
        return -FI_ENOMEM;
    int status = REAL(domain, TAP_OWN, fi_ops_domain)->av_open(fid, attr, result, context);
    struct tap *tap = adopt(entry, status, result, domain->end);
    if (tap) {
        struct fi_ops_av *ops = tap_overlay(tap, TAP_OWN, &(*result)->ops);
        ops->insert = insert_addresses;
        ops->remove = remove_addresses;
    }
    return leave(status);
}

/* Domains. */

static int open_cq(struct fid_domain *fid, struct fi_cq_attr *attr, struct fid_cq **result,
                   void *context)
{
    const struct tap *domain = tap_of(fid);
    enum tapped_entry entry = enter(domain, FAULT_CALL_CQ_OPEN);
    if (entry == FAILS)
        return -FI_ENOMEM;
    int status = REAL(domain, TAP_OWN, fi_ops_domain)->cq_open(fid, attr, result, context);
    struct tap *tap = adopt(entry, status, result, domain->end);
    if (tap)
        tap_completions(tap, *result);
    return leave(status);
}

#define REGISTER(form, ...)                                                                        \
    const struct tap *domain = tap_of(fid);                                                        \
    enum tapped_entry entry = enter(domain, FAULT_CALL_MR_REG);                                    \
    if (entry == FAILS)                                                                            \
        return -FI_ENOMEM;                                                                         \
    int status = REAL(domain, TAP_REGIONS, fi_ops_mr)->form(fid, __VA_ARGS__);                     \
    adopt(entry, status, result, domain->end);                                                     \
    return leave(status)

static int register_one(struct fid *fid, const void *buffer, size_t length, uint64_t access,
                        uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                        void *context)
{
    REGISTER(reg, buffer, length, access, offset, key, flags, result, context);
}

static int register_vector(struct fid *fid, const struct iovec *iov, size_t count, uint64_t access,
                           uint64_t offset, uint64_t key, uint64_t flags, struct fid_mr **result,
                           void *context)
{
    REGISTER(regv, iov, count, access, offset, key, flags, result, context);
}

static int register_attr(struct fid *fid, const struct fi_mr_attr *attr, uint64_t flags,
                         struct fid_mr **result)
{
    REGISTER(regattr, attr, flags, result);
}

/* A domain is named after its NIC, as rdmap16s0-rdm is. */
static struct nic_end end_of(const struct fi_info *info)
{
    const char *name = info && info->domain_attr ? info->domain_attr->name : NULL;
    for (int i = 0; name && i < sim_config()->platform.nics; i++) {
        const struct sim_nic *nic = sim_nic(sim_host_of(sim_rank()), i);
        if (!strncmp(name, nic->name, strlen(nic->name)))
            return (struct nic_end){nic, {sim_rank(), faults_rail_of(i)}};
    }
    return (struct nic_end){NULL, {sim_rank(), -1}};
}

static int open_domain(struct fid_fabric *fid, struct fi_info *info, struct fid_domain **result,
                       void *context)
{
    struct nic_end end = end_of(info);
    enum tapped_entry entry = enter(&(struct tap){end}, FAULT_CALL_DOMAIN);
    if (entry == FAILS)
        return -FI_ENOMEM;
    int status = REAL(tap_of(fid), TAP_OWN, fi_ops_fabric)->domain(fid, info, result, context);
    struct tap *tap = end.nic ? adopt(entry, status, result, end) : NULL;
    if (tap) {
        struct fi_ops_domain *ops = tap_overlay(tap, TAP_OWN, &(*result)->ops);
        ops->av_open = open_av;
        ops->cq_open = open_cq;
        ops->endpoint = open_endpoint;
        struct fi_ops_mr *regions = tap_overlay(tap, TAP_REGIONS, &(*result)->mr);
        regions->reg = register_one;
        regions->regv = register_vector;
        regions->regattr = register_attr;
    }
    return leave(status);
}

void tap_fabric(struct fid_fabric *fabric)
{
    struct tap *tap = adopt(FROM_CLIENT, 0, &fabric, end_of(NULL));
    ((struct fi_ops_fabric *)tap_overlay(tap, TAP_OWN, &fabric->ops))->domain = open_domain;
}
