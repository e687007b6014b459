/* What the fuzz targets share. Each fuzz_NAME.c is one libFuzzer program; fuzz.py runs them. */
#pragma once

#include "base/codec.h"
#include "base/rng.h"

/* A target defines this. It reports a fault by BATON_ASSERT, or leaves that to the sanitizers. */
void fuzz_input(struct bytes input);
/* And this, if its seeds come from the project's C code and not from seeds.py. */
void fuzz_make_seeds(void);

/* Saves `choice` and then `rest` as a seed. */
void fuzz_seed(unsigned choice, struct bytes rest);
/* Takes a byte off the front, as a number below `count`. */
unsigned fuzz_choose(struct bytes *input, unsigned count);

/* A mutator for base/codec.h's encoding. It leaves the first `kept` bytes alone, and often puts a
 * number at the edge of some range in place of another, which changing bytes would seldom do. */
size_t fuzz_mutate_numbers(uint8_t *data, size_t size, size_t most, size_t kept, struct rng *rng);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

/* A copy on the heap with no room after it, so that ASan sees any overrun. Free it. */
char *fuzz_copy(struct bytes b);

/* The path of a file in memory that holds `content`, until `slot`, 0 or 1, is next used. */
char *fuzz_file(int slot, struct bytes content);

/* Hands on each line as os/lines.h does, with a NUL after it, but in memory of its own. Stops when
 * the handler fails, and then returns false. */
typedef bool line_handler(void *context, struct bytes line, long number);
bool fuzz_lines(struct bytes text, line_handler *handle, void *context);

/* Runs a subcommand in this process. `argv` ends in NULL. */
int fuzz_command(int (*run)(int argc, char **argv), char **argv);

/* A source of bytes for `struct entropy`, whose context is a `struct rng`. */
void fuzz_fill(void *rng, void *out, size_t size);

/* Asserts that `output` is nothing but whole RESP values. */
void fuzz_check_resp(struct bytes output);
