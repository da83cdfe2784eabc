#include "conformance/driver/model.h"

static bool open_receive_has(const struct model *model, int lane)
{
    for (size_t i = model->buffer_count; i-- > 0;) {
        if (model->buffers[i].lane == lane)
            return true;
        if (model->buffers[i].opens_receive)
            break;
    }
    return false;
}

bool model_offer(struct model *model, struct model_buffer buffer)
{
    if (model->buffer_count == model->capacity)
        return false;
    if (!buffer.opens_receive && (!model->buffer_count || open_receive_has(model, buffer.lane)))
        return false;
    model->buffers[model->buffer_count++] = buffer;
    return true;
}

struct model_buffer *model_target(struct model *model, int lane)
{
    size_t *next = &model->unfilled[lane];
    while (*next < model->buffer_count && model->buffers[*next].lane != lane)
        ++*next;
    return *next < model->buffer_count ? &model->buffers[*next] : NULL;
}

bool model_send(struct model *model, int lane, size_t size)
{
    struct model_buffer *target = model_target(model, lane);
    if (!target || size > target->room)
        return false;
    target->send = model->send_count;
    model->sends[model->send_count++] = (struct model_send){lane, size};
    model->unfilled[lane]++;
    return true;
}
