#include "traces/import/pickle.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_TEXT = 64 << 20,
    MAX_HELD = 1 << 30,
    HIGHEST_PROTOCOL = 5
};

/* The names are those of Python's pickletools. */
enum opcode {
    MARK = '(',
    EMPTY_TUPLE = ')',
    STOP = '.',
    BINBYTES = 'B',
    SHORT_BINBYTES = 'C',
    BINFLOAT = 'G',
    BININT = 'J',
    BININT1 = 'K',
    BININT2 = 'M',
    NONE = 'N',
    BINSTRING = 'T',
    SHORT_BINSTRING = 'U',
    BINUNICODE = 'X',
    EMPTY_LIST = ']',
    APPEND = 'a',
    APPENDS = 'e',
    BINGET = 'h',
    LONG_BINGET = 'j',
    BINPUT = 'q',
    LONG_BINPUT = 'r',
    SETITEM = 's',
    TUPLE = 't',
    SETITEMS = 'u',
    EMPTY_DICT = '}',
    PROTO = 0x80,
    TUPLE1 = 0x85,
    TUPLE2 = 0x86,
    TUPLE3 = 0x87,
    NEWTRUE = 0x88,
    NEWFALSE = 0x89,
    LONG1 = 0x8a,
    SHORT_BINUNICODE = 0x8c,
    EMPTY_SET = 0x8f,
    ADDITEMS = 0x90,
    FROZENSET = 0x91,
    MEMOIZE = 0x94,
    FRAME = 0x95,
};

/* GLOBAL, INST, OBJ, REDUCE, BUILD, PERSID, BINPERSID, NEWOBJ, EXT1 to 4, NEWOBJ_EX, STACK_GLOBAL
 */
static const char running_opcodes[] = "cioRbPQ\x81\x82\x83\x84\x92\x93";

/* The memo names a container before it is filled, so both point to a box. A parent takes a copy of
 * what the box holds at the time, which leaves no way to make a cycle. */
struct pickle_box {
    struct value value;
    size_t capacity;
};

struct pickle_slot {
    struct value value;
    struct pickle_box *box;
};

struct machine {
    struct input *input;
    struct arena *arena;
    struct error *error;
    size_t offset, held;
    VECTOR(struct pickle_slot) stack, memo;
    VECTOR(size_t) marks;
};

static bool malformed(struct machine *machine)
{
    error_set(machine->error, "the pickle is damaged");
    return false;
}

static const char *take(struct machine *machine, size_t count)
{
    size_t available;
    const char *bytes = input_peek(machine->input, count, &available);
    if (available < count) {
        machine->input->cut = !machine->input->fault;
        error_set(machine->error, "%s",
                  machine->input->fault ? machine->input->fault : "the pickle is cut short");
        return NULL;
    }
    input_skip(machine->input, count);
    machine->offset += count;
    return bytes;
}

static bool take_number(struct machine *machine, size_t width, uint64_t *number)
{
    const char *bytes = take(machine, width);
    *number = 0;
    if (bytes)
        memcpy(number, bytes, width > sizeof *number ? sizeof *number : width);
    *number = le64toh(*number);
    return bytes != NULL;
}

static void *allocate(struct machine *machine, size_t size)
{
    machine->held += size;
    return arena_take(machine->arena, size);
}

static bool push(struct machine *machine, struct value value)
{
    *vector_push(&machine->stack) = (struct pickle_slot){value, NULL};
    return true;
}

static bool push_integer(struct machine *machine, size_t width, bool is_signed)
{
    uint64_t number;
    if (!take_number(machine, width, &number))
        return false;
    if (width > sizeof number)
        return push(machine, (struct value){VALUE_NULL});
    if (is_signed && width && width < sizeof number && number >> (8 * width - 1))
        number |= UINT64_MAX << 8 * width;
    return push(machine, (struct value){VALUE_INTEGER, .integer = (int64_t)number});
}

static bool push_real(struct machine *machine)
{
    uint64_t bits;
    struct value value = {.kind = VALUE_REAL};
    if (!take_number(machine, sizeof bits, &bits))
        return false;
    bits = __builtin_bswap64(bits);
    memcpy(&value.real, &bits, sizeof bits);
    return push(machine, value);
}

static bool push_text(struct machine *machine, size_t width)
{
    uint64_t length;
    if (!take_number(machine, width, &length))
        return false;
    if (length > MAX_TEXT)
        return error_set(machine->error, "a string is longer than %d MiB", MAX_TEXT >> 20);
    const char *text = take(machine, length);
    machine->held += length;
    return text && push(machine, (struct value){VALUE_TEXT, length,
                                                .text = arena_text(machine->arena, text, length)});
}

static bool push_container(struct machine *machine, enum value_kind kind)
{
    struct pickle_box *box = allocate(machine, sizeof *box);
    *box = (struct pickle_box){.value.kind = kind};
    vector_push(&machine->stack)->box = box;
    return true;
}

static struct value value_in(const struct pickle_slot *slot)
{
    return slot->box ? slot->box->value : slot->value;
}

/* Moves the top `count` values of the stack into the box. */
static void fill(struct machine *machine, struct pickle_box *box, size_t count)
{
    struct value *value = &box->value;
    if (value->count + count > box->capacity) {
        box->capacity = 2 * (size_t)value->count + count;
        struct value *items = allocate(machine, box->capacity * sizeof *items);
        value->items =
            value->count ? memcpy(items, value->items, value->count * sizeof *items) : items;
    }
    machine->stack.count -= count;
    for (size_t i = 0; i < count; i++) {
        value->items[value->count] = value_in(&machine->stack.items[machine->stack.count + i]);
        value->count++;
    }
}

