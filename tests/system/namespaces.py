"""Machines as network namespaces on one bridge, with nftables to cut them apart.

A namespace lasts as long as a process that reads a pipe from us, so none is ever left behind."""
import functools
import shutil
import subprocess

from harness import BATON
from secure import SecureNode


@functools.cache
def obstacle():
    """Why there can be no such network here, or None."""
    for program in "unshare", "nsenter", "ip", "nft":
        if not shutil.which(program):
            return f"{program} is not on PATH"
    trial = subprocess.run(["unshare", "--net", "sh", "-ec", "ip link add type veth; "
                            "ip link add type bridge; nft add table ip t"],
                           capture_output=True, text=True)
    return f"network namespaces need root: {trial.stderr.strip()}" if trial.returncode else None


class Namespace:
    def __init__(self):
        self.keeper = subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; exec cat"],
                                       stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.keeper.stdout.readline(), "unshare failed"
        self.enter = ["nsenter", f"--net=/proc/{self.keeper.pid}/ns/net"]

    def feed(self, command, *lines):
        subprocess.run([*self.enter, *command, "-"], input="\n".join(lines) + "\n", text=True,
                       check=True)

    def ip(self, *lines):
        self.feed(["ip", "-batch"], *lines)

    def close(self):
        self.keeper.communicate()


class Machine(SecureNode):
    def __init__(self, directory, name, number, switch):
        super().__init__(directory, name)
        self.host = f"10.74.0.{number}"
        self.address = f"{self.host}:{self.port}"
        self.namespace = Namespace()
        switch.ip(f"link add name to-{name} type veth peer name eth0 "
                  f"netns {self.namespace.keeper.pid}", f"link set to-{name} master bridge0 up")
        self.namespace.ip(f"address add {self.host}/24 dev eth0", "link set eth0 up",
                          "link set lo up")

    def command(self):
        return [*self.namespace.enter, *super().command()]

    def program(self, command, *args):
        return [*self.namespace.enter, BATON, command, *map(str, [*self.client_options, *args])]

    def baton(self, command, *args):
        return subprocess.run(self.program(command, "--servers", self.address, *args),
                              capture_output=True, text=True, timeout=60)

    def drop_from(self, *others):
        """From now on it silently drops what these machines send, and nothing else."""
        self.namespace.feed(
            ["nft", "-f"], "flush ruleset", "add table ip t",
            "add chain ip t arriving { type filter hook input priority 0; }",
            *(f"add rule ip t arriving ip saddr {other.host} drop" for other in others))


class Network:
    """Moves the nodes of a cluster that has not started onto machines of their own."""

    def __init__(self, cluster, key=None):
        self.switch = Namespace()
        self.switch.ip("link add name bridge0 type bridge", "link set bridge0 up")
        self.machines = cluster.nodes = [Machine(node.data.parent, node.name, number, self.switch)
                                         for number, node in enumerate(cluster.nodes, 1)]
        founders = [f"--node={node.name}={node.address}" for node in self.machines]
        for node in self.machines:
            node.client_options = ["--key", str(key)] if key else []
            node.options = [*founders, *node.client_options]
        cluster.servers = ",".join(node.address for node in self.machines)

    def close(self):
        for namespace in self.switch, *(node.namespace for node in self.machines):
            namespace.close()
