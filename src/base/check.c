#include "base/check.h"

#include <stdio.h>
#include <stdlib.h>

void (*check_escape)(const char *condition, const char *file, int line);

void check_failed(const char *condition, const char *file, int line)
{
    if (check_escape)
        check_escape(condition, file, line);
    fprintf(stderr, "baton: internal error at %s:%d: expected %s\n", file, line, condition);
    abort();
}
