/* The subcommands of baton trace. */
#pragma once

#include "cli/trace_options.h"

int trace_record_main(int argc, char **argv);

/* Saves and draws as the options say; or if they name no file, lists what the filter shows. */
int trace_present(const struct trace_options *o, struct trace *t, bool json);
