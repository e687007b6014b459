"""The commands, as stock Redis clients see them."""
import socket
import subprocess
import threading
import time

import pytest
import redis

from harness import SANITIZED, Wire, as_dict, wait_until


def test_a_lock_excludes_on_every_node(any_cluster):
    a, b, c = (node.client() for node in any_cluster.nodes)
    token, valid_ms = a.execute_command("LOCK", "x", "TTL", 20000, "VALUE", "v", "OWNER", "me")
    assert 0 < token < 2**53 and 19801 <= valid_ms < 25000
    for client in (a, b, c):
        assert client.execute_command("LOCK", "x") is None
        assert client.execute_command("CHECK", "x", token) == 1
        assert client.execute_command("CHECK", "x", token + 1) == 0
    holder = as_dict(*b.execute_command("HOLDERS", "x"))
    assert (holder["token"], holder["value"], holder["owner"]) == (token, "v", "me")

    assert b.execute_command("RENEW", "x", token) >= 19801
    assert c.execute_command("UNLOCK", "x", token) == 1
    assert c.execute_command("UNLOCK", "x", token) == 0
    assert b.execute_command("HOLDERS", "x") == []
    with pytest.raises(redis.ResponseError, match="^LOST"):
        a.execute_command("RENEW", "x", token)
    assert b.execute_command("LOCK", "x")[0] > token


def test_redis_cli_in_both_protocols(single):
    def cli(*args):
        return subprocess.run(["redis-cli", "-p", str(single["a"].port), *args], text=True,
                              capture_output=True, timeout=20).stdout

    token = cli("lock", "x", "ttl", "30000").split()[0]
    assert cli("-3", "--no-raw", "LOCK", "x") == "(nil)\n"
    assert f'1# "token" => (integer) {token}' in cli("-3", "--no-raw", "HOLDERS", "x")
    assert "state\nactive" in cli("STATUS")
    assert "loading:0" in cli("INFO")
    assert cli("UNLOCK", "x", token) == "1\n"


def test_handshakes(single):
    client = single["a"].client(client_name="me", db=0, health_check_interval=1)
    assert client.ping() and client.client_getname() == "me"
    assert single["a"].client().client_getname() is None
    assert client.info()["loading"] == 0
    hello = as_dict(client.execute_command("HELLO", 2))
    assert hello.keys() == {"server", "version", "proto", "id", "mode", "role", "modules"}
    assert isinstance(hello["id"], int)
    with pytest.raises(redis.ResponseError, match="NOPROTO"):
        client.execute_command("HELLO", 4)


def test_inline_commands_with_quotes_and_a_half_close(cluster):
    with socket.create_connection(("127.0.0.1", cluster["a"].port)) as s:
        s.sendall(b'\r\nlock "a b\\x21" value \'it\\\'s\'\nFROB\r\nPING\r\nlock "a b!"\n')
        s.shutdown(socket.SHUT_WR)
        lines = s.makefile("rb").read().split(b"\r\n")
    assert lines[0] == b"*2" and lines[3].startswith(b"-ERR unknown command")
    assert lines[4:] == [b"+PONG", b"*-1", b""]
    assert as_dict(*cluster["b"].client().execute_command("HOLDERS", "a b!"))["value"] == "it's"


def test_pipelined_replies_keep_their_order(any_cluster):
    pipeline = any_cluster["a"].client().pipeline(transaction=False)
    for i in range(500):
        pipeline.execute_command("LOCK", f"n{i}", "TTL", 30000 + i * 10)
        pipeline.execute_command("HOLDERS", f"n{i}")
        if i % 100 == 0:
            pipeline.echo(i)
    replies = [reply for reply in pipeline.execute() if isinstance(reply, list)]
    tokens = [grant[0] for grant in replies[::2]]
    assert tokens == sorted(tokens) == [as_dict(*holders)["token"] for holders in replies[1::2]]


def test_a_waiting_lock_holds_back_later_commands(single):
    token, _ = single["a"].client().execute_command("LOCK", "x")
    wire = Wire(single["a"]).send("LOCK", "x", "WAIT", 300).send("UNLOCK", "x", token)
    assert (wire.read(), wire.read()) == (None, 1)


