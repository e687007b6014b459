"""Who is let in, who is kept out and told why, and what the network gets to see."""
import contextlib
import os
import random
import signal
import socket
import ssl
import subprocess

import pytest
import redis

from harness import Node, as_dict, baton, free_port, wait_until
from secure import (Authority, OpensslAuthority, SecureNode, Tap, keygen, password, secure,
                    with_certificates, with_key)

NOBODY = 65534
LONG_AGO = ("-startdate", "20010101000000Z", "-enddate", "20020101000000Z")


@pytest.fixture
def key(tmp_path):
    return keygen(tmp_path / "key")


@pytest.fixture
def pki(tmp_path):
    return Authority(tmp_path / "pki")


@pytest.fixture(params=["key", "certificates"])
def protect(request, key, pki):
    """protect(cluster) secures it, in each of the two ways."""
    if request.param == "key":
        return lambda cluster: with_key(cluster, key)
    return lambda cluster: with_certificates(cluster, pki)


@pytest.fixture
def make_tap():
    with contextlib.ExitStack() as taps:
        yield lambda node: taps.enter_context(contextlib.closing(Tap(node)))


def connect(node):
    return socket.create_connection(("127.0.0.1", node.port), timeout=30)


def rest_of(connection):
    """All that arrives until the node closes it."""
    data = b""
    with contextlib.suppress(ConnectionResetError):
        while more := connection.recv(65536):
            data += more
    return data


def assert_refused(node, options, client_says, node_says):
    result = baton("lock", "--servers", node.address, *options, "x", "echo", "ran")
    assert (result.returncode, result.stdout) == (77, ""), result.stderr
    assert client_says in result.stderr
    wait_until(lambda: node_says in node.log(), f"'{node_says}' in the log")


@contextlib.contextmanager
def undisturbed(cluster):
    node = cluster.settle()
    epoch = node.status()["epoch"]
    token = node.baton("acquire", "--ttl", "60s", "kept").stdout.strip()
    yield
    assert node.baton("release", "kept", token).returncode == 0
    assert node.status()["epoch"] == epoch


def calm(make_cluster, size, *options):
    """A cluster whose view no stall of the machine will end."""
    return make_cluster(size, "--failure-timeout", "5s", *options)


@contextlib.contextmanager
def outsider(cluster, name, *options):
    node = SecureNode(cluster.nodes[0].data.parent / "outside", name)
    node.data.parent.mkdir(exist_ok=True)
    node.options = ["--listen", node.address, *map(str, options)]
    node.start()
    try:
        yield node
    finally:
        node.stop()


def test_a_lock_outlives_the_coordinator(make_cluster, protect):
    cluster = protect(make_cluster(3)).start()
    token = cluster["a"].baton("acquire", "--ttl", "60s", "x").stdout.strip()
    cluster.settle().kill()
    assert cluster["b"].baton("lock", "-n", "x", "true").returncode == 1
    assert cluster["a"].baton("release", "x", token).returncode == 0
    assert cluster["b"].baton("lock", "-n", "x", "true").returncode == 0


def test_a_client_looks_past_its_first_server(make_cluster, key):
    cluster, other = (with_key(make_cluster(size), key).start() for size in (3, 1))
    mixed = baton("lock", "--key", key, "--servers", f"{other.servers},{cluster.servers}", "x",
                  "true")
    assert mixed.returncode == 69 and "different clusters" in mixed.stderr
    for fault in lambda: cluster["a"].signal(signal.SIGSTOP), cluster["a"].kill:
        fault()
        assert cluster.baton("lock", "--key", key, "x", "echo", "ran").stdout == "ran\n"


def test_an_intermediate_as_the_ca_admits_only_its_own(make_cluster, tmp_path):
    company = OpensslAuthority(tmp_path / "company")
    company.ca = company.directory / "middle.crt"
    node = with_certificates(make_cluster(1), company).start()["a"]
    company.request("other", "other", "-x509", "-CA", "ca.crt", "-CAkey", "ca.key",
                    "-out", "other.crt")
    assert_refused(node, company.options("other"), "refuses our certificate", "not signed by a CA")