static bool make_tuple(struct machine *machine, size_t count)
{
    if (count > machine->stack.count)
        return malformed(machine);
    struct pickle_box box = {.value.kind = VALUE_LIST};
    fill(machine, &box, count);
    return push(machine, box.value);
}

static bool extend(struct machine *machine, enum value_kind kind, size_t count)
{
    if (count >= machine->stack.count || (kind == VALUE_MAP && count % 2))
        return malformed(machine);
    struct pickle_box *box = machine->stack.items[machine->stack.count - count - 1].box;
    if (!box || box->value.kind != kind)
        return malformed(machine);
    fill(machine, box, count);
    return true;
}

/* More than any stack holds if there is no mark. */
static size_t since_mark(struct machine *machine)
{
    if (!machine->marks.count)
        return SIZE_MAX;
    return machine->stack.count - machine->marks.items[--machine->marks.count];
}

static bool remember(struct machine *machine, uint64_t index)
{
    if (!machine->stack.count || index > machine->offset)
        return malformed(machine);
    *vector_at(&machine->memo, index) = machine->stack.items[machine->stack.count - 1];
    return true;
}

static bool recall(struct machine *machine, uint64_t index)
{
    if (index >= machine->memo.count)
        return malformed(machine);
    *vector_push(&machine->stack) = machine->memo.items[index];
    return true;
}

static bool refuse(struct machine *machine, uint8_t opcode)
{
    if (opcode && strchr(running_opcodes, opcode))
        return error_set(machine->error,
                         "pickle opcode 0x%02x would import or call Python code, which is refused: "
                         "a flight-recorder dump holds plain data",
                         opcode);
    return error_set(machine->error, "the pickle is damaged: unexpected opcode 0x%02x", opcode);
}

static bool step(struct machine *machine, uint8_t opcode)
{
    uint64_t number;
    switch (opcode) {
    case PROTO:
        return take_number(machine, 1, &number) &&
               (number <= HIGHEST_PROTOCOL ||
                error_set(machine->error, "pickle protocol %d is too new", (int)number));
    case FRAME:
        return take_number(machine, 8, &number);
    case MARK:
        *vector_push(&machine->marks) = machine->stack.count;
        return true;
    case NONE:
        return push(machine, (struct value){VALUE_NULL});
    case NEWTRUE:
    case NEWFALSE:
        return push(machine, (struct value){VALUE_BOOLEAN, .integer = opcode == NEWTRUE});
    case BININT:
        return push_integer(machine, 4, true);
    case BININT1:
    case BININT2:
        return push_integer(machine, opcode == BININT1 ? 1 : 2, false);
    case LONG1:
        return take_number(machine, 1, &number) && push_integer(machine, number, true);
    case BINFLOAT:
        return push_real(machine);
    case SHORT_BINUNICODE:
    case SHORT_BINSTRING:
    case SHORT_BINBYTES:
        return push_text(machine, 1);
    case BINUNICODE:
    case BINSTRING:
    case BINBYTES:
        return push_text(machine, 4);
    case EMPTY_LIST:
    case EMPTY_SET:
    case EMPTY_DICT:
        return push_container(machine, opcode == EMPTY_DICT ? VALUE_MAP : VALUE_LIST);
    case EMPTY_TUPLE:
        return make_tuple(machine, 0);
    case TUPLE1:
    case TUPLE2:
    case TUPLE3:
        return make_tuple(machine, opcode - TUPLE1 + 1);
    case TUPLE:
    case FROZENSET:
        return make_tuple(machine, since_mark(machine));
    case APPEND:
    case APPENDS:
    case ADDITEMS:
        return extend(machine, VALUE_LIST, opcode == APPEND ? 1 : since_mark(machine));
    case SETITEM:
    case SETITEMS:
        return extend(machine, VALUE_MAP, opcode == SETITEM ? 2 : since_mark(machine));
    case MEMOIZE:
        return remember(machine, machine->memo.count);
    case BINPUT:
    case LONG_BINPUT:
        return take_number(machine, opcode == BINPUT ? 1 : 4, &number) && remember(machine, number);
    case BINGET:
    case LONG_BINGET:
        return take_number(machine, opcode == BINGET ? 1 : 4, &number) && recall(machine, number);
    default:
        return refuse(machine, opcode);
    }
}

static bool run(struct machine *machine)
{
    for (uint64_t opcode; take_number(machine, 1, &opcode);) {
        if (opcode == STOP)
            return machine->stack.count == 1 || malformed(machine);
        if (!step(machine, opcode))
            return false;
        size_t slots = machine->stack.count + machine->memo.count + machine->marks.count;
        if (machine->held + slots * sizeof(struct pickle_slot) > MAX_HELD)
            return error_set(machine->error, "the pickle's data takes more than 1 GiB");
    }
    return false;
}

const struct value *pickle_read(struct input *input, struct arena *arena, struct error *error)
{
    struct machine machine = {.input = input, .arena = arena, .error = error};
    struct value *result = NULL;
    if (run(&machine)) {
        result = arena_take(arena, sizeof *result);
        *result = value_in(machine.stack.items);
    } else {
        input_fail(input, error, "byte %zu: %s", machine.offset, error->text);
    }
    free(machine.stack.items);
    free(machine.memo.items);
    free(machine.marks.items);
    return result;
}
