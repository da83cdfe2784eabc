/* The kinds of table that a plugin may export. Each numbers its versions by itself. */
#ifndef RAILYARD_HARNESS_INTERFACE_H
#define RAILYARD_HARNESS_INTERFACE_H

enum plugin_interface {
    INTERFACE_NET,
    INTERFACE_GIN, /* in proxy mode; NCCL calls it RMA from v14 */
    INTERFACE_TUNER,
    INTERFACES
};

enum {
    INTERFACE_NEWEST = 16 /* of any */
};

struct interface {
    const char *key;  /* in JSON: "gin" */
    const char *name; /* in text: "GIN and RMA" */
    int oldest, newest;
};

extern const struct interface plugin_interfaces[INTERFACES];

/* The symbols of all but the net interface. Of two for one version, NCCL takes the first. */
extern const struct interface_symbol {
    const char *name; /* NULL at the end */
    enum plugin_interface interface;
    int version;
} interface_symbols[];

#endif
