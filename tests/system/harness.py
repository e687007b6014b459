"""Runs the real program: single commands, and clusters of nodes on loopback."""
import json
import os
import pathlib
import shutil
import signal
import socket
import subprocess
import time

import pytest
import redis

ROOT = pathlib.Path(__file__).resolve().parents[2]
BATON = os.environ.get("BATON", str(ROOT / "build" / "baton"))
SANITIZED = "sanitize" in BATON

_reserved = []


def baton(*args, timeout=60, **options):
    """Runs baton to its end, and returns the CompletedProcess with its output as text."""
    return subprocess.run([BATON, *map(str, args)], capture_output=True, text=True,
                          timeout=timeout, **options)


def peer_program(name, package):
    """A program that is installed, or that ./run has unpacked."""
    root = ROOT / "build/peers" / package
    path = shutil.which(name) or shutil.which(name, path=f"{root}/usr/bin:{root}/usr/sbin")
    return path or pytest.skip(f"{name} is missing; ./run test fetches it")


def free_port():
    """A TCP port that stays ours: bound but not listening, so only our own server can take it."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    _reserved.append(holder)
    return holder.getsockname()[1]


def wait_until(condition, what, timeout=20):
    """Returns the first true value of condition()."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


def as_dict(reply):
    """A RESP2 map, which arrives as a flat list."""
    return dict(zip(reply[::2], reply[1::2]))


class Wire:
    """One connection, on which a command can be sent now and its reply read later."""

    def __init__(self, node):
        self.connection = redis.Connection("127.0.0.1", node.port, decode_responses=True,
                                           socket_timeout=60)

    def send(self, *command):
        self.connection.send_command(*command)
        return self

    def read(self):
        return self.connection.read_response()

    def ask(self, *command):
        return self.send(*command).read()

    def close(self):
        self.connection.disconnect()


class Node:
    def __init__(self, directory, name):
        self.name = name
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.data = directory / name
        self.log_path = directory / f"{name}.log"
        self.options = []
        self.process = None

    def command(self):
        return [BATON, "serve", "--name", self.name, "--data", str(self.data), *self.options]

    def start(self, env=None):
        with open(self.log_path, "ab") as log:
            self.process = subprocess.Popen(self.command(), stdout=log, stderr=log, env=env)

    def signal(self, number):
        self.process.send_signal(number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.wait()
        self.process = None

    def stop(self):
        """Stops it as an operator would. A crash or a sanitizer's report fails the test here."""
        self.signal(signal.SIGCONT)
        self.signal(signal.SIGTERM)
        process, self.process = self.process, None
        try:
            assert process.wait(timeout=20) == 0, self.log()
        finally:
            process.kill()

    def log(self):
        return self.log_path.read_text(errors="replace")

    def resident_bytes(self):
        pages = pathlib.Path(f"/proc/{self.process.pid}/statm").read_text().split()[1]
        return int(pages) * os.sysconf("SC_PAGESIZE")

    def client(self, **options):
        options = {"decode_responses": True, "socket_timeout": 60, **options}
        return redis.Redis("127.0.0.1", self.port, **options)

    def status(self):
        """The node's STATUS, or {} while it does not answer."""
        try:
            with self.client(socket_timeout=2) as client:
                report = as_dict(client.execute_command("STATUS"))
                return {**report, "nodes": [as_dict(node) for node in report["nodes"]]}
        except redis.RedisError:
            return {}


class Cluster:
    """Nodes a, b, c and so on. With equal weights the last one coordinates."""

    def __init__(self, directory, size, options=()):
        self.nodes = [Node(directory, name) for name in "abcdefghi"[:size]]
        founders = [f"--node={node.name}={node.address}" for node in self.nodes]
        for node in self.nodes:
            node.options = [*founders, *map(str, options)]
        self.servers = ",".join(node.address for node in self.nodes)
        self.env = {**os.environ, "BATON_SERVERS": self.servers}

    def __getitem__(self, name):
        return next(node for node in self.nodes if node.name == name)

    def running(self):
        return [node for node in self.nodes if node.process]

    def start(self):
        """Returns once the heaviest node coordinates: a lighter one may have formed the view."""
        for node in self.nodes:
            node.start()
        listed = self.settle().status()["nodes"]
        self.await_coordinator(max((node["weight"], node["name"]) for node in listed)[1])
        return self

    def settle(self, nodes=None, timeout=20):
        """Waits until these nodes (default: the running ones) are the active view. Returns its
        coordinator."""
        nodes = nodes or self.running()
        names = sorted(node.name for node in nodes)

        def agreed():
            reports = [node.status() for node in nodes]
            return all(report.get("state") == "active" and sorted(report["members"]) == names
                       and report["epoch"] == reports[0]["epoch"]
                       for report in reports) and reports[0]

        return self[wait_until(agreed, f"a view of {names}", timeout)["coordinator"]]

    def await_coordinator(self, name):
        wait_until(lambda: self.settle().name == name, f"{name} to coordinate")
        return self[name]

    def queue_up(self, name, waiters):
        """Queues a LOCK for each (node, *options), in that order, and returns their Wires."""
        wires = []
        for node, *options in waiters:
            before = self[node].status()["waiters"]
            wires.append(Wire(self[node]).send("LOCK", name, "WAIT", "FOREVER", *options))
            wait_until(lambda: all(n.status()["waiters"] > before for n in self.running()),
                       "the waiter to queue")
        return wires

    def baton(self, *args, **options):
        return baton(*args, **{"env": self.env, **options})

    def json(self, *args):
        return json.loads(self.baton(*args, "--json").stdout)

    def close(self):
        try:
            for node in self.running():
                node.stop()
        finally:
            for node in self.running():
                node.kill()
            for node in self.nodes:  # A node that was killed leaves its time page.
                pathlib.Path(f"/run/baton/time-{node.port}").unlink(missing_ok=True)
