"""`baton lock` with company: shared locks, slots, who is in the way, and deadlocks."""
import os
import pty
import re
import socket
import subprocess

import pytest

from harness import BATON, wait_until
from jobs import HOLD, await_waiters, is_free, read_until

HOST = socket.gethostname()


def test_readers_share_and_a_later_one_does_not_pass_a_writer(single, spawn):
    readers = [spawn(single, "lock", "-s", "x", "-c", HOLD) for _ in range(2)]
    assert all(reader.line() for reader in readers)
    assert not is_free(single, "x") and single.baton("lock", "-nsx", "x", "true").returncode == 1
    writer = spawn(single, "lock", "x", "-c", "echo $BATON_TOKEN")
    await_waiters(single, 1)
    late = spawn(single, "lock", "--verbose", "-s", "x", "-c", "echo $BATON_TOKEN")
    await_waiters(single, 2)
    assert [job.wait() for job in (*readers, writer, late)] == [0] * 4
    assert int(writer.out) < int(late.out) and "an earlier waiter" in late.err


def test_slots_admit_so_many_and_all_must_agree(single, spawn):
    holders = [spawn(single, "lock", "--slots=2", "x", "-c", HOLD) for _ in range(2)]
    assert all(holder.line() for holder in holders)
    assert single.baton("lock", "-n", "--slots=2", "x", "true").returncode == 1
    other = single.baton("lock", "--slots=3", "x", "echo", "ran")
    assert (other.returncode, other.stdout) == (64, "") and "2 slots, not 3" in other.stderr
    holders[0].wait()
    assert single.baton("lock", "-n", "--slots=2", "x", "true").returncode == 0


def test_verbose_says_who_is_in_the_way(single, spawn):
    holder = spawn(single, "lock", "--label=night\x1b[2J", "x", "-c", "echo $BATON_TOKEN; cat")
    who = f"held by night\\x1b[2J (pid {holder.pid} on {HOST}, token {holder.line()}, for "
    assert f"'x' is taken: {who}" in single.baton("lock", "--verbose", "-n", "x", "true").stderr
    waiter = spawn(single, "acquire", "--verbose", "x")
    assert f"waiting for 'x': {who}" in waiter.process.stderr.readline()


def test_a_wait_on_a_terminal_says_who_is_in_the_way(single, spawn):
    holder = spawn(single, "lock", "--label=backup", "x", "-c", HOLD)
    holder.line()
    terminal, user_end = pty.openpty()
    with subprocess.Popen([BATON, "lock", "-w30", "x", "true"], env=single.env,
                          stderr=user_end) as waiter:
        read_until(terminal, f"waiting for 'x': held by backup (pid {holder.pid}".encode())
        holder.wait()
    os.close(terminal)
    os.close(user_end)
    assert waiter.returncode == 0


def reach(job):
    job.process.stdin.write("\n")
    job.process.stdin.flush()


def seat(cluster, spawn, count, *options, then="echo ate"):
    """Each philosopher knows one node, holds a fork, and reaches for the next when told."""
    jobs = [spawn(cluster, "lock", "--servers", cluster.nodes[i % len(cluster.nodes)].address,
                  f"--label=p{i}", *options, f"fork{i}", "sh", "-c",
                  f'echo seated; read go; "$0" lock --servers $1 fork{(i + 1) % count} {then}',
                  BATON, cluster.nodes[i % len(cluster.nodes)].address) for i in range(count)]
    assert all(job.line() == "seated" for job in jobs)
    return jobs


def test_of_dining_philosophers_only_the_last_to_reach_is_refused(any_cluster, spawn):
    *others, last = seat(any_cluster, spawn, 5)
    for job in others:
        reach(job)
    await_waiters(any_cluster, 4)
    assert (last.wait(), last.out) == (76, "")
    assert [(job.wait(), job.out, job.err) for job in others] == [(0, "ate\n", "")] * 4
    assert re.findall(r"waits for '(\w+)', held by (\w+) \(pid (\d+)", last.err) == [
        (f"fork{i}", f"p{i}", str(job.pid)) for i, job in enumerate([*others, last])]


