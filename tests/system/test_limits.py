"""Each stated limit, under a cap on memory and processor time. Past it comes a clear refusal.

The limits on one command are in test_wire.py, and those on strangers in test_security.py.
"""
import contextlib
import resource
import shlex
import socket
import subprocess
import sys
import time

import pytest
import redis

from harness import BATON, SANITIZED, Wire, wait_until

MB = 1_000_000
QUICK_S = 2


def caps(megabytes, seconds):
    """Options of prlimit(1). The sanitizers reserve terabytes, and are several times slower."""
    return [f"--cpu={seconds * 10}"] if SANITIZED else [f"--cpu={seconds}",
                                                        f"--as={megabytes * MB}"]


def capped(cluster, megabytes, seconds):
    for node in cluster.nodes:
        subprocess.run(["prlimit", f"--pid={node.process.pid}", *caps(megabytes, seconds)],
                       check=True)
    return cluster.nodes[-1]


def refusal(node, *command):
    start = time.monotonic()
    with pytest.raises(redis.ResponseError) as refused:
        Wire(node).ask(*command)
    assert time.monotonic() - start < QUICK_S
    return str(refused.value)


def take_all(node, commands):
    """Sends them in batches, and returns how many were granted."""
    commands, granted = iter(commands), 0
    with socket.create_connection(("127.0.0.1", node.port)) as wire, wire.makefile("rb") as replies:
        while batch := [command for _, command in zip(range(500), commands)]:
            wire.sendall("\r\n".join([*batch, "PING", ""]).encode())
            granted += list(iter(replies.readline, b"+PONG\r\n")).count(b"*2\r\n")
    return granted


def test_holders_of_one_name(single):
    node = capped(single, 400, 5)
    assert take_all(node, ["LOCK x TTL 60000 SHARED"] * 10_001) == 10_000
    assert take_all(node, ["LOCK y TTL 60000 SLOTS 10000"] * 10_001) == 10_000
    assert "10000 holders" in refusal(node, "LOCK", "x", "SHARED")
    assert "10000" in refusal(node, "LOCK", "z", "SLOTS", 10_001)


def test_clients_beyond_the_limit_on_open_files(make_cluster):
    cluster = make_cluster(1)
    node = cluster["a"]
    command = node.command
    node.command = lambda: ["prlimit", "--nofile=200", *command()]
    capped(cluster.start(), 400, 5)
    wires = []
    with pytest.raises(redis.RedisError, match=r"LIMIT this node has \d+ clients"):
        while len(wires) < 200:
            wires.append(Wire(node))
            wires[-1].ask("PING")
    assert wires[0].ask("LOCK", "x")
    for wire in wires:
        wire.close()
    wait_until(node.status, "room for a client")


ENDLESS = [
    *((command, "cat /dev/zero", "is longer than") for command in [
        "gnss solve - -", "gnss locate -", "gnss nmea -", "time replay -", "sim run -",
        "trace show -", "serve --check --config /dev/stdin", "serve --check --key /dev/stdin",
        "serve --check --ntp-keys /dev/stdin"]),
    ("gnss locate -", "echo x_m,y_m,range_m; yes 1,2,3", "1000"),
    ("sim run -", "yes 'at 1s heal'", "100000"),
    ("sim run -", "echo nodes a; seq -f 'client c%g on a' 1000", "32"),
    ("serve --check --config /dev/stdin", "seq -f 'time-source = ntp://127.0.0.1:%g' 9999", "32"),
    ("serve --check --config /dev/stdin", "seq 9999 | sed 's/.*/node = n&=127.0.0.1:&/'", "9"),
]


def feed(command, source, megabytes, seconds):
    baton = shlex.join(["prlimit", *caps(megabytes, seconds), BATON])
    return subprocess.run(f"({source}) | {baton} {command}", shell=True, text=True,
                          capture_output=True, timeout=seconds * 20)


@pytest.mark.parametrize("command, source, cause", ENDLESS)
def test_endless_input(command, source, cause):
    done = feed(command, source, 200, 2)
    assert done.returncode in (64, 65) and cause in done.stderr, done.stderr
    assert "empty" not in done.stderr


@pytest.mark.large
def test_events_of_a_trace():
    done = feed("trace show -", "echo baton-trace 1; seq inf | sed 's/.*/1 a:& & a:& ask lock x/'",
                2500, 30)
    assert done.returncode == 65 and "5000000" in done.stderr, done.stderr


@pytest.mark.large
def test_the_number_of_grants(single):
    node = capped(single, 3000, 60)
    done = single.baton("bench", "-c4", "-P256", "--fill", 10_000_000, "--ttl", "60s")
    assert done.returncode == 0, done.stderr
    assert refusal(node, "LOCK", "x").startswith("LIMIT 10000000 locks")


@pytest.mark.large
def test_the_size_of_grants(single):
    node = capped(single, 3000, 60)
    value = "v" * 4096
    assert 450_000 < take_all(
        node, (f"LOCK n{i} TTL 60000 VALUE {value}" for i in range(490_000))) < 490_000
    assert "2 GB" in refusal(node, "LOCK", "x")


@pytest.mark.large
def test_waiters(make_cluster):
    """Each needs a connection, so they come from several processes and go to several nodes."""
    if resource.getrlimit(resource.RLIMIT_NOFILE)[1] < 16_000:
        pytest.skip("the limit on open files is too low")
    cluster = make_cluster(8, "--failure-timeout=10s").start()
    node = capped(cluster, 1000, 60)
    assert Wire(node).ask("LOCK", "x", "TTL", 60_000)
    queue = ("import resource as r, socket, sys\n"
             "r.setrlimit(r.RLIMIT_NOFILE, (16000, 16000))\n"
             "node = ('127.0.0.1', sys.argv[1])\n"
             "wires = [socket.create_connection(node) for _ in range(12500)]\n"
             "[wire.sendall(b'LOCK x WAIT FOREVER\\r\\n') for wire in wires]\n"
             "sys.stdin.read()")
    with contextlib.ExitStack() as crowds:
        for each in cluster.nodes:
            crowds.enter_context(subprocess.Popen([sys.executable, "-c", queue, str(each.port)],
                                                  stdin=subprocess.PIPE))
        wait_until(lambda: node.status().get("waiters") == 100_000, "the queue to fill", 50)
        assert refusal(node, "LOCK", "x", "WAIT", "FOREVER").startswith("LIMIT 100000 requests")
    wait_until(lambda: node.status().get("waiters") == 0, "the queue to empty", 50)
