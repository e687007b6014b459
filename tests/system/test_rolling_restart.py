"""A stop by TERM, under load."""
import collections
import threading

import pytest
import redis

from harness import wait_until


class Load:
    """Threads that each repeat `step(number)`, until one fails or the block ends."""

    def __init__(self, count, step):
        self.rounds, self.errors, self._running = [0] * count, [], True
        self._threads = [threading.Thread(target=self._run, args=(i, step)) for i in range(count)]

    def _run(self, number, step):
        try:
            while self._running:
                step(number)
                self.rounds[number] += 1
        except Exception as error:
            self.errors.append(error)

    def advance(self):
        before = list(self.rounds)
        wait_until(lambda: self.errors or all(a > b for a, b in zip(self.rounds, before)), "work")

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._running = False
        for thread in self._threads:
            thread.join()


def restart(cluster, node, load):
    load.advance()
    node.stop()
    load.advance()
    node.start()
    cluster.settle()


@pytest.mark.parametrize("mutex", ["central", "ricart-agrawala", "token-ring", "voting"])
def test_redis_clients_of_another_node_see_no_error(make_cluster, mutex):
    cluster = make_cluster(3, "--mutex", mutex).start()
    client, tokens = cluster["a"].client(), []

    def step(number):
        name = "shared" if number else "own"
        token, _ = client.execute_command("LOCK", name, "WAIT", 20000 if number else 0)
        if number:
            tokens.append(token)
        assert client.execute_command("RENEW", name, token) > 0
        assert client.execute_command("UNLOCK", name, token) == 1

    with Load(4, step) as load:
        for name in "cbc":
            restart(cluster, cluster[name], load)
    assert load.errors == []
    assert tokens == sorted(set(tokens))
    assert "(c will stop)" in cluster["a"].log()
    assert "stopped: the others have taken over" in cluster["b"].log()


def test_baton_lock_sees_no_error_while_every_node_restarts(cluster, tmp_path):
    def step(number):
        options = ["shared"] if number else ["-n", "own"]
        inside = tmp_path / options[-1]
        result = cluster.baton("lock", *options, "sh", "-c", f"mkdir {inside} && rmdir {inside}")
        assert (result.returncode, result.stderr) == (0, "")

    with Load(3, step) as load:
        for name in "cbac":
            restart(cluster, cluster[name], load)
    assert load.errors == []


@pytest.mark.parametrize("name", "ac")
def test_a_stopping_node_answers_every_command_that_it_carries_out(cluster, name):
    client, granted = cluster[name].client(), collections.Counter()

    def step(number):
        client.execute_command("LOCK", f"{number}.{granted[number]}", "TTL", 60000)
        granted[number] += 1

    with Load(8, step) as load:
        load.advance()
        cluster[name].stop()
    assert all(isinstance(error, redis.ConnectionError) for error in load.errors)
    assert cluster.settle().status()["locks"] == sum(granted.values())
