"""Adding, removing and replacing nodes, and recovering from the loss of a majority."""
import json
import os
import shutil
import socket
import subprocess
import time

import pytest
import redis

from harness import ROOT, Node, as_dict, baton, free_port, wait_until


def roles(cluster):
    return {node["name"]: node["role"] for node in cluster.json("members")}


def change(cluster, *args):
    result = cluster.baton("members", *args)
    assert result.returncode == 0, result.stderr
    return result


def new_node(cluster, name, *options):
    """A node that is set to join by the first running one. It is neither added nor started."""
    node = Node(cluster.nodes[0].data.parent, name)
    node.options = ["--listen", node.address, "--join", cluster.running()[0].address, *options]
    cluster.nodes.append(node)
    cluster.env["BATON_SERVERS"] += f",{node.address}"
    return node


def add(cluster, name):
    node = new_node(cluster, name)
    change(cluster, "add", f"{name}={node.address}")
    node.start()
    cluster.settle()
    return node


def await_exit(node):
    assert node.process.wait(timeout=20) == 0
    node.process = None
    assert "this node has been removed" in node.log()


def await_problem(node, words):
    wait_until(lambda: any(words in text for text in node.status().get("problems", [])), words)


def lock(node, name):
    return node.client().execute_command("LOCK", name, "TTL", 60000)[0]


def assert_kept(node, token):
    """The lock `held` is still that token's, and the next token is greater."""
    client = node.client()
    assert client.execute_command("CHECK", "held", token) == 1
    assert client.execute_command("LOCK", "held") is None
    assert lock(node, f"fresh{time.monotonic_ns()}") > token


def test_one_node_grows_to_three_and_survives_the_loss_of_the_first(single):
    first = single["a"]
    token = lock(first, "held")
    b, c = new_node(single, "b"), new_node(single, "c")
    change(single, "add", f"b={b.address}", f"c={c.address}")
    assert roles(single) == {"a": "coordinator", "b": "joining", "c": "joining"}
    assert_kept(first, token)
    b.start()
    c.start()
    single.settle()
    assert "b has joined, and votes from now on" in first.log()
    first.kill()
    assert_kept(b, token)
    first.start()
    single.settle()
    assert_kept(first, token)


def test_a_node_that_starts_before_it_is_added_waits(cluster):
    node = new_node(cluster, "d")
    node.start()
    for each in node, cluster["a"]:
        await_problem(each, "baton members add d=")
    change(cluster, "add", f"d={node.address}")
    cluster.settle()


def test_three_shrink_to_one_by_removing_each_coordinator(cluster):
    token = lock(cluster["a"], "held")
    for name in "cb":
        change(cluster, "remove", name, "--servers", cluster[name].address)
        await_exit(cluster[name])
        cluster.settle()
        assert_kept(cluster["a"], token)
    assert "(c was removed)" in cluster["a"].log()
    assert roles(cluster) == {"a": "coordinator"}
    assert cluster["a"].status()["problems"] == []


def test_all_nodes_are_replaced_under_a_running_command(cluster, spawn):
    newcomers = [new_node(cluster, name) for name in "def"]
    job = spawn(cluster, "lock", "--ttl", "3s", "held", "sh", "-c", "echo $BATON_TOKEN; cat")
    token, = job.numbers()
    for old, new in zip(cluster.nodes, newcomers):
        new.options[-1] = old.address
        change(cluster, "add", f"{new.name}={new.address}")
        new.start()
        cluster.settle()
        change(cluster, "remove", old.name)
        await_exit(old)
    assert_kept(newcomers[0], token)
    assert job.wait() == 0

    cluster.close()
    for node in newcomers:
        node.start()
    wait_until(lambda: sorted(newcomers[0].status().get("members", [])) == list("def")
               and newcomers[0].status()["state"] in ("active", "quarantine"), "a restart")


@pytest.mark.parametrize("join", [False, True])
def test_a_node_with_a_new_disk_keeps_its_name_and_address(cluster, join):
    token = lock(cluster["a"], "held")
    node = cluster["c"]
    node.kill()
    shutil.rmtree(node.data)
    if join:
        node.options = ["--listen", node.address, "--join", cluster["a"].address]
    node.start()
    await_problem(node, "'baton members remove c'")
    assert "remove it first" in change(cluster, "add", f"c={node.address}").stderr
    change(cluster, "remove", "c")
    change(cluster, "add", f"c={node.address}")
    cluster.settle()
    cluster["a"].kill()
    assert_kept(node, token)


