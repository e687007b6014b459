"""baton and its peers, each as a cluster on loopback with its default timeouts."""
import dataclasses
import json
import os
import pathlib
import re
import shutil
import subprocess
import tempfile
from typing import Any

from processes import DIES_WITH_US, BenchError, Server, ask, free_port, wait_for

BUILD = pathlib.Path(__file__).resolve().parents[1] / "build"
BATON = os.path.abspath(os.environ.get("BATON", BUILD / "baton"))


@dataclasses.dataclass
class Settings:
    directory: pathlib.Path
    node_options: list[str]
    warm_up_s: float


class System:
    name = ""
    protocol = ""
    size = 3

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.servers: list[Server] = []
        self.warm = False

    def configure(self) -> None:
        """Gives each server its command."""
        raise NotImplementedError

    def find_leader(self) -> Server | None:
        """The leader, once every server has joined it."""
        raise NotImplementedError

    def lock_command(self, name: str) -> list[str]:
        """What to put before a command to run it under a lock."""
        raise NotImplementedError

    def elect_command(self, name: str) -> list[str]:
        """The same, to run it while leader."""
        return self.lock_command(name)

    def warm_up(self) -> None:
        self.load(clients=16, duration_ms=200)

    def start(self) -> None:
        """Starts afresh, with no data."""
        self.stop()
        directory = pathlib.Path(tempfile.mkdtemp(prefix=self.name, dir=self.settings.directory))
        self.servers = [Server(directory / name) for name in "abcdefghi"[:self.size]]
        self.configure()
        for server in self.servers:
            server.start()

    def stop(self) -> None:
        for server in self.servers:
            server.kill()
            shutil.rmtree(server.directory)
        self.servers = []

    def recover(self, victim: Server) -> None:
        victim.kill()
        victim.start()
        self.leader()

    def leader(self) -> Server:
        def probe() -> Server | None:
            for server in self.servers:
                server.check_alive()
            return self.find_leader()

        return wait_for(probe, f"{self.name} to choose a leader")

    def load(self, servers: list[Server] | None = None, **plan: Any) -> dict[str, float]:
        """Runs the load engine, by default on the leader, and returns its report, flattened."""
        addresses = [server.address for server in servers or [self.leader()]]
        request = json.dumps({"protocol": self.protocol, "servers": addresses, **plan})
        done = subprocess.run([*DIES_WITH_US, str(BUILD / "bench_load"), request],
                              capture_output=True, text=True)
        if done.returncode != 0:
            logs = "".join(f"\n--- log of {s.address}\n{s.log_tail()}" for s in self.servers)
            raise BenchError(f"{request}: {done.stderr}{done.stdout}{logs}")
        report = json.loads(done.stdout)
        return {**report.pop("latency_us"), **report}


class Baton(System):
    name = protocol = "baton"

    def node_options(self, server: Server) -> list[str]:
        return []

    def client_options(self) -> list[str]:
        return []

    def configure(self) -> None:
        founders = [f"--node={server.name}={server.address}" for server in self.servers]
        for server in self.servers:
            server.command = [BATON, "serve", "--name", server.name, "--data",
                              str(server.directory / "data"), "--time-page",
                              str(server.directory / "time"), *founders,
                              *self.node_options(server), *self.settings.node_options]

    def find_leader(self) -> Server | None:
        coordinators = set()
        for server in self.servers:
            done = subprocess.run([BATON, "status", "--json", "--servers", server.address,
                                   *self.client_options()], capture_output=True)
            if done.returncode != 0:
                return None
            status = json.loads(done.stdout)
            coordinators.add(status["coordinator"] if len(status["members"]) == self.size else "")
        return next((server for server in self.servers if {server.name} == coordinators), None)

    def recover(self, victim: Server) -> None:
        # A node that came back would take over again, in the middle of some later measurement.
        self.start()

    def lock_command(self, name: str) -> list[str]:
        leader = self.leader()
        servers = sorted(self.servers, key=lambda server: server is not leader)
        return [BATON, "lock", "--servers", ",".join(s.address for s in servers),
                *self.client_options(), name, "--"]

    def elect_command(self, name: str) -> list[str]:
        return [BATON, "elect", *self.lock_command(name)[2:]]


class KeyedBaton(Baton):
    @property
    def key(self) -> str:
        return str(self.servers[0].directory / "key")

    def configure(self) -> None:
        subprocess.run([BATON, "keygen", self.key], check=True, capture_output=True)
        super().configure()

    def node_options(self, server: Server) -> list[str]:
        return self.client_options()

    def client_options(self) -> list[str]:
        return ["--key", self.key]

    def load(self, servers: list[Server] | None = None, **plan: Any) -> dict[str, float]:
        return super().load(servers, key=self.key, **plan)


