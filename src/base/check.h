/* Assertions. They stay on in releases: bad input gets an answer, only a bug of ours trips one. */
#pragma once

#define BATON_ASSERT(condition) \
    (__builtin_expect(!!(condition), 1) ? (void)0 : check_failed(#condition, __FILE__, __LINE__))

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(string, first) __attribute__((format(printf, string, first)))

_Noreturn void check_failed(const char *condition, const char *file, int line);
