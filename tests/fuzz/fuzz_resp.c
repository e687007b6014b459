/* RESP, both ways. The first byte chooses between the readers alone, which is fast, and a node with
 * three clients. There each form feed passes the turn to the next client. */
#include <stdlib.h>

#include "rig.h"
#include "wire/refusal.h"
#include "wire/resp_command.h"

enum { CLIENTS = 3, TURNS_MAX = 24 };

/* A command that is cut short must be incomplete, wherever TCP makes the cut. */
static void read_commands(struct bytes in)
{
    static struct command command;
    for (struct bytes start = in; resp_take_command(&in, &command) == RESP_OK; start = in) {
        size_t size = start.size - in.size;
        BATON_ASSERT(size > 0 && command.count <= COMMAND_WORDS_MAX);
        struct bytes part = {start.data, in.size % size};
        char *copy = fuzz_copy(part);
        part.data = copy;
        enum resp_result result = resp_take_command(&part, &command);
        BATON_ASSERT(result == RESP_INCOMPLETE);
        free(copy);
    }
}

static void read_replies(struct bytes in)
{
    struct error why;
    refusal_read(in, &why);
    for (struct bytes value, found; resp_take_value(&in, &value) == RESP_OK;) {
        struct bytes part = {value.data, in.size % value.size};
        enum resp_result result = resp_take_value(&part, &found);
        BATON_ASSERT(result == RESP_INCOMPLETE);
        if (resp_find(value, "token", &found))
            fuzz_check_resp(found);
    }
}

static void converse(unsigned algorithm, struct bytes script)
{
    struct rig_client clients[CLIENTS] = {0};
    struct world *w = rig_create(1, algorithm);
    rig_start(w);
    for (int i = 0; i < CLIENTS; i++)
        rig_connect(w, &clients[i], 0);
    for (int turn = 0; turn < TURNS_MAX && script.size > 0; turn++) {
        const char *feed = memchr(script.data, '\f', script.size);
        struct bytes said = {script.data, feed ? (size_t)(feed - script.data) : script.size};
        if (said.size == 0)
            rig_hang_up(&clients[turn % CLIENTS]);
        else if ((unsigned char)said.data[0] != PEER_MARK)
            rig_send(&clients[turn % CLIENTS], said);
        rig_run(w, 30);
        script = bytes_skip(script, said.size + (feed != NULL));
    }
    rig_run(w, 200);
    BATON_ASSERT(!w->failed);
    world_destroy(w);
    for (int i = 0; i < CLIENTS; i++) {
        fuzz_check_resp(buffer_bytes(&clients[i].heard));
        buffer_free(&clients[i].heard);
    }
}

void fuzz_input(struct bytes input)
{
    unsigned choice = fuzz_choose(&input, 1 + RIG_ALGORITHMS);
    if (choice > 0) {
        converse(choice - 1, input);
        return;
    }
    read_commands(input);
    read_replies(input);
}
