/* The parts of `baton time`. */
#pragma once

int time_query_main(int argc, char **argv);
int time_replay_main(int argc, char **argv);
