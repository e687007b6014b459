"""acquire, renew, release, check, status and dev, and what every client does with bad input."""
import json
import os
import signal
import socket
import subprocess
import threading
import types

import pytest

from harness import BATON, ROOT, baton, free_port, wait_until
from jobs import alive, is_free


def environment(**settings):
    """Ours, without whatever says where the servers are."""
    return {**{k: v for k, v in os.environ.items() if not k.startswith("BATON_")}, **settings}


def test_a_lock_in_separate_steps(cluster):
    token = int(cluster.baton("acquire", "x").stdout)
    assert cluster.baton("acquire", "-n", "x").returncode == 1
    for step, status in [("check", 0), ("renew", 0), ("release", 0),
                         ("check", 1), ("renew", 75), ("release", 1)]:
        result = cluster.baton(step, "x", token)
        assert (result.returncode, result.stdout) == (status, ""), step
    assert int(cluster.baton("acquire", "x").stdout) > token
    assert cluster.baton("release", "x", token).returncode == 1 and not is_free(cluster, "x")


def test_a_renewal_that_fails_says_why(single):
    token = int(single.baton("acquire", "x").stdout)
    assert single.baton("revoke", "x").returncode == 0
    result = single.baton("renew", "x", token)
    assert result.returncode == 75 and "revoked" in result.stderr


def test_status_and_members_agree_on_roles(single):
    assert single.baton("members", "add", f"b=127.0.0.1:{free_port()}").returncode == 0
    single.settle()
    for nodes in single.json("status")["nodes"], single.json("members"):
        assert [node["role"] for node in nodes] == ["coordinator", "joining"]
    assert " joining " in single.baton("status").stdout


def test_the_steps_as_json(single):
    name = 'a"\n\u00e9'
    grant = single.json("acquire", "--ttl=5s", name)
    assert grant["name"] == name and 2500 <= grant["valid_ms"] < 5000
    assert 5000 < single.json("renew", "--ttl=1m", name, grant["token"])["valid_ms"] < 60000
    assert single.json("release", name, grant["token"])["released"] is True
    assert single.json("check", name, grant["token"])["held"] is False
    assert single.json("acquire", os.fsdecode(b"\xff"))["name"] == "\\xff"


def test_a_token_that_cannot_be_printed_is_given_back(single):
    with open("/dev/full", "w") as full:
        assert subprocess.run([BATON, "acquire", "x"], env=single.env, stdout=full).returncode == 74
    assert is_free(single, "x")


def test_status_follows_the_cluster(cluster):
    report = cluster.json("status")
    assert (report["state"], report["members"]) == ("active", ["a", "b", "c"])
    assert [node["address"] for node in report["nodes"]] == cluster.servers.split(",")
    assert f"coordinator  {report['coordinator']} " in cluster.baton("status").stdout

    cluster["c"].kill()
    cluster.settle()
    result = cluster.baton("status")
    assert result.returncode == 0
    assert ["c", cluster["c"].address, "0", "out", "down"] in map(str.split,
                                                                  result.stdout.splitlines())
    assert cluster.baton("status", "--timeout=200ms").returncode == 69

    cluster["b"].kill()
    wait_until(lambda: cluster.json("status")["state"] == "no-majority", "the majority to go")
    assert cluster.baton("status").returncode == 69


def test_status_waits_for_a_cluster_that_is_not_yet_started(make_cluster, spawn):
    cluster = make_cluster(3)
    job = spawn(cluster, "status", "--wait", "--json")
    for node in cluster.nodes:
        assert job.running()
        node.start()
    assert job.wait() == 0 and len(json.loads(job.out)["members"]) == 3


def test_dev_runs_a_cluster_and_leaves_nothing(spawn, tmp_path):
    nowhere = types.SimpleNamespace(env=environment(TMPDIR=str(tmp_path)))
    dev = spawn(nowhere, "dev", "--nodes=2", "--port=0", "--json", "--", "--weight=7")
    started = json.loads(dev.line())
    report = json.loads(baton("status", "--json", "--servers", started["servers"]).stdout)
    assert [node["weight"] for node in report["nodes"]] == [7, 7]
    assert baton("lock", "--servers", started["servers"], "x", "true").returncode == 0

    taken = baton("dev", "--nodes=1", "--port", started["servers"].rpartition(":")[2])
    assert taken.returncode == 69 and "--port 0" in taken.stderr
    dev.signal(signal.SIGTERM)
    assert dev.wait() == 0
    assert not any(alive(node["pid"]) for node in started["nodes"]) and not os.listdir(tmp_path)


def test_dev_stops_when_a_node_refuses_its_options():
    result = baton("dev", "--port=0", "--", "--colour=red")
    assert result.returncode == 64 and "colour" in result.stderr


def test_the_demo_passes():
    result = subprocess.run([ROOT / "examples" / "demo.sh"], capture_output=True, text=True,
                            env=environment(BATON=BATON), timeout=100)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


def address_of(listener):
    return f"127.0.0.1:{listener.getsockname()[1]}"


