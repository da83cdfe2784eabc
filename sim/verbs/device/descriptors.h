/* What EFA reads from its send and receive rings, and writes to its completion rings. The layouts
 * are the device's: libfabric's direct data path fills and reads them itself. */
#ifndef RAILYARD_SIM_VERBS_DEVICE_DESCRIPTORS_H
#define RAILYARD_SIM_VERBS_DEVICE_DESCRIPTORS_H

#include <stdint.h>

enum {
    EFA_INLINE_BYTES = 32,
    EFA_SEND_SEGMENTS = 2,
    EFA_NO_HANDLE = 0xffff,
    EFA_KEY_MASK = 0xffffff,
};

enum efa_opcode {
    EFA_SEND,
    EFA_READ,
    EFA_WRITE
};

enum efa_queue_type {
    EFA_SEND_QUEUE = 1,
    EFA_RECEIVE_QUEUE
};

enum efa_status {
    EFA_OK,
    EFA_FLUSHED,
    EFA_INTERNAL_ERROR,
    EFA_UNSUPPORTED_OPERATION,
    EFA_BAD_HANDLE,
    EFA_BAD_LOCAL_KEY,
    EFA_BAD_LOCAL_LENGTH,
    EFA_BAD_REMOTE_ADDRESS,
    EFA_ABORTED,
    EFA_BAD_QUEUE_PAIR,
    EFA_NOT_READY,
    EFA_BAD_REMOTE_LENGTH,
    EFA_UNRESPONSIVE = 13,
    EFA_UNKNOWN_PEER,
    EFA_UNREACHABLE,
    EFA_FEATURE_MISMATCH = 18,
};

struct efa_segment {
    uint32_t length, key;
    uint64_t address;
};

struct efa_send_descriptor {
    uint16_t id;
    uint8_t opcode : 4, has_immediate : 1, is_inline : 1, : 2;
    uint8_t framing;
    uint16_t queue_pair;
    uint16_t count; /* of segments, or of inline bytes */
    uint32_t immediate;
    uint16_t handle, hints;
    uint32_t queue_key;
    uint8_t reserved[12];
    union {
        struct efa_segment segments[EFA_SEND_SEGMENTS];
        char bytes[EFA_INLINE_BYTES];
        struct {
            struct efa_segment remote, local;
        };
    };
};

struct efa_receive_descriptor {
    uint64_t address;
    uint16_t id, length;
    uint32_t key : 24, : 7, last : 1;
};

struct efa_completion {
    uint16_t id;
    uint8_t status;
    uint8_t phase : 1, queue : 2, has_immediate : 1, opcode : 3, unsolicited : 1;
    uint16_t queue_pair;
    uint16_t length;
    uint16_t handle, source_queue_pair;
    uint32_t immediate;
    union {
        uint16_t length_high;   /* of a write */
        uint8_t source_gid[16]; /* of a send from a NIC that has no handle */
    };
};

_Static_assert(sizeof(struct efa_send_descriptor) == 64, "the device's layout");
_Static_assert(sizeof(struct efa_receive_descriptor) == 16, "the device's layout");
_Static_assert(sizeof(struct efa_completion) == 32, "the device's layout");

#endif
