/*
 * The slips that a shim can make, generated from the signatures: for each version, call and
 * argument, that argument dropped, swapped, narrowed, or taken from element 0.
 */
#ifndef RAILYARD_CONFORMANCE_MUTANTS_SLIPS_H
#define RAILYARD_CONFORMANCE_MUTANTS_SLIPS_H

#include "harness/versions.h"

enum {
    SLIP_MOST_ARGUMENTS = 8
};

enum slip_kind {
    SLIP_DROPPED,   /* 0 goes in its place; an output does not come back */
    SLIP_SWAPPED,   /* with a later argument or field of its type */
    SLIP_NARROWED,  /* to `bits`, with a sign if that is negative */
    SLIP_ELEMENT_0, /* every element of the array is its first */
    SLIP_MISREAD,   /* an array is passed on as one of the other width */
    SLIP_NO_CALL,   /* the shim does nothing, and succeeds */
    SLIP_NO_RESULT, /* it makes the call, and succeeds whatever that gave */
};

enum slip_type {
    TYPE_POINTER = 'p',
    TYPE_INT = 'i',
    TYPE_SIZE = 'z',
    TYPE_POINTERS = 'P', /* these three are arrays of n */
    TYPE_INTS = 'I',
    TYPE_SIZES = 'Z',
    TYPE_OUT_POINTER = 'o',
    TYPE_OUT_INT = 'd',
    TYPE_OUT_INTS = 'S', /* test's sizes */
    TYPE_PROPERTIES = 'R',
};

struct slip_target {
    int index; /* among the arguments */
    enum slip_type type;
    size_t offset, size; /* of a field of the properties; otherwise 0 */
};

struct slip {
    char name[96]; /* v6:listen:dev:dropped */
    int version;
    enum plugin_slot slot;
    enum slip_kind kind;
    struct slip_target target, other;
    int bits;
};

/* Calls `visit` with each slip in turn. */
void slips_each(void (*visit)(const struct slip *slip));

#endif
