"""Clusters with keys or certificates, a CA that is not baton's, and a relay that meddles."""
import json
import signal
import socket
import subprocess
import threading

import redis

from harness import Node, baton, wait_until


def keygen(*args):
    result = baton("keygen", *args)
    assert result.returncode == 0, result.stderr
    return args[-1]


def password(key_file):
    return key_file.read_text().split()[-1]


class Authority:
    """A directory of certificates from `baton keygen`."""

    def __init__(self, directory):
        self.directory = directory
        self.ca = directory / "ca.crt"

    def issue(self, name, node=False):
        keygen("--ca", self.directory, "--renew", "--node" if node else "--client", name)
        return self.options(name)

    def options(self, name):
        return ["--tls-ca", self.ca, "--tls-cert", self.directory / f"{name}.crt",
                "--tls-key", self.directory / f"{name}.key"]

    def redis(self, node, name=None, **options):
        if name:
            options.update(ssl_certfile=self.directory / f"{name}.crt",
                           ssl_keyfile=self.directory / f"{name}.key")
        return redis.Redis("127.0.0.1", node.port, ssl=True, ssl_ca_certs=self.ca,
                           ssl_check_hostname=True, decode_responses=True, socket_timeout=60,
                           **options)


class OpensslAuthority(Authority):
    """As a company has one: a root, an intermediate that signs, and a list of the revoked."""

    CONFIG = """
        [ca]
        default_ca = ours
        [ours]
        database = index
        new_certs_dir = .
        rand_serial = yes
        certificate = middle.crt
        private_key = middle.key
        default_md = sha256
        default_crl_days = 30
        copy_extensions = copy
        unique_subject = no
        policy = anything
        [anything]
        commonName = supplied
    """

    def __init__(self, directory):
        super().__init__(directory)
        directory.mkdir()
        (directory / "config").write_text(self.CONFIG)
        (directory / "index").touch()
        self.request("ca", "root", "-x509", "-out", "ca.crt")
        self.request("middle", "middle", "-x509", "-CA", "ca.crt", "-CAkey", "ca.key",
                     "-out", "middle.crt")

    def openssl(self, *args):
        result = subprocess.run(["openssl", *args], cwd=self.directory, capture_output=True,
                                text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def request(self, name, common_name, *args):
        self.openssl("req", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-384", "-nodes",
                     "-keyout", f"{name}.key", "-subj", f"/CN={common_name}", *args)

    def issue(self, name, node=False, dates=("-days", "30")):
        """A node's name is only among its alternative names."""
        extensions = (["extendedKeyUsage=serverAuth", f"subjectAltName=DNS:{name},IP:127.0.0.1"]
                      if node else ["extendedKeyUsage=clientAuth"])
        self.request(name, f"Server {name}" if node else name, "-out", "request",
                     *(word for extension in extensions for word in ("-addext", extension)))
        signed = self.openssl("ca", "-config", "config", "-batch", "-in", "request", *dates)
        middle = (self.directory / "middle.crt").read_text()
        (self.directory / f"{name}.crt").write_text(signed + middle)
        return self.options(name)

    def revoke(self, name):
        self.openssl("ca", "-config", "config", "-revoke", f"{name}.crt")
        with open(self.ca, "a") as trusted:
            trusted.write((self.directory / "middle.crt").read_text())
            trusted.write(self.openssl("ca", "-config", "config", "-gencrl"))


class SecureNode(Node):
    """Python has no pre-shared keys, so this asks for its status through the program."""

    client_options = ()

    def baton(self, command, *args):
        return baton(command, "--servers", self.address, *self.client_options, *args)

    def status(self):
        return json.loads(self.baton("status", "--json").stdout or "{}")

    def await_log(self, words, count=1):
        wait_until(lambda: self.log().count(words) >= count, f"{self.name} to log '{words}'", 30)

    def reload(self):
        before = self.log().count("using TLS with")
        self.signal(signal.SIGHUP)
        self.await_log("using TLS with", before + 1)


def secure(cluster, node_options, client_options):
    """Gives each node of a cluster that has not started node_options(name)."""
    for node in cluster.nodes:
        node.__class__ = SecureNode
        node.options += map(str, node_options(node.name))
        node.client_options = client_options
    return cluster


def with_key(cluster, key):
    return secure(cluster, lambda name: ["--key", key], ["--key", key])


def with_certificates(cluster, authority):
    return secure(cluster, lambda name: authority.issue(name, node=True), authority.issue("user"))


class Tap:
    """Passes TCP on to a node, and records both directions. `meddle`, once set, is applied to the
    next TLS record that is bound for the node."""

    def __init__(self, node):
        self.target = ("127.0.0.1", node.port)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.streams = []  # For each connection: what went to the node, then what came back.
        self.meddle = None
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while True:
            try:
                caller = self.listener.accept()[0]
            except OSError:
                return
            threading.Thread(target=self._serve, args=[caller], daemon=True).start()

    def _serve(self, caller):
        with caller, socket.socket() as node:
            if node.connect_ex(self.target) != 0:
                return
            there, back = bytearray(), bytearray()
            self.streams += [there, back]
            returning = threading.Thread(target=self._copy, args=[node, caller, back, False])
            returning.daemon = True
            returning.start()
            self._copy(caller, node, there, True)
            returning.join()

    def _copy(self, source, sink, stream, to_node):
        try:
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while data := source.recv(65536):
                stream += data
                if to_node and self.meddle:
                    data, self.meddle = self.meddle(data), None
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            pass

    def saw(self, text):
        return any(text in stream for stream in self.streams)

    def close(self):
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
