#include "lock/mutex/mutex.h"

const struct mutex_algorithm CENTRAL = {.name = "central", .keeps_order = true};

const struct mutex_algorithm *mutex_find(const char *name)
{
    static const struct mutex_algorithm *const ALL[] = {&CENTRAL, &RICART_AGRAWALA, &TOKEN_RING,
                                                        &VOTING};
    for (size_t i = 0; i < COUNT_OF(ALL); i++)
        if (bytes_is_word(bytes_of(name), ALL[i]->name))
            return ALL[i];
    return NULL;
}
