"""Replacing keys and certificates under a command that holds a lock, as docs/security.md says."""
import shutil
import signal

from harness import baton
from secure import Authority, keygen, password, with_certificates, with_key


def hold(spawn, cluster, options):
    job = spawn(cluster, "lock", *options, "--ttl", "4s", "x", "sh", "-c", "echo $BATON_TOKEN; cat")
    return job, job.line()


def reload(cluster):
    for node in cluster.nodes:
        node.reload()


def assert_still_held(cluster, job, token, withdrawn):
    for node in cluster.nodes[1:]:  # The first is dialled by no other.
        node.await_log(withdrawn)
    cluster.settle().kill()
    node = cluster.settle()
    assert node.baton("check", "x", token).returncode == 0
    assert job.wait() == 0, job.err
    assert node.baton("lock", "-n", "x", "true").returncode == 0


def test_a_shared_key(make_cluster, spawn, tmp_path):
    key = keygen(tmp_path / "key")
    old = shutil.copy(key, tmp_path / "old")
    cluster = with_key(make_cluster(3), key).start()
    job, token = hold(spawn, cluster, ["--key", key])
    keygen("--add", key)
    reload(cluster)
    assert cluster.baton("status", "--key", old).returncode == 0
    both = shutil.copy(key, tmp_path / "both")
    keygen("--retire", key)
    reload(cluster)
    assert cluster.baton("status", "--key", old).returncode == 77
    assert cluster.baton("status", "--key", both).returncode == 0
    assert_still_held(cluster, job, token, "link to a is down")
    assert any("has been withdrawn" in node.log() for node in cluster.nodes)


def test_a_whole_ca(make_cluster, spawn, tmp_path):
    live, new = Authority(tmp_path / "live"), Authority(tmp_path / "new")
    cluster = with_certificates(make_cluster(3), live).start()
    old = Authority(shutil.copytree(live.directory, tmp_path / "old"))
    job, token = hold(spawn, cluster, live.options("user"))
    keygen("--ca", new.directory, "--node=a", "--node=b", "--node=c", "--client=user")
    live.ca.write_text(old.ca.read_text() + new.ca.read_text())
    reload(cluster)
    for name in "a", "b", "c", "user":
        for end in "crt", "key":
            shutil.copy(new.directory / f"{name}.{end}", live.directory)
    reload(cluster)
    shutil.copy(new.ca, live.ca)
    reload(cluster)
    assert cluster.baton("status", "--tls-ca", new.ca, *old.options("user")[2:]).returncode == 77
    assert_still_held(cluster, job, token, "link to a is down")


def test_a_damaged_file_leaves_the_old_key_in_use(make_cluster, tmp_path):
    key = keygen(tmp_path / "key")
    copy = shutil.copy(key, tmp_path / "copy")
    node = with_key(make_cluster(1), key).start()["a"]
    key.write_text(password(key)[:40])
    node.signal(signal.SIGHUP)
    node.await_log("keeping the old TLS keys")
    assert baton("status", "--servers", node.address, "--key", copy).returncode == 0


def test_a_certificate_near_its_end_is_a_problem_until_it_is_renewed(make_cluster, tmp_path):
    pki = Authority(tmp_path / "pki")
    cluster = with_certificates(make_cluster(1), pki)
    keygen("--ca", pki.directory, "--renew", "--days", "3", "--node", "a")
    node = cluster.start()["a"]
    assert "certificate expires within" in "".join(node.status()["problems"])
    pki.issue("a", node=True)
    node.reload()
    assert node.status()["problems"] == []
