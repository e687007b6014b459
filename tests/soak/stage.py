"""Five machines with small disks of their own, the nodes on them, and their clients."""
import os
import pathlib
import re
import ssl
import subprocess
import threading
import time

import redis

from clients import Caller, Link, Wrapper, enter
from harness import Cluster, as_dict, wait_until
from namespaces import Network
from secure import Authority, keygen
from verdict import Usage

PATIENCE_S = 20


class Stage:
    """The node on `veteran` is never killed or removed, so that a leak in it would add up."""

    def __init__(self, directory, mutex, election, random):
        self.random = random
        self.cluster = Cluster(directory, 5)
        self.network = Network(self.cluster)
        self.machines = self.network.machines
        self.veteran = self.machines[0]
        self.network.switch.ip("address add 10.74.0.254/24 dev bridge0", "link set lo up")
        enter(self.network.switch)  # No partition cuts the operator off.

        authority = Authority(directory / "ca")
        user = authority.issue("user")
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self.tls.load_verify_locations(authority.ca)
        self.tls.load_cert_chain(directory / "ca/user.crt", directory / "ca/user.key")
        self.founders = [f"--node={m.name}={m.address}" for m in self.machines]
        self.settings = {}
        for machine in self.machines:
            machine.data.mkdir()
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=256k,mode=700", "disk",
                            machine.data], check=True)
            keygen("--ca", authority.directory, "--node", f"{machine.name}={machine.host}")
            self.settings[machine] = [*authority.options(machine.name), "--mutex", mutex,
                                      "--election", election, "--time-page", f"{machine.data}.time"]
            machine.client_options = user
            machine.status = lambda machine=machine: self.status(machine)
        self.operator = authority.options(self.veteran.name)

        self.members, self.joined = list(self.machines), set()
        self.over, self.complaints = threading.Event(), []
        self.clients = [*(Caller(self, *place) for place in zip(self.machines, "xxyyz")),
                        *(Wrapper(self, *place) for place in zip(self.machines[::-1], "xzy"))]
        self.gaps = []

    def open(self):
        self.start(*self.machines)
        self.cluster.settle()
        for client in self.clients:
            client.start()

    def start(self, *machines):
        """With new weights, so that the veteran often coordinates and often gives way."""
        for machine in machines:
            place = (["--listen", machine.address, "--join", self.veteran.address]
                     if machine in self.joined else self.founders)
            weight = 0 if machine is self.veteran else self.random.choice([-2, -1, -1, 1])
            machine.options = [*map(str, place + self.settings[machine]), f"--weight={weight}"]
            machine.start()

    def status(self, machine):
        time.sleep(0.02)  # It is asked in loops.
        link = Link(machine, self.tls, 2)
        try:
            return as_dict(link.ask("STATUS"))
        except (redis.RedisError, OSError):
            return {}
        finally:
            link.disconnect()

    def change_members(self, *args):
        result = self.veteran.baton("members", *self.operator, *args)
        assert result.returncode == 0, f"baton members {' '.join(args)}: {result.stderr}"

    def await_grant(self, what):
        """Waits for a grant that was asked for from now on, and notes how long that took."""
        since = time.monotonic()

        def granted():
            return [hold.began for client in self.clients for hold in client.holds[-20:]
                    if hold.asked > since]

        self.gaps.append((min(wait_until(granted, f"a grant {what}", PATIENCE_S)) - since, what))

    def await_calm(self):
        """Every member is back, and every client is served."""
        since = time.monotonic()
        for machine in self.members:
            status = machine.process.poll()
            assert status is None, f"node {machine.name} to run, but it ended with {status}"
        self.cluster.settle(self.members, PATIENCE_S)
        for client in self.clients:
            wait_until(lambda: client.holds and client.holds[-1].began > since,
                       f"{client.name} to be served", PATIENCE_S)

    def usage(self):
        process = pathlib.Path(f"/proc/{self.veteran.process.pid}")
        memory_kib = re.search(r"RssAnon:\s*(\d+)", (process / "status").read_text())[1]
        return Usage(int(memory_kib), len(os.listdir(process / "fd")))

    def holds(self):
        return [hold for client in self.clients for hold in client.holds]

    def close(self):
        self.over.set()
        for client in self.clients:
            if client.is_alive():
                client.join(PATIENCE_S)
        try:
            self.cluster.close()
        finally:
            self.network.close()
            subprocess.run(["umount", *(machine.data for machine in self.machines)], check=True)
