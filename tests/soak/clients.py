"""Clients that contend for a few locks, each a thread in one machine's network."""
import ctypes
import os
import random
import subprocess
import threading
import time
import uuid

import redis

from verdict import Hold

TTL_S = 2
CLONE_NEWNET = 0x40000000


def enter(namespace):
    """Moves the calling thread alone, and so the sockets and processes that it makes."""
    with open(f"/proc/{namespace.keeper.pid}/ns/net") as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), CLONE_NEWNET) != 0:
            raise OSError(ctypes.get_errno(), "setns")


class Link(redis.Connection):
    """redis-py's own TLS would read the system's CAs anew for each connection."""

    def __init__(self, machine, tls, timeout):
        super().__init__(machine.host, machine.port, decode_responses=True, socket_timeout=timeout)
        self.tls = tls

    def _connect(self):
        return self.tls.wrap_socket(super()._connect(), server_hostname=self.host)

    def ask(self, *command):
        self.send_command(*command)
        return self.read_response()


class Client(threading.Thread):
    def __init__(self, stage, machine, name):
        super().__init__(name=f"{type(self).__name__.lower()}-{name}@{machine.name}", daemon=True)
        self.stage, self.machine, self.lock = stage, machine, name
        self.random = random.Random(stage.random.random())
        self.holds = []

    def run(self):
        try:
            enter(self.machine.namespace)
            while not self.stage.over.is_set():
                self.take_turn()
        except Exception as error:
            self.stage.complaints.append(f"{self.name}: {error!r}")

    def draw_length(self, usual):
        """Now and then longer than the lease, so that most faults find a lock held."""
        return self.random.uniform(0, 1.5 * TTL_S if self.random.random() < usual / 2 else usual)


class Caller(Client):
    """Speaks RESP, and does what docs/protocol.md asks of a client."""

    link = None

    def ask(self, *command):
        """Tries one node after another. Returns when the last try was sent, and its reply."""
        while not self.stage.over.is_set():
            if not self.link:
                self.link = Link(self.random.choice(self.stage.machines), self.stage.tls, 1)
            sent = time.monotonic()
            try:
                return sent, self.link.ask(*command)
            except redis.ResponseError as error:
                if str(error).startswith("LOST"):
                    break
                if not str(error).startswith(("NOQUORUM", "QUARANTINE")):
                    raise
            except (redis.ConnectionError, redis.TimeoutError, OSError):
                pass
            self.hang_up()
            time.sleep(0.05)
        return None, None

    def hang_up(self):
        if self.link:
            self.link.disconnect()
        self.link = None

    def keep(self, token, deadline, until):
        """Renews the grant until then. Returns its deadline, and whether it was lost."""
        while (now := time.monotonic()) < min(deadline, until):
            if deadline - now < TTL_S * 0.7:
                sent, valid_ms = self.ask("RENEW", self.lock, token)
                if not valid_ms:
                    return deadline, True
                deadline = sent + valid_ms / 1000
            time.sleep(min(until - now, 0.1))
        return deadline, False

    def take_turn(self):
        asked = time.monotonic()
        sent, grant = self.ask("LOCK", self.lock, "TTL", TTL_S * 1000, "WAIT", 700,
                               "ID", uuid.uuid4().hex)
        if not grant:
            return
        began, token = time.monotonic(), grant[0]
        deadline, lost = self.keep(token, sent + grant[1] / 1000, began + self.draw_length(0.01))
        # One that was told LOST, or that walks away, is still owed the rest of its lease.
        leaves = lost or self.random.random() < 0.001
        ended = deadline if leaves else min(deadline, time.monotonic())
        self.holds.append(Hold(self.lock, token, self.name, asked, began, ended))
        if not leaves:
            self.ask("UNLOCK", self.lock, token)
        if self.random.random() < 0.01:
            self.hang_up()
        time.sleep(0.02)


class Wrapper(Client):
    """Runs `baton lock`. Its command was surely alive from its first word to its last echo."""

    def take_turn(self):
        asked = time.monotonic()
        command = self.machine.program("lock", "--servers", self.stage.cluster.servers, "--ttl",
                                       TTL_S, "-w", 3, self.lock, "sh", "-c",
                                       "echo $BATON_TOKEN; exec cat")
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                              stderr=subprocess.PIPE, bufsize=0) as process:
            if token := process.stdout.readline():
                began = time.monotonic()
                ended = self.follow(process, began + self.draw_length(0.1))
                self.holds.append(Hold(self.lock, int(token), self.name, asked, began, ended))
            errors = process.communicate()[1].decode()
        assert process.returncode in (0, 1, 69, 75), f"exit {process.returncode}: {errors}"
        self.stage.over.wait(0.5)

    @staticmethod
    def follow(process, until):
        alive = 0
        while alive < until:
            now = time.monotonic()
            try:
                os.write(process.stdin.fileno(), b"\n")
            except BrokenPipeError:
                break
            if not process.stdout.read(1):
                break
            alive = now
            time.sleep(0.02)
        return alive
