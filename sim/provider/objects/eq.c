/* Event queues, which stay empty: a client binds one so that the real efa provider reports an error
 * of its own there, and does not abort the process. */
#include "sim/provider/objects/domain.h"

struct fake_eq {
    struct fid_eq fid;
    struct object object;
    struct fabric *fabric;
};

UNSUPPORTED(no_events, "writing to an event queue, and waiting on one")

static int eq_close(struct fid *fid)
{
    struct fake_eq *eq = (struct fake_eq *)fid;
    call_enter(&eq->object, NULL, "fi_close", 0);
    eq->fabric->object.users--;
    return object_close(&eq->object);
}

static ssize_t read_nothing(struct fid_eq *fid)
{
    call_enter(&((struct fake_eq *)fid)->object, NULL, "fi_eq_read", 0);
    return -FI_EAGAIN;
}

static struct fi_ops object_ops = OBJECT_OPS(eq_close, object_no_bind, ANY_SLOT(no_events));

static struct fi_ops_eq eq_ops = {
    .size = sizeof eq_ops,
    .read = ANY_SLOT(read_nothing),
    .readerr = ANY_SLOT(read_nothing),
    .write = ANY_SLOT(no_events),
    .sread = ANY_SLOT(no_events),
    .strerror = ANY_SLOT(no_events),
};

int eq_open(struct fid_fabric *fid, struct fi_eq_attr *attr, struct fid_eq **result, void *context)
{
    (void)attr;
    struct fabric *fabric = (struct fabric *)fid;
    call_enter(&fabric->object, NULL, "fi_eq_open", SETUP_COST);
    struct fake_eq *eq = keep(sizeof *eq);
    *eq = (struct fake_eq){{{FI_CLASS_EQ, context, &object_ops}, &eq_ops}, .fabric = fabric};
    object_open(&eq->object, &eq->fid.fid, fabric->object.site);
    fabric->object.users++;
    *result = &eq->fid;
    return 0;
}