def test_a_removed_node_comes_back_with_its_old_directory(cluster):
    node = cluster["a"]
    change(cluster, "remove", "a")
    await_exit(node)
    result = subprocess.run(node.command(), capture_output=True, text=True, timeout=20)
    assert result.returncode == 1 and "'baton members add a=HOST:PORT'" in result.stderr
    add(cluster, "d")
    change(cluster, "add", f"a={node.address}")
    node.start()
    cluster.settle()
    assert sorted(roles(cluster)) == list("abcd")


def test_a_node_that_was_down_learns_of_changes_from_nodes_that_it_never_knew(cluster):
    token = lock(cluster["b"], "held")
    cluster["a"].stop()
    add(cluster, "d")
    add(cluster, "e")
    for name in "bc":
        if name == "c":
            add(cluster, "f")
        change(cluster, "remove", name)
        await_exit(cluster[name])
    cluster["a"].start()
    cluster.settle()
    assert_kept(cluster["a"], token)


def test_a_node_that_was_removed_while_down_stops_when_it_hears(cluster):
    node = cluster["a"]
    node.kill()
    change(cluster, "remove", "a")
    node.start()
    await_exit(node)
    cluster.settle()


def test_a_removal_that_was_held_up_spares_the_replacement(cluster):
    client = cluster["c"].client()
    added = as_dict(client.execute_command("MEMBERS")[0])["added"]
    change(cluster, "remove", "a")
    await_exit(cluster["a"])
    change(cluster, "add", f"a={cluster['a'].address}")
    assert as_dict(client.execute_command("MEMBERS", "REMOVE", "a", added))["changed"] == 0
    assert roles(cluster)["a"] == "joining"


def test_changes_that_would_do_harm_are_refused(cluster, single):
    def refusal(which, *args, status=1):
        result = which.baton("members", *args)
        assert result.returncode == status
        return result.stderr

    assert "only node that votes" in refusal(single, "remove", "a")
    assert "no node x" in refusal(cluster, "remove", "x")
    assert "node a has that address" in refusal(cluster, "add", f"d={cluster['a'].address}")
    assert "a node a already" in refusal(cluster, "add", f"a=127.0.0.1:{free_port()}")
    assert "no address to call" in refusal(cluster, "add", "d=0.0.0.0:1")
    assert "not NAME=HOST:PORT" in refusal(cluster, "add", "d", status=64)
    assert "not add or remove" in refusal(cluster, "delete", "a", status=64)
    extras = [f"x{i}=127.0.0.1:{free_port()}" for i in range(7)]
    assert "at most 9" in refusal(cluster, "add", *extras)
    change(cluster, "remove", *(f"x{i}" for i in range(6)))
    for command in ["ADD", "d"], ["REMOVE", "a\0b"], ["ADD", "d", "no where"], ["DROP", "a"]:
        with pytest.raises(redis.ResponseError):
            cluster["a"].client().execute_command("MEMBERS", *command)
    cluster["a"].stop()
    assert "first start or remove a" in refusal(cluster, "remove", "b")
    assert roles(cluster) == {"a": "out", "b": "member", "c": "coordinator"}


def test_a_node_at_another_address_than_it_was_added_with_gets_no_vote(single):
    node = new_node(single, "b")
    change(single, "add", f"b=127.0.0.1:{free_port()}")
    node.start()
    wait_until(lambda: node.status().get("cluster"), "it to hear of the cluster")
    assert roles(single)["b"] == "joining"
    assert lock(single["a"], "x")


def test_a_peer_with_no_protocol_in_common_is_refused_by_name(single):
    node = single["a"]
    hello = bytes([0, 1, 90, 99, 1]) + b"z" + b"fields of a later release"
    with socket.create_connection(("127.0.0.1", node.port)) as peer:
        peer.sendall(b"\xb7" + len(hello).to_bytes(4, "little") + hello)
        assert peer.recv(4096)
    await_problem(node, "node z speaks protocols 90 to 99")


