/* The subcommands, one file each. */
#pragma once

int keygen_main(int argc, char **argv);
int lock_main(int argc, char **argv);
int elect_main(int argc, char **argv);
int leader_main(int argc, char **argv);
int locks_main(int argc, char **argv);
int revoke_main(int argc, char **argv);
int acquire_main(int argc, char **argv);
int renew_main(int argc, char **argv);
int release_main(int argc, char **argv);
int check_main(int argc, char **argv);
int status_main(int argc, char **argv);
int serve_main(int argc, char **argv);
int members_main(int argc, char **argv);
int recover_main(int argc, char **argv);
int dev_main(int argc, char **argv);
int bench_main(int argc, char **argv);
int time_main(int argc, char **argv);
int gnss_main(int argc, char **argv);
int sim_main(int argc, char **argv);
int trace_main(int argc, char **argv);