def test_a_client_finds_its_key_in_the_environment_or_its_config(make_cluster, key, tmp_path):
    cluster = with_key(make_cluster(1), key).start()
    (tmp_path / "client.conf").write_text(f"key = {key}\n")
    for name, path in ("BATON_KEY_FILE", key), ("BATON_CLIENT_CONFIG", tmp_path / "client.conf"):
        env = {**cluster.env, name: str(path)}
        assert cluster.baton("lock", "x", "true", env=env).returncode == 0


def test_wrong_keys_are_refused_with_the_cause_on_both_sides(make_cluster, key, pki, tmp_path):
    cluster = with_key(calm(make_cluster, 3), key).start()
    node, wrong = cluster["c"], keygen(tmp_path / "wrong")
    with undisturbed(cluster):
        assert_refused(node, ["--key", wrong], "wrong key", "it has a wrong key")
        assert_refused(node, [], "speaks only TLS", "it speaks plaintext")
        assert_refused(node, pki.issue("user"), "takes a shared key", "without the shared key")
        with outsider(cluster, "d", "--join", cluster["a"].address, "--key", wrong) as stray:
            stray.await_log("wrong key")
            cluster["a"].await_log("it has a wrong key")
        with outsider(cluster, "e", "--join", cluster["b"].address) as stray:
            stray.await_log("speaks only TLS")
            cluster["b"].await_log("it speaks plaintext")
    assert not any(password(path)[-64:] in n.log() for n in cluster.nodes for path in (key, wrong))


def test_a_node_without_a_key_tells_a_client_with_one(single, key):
    assert_refused(single["a"], ["--key", key], "speaks no TLS", "it speaks TLS")


def test_an_existing_ca_and_the_certificates_that_it_must_refuse(make_cluster, pki, key, tmp_path):
    company = OpensslAuthority(tmp_path / "company")
    cluster = with_certificates(calm(make_cluster, 3), company).start()
    node, foreign = cluster["c"], pki.issue("guest")
    with undisturbed(cluster):
        assert_refused(node, company.issue("old", dates=LONG_AGO), "it has expired",
                       "the certificate of old expired on 2002-01-01")
        assert_refused(node, ["--tls-ca", company.ca, *foreign[2:]], "not signed by a CA",
                       "the certificate of guest was not signed by a CA")
        assert_refused(node, ["--tls-ca", pki.ca, *company.options("user")[2:]],
                       "not signed by a CA", "it refuses our certificate")
        assert_refused(node, ["--key", key], "wrong key", "it has a wrong key")
        assert_refused(node, ["--tls-ca", company.ca], "show a client certificate",
                       "it left without a certificate or a password")
        fired = company.issue("fired")
        assert baton("status", "--servers", node.address, *fired).returncode == 0
        company.revoke("fired")
        node.reload()
        assert_refused(node, fired, "revoked", "the certificate of fired has been revoked")
        result = baton("status", "--servers", f"localhost:{node.port}", *company.options("user"))
        assert result.returncode == 77 and "not valid for the host localhost" in result.stderr


def test_a_node_of_another_cluster_with_the_same_key(make_cluster, key):
    ours, theirs = (with_key(calm(make_cluster, 2), key).start() for _ in range(2))
    stray = theirs["a"]
    stray.stop()
    stray.options = [o.replace(theirs["b"].address, ours["b"].address) for o in stray.options]
    with undisturbed(ours):
        stray.start()
        stray.await_log("node b belongs to cluster")
        ours["b"].await_log("node a belongs to cluster")


def test_the_clients_key_makes_no_node_and_no_operator(make_cluster, key, tmp_path):
    clients = keygen(tmp_path / "clients")
    cluster = with_key(calm(make_cluster, 2, "--client-key", clients), key).start()
    node, address = cluster["b"], f"d=127.0.0.1:{free_port()}"

    def as_client(command, *args):
        return baton(command, *args[:1], "--servers", node.address, "--key", clients, *args[1:])

    with undisturbed(cluster):
        assert as_client("acquire", "x").returncode == 0
        for change in ("add", address), ("remove", "a"):
            result = as_client("members", *change)
            assert result.returncode == 77 and "cluster's key" in result.stderr
        with outsider(cluster, "a", "--join", node.address, "--key", clients) as impostor:
            for end in impostor, node:
                end.await_log("what claims to be node a has only the clients' key")
    assert node.baton("members", "add", address).returncode == 0


