/* How verbs devices round the size of a queue and the speed of a link. */
#ifndef RAILYARD_SIM_VERBS_SIZES_H
#define RAILYARD_SIM_VERBS_SIZES_H

#include <infiniband/verbs.h>
#include <sys/param.h>

static inline uint32_t power_of_two_above(uint32_t count)
{
    return count > 1 ? 2U << (31 - __builtin_clz(count - 1)) : 1;
}

/* Verbs tell a speed as one of a few lane rates times a width: the nearest such product. */
static inline void describe_link(struct ibv_port_attr *port, double gbps)
{
    static const struct {
        uint8_t code;
        double value;
    } rates[] = {{1, 2.5}, {2, 5}, {4, 10}, {16, 14}, {32, 25}, {64, 50}, {128, 100}},
      widths[] = {{2, 4}, {1, 1}, {4, 8}, {8, 12}};
    double best = 0;
    for (size_t w = 0; w < sizeof widths / sizeof *widths; w++)
        for (size_t r = 0; r < sizeof rates / sizeof *rates; r++) {
            double product = rates[r].value * widths[w].value;
            double likeness = MIN(product, gbps) / MAX(product, gbps);
            if (likeness <= best)
                continue;
            best = likeness;
            port->active_speed = rates[r].code;
            port->active_width = widths[w].code;
        }
}

#endif
