"""`baton lock` and its command: what runs, with what, and that nothing outlives the lock."""
import os
import pty
import select
import signal
import subprocess
import time

import pytest

from harness import BATON, as_dict, wait_until
from jobs import HOLD, alive, is_free, parent_of, read_until, state_of

# A shell with two descendants. One has left the session, been orphaned, and survives TERM.
FAMILY = """
    (setsid sh -c 'trap "echo > termed" TERM; echo $$ > stubborn
        n=0; while [ $((n += 1)) -lt 2000 ]; do sleep 0.05; done' &)
    sleep 100 &
    until [ -s stubborn ]; do sleep 0.01; done
    echo $$ $! $(cat stubborn)
    wait
"""


def start_successor(spawn, cluster, pids):
    """Queues a command that prints those of `pids` that still exist when it starts."""
    script = f"for p in {' '.join(map(str, pids))}; do test -e /proc/$p && echo $p; done; true"
    return spawn(cluster, "lock", "--verbose", "x", "sh", "-c", script).queued()


def assert_found_none(successor):
    assert (successor.wait(), successor.out) == (0, "")


def test_the_command_gets_its_arguments_input_and_grant(single):
    script = 'echo "$1|$2|$BATON_LOCK"; cat; "$0" check "$BATON_LOCK" $BATON_TOKEN || exit; exit 7'
    result = single.baton("lock", "a b", "--", "sh", "-c", script, BATON, "-n", "--", input="in\n")
    assert (result.returncode, result.stdout, result.stderr) == (7, "-n|--|a b\nin\n", "")
    assert is_free(single, "a b")


def test_options_go_before_or_after_the_name(single):
    for args in (["-n", "x", "-c", "echo $BATON_LOCK"], ["-c", "echo x", "x"],
                 ["x", "-xn", "--ttl=1", "--", "echo", "x"], ["--", "x", "echo", "x"]):
        assert single.baton("lock", *args).stdout == "x\n"
    assert single.baton("lock", "--", "-n", "--", "printenv", "BATON_LOCK").stdout == "-n\n"


def test_exit_statuses(single, tmp_path):
    assert single.baton("lock", "x", "-c", "kill -9 $$").returncode == 137
    missing = single.baton("lock", "x", "no-such-\x1bprogram")
    assert missing.returncode == 127 and "'no-such-\\x1bprogram'" in missing.stderr
    assert single.baton("lock", "x", tmp_path).returncode == 126
    assert is_free(single, "x")


