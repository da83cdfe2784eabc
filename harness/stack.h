/*
 * Where in the code under test something happened. A stack is text, a line of FILE+0xOFFSET for
 * each frame from the innermost on, so that it means the same in another process.
 */
#ifndef RAILYARD_HARNESS_STACK_H
#define RAILYARD_HARNESS_STACK_H

#include <stdbool.h>
#include <stdio.h>
#include <ucontext.h>

enum {
    STACK_TEXT_MAX = 4096
};

/* The caller's stack, down to the harness's call. A signal handler gives its context, and
 * the stack then starts where the signal struck. */
void stack_capture(char stack[STACK_TEXT_MAX], const ucontext_t *interrupted);

/* Each text is empty where the file's symbols do not tell. */
struct code_place {
    char function[128];
    char source[96]; /* "rdma.cpp:1402" */
    char binary[96]; /* "libnccl-net.so+0x1a2b" */
};

/* The innermost frame of the code under test. False if there is none. */
bool stack_culprit(const char *stack, struct code_place *place);
/* "enqueue (rdma.cpp:1402)", or as much of that as is known. */
void code_place_print(FILE *out, const struct code_place *place);
/* A line of "at ..." for each frame. */
void stack_print(FILE *out, const char *stack);

/* Whether the file is under test: neither this program, nor the simulator, nor a system library. */
bool code_is_under_test(const char *path);

/* Whether a source file belongs to the compiler, the C library or libfabric. */
bool is_system_header(const char *source);

#endif