@pytest.mark.parametrize("args, message", [
    (["lock", "-E", "600", "x", "true"], "-E: '600' is not a whole number from 0 to 255"),
    (["lock", "-E", "-1", "x", "true"], "-E: '-1'"),
    (["lock", "-w", "soon", "x", "true"], "-w: 'soon' is not a duration"),
    (["lock", "-w", "-1", "x", "true"], "negative"),
    (["lock", "--ttl=99ms", "x", "true"], "not from 100ms to 60s"),
    (["lock", "--ttl=2m", "x", "true"], "not from 100ms to 60s"),
    (["lock", "--at-least=25h", "x", "true"], "more than 24h"),
    (["lock", "--max-run=0", "x", "true"], "more than 0"),
    (["lock", "--value", "v" * 4097, "x", "true"], "the limit is 4096"),
    (["lock", "-q", "x", "true"], "no option '-q'"),
    (["lock", "x", "-c"], "-c needs a value"),
    (["lock", "x", "-c", "echo", "hi"], "put the command in quotes"),
    (["lock"], "name the lock"),
    (["lock", "x"], "give a command"),
    (["lock", "x", "--"], "give a command"),
    (["lock", "", "true"], "1 to 1024 bytes, not 0"),
    (["lock", "n" * 1025, "true"], "1 to 1024 bytes, not 1025"),
    (["lock", "--servers=", "x", "true"], "--servers: no server is named"),
    (["lock", "--servers=127.0.0.1:99999", "x", "true"], "the port of '127.0.0.1:99999'"),
    (["lock", "--servers=http://127.0.0.1:1", "x", "true"], "write HOST:PORT"),
    (["acquire", "x", "true"], "use 'baton lock'"),
    (["renew", "x"], "and the token"),
    (["release", "x", "abc"], "the token: 'abc'"),
    (["check", "x", "0"], "the token: '0'"),
    (["check", "--ttl=1s", "x", "1"], "no option '--ttl=1s'"),
    (["status", "--wait", "10"], "--timeout"),
    (["dev", "--port=0", "--nodes=10"], "from 1 to 9"),
], ids=lambda value: " ".join(value)[:30] if isinstance(value, list) else "")
def test_wrong_usage_is_explained_before_connecting(listener, args, message):
    result = baton(*args, env=environment(BATON_SERVERS=address_of(listener)))
    assert result.returncode == 64 and message in result.stderr
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()


def test_no_server_is_an_error_that_names_each():
    servers = [f"127.0.0.1:{free_port()}" for _ in range(2)]
    result = baton("lock", "--servers", ",".join(servers), "x", "true")
    assert result.returncode == 69
    assert all(f"{server}: Connection refused" in result.stderr for server in servers)


@pytest.mark.parametrize("answer, status, message", [
    (b"HTTP/1.1 400 Bad Request\r\n\r\n", 69, "not a baton node"),
    (b"%0\r\n*1\r\n:1\r\n", 69, "not a baton node"),
    (b"%0\r\n-ERR unknown \x1bcommand\r\n", 69, "ERR unknown \\x1bcommand"),
    (b"%0\r\n%1\r\n+state\r\n+active\r\n:1\r\n", 69, "more than was asked for"),
    (b"-NOAUTH a key is needed\r\n", 77, "a key is needed"),
    (b"", 69, "closed the connection"),
])
def test_a_server_that_is_something_else(listener, answer, status, message):
    def serve():
        with listener.accept()[0] as connection:
            connection.recv(1000)
            connection.sendall(answer)

    listener.settimeout(20)
    thread = threading.Thread(target=serve)
    thread.start()
    result = baton("lock", "--servers", address_of(listener), "x", "true")
    thread.join()
    assert result.returncode == status and message in result.stderr


def test_the_option_beats_the_variable_which_beats_the_file(single, tmp_path):
    dead, config = f"127.0.0.1:{free_port()}", tmp_path / "client.conf"
    config.write_text(f"servers = {single.servers}\n")
    env = environment(BATON_CLIENT_CONFIG=str(config))
    assert baton("status", env=env).returncode == 0
    env["BATON_SERVERS"] = dead
    assert baton("status", env=env).returncode == 69
    assert baton("status", "--servers", single.servers, env=env).returncode == 0


def test_the_config_file_as_people_save_it(single, tmp_path):
    dead = ", ".join(f"127.0.0.1:{free_port()}" for _ in range(20))
    config = tmp_path / "client.conf"
    for text in (f"\ufeff# ours\r\n\r\n[client]\r\nServers: {single.servers}  # main\r\n",
                 f"servers = {dead}, {single.servers},",
                 f"servers = {dead}\n  servers = {single.servers}\n"):
        config.write_bytes(text.encode())
        assert baton("status", env=environment(BATON_CLIENT_CONFIG=str(config))).returncode == 0


@pytest.mark.parametrize("text, message", [
    ("\nsevers = 127.0.0.1:1\n", "client.conf:2: there is no setting 'severs'"),
    ("servers = 127.0.0.1:x\n", "client.conf:1: the port of"),
    ("servers\n", "client.conf:1: expected KEY = VALUE"),
    (None, "cannot open"),
])
def test_a_wrong_config_file_is_named_with_its_line(tmp_path, text, message):
    config = tmp_path / "client.conf"
    if text:
        config.write_text(text)
    result = baton("status", env=environment(BATON_CLIENT_CONFIG=str(config)))
    assert result.returncode == 64 and message in result.stderr