@pytest.mark.parametrize("command, cause", [
    (["LOCK"], "wrong number"),
    (["LOCK", ""], "name has 0 bytes"),
    (["LOCK", "n" * 1025], "^LIMIT the name"),
    (["LOCK", "x", "VALUE", "v" * 4097], "^LIMIT VALUE"),
    (["LOCK", "x", "TTL", 99], "TTL is '99'.*100 to 60000"),
    (["LOCK", "x", "TTL", 60001], "TTL is"),
    (["LOCK", "x", "WAIT", -1], "WAIT"),
    (["LOCK", "x", "ATLEAST", 86400001], "ATLEAST is"),
    (["LOCK", "x", "TTL"], "lacks its value"),
    (["LOCK", "x", "\x1b[2J", 1], r"'\\x1b\[2J' is no option"),
    (["LOCK", "x", "SHARED", "SLOTS", 2], "SHARED or SLOTS"),
    (["LOCK", "x", "OWNER", "a/" * 32], "^LIMIT OWNER is 33 levels"),
    (["UNLOCK", "x", "one"], "token is 'one'"),
    (["SET", "x", 1], "unknown command 'SET'"),
])
def test_a_wrong_command_is_explained_and_touches_nothing(single, command, cause):
    wire = Wire(single["a"])
    with pytest.raises(redis.ResponseError, match=cause):
        wire.ask(*command)
    assert as_dict(wire.ask("STATUS"))["locks"] == 0


def test_malformed_requests_end_only_their_connection(single):
    for request in [b"*99999999999\r\n", b"*2\r\n$4\r\nLOCK\r\n$999999999\r\n", b"*1\r\n:5\r\n",
                    b"*2\r\n$4\r\nLOCK\r\n$1\r\nxyz\r\n", b'LOCK "x\r\n', b"LOCK " + b"x" * 20000,
                    b"POST / HTTP/1.1\r\nHost: a\r\n\r\nLOCK x\r\n", b"\xb7" + b"\xff" * 100,
                    b"\xb7\x02\0\0\0\0\0"]:
        with socket.create_connection(("127.0.0.1", single["a"].port), timeout=20) as s:
            s.sendall(request)
            try:
                assert s.makefile("rb").read()[:4] in (b"-ERR", b"")
            except ConnectionResetError:
                pass
    assert single["a"].status()["locks"] == 0


def test_names_are_any_bytes_and_unrelated(cluster):
    client = cluster["a"].client(decode_responses=False)
    for name in [b"p/q", b"p", b"P", b"p\0", b"\xff\r\n", b"n" * 1024]:
        assert client.execute_command("LOCK", name, "VALUE", name)
        assert as_dict(*client.execute_command("HOLDERS", name))[b"value"] == name


def test_a_client_that_never_reads_cannot_grow_the_daemon(single):
    node = single["a"]
    before, sent = node.resident_bytes(), 0
    with socket.create_connection(("127.0.0.1", node.port), timeout=1) as s:
        with pytest.raises(TimeoutError):
            while sent < 200_000_000:
                sent += s.send(b"STATUS\r\nHOLDERS x\r\n" * 5000)
        assert SANITIZED or node.resident_bytes() - before < 2_000_000
        assert node.client().execute_command("LOCK", "x")


def test_a_slow_reader_gets_every_reply(single):
    wire, text, count = Wire(single["a"]), "e" * 4000, 3000
    sender = threading.Thread(target=lambda: [wire.send("ECHO", text) for _ in range(count)])
    sender.start()
    time.sleep(0.5)
    assert all(wire.read() == text for _ in range(count))
    sender.join()


def test_a_lease_ends_unless_it_is_renewed_and_is_never_shortened(any_cluster):
    client = any_cluster["a"].client()
    sent = time.monotonic()
    token, _ = client.execute_command("LOCK", "x", "TTL", 1500)
    assert client.execute_command("RENEW", "x", token, "TTL", 100) < 1000
    asked = time.monotonic()
    _, valid_ms = Wire(any_cluster["b"]).ask("LOCK", "x", "TTL", 100, "WAIT", "FOREVER")
    assert time.monotonic() - sent >= 1.5
    assert 99 < valid_ms <= ((time.monotonic() - asked) * 1000 + 100) / 1.01
    assert client.execute_command("CHECK", "x", token) == 0


def test_at_least_keeps_the_name_after_its_holder(cluster):
    client = cluster["a"].client()
    sent = time.monotonic()
    token, _ = client.execute_command("LOCK", "x", "ATLEAST", 1500)
    assert client.execute_command("UNLOCK", "x", token) == 1
    assert client.execute_command("CHECK", "x", token) == 0
    assert client.execute_command("LOCK", "x", "WAIT", 20000)
    assert time.monotonic() - sent >= 1.5


