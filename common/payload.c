#include "common/payload.h"

#include "common/random.h"

#include <string.h>

/* A message is the sequence of 64-bit words first + i * step, both drawn from its key. The step
 * is odd, so no word repeats; and it costs one addition a word. */
struct sequence {
    uint64_t first, step;
};

enum {
    WORD = sizeof(uint64_t),
    BLOCK = 4096
};

typedef uint64_t word_pair __attribute__((vector_size(2 * WORD)));

static struct sequence sequence_of(uint64_t key)
{
    return (struct sequence){random_mix(key, 0), random_mix(key, 1) | 1};
}

static uint8_t byte_at(struct sequence sequence, uint64_t position)
{
    uint64_t word = sequence.first + position / WORD * sequence.step;
    return ((const uint8_t *)&word)[position % WORD];
}

static void fill(uint8_t *bytes, size_t size, struct sequence sequence, uint64_t offset)
{
    size_t at = 0;
    for (; at < size && (offset + at) % WORD; at++)
        bytes[at] = byte_at(sequence, offset + at);

    uint64_t word = sequence.first + (offset + at) / WORD * sequence.step;
    word_pair low = {word, word + sequence.step}, high = low + 2 * sequence.step;
    for (; size - at >= 2 * sizeof low; at += 2 * sizeof low) {
        memcpy(bytes + at, &low, sizeof low);
        memcpy(bytes + at + sizeof low, &high, sizeof high);
        low += 4 * sequence.step;
        high += 4 * sequence.step;
    }

    for (; at < size; at++)
        bytes[at] = byte_at(sequence, offset + at);
}

void payload_fill(void *buffer, size_t size, uint64_t key, uint64_t offset)
{
    fill(buffer, size, sequence_of(key), offset);
}

size_t payload_check(const void *buffer, size_t size, uint64_t key, uint64_t offset)
{
    const uint8_t *bytes = buffer;
    struct sequence sequence = sequence_of(key);
    _Alignas(word_pair) uint8_t expected[BLOCK];
    for (size_t at = 0; at < size; at += BLOCK) {
        size_t length = size - at < BLOCK ? size - at : BLOCK;
        fill(expected, length, sequence, offset + at);
        if (memcmp(bytes + at, expected, length) == 0)
            continue;
        for (size_t i = 0; i < length; i++)
            if (bytes[at + i] != expected[i])
                return at + i;
    }
    return size;
}
