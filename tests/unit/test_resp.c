#include "unit.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/rng.h"
#include "wire/resp_command.h"

static struct command command;

/* From a block of just that size, so that ASan sees any read beyond it. */
static enum resp_result take_exactly(struct bytes text, size_t *taken)
{
    char *copy = memcpy(mem_alloc(text.size), text.data, text.size);
    struct bytes rest = {copy, text.size};
    enum resp_result result = resp_take_command(&rest, &command);
    *taken = text.size - rest.size;
    free(copy);
    return result;
}

TEST(a_command_is_incomplete_until_its_last_byte)
{
    const char *whole[] = {"*2\r\n$4\r\nLOCK\r\n$3\r\na\r\n\r\n", "LOCK \"a\\r\\x0a\"\r\n"};
    for (size_t i = 0; i < COUNT_OF(whole); i++) {
        struct bytes text = bytes_of(whole[i]);
        size_t taken;
        for (size_t size = 0; size < text.size; size++) {
            assert_int_equal(take_exactly((struct bytes){text.data, size}, &taken),
                             RESP_INCOMPLETE);
            assert_int_equal(taken, 0);
        }
        assert_int_equal(resp_take_command(&text, &command), RESP_OK);
        assert_int_equal(text.size, 0);
        assert_int_equal(command.count, 2);
        assert_true(bytes_equal(command.words[1], bytes_of("a\r\n")));
    }
}

TEST(any_bytes_are_safe_to_read)
{
    static const char *const PIECES[] = {"*", "$",  "1", "2",  "\r\n", "\r\n", "\n",
                                         " ", "\"", "'", "\\", "x",    "-"};
    struct rng rng = {3};
    size_t outcomes[3] = {0};
    for (int round = 0; round < 50000; round++) {
        struct buffer text = {0};
        for (int64_t count = rng_between(&rng, 1, 12); count > 0; count--)
            buffer_printf(&text, "%s", PIECES[rng_between(&rng, 0, COUNT_OF(PIECES) - 1)]);
        size_t taken;
        enum resp_result result = take_exactly(buffer_bytes(&text), &taken);
        assert_int_equal(taken > 0, result == RESP_OK);
        outcomes[result]++;
        buffer_free(&text);
    }
    assert_true(outcomes[RESP_OK] && outcomes[RESP_INCOMPLETE] && outcomes[RESP_MALFORMED]);
}

TEST(a_header_can_be_put_before_its_items)
{
    struct buffer out = {0};
    resp_put_status(&out, "OK");
    size_t start = out.size;
    resp_put_text(&out, "k");
    resp_put_array(&out, 1);
    resp_put_int(&out, -INT64_MAX);
    resp_insert_map(&out, start, RESP3);
    buffer_append(&out, "", 1);
    assert_string_equal(out.data, "+OK\r\n%1\r\n$1\r\nk\r\n*1\r\n:-9223372036854775807\r\n");
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_command_is_incomplete_until_its_last_byte),
        cmocka_unit_test(any_bytes_are_safe_to_read),
        cmocka_unit_test(a_header_can_be_put_before_its_items),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