def test_philosophers_who_reach_at_once_lose_exactly_one(cluster, spawn):
    jobs = seat(cluster, spawn, 6)
    for job in jobs:
        reach(job)
    assert sorted(job.wait() for job in jobs) == [0] * 5 + [76]


def test_a_cycle_is_found_across_a_failover(cluster, spawn):
    first, second = seat(cluster, spawn, 2)
    reach(first)
    await_waiters(cluster, 1)
    cluster["c"].kill()
    assert (second.wait(), first.wait()) == (76, 0)


def test_abort_on_deadlock_stops_a_script_that_would_carry_on(single, spawn):
    first, second = seat(single, spawn, 2, "--abort-on-deadlock", then="true || { echo on; cat; }")
    reach(first)
    await_waiters(single, 1)
    reach(second)
    assert (first.wait(), second.wait(), second.out) == (0, 76, "")
    assert "DEADLOCK" in second.err and "stopped the command to free 'fork1'" in second.err


def test_only_the_commands_that_ask_for_it_are_aborted(single):
    script = f"{BATON} lock x true; echo $?"
    plain = single.baton("lock", "x", "-c", script)
    assert (plain.returncode, plain.stdout) == (0, "76\n")
    outer = single.baton("lock", "--abort-on-deadlock", "y", BATON, "lock", "x", "-c", script)
    assert (outer.returncode, outer.stdout) == (76, "")
    assert is_free(single, "x") and is_free(single, "y")


def test_a_victim_outside_the_command_does_not_abort_it(single, spawn):
    holder = spawn(single, "lock", "--abort-on-deadlock", "x", "-c", "echo $BATON_OWNER; cat")
    stranger = single.baton("lock", "x", "true", env={**single.env, "BATON_OWNER": holder.line()})
    assert (stranger.returncode, holder.wait()) == (76, 0)


def test_a_reader_that_asks_to_write_is_refused_and_one_that_reads_again_is_not(single):
    assert single.baton("lock", "-s", "x", BATON, "lock", "x", "true").returncode == 76
    assert single.baton("lock", "-s", "x", BATON, "lock", "-s", "x", "true").returncode == 0


def test_parallel_children_of_one_script_are_no_deadlock(cluster, spawn):
    """With one owner for both children, `a` would wait for `b` and `b` for `a`."""
    script = """
        mkfifo gate; exec 3<> gate
        for name in a b; do "$0" lock $name sh -c 'echo held; read go <&3' & done
        read go
        for name in a b a b; do "$0" lock $name echo ran & done
        read go; echo >&3; echo >&3; wait
    """
    job = spawn(cluster, "lock", "--abort-on-deadlock", "outer", "sh", "-c", script, BATON)
    assert [job.line(), job.line()] == ["held"] * 2
    reach(job)
    await_waiters(cluster, 4)
    assert (job.wait(), job.out, job.err) == (0, "ran\n" * 4, "")


@pytest.mark.parametrize("outer, status", [
    ("/".join("o" * 31), 0), ("/".join("o" * 32), 64), ("o" * 1007, 0), ("o" * 1008, 64),
], ids=["31 deep", "32 deep", "long", "too long"])
def test_nesting_has_a_stated_limit(single, outer, status):
    result = single.baton("lock", "x", "true", env={**single.env, "BATON_OWNER": outer})
    assert result.returncode == status and ("nest 32 deep" in result.stderr) == bool(status)


def test_a_cycle_is_told_safely(single):
    name = b"\x1b]0;\\\xff"
    result = subprocess.run([BATON, "lock", name, BATON, "lock", b"--label=\r\n", name, "true"],
                            env=single.env, capture_output=True, timeout=60)
    assert result.returncode == 76
    assert re.search(rb"DEADLOCK \\x0d\\x0a \(.* for '\\x1b]0;\\\\\\xff'", result.stderr)
    wait_until(lambda: "'\\x1b]0;" in single["a"].log(), "the log to tell the cycle")
