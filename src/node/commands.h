/* The commands that clients send. */
#pragma once

#include "node/session.h"
#include "wire/resp_command.h"

/* Whether this is a correct command for the coordinator. If so, `op` borrows its words. */
bool command_to_op(const struct command *command, struct op *op);

/* Of the command that makes such an op. */
const char *command_word(enum op_kind kind);

/* Answers any other command: one that this node answers itself, or a wrong one. */
void command_run(struct session *s, const struct command *command);

/* Says what is wrong with a command for the coordinator. Returns false if it is not one. */
bool command_explain(const struct command *command, struct error *err);