def test_nodes_of_two_clusters_each_say_so_once(cluster, make_cluster):
    other = make_cluster(1)
    stray = other["a"]
    stray.name, stray.options = "z", ["--listen", stray.address]
    other.start()
    token = lock(cluster["a"], "held")
    change(cluster, "add", f"z={stray.address}")
    for node in cluster.nodes:
        await_problem(node, f"node z belongs to cluster {stray.status()['cluster']}")
        await_problem(stray, f"node {node.name} belongs to cluster {node.status()['cluster']}")
    time.sleep(1.2)  # They call again.
    assert stray.log().count("belongs to cluster") == 3
    assert cluster["a"].log().count("belongs to cluster") == 1
    assert stray.status()["epoch"] == 1 and roles(cluster)["z"] == "joining"
    assert_kept(cluster["a"], token)


def test_directories_of_format_1_still_run(make_cluster):
    cluster = make_cluster(3)
    for node in cluster.nodes:
        shutil.copytree(ROOT / "tests/data/format-1" / node.name, node.data)
    node = cluster.start()["a"]
    assert node.status()["cluster"] == "c34c4f63b60fc38b" and node.status()["epoch"] > 10
    assert lock(node, "y") > 10 * 2 ** 24
    assert any("quarantine for " in each.log() for each in cluster.nodes)


def test_the_log_tells_of_a_majority_lost_and_found(make_cluster):
    cluster = make_cluster(2).start()
    a, b = cluster.nodes
    assert a.client().execute_command("LOCK", "new\nline", "TTL", 1000)
    assert a.client().execute_command("REVOKE", "new\nline") == 1
    assert "revoking 1 grant of 'new\\x0aline'" in a.log() + b.log()
    b.kill()
    wait_until(lambda: "no majority: b went out of reach" in a.log(), "the loss")
    assert roles(cluster) == {"a": "unknown", "b": "unknown"}
    b.start()
    wait_until(lambda: "a majority is within reach again: a, b" in a.log(), "the return")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
def test_recovery_by_root_leaves_the_file_to_its_owner(tmp_path):
    state = shutil.copytree(ROOT / "tests/data/format-1/a", tmp_path / "a") / "state"
    os.chown(state, 1, 2)
    assert baton("recover", "--data", state.parent, "--yes").returncode == 0
    assert (state.stat().st_uid, state.stat().st_gid) == (1, 2)


def test_recovery_from_a_stale_survivor(cluster):
    survivor = cluster["a"]
    old_id = survivor.status()["cluster"]
    assert "in use by another baton" in baton("recover", "--data", survivor.data, "--yes").stderr
    survivor.stop()
    add(cluster, "d")
    token = lock(cluster["c"], "held")
    for node in cluster.running():
        node.kill()

    before = (survivor.data / "state").read_bytes()
    result = baton("recover", "--data", survivor.data)
    assert result.returncode == 1 and "--yes" in result.stderr and "b, c" in result.stdout
    assert (survivor.data / "state").read_bytes() == before
    report = json.loads(baton("recover", "--data", survivor.data, "--yes", "--json").stdout)
    assert report["dropped"] == ["b", "c"] and report["tokens_above"] > token + 2 ** 39

    for restarts in range(2):
        survivor.start()
        wait_until(lambda: survivor.status().get("state") == "quarantine", "the quarantine")
        status = survivor.status()
        assert status["quarantine_ms"] > 40000 and status["cluster"] != old_id
        if restarts == 0:
            survivor.stop()
    assert "(the cluster was recovered from one node's data)" in survivor.log()
    with pytest.raises(redis.ResponseError, match="QUARANTINE"):
        lock(survivor, "held")

    cluster["b"].start()
    await_problem(cluster["b"], "belongs to cluster")
    cluster["b"].stop()
    shutil.rmtree(cluster["b"].data)
    cluster["b"].start()
    change(cluster, "add", f"b={cluster['b'].address}", "--servers", survivor.address)
    wait_until(lambda: cluster["b"].status().get("state") == "quarantine", "b to join")


def test_what_cannot_be_recovered_from(cluster, tmp_path):
    def refusal(directory):
        result = baton("recover", "--data", directory, "--yes")
        assert result.returncode == 1
        return result.stderr

    assert "no node's data" in refusal(tmp_path / "nowhere")
    assert not (tmp_path / "nowhere").exists()
    change(cluster, "remove", "a")
    await_exit(cluster["a"])
    assert "was removed" in refusal(cluster["a"].data)
    (cluster["a"].data / "state").write_bytes(b"rubbish")
    assert "damaged" in refusal(cluster["a"].data)
