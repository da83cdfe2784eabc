#include "traces/import/names.h"

#include "common/units.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_NAME = 96,
    NCCL_DATATYPES = 12
};

/* NCCL's come first, in the order of its enum. */
static const struct {
    struct datatype type;
    const char *spellings;
} datatypes[] = {
    {{"int8", 1}, " int8 char signedchar "},
    {{"uint8", 1}, " uint8 byte unsignedchar "},
    {{"int32", 4}, " int32 int "},
    {{"uint32", 4}, " uint32 "},
    {{"int64", 8}, " int64 long longint "},
    {{"uint64", 8}, " uint64 "},
    {{"float16", 2}, " float16 half "},
    {{"float32", 4}, " float32 float "},
    {{"float64", 8}, " float64 double "},
    {{"bfloat16", 2}, " bfloat16 "},
    {{"float8_e4m3", 1}, " float8e4m3 f8e4m3 fp8e4m3 float8e4m3fn float8e4m3fnuz "},
    {{"float8_e5m2", 1}, " float8e5m2 f8e5m2 fp8e5m2 float8e5m2fnuz "},
    {{"bool", 1}, " bool "},
    {{"int16", 2}, " int16 short shortint "},
    {{"uint16", 2}, " uint16 "},
    {{"complex64", 8}, " complex64 complexfloat "},
    {{"complex128", 16}, " complex128 complexdouble "},
};

/* Keeps letters, in lower case, and digits. Returns the end. */
static char *simplify(char *to, const char *name, size_t length)
{
    for (size_t i = 0; i < length && i < MAX_NAME; i++)
        if (isalnum((unsigned char)name[i]))
            *to++ = tolower((unsigned char)name[i]);
    *to = '\0';
    return to;
}

const struct datatype *datatype_named(const char *name)
{
    if (!name)
        return NULL;
    static const char *const prefixes[] = {"nccl", "c10::", "torch."};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (strncasecmp(name, prefixes[i], strlen(prefixes[i])) == 0)
            name += strlen(prefixes[i]);
    char word[MAX_NAME + 3] = " ";
    memcpy(simplify(word + 1, name, strlen(name)), " ", 2);
    for (size_t i = 0; i < COUNT_OF(datatypes); i++)
        if (strstr(datatypes[i].spellings, word))
            return &datatypes[i].type;
    return NULL;
}

const struct datatype *datatype_numbered(int64_t nccl_number)
{
    return nccl_number >= 0 && nccl_number < NCCL_DATATYPES ? &datatypes[nccl_number].type : NULL;
}

enum trace_op op_within(const char *name, size_t length)
{
    /* A word stands before those that it contains. PyTorch's barrier is "all_reduce_barrier". */
    static const struct {
        const char *word;
        enum trace_op op;
    } words[] = {
        {"barrier", TRACE_BARRIER},
        {"allreduce", TRACE_ALL_REDUCE},
        {"allgather", TRACE_ALL_GATHER},
        {"reducescatter", TRACE_REDUCE_SCATTER},
        {"broadcast", TRACE_BROADCAST},
        {"alltoall", TRACE_ALL_TO_ALL},
        {"reduce", TRACE_REDUCE},
        {"gather", TRACE_GATHER},
        {"scatter", TRACE_SCATTER},
        {"sendrecv", TRACE_SEND_RECV},
        {"send", TRACE_SEND},
        {"recv", TRACE_RECV},
    };
    char simple[MAX_NAME + 1];
    simplify(simple, name, length);
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strstr(simple, words[i].word))
            return words[i].op;
    return TRACE_OP_UNKNOWN;
}

static const char *listed(const char *const *names, size_t count, const char *name, size_t length)
{
    if (length == 1 && (size_t)(*name - '0') < count)
        return names[*name - '0'];
    for (size_t i = 0; i < count; i++)
        if (strlen(names[i]) == length && strncasecmp(names[i], name, length) == 0)
            return names[i];
    return NULL;
}

const char *nccl_algorithm(const char *name, size_t length)
{
    static const char *const names[] = {
        "tree", "ring", "collnet_direct", "collnet_chain", "nvls", "nvls_tree", "pat"};
    return listed(names, COUNT_OF(names), name, length);
}

const char *nccl_protocol(const char *name, size_t length)
{
    static const char *const names[] = {"ll", "ll128", "simple"};
    return listed(names, COUNT_OF(names), name, length);
}

bool op_has_root(enum trace_op op)
{
    return op == TRACE_BROADCAST || op == TRACE_REDUCE || op == TRACE_GATHER || op == TRACE_SCATTER;
}

bool op_is_transfer(enum trace_op op)
{
    return op == TRACE_SEND || op == TRACE_RECV;
}

int64_t size_product(int64_t a, int64_t b)
{
    int64_t product;
    if (a < 0 || b < 0 || __builtin_mul_overflow(a, b, &product) || product > TRACE_MAX_BYTES)
        return TRACE_NONE;
    return product;
}

int64_t nccl_bytes(enum trace_op op, int64_t count, const struct datatype *type, int64_t ranks)
{
    bool for_each_rank = op == TRACE_ALL_GATHER || op == TRACE_REDUCE_SCATTER ||
                         op == TRACE_ALL_TO_ALL || op == TRACE_GATHER || op == TRACE_SCATTER;
    return size_product(size_product(count, type ? type->size : TRACE_NONE),
                        for_each_rank ? ranks : 1);
}

int64_t number_after(const char *text, const char *label)
{
    const char *at = strstr(text, label);
    if (!at)
        return TRACE_NONE;
    for (at += strlen(label); *at == ' ' || *at == '\t';)
        at++;
    if (!isdigit((unsigned char)*at))
        return TRACE_NONE;
    /* strtoll here would take a sixth of the time that a large log does. */
    uint64_t number = 0;
    if (at[1] == 'x') {
        for (at += 2; isxdigit((unsigned char)*at); at++)
            number = number << 4 | ((*at & 0xf) + (*at > '9' ? 9 : 0));
        return number & INT64_MAX;
    }
    for (; isdigit((unsigned char)*at); at++)
        number = number < INT64_MAX / 10 ? number * 10 + (*at - '0') : INT64_MAX;
    return number;
}

/* After "rank" if there is such a number, or else the last; "dump_3 (1)" is a copy of rank 3. */
static int64_t rank_in_name(const char *name, const char *end, bool labelled)
{
    int64_t rank = TRACE_NONE;
    for (const char *at = name; at < end; at++) {
        if (labelled && strncasecmp(at, "rank", 4) == 0) {
            const char *digits = at + 4 + strspn(at + 4, "_-= ");
            if (isdigit((unsigned char)*digits))
                rank = strtoll(digits, NULL, 10);
        } else if (!labelled && isdigit((unsigned char)*at) &&
                   (at == name || (!isdigit((unsigned char)at[-1]) && at[-1] != '('))) {
            rank = strtoll(at, NULL, 10);
        }
    }
    return rank < TRACE_MAX_RANKS ? rank : TRACE_NONE;
}

int64_t rank_in_path(const char *path)
{
    const char *name = basename(path), *end = name + strlen(name);
    int64_t rank = rank_in_name(name, end, true);
    rank = rank < 0 ? rank_in_name(name, end, false) : rank;
    return rank < 0 ? rank_in_name(path, name, true) : rank;
}