def test_only_a_members_certificate_changes_the_nodes(make_cluster, pki):
    cluster = with_certificates(calm(make_cluster, 2), pki).start()
    node, address = cluster["b"], f"127.0.0.1:{free_port()}"
    member, namesake = pki.options("a"), Authority(pki.directory.with_name("copy"))
    namesake.directory.mkdir()
    for name in "ca.crt", "ca.key":
        (namesake.directory / name).write_bytes((pki.directory / name).read_bytes())

    def add(options):
        return baton("members", "add", "--servers", node.address, *options, f"c={address}")

    for options in pki.options("user"), namesake.issue("a"), pki.issue("www", node=True):
        assert add(options).returncode == 77
    assert add(member).returncode == 0
    joiner = SecureNode(node.data.parent, "c")
    joiner.address, joiner.client_options = address, pki.options("user")
    joiner.options = ["--listen", address, "--join", node.address,
                      *map(str, pki.issue("c", node=True))]
    cluster.nodes.append(joiner)
    joiner.start()
    cluster.settle()


def test_a_certificate_is_good_for_its_own_name_alone(make_cluster, pki):
    cluster = with_certificates(calm(make_cluster, 2), pki).start()
    pki.issue("www", node=True)
    body = bytes([0, 1, 99, 99, 1]) + b"a"  # Kind, clock, protocols that nobody speaks, name.
    hello = b"\xb7" + len(body).to_bytes(4, "little") + body
    with undisturbed(cluster):
        for name in "user", "www":
            with stock_tls(cluster["b"], pki, name) as connection:
                connection.sendall(hello)
                assert b"claims to be node a has no node's certificate" in rest_of(connection)
        with stock_tls(cluster["b"], pki, "a") as connection:
            connection.sendall(hello)
            cluster["b"].await_log("node a speaks protocols 99 to 99")


def test_a_list_of_nodes_is_taken_only_from_a_known_one(make_cluster, pki):
    """Or any server that the CA has signed for could write itself into the cluster."""
    cluster = with_certificates(make_cluster(2), pki).start()
    a, b, c = cluster["a"], cluster["b"], SecureNode(cluster["a"].data.parent, "c")
    c.client_options = a.client_options
    c.options = ["--listen", c.address, "--join", b.address, *map(str, pki.issue("c", node=True))]
    before = (a.data / "state").read_bytes()
    result = baton("members", "add", "--servers", b.address, *pki.options("b"), f"c={c.address}")
    assert result.returncode == 0, result.stderr
    cluster.nodes.append(c)
    c.start()
    cluster.settle()
    for node in a, b:
        node.kill()
    (a.data / "state").write_bytes(before)
    a.start()
    a.await_log("takes one only from a node that it knows")
    assert [node["name"] for node in a.status()["nodes"]] == ["a", "b"]


def stock_tls(node, authority, name=None, newest=ssl.TLSVersion.TLSv1_3):
    context = ssl.create_default_context(cafile=authority.ca)
    context.maximum_version = newest
    if name:
        context.load_cert_chain(*(authority.directory / f"{name}.{end}" for end in ("crt", "key")))
    return context.wrap_socket(connect(node), server_hostname="127.0.0.1")


