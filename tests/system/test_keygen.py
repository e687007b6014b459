"""Making keys and certificates, and reading them as people save them."""
import stat
import subprocess

import pytest

from harness import baton
from secure import Authority, keygen, password, with_key


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def check(*options):
    return baton("serve", "--check", "--name", "a", "--node", "a=127.0.0.1:7420", *options)


def test_secrets_are_private_new_and_never_printed(tmp_path):
    result = baton("keygen", tmp_path / "one", umask=0)
    baton("keygen", "--ca", tmp_path / "pki", "--node", "a", "--client", "cron", umask=0)
    assert password(tmp_path / "one")[-64:] not in result.stdout + result.stderr
    assert password(tmp_path / "one") != password(keygen(tmp_path / "two"))
    secrets = [tmp_path / "one", *tmp_path.glob("pki/*.key")]
    assert [mode(path) for path in secrets] == [0o600] * 4


def test_nothing_is_overwritten_unasked(tmp_path):
    keygen(tmp_path / "key")
    Authority(tmp_path).issue("a", node=True)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for args in [tmp_path / "key"], ["--ca", tmp_path], ["--ca", tmp_path, "--client", "b",
                                                         "--node", "a"]:
        result = baton("keygen", *args)
        assert result.returncode == 1 and "already" in result.stderr
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_rotation_keeps_the_link_and_the_group_access(tmp_path):
    real, link = keygen(tmp_path / "real"), tmp_path / "link"
    old = password(real)
    real.chmod(0o640)
    link.symlink_to(real)
    keygen("--add", link)
    new = password(real)
    assert real.read_text().split() == [old, new]
    keygen("--retire", link)
    assert real.read_text().split() == [new]
    assert link.is_symlink() and mode(real) == 0o640


def test_openssl_accepts_the_certificates_for_their_purposes_alone(tmp_path):
    keygen("--ca", tmp_path, "--node", "a=10.0.0.1:7420,a.example", "--client", "cron")

    def verifies(name, *options):
        return subprocess.run(["openssl", "verify", "-x509_strict", "-CAfile", "ca.crt", *options,
                               f"{name}.crt"], cwd=tmp_path, capture_output=True).returncode == 0

    assert verifies("a", "-purpose", "sslserver", "-verify_ip", "10.0.0.1")
    assert verifies("a", "-purpose", "sslclient", "-verify_hostname", "a.example")
    assert verifies("cron", "-purpose", "sslclient")
    assert not verifies("cron", "-purpose", "sslserver")


def test_a_key_file_as_an_editor_saves_it(make_cluster, tmp_path):
    key, copy = keygen(tmp_path / "key"), tmp_path / "copy"
    node = with_key(make_cluster(1), key).start()["a"]
    for text in f"\ufeff# ours\r\n\r\n  {password(key)} \r\n", password(key).upper():
        copy.write_text(text, newline="")
        assert baton("status", "--servers", node.address, "--key", copy).returncode == 0


def test_certificates_as_windows_saves_them(tmp_path):
    options = Authority(tmp_path).issue("a", node=True)
    for path in tmp_path.iterdir():
        path.write_text("\ufeff" + path.read_text(), newline="\r\n")
    assert check(*options).returncode == 0


@pytest.mark.parametrize("text, cause", [
    ("", "has no key"),
    ("\nhunter2\n", ":2: this line is not a key"),
    ("baton1-" + "ab" * 31, ":1: this line is not a key"),
    ("-----BEGIN PRIVATE KEY-----\n", "a PEM file, not a shared key"),
])
def test_a_bad_key_file_is_explained_and_not_quoted(tmp_path, text, cause):
    (tmp_path / "key").write_text(text)
    node, client = check("--key", tmp_path / "key"), baton("status", "--key", tmp_path / "key")
    assert node.returncode != 0 and client.returncode == 77
    for message in node.stderr, client.stderr:
        assert cause in message and "hunter2" not in message and "abab" not in message


def test_files_that_would_not_make_a_secure_node(tmp_path):
    ours, foreign = Authority(tmp_path / "ours"), Authority(tmp_path / "foreign")
    key = keygen(tmp_path / "key")
    ours.issue("b", node=True)
    for options, cause in [
        (["--key", key, "--client-key", key], "clients could pose as nodes"),
        (["--client-key", key], "nodes need a way to know each other"),
        (["--tls-ca", ours.ca], "needs this node's own tls-cert"),
        (ours.options("b"), "does not name this node, a"),
        (ours.issue("a"), "is a client's"),
        (["--tls-ca", ours.ca, *foreign.issue("a", node=True)[2:]], "not signed by a CA"),
        ([*ours.options("a")[:4], *ours.options("b")[4:]], "cannot use the certificate"),
        (["--tls-ca", key, *ours.options("b")[2:]], "is not a PEM file"),
    ]:
        result = check(*options)
        assert result.returncode != 0 and cause in result.stderr, options
