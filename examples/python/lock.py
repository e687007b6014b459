"""Does some steps of work under a lock, with redis-py. It survives the loss of a node.

Usage: lock.py NAME STEPS

BATON_SERVERS lists the nodes. Off loopback, set BATON_TLS_CA, BATON_TLS_CERT and BATON_TLS_KEY."""
import contextlib
import itertools
import os
import sys
import time
import uuid
from collections.abc import Iterator
from typing import Any

import redis

TTL_S = 6
PATIENCE_S = 1  # With a node that says nothing.


class Lost(Exception):
    """The lock may be somebody else's by now."""


class Cluster:
    def __init__(self) -> None:
        self.addresses = itertools.cycle(os.getenv("BATON_SERVERS", "127.0.0.1:7420").split(","))
        self.move_on()

    def move_on(self) -> None:
        host, port = next(self.addresses).rsplit(":", 1)
        self.node: Any = redis.Redis(
            host, int(port), socket_timeout=PATIENCE_S, ssl="BATON_TLS_CA" in os.environ,
            ssl_check_hostname=True, ssl_ca_certs=os.getenv("BATON_TLS_CA"),
            ssl_certfile=os.getenv("BATON_TLS_CERT"), ssl_keyfile=os.getenv("BATON_TLS_KEY"))

    def call(self, give_up: float, *command: object) -> tuple[Any, float]:
        """Tries one node after another. Returns the reply, and when its command was sent."""
        while True:
            sent = time.monotonic()
            try:
                return self.node.execute_command(*command), sent
            except redis.RedisError as error:
                refused = isinstance(error, redis.ResponseError) and "NOQUORUM" not in str(error)
                if refused or time.monotonic() > give_up:
                    raise
            self.move_on()
            time.sleep(0.05)


class Lease:
    def __init__(self, cluster: Cluster, name: str, wait_s: int) -> None:
        self.cluster, self.name = cluster, name
        # With an ID, a request that is sent again keeps its place, and is not granted twice. One
        # that we give up on leaves the queue with its connection, or else runs out with its TTL.
        (self.token, valid_ms), sent = cluster.call(
            time.monotonic() + wait_s,
            "LOCK", name, "TTL", TTL_S * 1000, "WAIT", "FOREVER", "ID", uuid.uuid4().hex)
        self.expires = sent + valid_ms / 1000

    def keep(self) -> None:
        """Call it before each step. A step must take less than half the TTL."""
        while self.expires - time.monotonic() < TTL_S * 2 / 3:
            try:
                valid_ms, sent = self.cluster.call(self.expires, "RENEW", self.name, self.token)
            except redis.RedisError as error:
                raise Lost(error) from error
            self.expires = sent + valid_ms / 1000


@contextlib.contextmanager
def lock(cluster: Cluster, name: str, wait_s: int = 60) -> Iterator[Lease]:
    lease = Lease(cluster, name, wait_s)
    try:
        yield lease
    finally:
        with contextlib.suppress(redis.RedisError):  # Then it runs out by itself.
            cluster.call(lease.expires, "UNLOCK", name, lease.token)


def main(name: str, steps: str) -> None:
    with lock(Cluster(), name) as lease:
        for step in range(1, int(steps) + 1):
            lease.keep()
            print(f"step {step} with token {lease.token}", flush=True)
            time.sleep(0.1)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except Lost as why:
        sys.exit(f"the lock was lost: {why}")