def test_stock_clients_by_certificate_or_password(make_cluster, pki, key, tmp_path):
    clients = keygen(tmp_path / "clients")
    cluster = with_certificates(make_cluster(1, "--key", key, "--client-key", clients), pki).start()
    node = cluster["a"]
    for number, options in enumerate([{"name": "user"}, {"password": password(clients)},
                                      {"username": "default", "password": password(key)}]):
        assert pki.redis(node, **options).execute_command("LOCK", f"py{number}")[0] > 0
    for number, options in enumerate([
            ["--cert", pki.directory / "user.crt", "--key", pki.directory / "user.key"],
            ["-a", password(clients)], ["-3", "-a", password(clients)]]):
        reply = subprocess.run(["redis-cli", "-p", str(node.port), "--tls", "--cacert", pki.ca,
                                *options, "LOCK", f"cli{number}"], capture_output=True, text=True)
        assert int(reply.stdout.split()[0]) > 0
    with pytest.raises(redis.AuthenticationError):
        pki.redis(node, password=password(clients)).execute_command("MEMBERS", "REMOVE", "z")
    with pytest.raises(redis.RedisError, match="invalid password"):
        pki.redis(node, password=password(keygen(tmp_path / "wrong"))).ping()
    node.await_log("it gave a wrong password")
    assert node.status()["locks"] == 6 and password(clients)[-64:] not in node.log()


def test_a_shared_key_serves_stock_clients_once_the_node_has_a_certificate(make_cluster, pki, key):
    cluster = secure(make_cluster(2), lambda name: ["--key", key, *pki.issue(name, node=True)[2:]],
                     ["--key", key]).start()
    assert pki.redis(cluster["a"], password=password(key)).execute_command("LOCK", "x")[0] > 0


def test_a_stranger_gets_nothing_done_and_nothing_older_than_tls_1_3(make_cluster, pki):
    node = with_certificates(make_cluster(1), pki).start()["a"]
    commands = [b"LOCK x", b"STATUS", b"LOCKS", b"MEMBERS", b"NOW", b"INFO", b"PING", b"HELLO 3"]
    with stock_tls(node, pki) as connection:
        connection.sendall(b"\r\n".join([*commands, b"QUIT\r\n"]))
        replies = rest_of(connection).splitlines()
    assert [reply.split()[0] for reply in replies] == [b"-NOAUTH"] * len(commands) + [b"+OK"]
    assert node.status()["locks"] == 0
    with pytest.raises(ssl.SSLError):
        stock_tls(node, pki, "user", ssl.TLSVersion.TLSv1_2)


def test_strangers_are_limited_in_number_size_and_time(make_cluster, pki):
    cluster = with_certificates(make_cluster(1), pki)
    node = cluster["a"]
    command = node.command()
    node.command = lambda: ["prlimit", "--nofile=128", *command]  # Leaves 16 places for strangers.
    cluster.start()
    with contextlib.ExitStack() as stack:
        pooled = stack.enter_context(stock_tls(node, pki, "user"))
        assert node.status()["state"] == "active"
        crowd = [stack.enter_context(connect(node)) for _ in range(300)]
        assert node.baton("lock", "x", "true").returncode == 0
        node.await_log("too many have yet to authenticate")
        assert rest_of(crowd[0]) == b""
        with stock_tls(node, pki) as talker, contextlib.suppress(OSError):
            talker.sendall(b"\r\n" * 100_000)
        node.await_log("it sent too much before it had authenticated")
        assert rest_of(crowd[-1]) == b""
        node.await_log("it did not authenticate within 10s")
        pooled.sendall(b"PING\r\n")
        assert pooled.recv(100) == b"+PONG\r\n"
    assert node.log().count("a connection with") < 10


def test_damaged_handshakes_harm_nothing(make_cluster, protect, make_tap):
    cluster = protect(calm(make_cluster, 1)).start()
    node, tap, chance = cluster["a"], make_tap(cluster["a"]), random.Random(1)
    assert baton("acquire", "--servers", tap.address, *node.client_options, "x").returncode == 0
    assert node.baton("revoke", "x").returncode == 0
    genuine = bytes(tap.streams[0])
    with undisturbed(cluster):
        for attempt in range(100):
            data = bytearray(genuine[:chance.randrange(1, len(genuine))] if attempt else genuine)
            for _ in range(attempt % 4):
                data[chance.randrange(len(data))] = chance.randrange(256)
            with connect(node) as connection, contextlib.suppress(OSError):
                connection.sendall(data)
                connection.shutdown(socket.SHUT_WR)
                rest_of(connection)


