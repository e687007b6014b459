#include "fuzz.h"

#include <limits.h>
#include <sanitizer/common_interface_defs.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/memory.h"
#include "wire/resp.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
int LLVMFuzzerInitialize(const int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const char *seed_directory;

__attribute__((weak)) void fuzz_make_seeds(void)
{
}

/* Standard error is closed while fuzzing, but not the sanitizers' copy of it. */
static void report_assertion(const char *condition, const char *file, int line)
{
    char text[512];
    snprintf(text, sizeof text, "%s:%d: assertion failed: %s", file, line, condition);
    __sanitizer_report_error_summary(text);
}

/* libFuzzer leaves options with two dashes to the target. */
int LLVMFuzzerInitialize(const int *argc, char ***argv)
{
    static const char OPTION[] = "--seeds=";
    check_escape = report_assertion;
    if (*argc == 2 && strncmp((*argv)[1], OPTION, strlen(OPTION)) == 0) {
        seed_directory = (*argv)[1] + strlen(OPTION);
        fuzz_make_seeds();
        exit(0);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    fuzz_input((struct bytes){(const char *)data, size});
    return 0;
}

void fuzz_seed(unsigned choice, struct bytes rest)
{
    static int count;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/made-%04d", seed_directory, count++);
    FILE *file = fopen(path, "w");
    BATON_ASSERT(file);
    fputc((int)choice, file);
    fwrite(rest.data, 1, rest.size, file);
    int status = fclose(file);
    BATON_ASSERT(status == 0);
}

unsigned fuzz_choose(struct bytes *input, unsigned count)
{
    if (input->size == 0)
        return 0;
    unsigned choice = (unsigned char)input->data[0] % count;
    *input = bytes_skip(*input, 1);
    return choice;
}

static uint64_t draw_edge(uint64_t old, struct rng *rng)
{
    const uint64_t bases[] = {0, old, old, UINT64_C(1) << 63,
                              UINT64_C(1) << rng_between(rng, 0, 63)};
    return bases[rng_between(rng, 0, COUNT_OF(bases) - 1)] + (uint64_t)rng_between(rng, -2, 2);
}

size_t fuzz_mutate_numbers(uint8_t *data, size_t size, size_t most, size_t kept, struct rng *rng)
{
    if (size <= kept)
        return LLVMFuzzerMutate(data, size, most);
    if (rng_between(rng, 0, 2) == 0)
        return kept + LLVMFuzzerMutate(data + kept, size - kept, most - kept);
    size_t at = (size_t)rng_between(rng, (int64_t)kept, (int64_t)size - 1);
    while (at > kept && data[at - 1] >= 0x80)
        at--;
    struct reader in = {.rest = {(char *)data + at, size - at}};
    struct buffer tail = {0};
    put_number(&tail, draw_edge(take_number(&in), rng));
    buffer_append(&tail, in.rest.data, in.rest.size);
    size = at + tail.size < most ? at + tail.size : most;
    memcpy(data + at, tail.data, size - at);
    buffer_free(&tail);
    return size;
}

char *fuzz_copy(struct bytes b)
{
    return memcpy(mem_alloc(b.size + !b.size), b.data, b.size);
}

char *fuzz_file(int slot, struct bytes content)
{
    static struct {
        int fd;
        char path[32];
    } files[2];
    if (!files[slot].path[0]) {
        files[slot].fd = memfd_create("input", MFD_CLOEXEC);
        snprintf(files[slot].path, sizeof files[slot].path, "/proc/self/fd/%d", files[slot].fd);
    }
    bool written = pwrite(files[slot].fd, content.data, content.size, 0) == (ssize_t)content.size &&
                   ftruncate(files[slot].fd, (off_t)content.size) == 0;
    BATON_ASSERT(written);
    return files[slot].path;
}

bool fuzz_lines(struct bytes text, line_handler *handle, void *context)
{
    bool going = true;
    for (long number = 1; going && text.size > 0; number++) {
        const char *end = memchr(text.data, '\n', text.size);
        size_t size = end ? (size_t)(end - text.data) : text.size;
        char *line = memcpy(mem_alloc(size + 1), text.data, size);
        going = handle(context, (struct bytes){line, size}, number);
        free(line);
        text = bytes_skip(text, size + (end != NULL));
    }
    return going;
}

int fuzz_command(int (*run)(int argc, char **argv), char **argv)
{
    int argc = 0;
    while (argv[argc])
        argc++;
    optind = 0;
    return run(argc, argv);
}

void fuzz_fill(void *rng, void *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)out)[i] = (uint8_t)rng_next(rng);
}

void fuzz_check_resp(struct bytes output)
{
    for (struct bytes value; output.size > 0;) {
        enum resp_result result = resp_take_value(&output, &value);
        BATON_ASSERT(result == RESP_OK);
    }
}