def test_the_command_inherits_what_it_would_have_without_baton(single):
    def prepare():
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.close(0)

    for command in ["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]:
        plain = subprocess.run(command, preexec_fn=prepare, capture_output=True, text=True)
        locked = single.baton("lock", "x", *command, preexec_fn=prepare)
        assert (locked.returncode, locked.stdout) == (0, plain.stdout)


def test_a_stopped_process_of_the_calling_script_is_left_alone(single):
    """As under cron, no shell with job control stands above the script's process group."""
    script = """sleep 100 & trap "kill -KILL $!" EXIT; kill -STOP $!
        until grep -q stopped /proc/$!/status; do sleep 0.01; done
        "$0" lock x true; grep State /proc/$!/status"""
    done = subprocess.run(["sh", "-c", script, BATON], env=single.env, start_new_session=True,
                          capture_output=True, text=True, timeout=30)
    assert (done.returncode, done.stdout) == (0, "State:\tT (stopped)\n")


def test_nested_locks_extend_the_owner(single, spawn):
    job = spawn(single, "lock", "outer", BATON, "lock", "--value", "note", "inner", "-c",
                "echo $BATON_OWNER; cat")
    owner = job.line()
    outer, inner = (as_dict(single["a"].client().execute_command("HOLDERS", name)[0])
                    for name in ("outer", "inner"))
    assert (inner["owner"], inner["value"]) == (owner, "note")
    assert owner.rpartition("/")[0] == outer["owner"]
    assert job.wait() == 0


def test_a_taken_lock_is_reported_by_exit_status_alone(single, spawn):
    holder = spawn(single, "lock", "x", "-c", HOLD)
    holder.line()
    for options, status in (["-n"], 1), (["-w0"], 1), (["-w", "0.2", "-E", "9"], 9), (["-nE0"], 0):
        result = single.baton("lock", *options, "x", "echo", "ran")
        assert (result.returncode, result.stdout, result.stderr) == (status, "", "")
    assert holder.wait() == 0 and is_free(single, "x")


def test_a_holder_that_is_cut_off_is_dead_before_the_next_starts(single, spawn, make_relay,
                                                                 tmp_path):
    relay = make_relay(single["a"])
    holder = spawn(single, "lock", "--servers", relay.address, "--ttl=2s", "x", "sh", "-c", FAMILY)
    successor = start_successor(spawn, single, holder.numbers())
    relay.silent = True
    assert_found_none(successor)
    assert holder.wait() == 75
    assert "lost 'x'" in holder.err and f"{relay.address}: it does not answer" in holder.err
    assert (tmp_path / "termed").exists()


def test_a_lock_released_by_someone_else_stops_the_command(single, spawn):
    holder = spawn(single, "lock", "--ttl=2s", "x", "-c", "echo $BATON_TOKEN; sleep 100")
    assert single.baton("release", "x", holder.line()).returncode == 0
    assert holder.wait() == 75 and "LOST" in holder.err


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_after_kill_the_next_holder_does_not_wait_for_the_ttl(single, spawn, send):
    holder = spawn(single, "lock", "--ttl=60s", "x", "sh", "-c", "sleep 100 & echo $$ $!; wait")
    successor = start_successor(spawn, single, holder.numbers())
    send(holder.pid, signal.SIGKILL)
    successor.wait(timeout=10)
    assert_found_none(successor)


@pytest.mark.parametrize("send, number", [(os.kill, signal.SIGKILL), (os.kill, signal.SIGSTOP),
                                          (os.killpg, signal.SIGSTOP)])
def test_no_descendant_outlives_a_killed_or_stopped_holder(single, spawn, tmp_path, send, number):
    holder = spawn(single, "lock", "--ttl=2s", "x", "sh", "-c", FAMILY)
    successor = start_successor(spawn, single, holder.numbers())
    send(holder.pid, number)
    assert_found_none(successor)
    assert (tmp_path / "termed").exists()
    if number == signal.SIGSTOP:
        holder.signal(signal.SIGCONT)
        assert holder.wait() == 75 and "paused" in holder.err


def test_no_descendant_outlives_a_killed_guardian(single, spawn):
    holder = spawn(single, "lock", "--ttl=60s", "x", "sh", "-c", FAMILY)
    pids = holder.numbers()
    successor = start_successor(spawn, single, pids)
    os.kill(parent_of(pids[0]), signal.SIGKILL)
    assert_found_none(successor)
    assert holder.wait() == 75 and "guardian" in holder.err


def test_a_stopped_guardian_is_stood_in_for(single, spawn, make_relay):
    relay = make_relay(single["a"])
    holder = spawn(single, "lock", "--servers", relay.address, "--ttl=3s", "x", "sh", "-c", FAMILY)
    pids = holder.numbers()
    successor = start_successor(spawn, single, pids)
    os.kill(parent_of(pids[0]), signal.SIGSTOP)
    relay.silent = True
    assert_found_none(successor)
    assert holder.wait() == 75


def test_the_command_dies_when_both_processes_are_killed(single, spawn):
    holder = spawn(single, "lock", "x", "-c", "trap '' TERM; echo $$; exec sleep 100")
    command, = holder.numbers()
    holder.signal(signal.SIGSTOP)
    os.kill(parent_of(command), signal.SIGKILL)
    holder.signal(signal.SIGKILL)
    wait_until(lambda: not alive(command), "the command to die")


@pytest.mark.parametrize("pattern", [["baton"], ["-f", "baton"], ["-f", "nightly"]])
def test_a_kill_by_name_spares_the_guardian(single, spawn, pattern):
    holder = spawn(single, "lock", "--ttl=60s", "x", "sh", "-c", "sleep 100 & echo $!; wait",
                   "nightly")
    pids = holder.numbers()
    successor = start_successor(spawn, single, pids)
    sessions = f"{holder.pid},{os.getsid(parent_of(parent_of(pids[0])))}"
    subprocess.run(["pkill", "-KILL", "--session", sessions, *pattern], check=True)
    successor.wait(timeout=10)
    assert_found_none(successor)


@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_a_waiter_that_is_killed_as_it_is_granted_costs_no_ttl(single, spawn, send):
    first = spawn(single, "lock", "x", "-c", HOLD)
    first.line()
    waiter = spawn(single, "lock", "--verbose", "--ttl=60s", "--at-least=1h", "x", "echo", "ran")
    waiter.queued().signal(signal.SIGSTOP)
    wait_until(lambda: state_of(waiter.pid) == "T", "the waiter to stop")
    assert first.wait() == 0 and not is_free(single, "x")
    send(waiter.pid, signal.SIGKILL)
    assert (waiter.wait(), waiter.out) == (-signal.SIGKILL, "") and is_free(single, "x")


def test_a_holder_that_is_killed_as_it_releases_costs_no_ttl(single, spawn, make_relay):
    relay = make_relay(single["a"])
    holder = spawn(single, "lock", "--servers", relay.address, "--ttl=60s", "x", "-c", HOLD)
    holder.line()
    relay.lose_request = b"UNLOCK"
    holder.process.stdin.close()
    holder.process.stdin = None
    wait_until(lambda: not relay.lose_request, "the release to be sent")
    holder.signal(signal.SIGKILL)
    holder.wait()
    assert is_free(single, "x")


def test_a_waiter_replaces_a_guardian_that_was_killed(single, spawn):
    first = spawn(single, "lock", "x", "-c", HOLD)
    first.line()
    waiter = spawn(single, "lock", "--verbose", "x", "echo", "ran").queued()
    guardian = int(subprocess.check_output(["pgrep", "--parent", str(waiter.pid)]))
    os.kill(guardian, signal.SIGKILL)
    wait_until(lambda: not alive(guardian), "the guardian to die")
    assert (first.wait(), waiter.wait(), waiter.out) == (0, 0, "ran\n")


def unshared(cluster, namespaces, script, *args):
    """Runs a shell script in new namespaces, with baton as $0."""
    if subprocess.run(["unshare", *namespaces, "true"], capture_output=True).returncode != 0:
        pytest.skip("namespaces need root")
    return subprocess.run(["unshare", *namespaces, "sh", "-c", script, BATON, *args],
                          env=cluster.env, capture_output=True, text=True, timeout=20)


def test_a_descendant_that_proc_hides_is_stopped(single):
    hidden = """if True:
        import ctypes, os, signal, time
        signal.signal(signal.SIGTERM, lambda *_: print("TERM", flush=True))
        ctypes.CDLL(None).prctl(4, 0)  # Not dumpable, as a program with file capabilities is not.
        os.system('"$BATON" revoke x > /dev/null')
        time.sleep(10)
        print("still running")
    """
    result = unshared(single, ["--mount"], """
        mount -t proc -o hidepid=invisible,gid=65534 proc /proc && export BATON="$0" &&
        setpriv --bounding-set=-sys_ptrace "$0" lock --ttl=1s x \\
            sh -c '/usr/bin/python3 -c "$0"; true' "$1"
    """, hidden)
    assert (result.returncode, result.stdout) == (75, "TERM\n"), result.stderr


def test_the_command_is_in_the_callers_group_even_one_outside_its_pid_namespace(single):
    script = 'for run in "" "$0 lock x"; do $run cut -d " " -f 5 /proc/self/stat; done'
    assert unshared(single, ["--pid", "--fork", "--mount-proc"], script).stdout == "0\n0\n"


def test_a_command_that_keeps_forking_is_ended(single, spawn):
    script = "trap '' TERM; echo $$; for i in $(seq 300); do (sleep 100 &); sleep 0.005; done; cat"
    holder = spawn(single, "lock", "--ttl=2s", "--max-run=100ms", "x", "sh", "-c", script)
    holder.line()
    assert holder.wait() == 124  # A survivor would keep the output open.


@pytest.mark.parametrize("name", ["HUP", "INT", "QUIT", "TERM", "USR1"])
def test_a_signal_is_forwarded_and_the_lock_kept_until_the_end(single, spawn, name):
    script = f"trap 'echo caught; cat; exit 3' {name}; echo ready; while :; do sleep 0.02; done"
    holder = spawn(single, "lock", "--ttl", "1s" if name == "TERM" else "60s", "x", "sh", "-c",
                   script, preexec_fn=default_signals)
    holder.line()
    holder.signal(signal.Signals["SIG" + name])
    assert holder.line() == "caught"
    assert single.baton("lock", "-w", 1.5 if name == "TERM" else 0, "x", "true").returncode == 1
    assert holder.wait() == 3 and is_free(single, "x")


def default_signals():
    """A test run in the background, or under nohup, has some of these ignored."""
    for number in signal.SIGHUP, signal.SIGINT, signal.SIGQUIT:
        signal.signal(number, signal.SIG_DFL)


def test_term_also_ends_what_a_shell_leaves_behind(single, spawn):
    holder = spawn(single, "lock", "x", "sh", "-c", "sleep 100 & echo $!; wait")
    child, = holder.numbers()
    holder.signal(signal.SIGTERM)
    assert holder.wait() == 143
    assert not alive(child) and is_free(single, "x")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_waiter_that_is_signalled_runs_nothing_and_leaves_the_queue(single, spawn, number):
    holder = spawn(single, "lock", "x", "-c", HOLD)
    holder.line()
    waiter = spawn(single, "lock", "--verbose", "x", "echo", "ran", preexec_fn=default_signals)
    waiter.queued().signal(number)
    assert (waiter.wait(timeout=5), waiter.out) == (128 + number, "")
    assert holder.wait() == 0 and is_free(single, "x")


def test_a_waiter_that_slept_through_its_grant_does_not_use_it(single, spawn):
    first = spawn(single, "lock", "x", "-c", HOLD)
    first.line()
    sleeper = spawn(single, "lock", "--verbose", "--ttl=1s", "x", "printenv", "BATON_TOKEN")
    sleeper.queued().signal(signal.SIGSTOP)
    wait_until(lambda: state_of(sleeper.pid) == "T", "the waiter to stop")
    assert first.wait() == 0 and not is_free(single, "x")
    second = spawn(single, "lock", "x", "-c", "echo $BATON_TOKEN; cat")
    token, = second.numbers()
    sleeper.signal(signal.SIGCONT)
    assert not select.select([sleeper.process.stdout], [], [], 0.5)[0]
    assert second.wait() == 0 and sleeper.wait() == 0
    assert int(sleeper.out) > token


@pytest.fixture
def at_terminal(single):
    """at_terminal(*args) runs baton as the leader of a new terminal's session."""
    terminal, user_end = pty.openpty()
    started = []

    def start(*args):
        started.append(subprocess.Popen(["setsid", "--ctty", BATON, *args], env=single.env,
                                        stdin=user_end, stdout=user_end, stderr=user_end,
                                        preexec_fn=default_signals))
        return started[0], master

    with open(terminal, "r+b", buffering=0) as master:
        yield start
    os.close(user_end)
    started[0].kill()
    started[0].wait()


def test_the_command_has_the_terminal_and_gets_ctrl_c_once(at_terminal):
    program = """if True:
        import signal
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        print("hello", open("/dev/tty").readline().upper())
        signal.sigwait([signal.SIGINT])
        print("again:", signal.sigtimedwait([signal.SIGINT], 0.3), "end")
    """
    process, terminal = at_terminal("lock", "x", "/usr/bin/python3", "-c", program)
    terminal.write(b"you\n")
    read_until(terminal.fileno(), b"hello YOU")
    terminal.write(b"\x03")
    assert b"again: None" in read_until(terminal.fileno(), b"end")
    assert process.wait(timeout=20) == 0


def test_ctrl_c_looks_like_ctrl_c_to_the_calling_shell(single, at_terminal):
    process, terminal = at_terminal("lock", "x", "cat")
    terminal.write(b"one\n")
    read_until(terminal.fileno(), b"one\r\none")
    terminal.write(b"\x03")
    assert process.wait(timeout=20) == -signal.SIGINT and is_free(single, "x")


def test_a_hang_up_reaches_the_command(single, at_terminal):
    process, terminal = at_terminal("lock", "x", "-c", "echo ready; exec sleep 100")
    read_until(terminal.fileno(), b"ready")
    terminal.close()
    assert process.wait(timeout=20) == 128 + signal.SIGHUP and is_free(single, "x")


def test_a_job_ten_times_as_long_as_its_ttl_overlaps_nothing(cluster, spawn):
    holder = spawn(cluster, "lock", "--ttl=600ms", "x", "-c", "echo $$; exec sleep 6")
    successor = start_successor(spawn, cluster, holder.numbers())
    assert holder.wait() == 0
    assert_found_none(successor)


def test_descendants_that_outlive_the_command_keep_the_lock(single, spawn):
    holder = spawn(single, "lock", "x", "sh", "-c", "sleep 100 & echo $!; exit 4")
    child, = holder.numbers()
    assert "-o would let them go" in holder.process.stderr.readline()
    assert not is_free(single, "x")
    os.kill(child, signal.SIGTERM)
    assert holder.wait() == 4 and is_free(single, "x")


def test_close_lets_descendants_go(single, spawn):
    holder = spawn(single, "lock", "-o", "x", "sh", "-c", "sleep 100 >&- 2>&- & echo $!")
    child, = holder.numbers()
    assert (holder.wait(), holder.err) == (0, "")
    assert alive(child) and is_free(single, "x")


def test_max_run_stops_a_hung_command(single, spawn, tmp_path):
    holder = spawn(single, "lock", "--ttl=2s", "--max-run=1s", "x", "sh", "-c", FAMILY)
    pids = holder.numbers()
    assert holder.wait() == 124 and "--max-run" in holder.err
    assert (tmp_path / "termed").exists() and not any(map(alive, pids)) and is_free(single, "x")


def test_a_cron_job_on_three_hosts_runs_once_across_a_failover(cluster):
    def cron():
        result = cluster.baton("lock", "-n", "--ttl=1s", "--at-least=30s", "job", "-c",
                               "sleep 0.05; echo ran")
        return result.returncode, result.stdout

    assert cron() == (0, "ran\n")
    cluster.settle().kill()
    assert cron() == (1, "")
    time.sleep(1.2)
    assert cron() == (1, "")


def test_of_three_simultaneous_tries_exactly_one_runs(cluster, spawn):
    for round in range(5):
        jobs = [spawn(cluster, "lock", "--servers", node.address, "-n", f"x{round}", "cat")
                for node in cluster.nodes]
        wait_until(lambda: sum(job.running() for job in jobs) <= 1, "two of them to give up")
        assert sorted(job.wait() for job in jobs) == [0, 1, 1]


def test_no_majority_is_not_mistaken_for_busy(cluster):
    cluster["b"].kill()
    cluster["c"].kill()
    result = cluster.baton("lock", "-n", "x", "echo", "ran")
    assert (result.returncode, result.stdout) == (69, "")
    assert "no majority" in result.stderr