def tapped_pair(make_cluster, protect, make_tap):
    """Node a dials node b through the tap."""
    cluster = protect(make_cluster(2))
    tap = make_tap(cluster["b"])
    cluster["a"].options = [o.replace(cluster["b"].address, tap.address)
                            for o in cluster["a"].options]
    return cluster.start(), tap


def lock_through(tap, cluster):
    options = getattr(cluster["a"], "client_options", [])
    result = baton("acquire", "--servers", tap.address, *options, "--ttl", "60s", "payroll")
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def test_a_relay_reads_the_names_of_locks_only_without_tls(make_cluster, protect, make_tap):
    for how, readable in (lambda cluster: cluster, True), (protect, False):
        cluster, tap = tapped_pair(make_cluster, how, make_tap)
        lock_through(tap, cluster)
        assert sum(b"payroll" in stream for stream in tap.streams) >= 2 or not readable
        assert tap.saw(b"payroll") == readable


@pytest.mark.parametrize("meddle", [lambda data: data[:-1] + bytes([data[-1] ^ 1]),
                                    lambda data: data + data], ids=["flipped", "replayed"])
def test_meddling_ends_the_link_and_loses_no_lock(make_cluster, protect, make_tap, meddle):
    cluster, tap = tapped_pair(make_cluster, protect, make_tap)
    token = cluster["a"].baton("acquire", "--ttl", "60s", "x").stdout.strip()
    tap.meddle = meddle
    cluster["b"].await_log("a TLS record was damaged")
    cluster["a"].await_log("link to b is down")
    assert cluster["a"].baton("check", "x", token).returncode == 0


def test_a_replayed_connection_does_nothing(make_cluster, protect, make_tap):
    cluster = protect(make_cluster(1)).start()
    node, tap = cluster["a"], make_tap(cluster["a"])
    assert node.baton("release", "payroll", lock_through(tap, cluster)).returncode == 0
    with connect(node) as connection:
        connection.sendall(tap.streams[0])
        rest_of(connection)
    node.await_log("the TLS handshake failed")
    assert node.status()["locks"] == 0


def test_no_plaintext_leaves_loopback(tmp_path):
    for option in ["--listen", "0.0.0.0:7420"], ["--node", "a=127.0.0.1", "--node", "b=192.0.2.1"]:
        result = baton("serve", "--check", "--name", "a", "--data", tmp_path, *option)
        assert result.returncode != 0 and "baton keygen FILE" in result.stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_a_node_without_a_key_serves_no_other_user(single):
    result = subprocess.run(["redis-cli", "-p", str(single["a"].port), "LOCK", "x"], user=NOBODY,
                            capture_output=True, text=True)
    assert "only its own user and root" in result.stdout + result.stderr
    wait_until(lambda: f"it belongs to user {NOBODY}" in single["a"].log(), "the cause")
    assert single["a"].status()["locks"] == 0


@pytest.mark.parametrize("start", [b"POST / HTTP/1.1", b"CANCEL /x HTTP/1.1", b"LOCK / HTTP/1.1",
                                   b"GET /'" + b"x" * 20000 + b" HTTP/1.1", b"\0\x50\0\x01"],
                         ids=lambda start: start[:6].decode())
def test_what_a_web_page_can_send_executes_nothing(single, start):
    with connect(single["a"]) as connection:
        connection.sendall(start + b"\r\nHost: a\r\n\r\nLOCK x\r\nQUIT\r\n")
        assert len(rest_of(connection).splitlines()) <= 1
    assert single["a"].status()["locks"] == 0


def test_the_service_manager_hears_when_the_node_is_ready_and_when_it_stops(tmp_path):
    node = Node(tmp_path, "a")
    node.options = ["--listen", node.address]
    name = f"baton-test-{node.port}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(30)
        node.start(env={**os.environ, "NOTIFY_SOCKET": f"@{name}"})
        try:
            assert manager.recv(256) == b"READY=1"
            assert as_dict(node.client().execute_command("STATUS"))["node"] == "a"
            while manager.recv(256) != b"STATUS=active":
                pass
        finally:
            node.stop()
        assert manager.recv(256) == b"STOPPING=1"