class CertifiedBaton(Baton):
    def configure(self) -> None:
        subprocess.run([BATON, "keygen", "--ca", self.servers[0].directory, "--client=user",
                        *(f"--node={server.name}" for server in self.servers)],
                       check=True, capture_output=True)
        super().configure()

    def options_of(self, name: str) -> list[str]:
        folder = self.servers[0].directory
        return [f"--tls-ca={folder}/ca.crt", f"--tls-cert={folder}/{name}.crt",
                f"--tls-key={folder}/{name}.key"]

    def node_options(self, server: Server) -> list[str]:
        return self.options_of(server.name)

    def client_options(self) -> list[str]:
        return self.options_of("user")


class MonitoredBaton(Baton):
    def configure(self) -> None:
        self.http_ports = {server: free_port() for server in self.servers}
        super().configure()

    def node_options(self, server: Server) -> list[str]:
        return [f"--http=127.0.0.1:{self.http_ports[server]}"]


class Floor(System):
    name = "floor"
    protocol = "baton"
    size = 1  # It starts its own two members, which end when it does.

    def configure(self) -> None:
        self.servers[0].command = [str(BUILD / "bench_floor"), str(self.servers[0].port)]

    def find_leader(self) -> Server | None:
        return self.servers[0] if "ready" in self.servers[0].log.read_text() else None


class Etcd(System):
    name = protocol = "etcd"

    def configure(self) -> None:
        peer_urls = {server.name: f"http://127.0.0.1:{free_port()}" for server in self.servers}
        for server in self.servers:
            server.command = [
                "etcd", "--name", server.name, "--data-dir", "data",
                "--logger", "zap", "--log-level", "error",
                "--listen-client-urls", f"http://{server.address}",
                "--advertise-client-urls", f"http://{server.address}",
                "--listen-peer-urls", peer_urls[server.name],
                "--initial-advertise-peer-urls", peer_urls[server.name],
                "--initial-cluster", ",".join(f"{name}={url}" for name, url in peer_urls.items())]

    def find_leader(self) -> Server | None:
        pages = {server: ask(server.port, "GET /metrics HTTP/1.0\r\n\r\n")
                 for server in self.servers}
        if not all("\netcd_server_has_leader 1" in page for page in pages.values()):
            return None
        return next((s for s, page in pages.items() if "\netcd_server_is_leader 1" in page), None)

    def lock_command(self, name: str) -> list[str]:
        return ["etcdctl", "--endpoints", self.leader().address, "lock", name, "--"]


class ZooKeeper(System):
    name = protocol = "zookeeper"

    def configure(self) -> None:
        quorum = [f"server.{number}=127.0.0.1:{free_port()}:{free_port()}"
                  for number in range(1, self.size + 1)]
        for number, server in enumerate(self.servers, 1):
            (server.directory / "myid").write_text(f"{number}\n")
            (server.directory / "zoo.cfg").write_text("\n".join([
                "tickTime=2000", "initLimit=10", "syncLimit=5", f"dataDir={server.directory}",
                "clientPortAddress=127.0.0.1", f"clientPort={server.port}", "maxClientCnxns=0",
                "admin.enableServer=false", *quorum, ""]))
            server.command = ["java", "-XX:+PerfDisableSharedMem",
                              "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp",
                              "/usr/share/java/zookeeper.jar:/usr/share/java/slf4j-simple.jar",
                              "org.apache.zookeeper.server.quorum.QuorumPeerMain",
                              str(server.directory / "zoo.cfg")]

    def find_leader(self) -> Server | None:
        modes = ["".join(re.findall(r"Mode: (\w+)", ask(s.port, "srvr"))) for s in self.servers]
        if sorted(modes) != ["follower", "follower", "leader"]:
            return None
        return self.servers[modes.index("leader")]

    def warm_up(self) -> None:
        """Until the JVM has compiled its hot paths, it runs at a fraction of its speed."""
        sixth_ms = round(self.settings.warm_up_s * 1000 / 6) + 1
        self.load(clients=16, one_name=True, duration_ms=sixth_ms)
        self.load(clients=64, duration_ms=5 * sixth_ms)


class Redis(System):
    name = protocol = "redis"
    size = 1

    def configure(self) -> None:
        for server in self.servers:
            server.command = ["redis-server", "--bind", "127.0.0.1", "--port", str(server.port),
                              "--save", "", "--repl-diskless-sync-delay", "0"]
        for replica in self.servers[1:]:
            replica.command += ["--replicaof", "127.0.0.1", str(self.servers[0].port)]

    def find_leader(self) -> Server | None:
        info = ask(self.servers[0].port, "INFO replication\r\nQUIT\r\n")
        ready = "role:master" in info and info.count("state=online") == self.size - 1
        return self.servers[0] if ready else None


class ReplicatedRedis(Redis):
    name = protocol = "redis-wait"
    size = 3


class Flock(System):
    """No cluster at all: the least that a wrapper can cost."""
    name = "flock"
    size = 0

    def configure(self) -> None:
        pass

    def lock_command(self, name: str) -> list[str]:
        return ["flock", str(self.settings.directory / name)]


SYSTEMS = {kind.name: kind
           for kind in (Baton, Floor, ZooKeeper, Etcd, ReplicatedRedis, Redis, Flock)}