def test_a_resent_lock_gets_the_same_grant(any_cluster):
    token, _ = Wire(any_cluster["a"]).ask("LOCK", "x", "ID", "i")
    other = Wire(any_cluster["b"])
    assert other.ask("LOCK", "x", "ID", "i")[0] == token
    assert other.ask("UNLOCK", "x", token) == 1
    again, _ = other.ask("LOCK", "x", "ID", "i")
    assert other.ask("UNLOCK", "x", token) == 0
    assert other.ask("CHECK", "x", again) == 1


@pytest.mark.parametrize("closed", [True, False])
def test_a_resent_lock_keeps_its_place(cluster, closed):
    holder = Wire(cluster["c"])
    token, _ = holder.ask("LOCK", "x")
    first, second = cluster.queue_up("x", [("a", "ID", "i"), ("b",)])
    if closed:
        first.close()
    resent = Wire(cluster["b"]).send("LOCK", "x", "WAIT", "FOREVER", "ID", "i")
    if not closed:
        with pytest.raises(redis.ConnectionError):
            first.read()
    cluster["b"].client().execute_command("CHECK", "x", token)
    holder.ask("UNLOCK", "x", token)
    holder.ask("UNLOCK", "x", resent.read()[0])
    assert second.read()


def test_cancel_removes_a_waiter_or_its_grant(any_cluster):
    client = Wire(any_cluster["a"])
    client.ask("LOCK", "x", "ID", "holder", "ATLEAST", 60000)
    waiter, = any_cluster.queue_up("x", [("b", "ID", "waiter")])
    assert [client.ask("CANCEL", "x", i) for i in ("waiter", "nobody", "holder")] == [1, 0, 1]
    assert waiter.read() is None
    assert client.ask("LOCK", "x")


def test_a_grant_outlives_its_connection(cluster):
    def once(node, *command):
        with cluster[node].client(single_connection_client=True) as client:
            reply = client.execute_command(*command)
            client.connection_pool.disconnect()
            return reply

    token, _ = once("a", "LOCK", "x")
    assert once("b", "RENEW", "x", token)
    assert once("c", "UNLOCK", "x", token) == 1


def test_a_wait_that_times_out_as_the_lock_is_freed_leaves_nothing(any_cluster):
    holder, waiter = Wire(any_cluster["c"]), Wire(any_cluster["a"])
    outcomes = set()
    for i in range(1000 if any_cluster["a"].status()["mutex"] == "central" else 200):
        token, _ = holder.ask("LOCK", "x")
        waiter.send("LOCK", "x", "WAIT", 1)
        time.sleep(i % 10 * 0.0003)
        holder.ask("UNLOCK", "x", token)
        grant = waiter.read()
        outcomes.add(bool(grant))
        assert not grant or waiter.ask("UNLOCK", "x", grant[0]) == 1
    assert outcomes == {True, False}
    assert holder.ask("HOLDERS", "x") == []


def test_dead_waiters_cost_no_lease(cluster):
    Wire(cluster["a"]).ask("LOCK", "x", "TTL", 3000, "ID", "holder")
    for waiter in cluster.queue_up("x", [("a", "ID", i, "TTL", 60000) for i in range(9)]):
        waiter.close()
    assert Wire(cluster["b"]).ask("LOCK", "x", "WAIT", 20000)


def test_of_simultaneous_tries_exactly_one_wins(any_cluster):
    wires = [Wire(node) for node in any_cluster.nodes]
    for i in range(200):
        for wire in wires:
            wire.send("LOCK", f"n{i}")
        assert sum(wire.read() is not None for wire in wires) == 1


@pytest.mark.skipif(SANITIZED, reason="ASan keeps freed memory")
def test_a_million_names_leave_nothing_behind(single):
    node = single["a"]
    before = node.resident_bytes()
    with socket.create_connection(("127.0.0.1", node.port)) as s, s.makefile("rb") as replies:
        def exchange(commands, lines):
            sender = threading.Thread(target=s.sendall, args=(b"".join(commands),))
            sender.start()
            answer = [replies.readline() for _ in range(lines)]
            sender.join()
            return answer

        tokens = exchange((b"LOCK n%d TTL 60000\n" % i for i in range(10**6)), 3 * 10**6)[1::3]
        assert node.resident_bytes() - before > 50_000_000
        unlocks = (b"UNLOCK n%d %s" % (i, token[1:]) for i, token in enumerate(tokens))
        assert set(exchange(unlocks, 10**6)) == {b":1\r\n"}
    wait_until(lambda: node.resident_bytes() - before < 2_000_000, "memory to be returned")
    assert sum(file.stat().st_size for file in node.data.iterdir()) < 10_000
