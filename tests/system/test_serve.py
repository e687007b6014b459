"""Starting a node: its settings, and its data directory."""
import re
import shutil
import subprocess

import pytest

from harness import BATON, ROOT, baton, free_port, wait_until


def refusal(node):
    result = subprocess.run(node.command(), capture_output=True, text=True, timeout=20)
    assert result.returncode == 1
    return result.stderr


def await_problem(node, words):
    wait_until(lambda: any(words in text for text in node.status().get("problems", [])), words)
    assert words in node.log()


@pytest.mark.parametrize("options, cause", [
    ("--wieght 1", "no option '--wieght'"),
    ("--weight heavy", "--weight: 'heavy' is not a whole number"),
    ("--failure-timeout 500", "a number alone means seconds"),
    ("--mutex paxos", "no algorithm 'paxos'"),
    ("--name a --node 127.0.0.1:1", "not NAME=HOST:PORT"),
    ("--name a --node a=127.0.0.1:99999", "1 to 65535"),
    ("--name a --node b=127.0.0.1:1", "not among the nodes"),
    ("--name a --node a=127.0.0.1:1 --node a=127.0.0.1:2", "listed twice"),
    ("--name a --node a=127.0.0.1:1 --node b=127.0.0.1:1", "same address"),
    (" ".join(f"--node n{i}=127.0.0.1:{i + 1}" for i in range(10)), "at most 9"),
    ("--name ../a", "no name for a node"),
    ("--listen 0.0.0.0:1", "loopback"),
    ("--config /nowhere", "/nowhere"),
])
def test_a_wrong_option_is_named(options, cause):
    result = baton("serve", "--check", *options.split())
    assert result.returncode == 64
    assert cause in result.stderr


@pytest.mark.parametrize("line, cause", [
    ("wieght = 1", "no key 'wieght'"),
    ("weight", "expected KEY = VALUE"),
    ("name = b", "set twice"),
    ("failure-timeout = soon", "not a duration"),
    ("data = ~/baton", "not a plain path"),
    ("data = $STATE_DIRECTORY", "not a plain path"),
    ("data = \u201c/var/lib/baton\u201d", "not a plain path"),
    ('data = "/var/lib/baton', "not a plain path"),
    ("weight # = 1", "expected KEY = VALUE"),
])
def test_a_wrong_config_line_is_named(tmp_path, line, cause):
    path = tmp_path / "baton.conf"
    path.write_text(f"# a comment\nname = a\n{line}\n")
    result = baton("serve", "--check", "--config", path)
    assert result.returncode == 64
    assert f"{path}:3: " in result.stderr and cause in result.stderr


def test_a_config_file_as_windows_saves_it(make_cluster, tmp_path):
    node = make_cluster(1)["a"]
    path = tmp_path / "baton.conf"
    path.write_bytes(f"\ufeff[baton]\r\n\r\nWeight = 7 # heavy\r\n  Failure_Timeout=1s\r\n"
                     f"name = overridden\r\nnode = a = localhost:{node.port}".encode())
    node.options = ["--config", str(path)]
    node.start()
    wait_until(lambda: node.status().get("state") == "active", "the node")
    assert node.status()["nodes"][0]["weight"] == 7


@pytest.mark.parametrize("line, directory", [
    ('data = "{}/a #1"  # quoted', "a #1"),
    ("data\u00a0=\u00a0{}/a", "a"),
    ("data = 'beside it'", "beside it"),
])
def test_a_path_in_a_config_file(make_cluster, tmp_path, line, directory):
    node = make_cluster(1)["a"]
    path = tmp_path / "baton.conf"
    path.write_text(f'name = "a"\nnode = a\t=\t{node.address}\n{line.format(tmp_path)}\n')
    node.command = lambda: [BATON, "serve", "--config", path]
    node.start()
    wait_until((tmp_path / directory / "state").exists, "the data directory")
    wait_until(node.status, "the node")


def test_a_key_beside_the_config_files(make_cluster, tmp_path):
    node = make_cluster(1)["a"]
    assert baton("keygen", tmp_path / "secret").returncode == 0
    (tmp_path / "baton.conf").write_text("key = secret\n")
    (tmp_path / "client.conf").write_text(f'servers =\u00a0{node.address}\nkey = "secret"\n')
    node.options += ["--config", tmp_path / "baton.conf"]
    node.start()
    env = {"BATON_CLIENT_CONFIG": str(tmp_path / "client.conf")}
    assert baton("status", "--timeout", "20s", env=env).returncode == 0


def test_every_key_is_in_the_reference():
    keys = set(re.findall(r"^  --([a-z-]+)", baton("serve", "--help").stdout, re.MULTILINE))
    reference = (ROOT / "docs" / "configuration.md").read_text()
    described = set(re.findall(r"^\| `([a-z-]+)[ `]", reference, re.MULTILINE))
    assert keys - described == {"config", "check", "explicit"}


def test_a_directory_or_a_port_in_use(single, tmp_path):
    node = single["a"]
    assert "in use by another baton" in refusal(node)
    node.data = tmp_path / "other"
    assert "address already in use" in refusal(node)


def test_every_damaged_byte_stops_the_start(single):
    node = single["a"]
    node.stop()
    state = node.data / "state"
    sound = state.read_bytes()
    flipped = [sound[:i] + bytes([sound[i] ^ 1]) + sound[i + 1:] for i in range(0, len(sound), 13)]
    for damaged in [b"", sound[:-1], sound + b"\0", *flipped]:
        state.write_bytes(damaged)
        assert f"{state}: it is damaged" in refusal(node)
        assert state.read_bytes() == damaged


def test_another_nodes_directory(cluster):
    cluster.close()
    cluster["b"].data = cluster["a"].data
    assert "belongs to node a, not b" in refusal(cluster["b"])
    cluster["a"].options.append(f"--node=d=127.0.0.1:{free_port()}")
    assert "a cluster of the nodes a, b, c" in refusal(cluster["a"])


def test_a_cluster_forms_only_when_all_agree(make_cluster):
    cluster = make_cluster(3)
    del cluster["c"].options[0]
    for node in cluster.nodes:
        node.start()
    for node in cluster.nodes[1:]:
        await_problem(node, "settings disagree")
    assert cluster["a"].status()["state"] == "no-majority"
    cluster["c"].stop()
    cluster["c"].options = cluster["a"].options
    cluster["c"].start()
    cluster.settle()


def test_nodes_with_different_algorithms_do_not_link(make_cluster):
    cluster = make_cluster(2)
    cluster["a"].options += ["--mutex", "voting"]
    for node in cluster.nodes:
        node.start()
    for node in cluster.nodes:
        await_problem(node, "has mutex = ")
        assert node.status()["state"] == "no-majority"


def test_a_different_failure_timeout_is_reported_but_works(make_cluster):
    cluster = make_cluster(2)
    cluster["a"].options += ["--failure-timeout", "10s"]
    for node in cluster.start().nodes:
        await_problem(node, "failure-timeout")


def test_a_wiped_node_does_not_vote(cluster):
    wiped = cluster["a"]
    wiped.stop()
    shutil.rmtree(wiped.data)
    wiped.start()
    for node in cluster.nodes:
        await_problem(node, "data directory")
    cluster["b"].kill()
    wait_until(lambda: cluster["c"].status()["state"] == "no-majority", "no majority")
