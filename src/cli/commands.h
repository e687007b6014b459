/* The subcommands, one file each. */
#pragma once
int time_main(int argc, char **argv);
