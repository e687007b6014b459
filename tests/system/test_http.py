"""The HTTP port without a browser: metrics, health, who is let in, and rude callers."""
import contextlib
import os
import random
import re
import socket
import ssl
import subprocess
import urllib.parse

import pytest
import redis

from harness import ROOT, baton, free_port, peer_program, wait_until
from secure import Authority, keygen, password, with_certificates, with_key
from web import fill, with_pages

NOBODY = 65534
GUARDED = ["/", "/page.js", "/api/status", "/api/locks", "/api/waits", "/metrics", "/nothing"]


@pytest.fixture
def node(make_cluster):
    return with_pages(make_cluster(1)).start()["a"]


def promtool(*args, **options):
    result = subprocess.run([peer_program("promtool", "prometheus"), *args], capture_output=True,
                            text=True, **options)
    return result.returncode, result.stdout + result.stderr


def requests(command, result):
    return f'baton_requests_total{{command="{command}",result="{result}"}}'


def connect(node):
    return socket.create_connection(("127.0.0.1", node.page.port), timeout=30)


def test_metrics_count_what_happened_and_name_no_lock(node):
    before, client = node.page.metrics(), node.client()
    name = 'secret"} 1\nforged{a="'
    token = client.execute_command("LOCK", name, "VALUE", name, "LABEL", name)[0]
    assert client.execute_command("LOCK", name) is None
    client.execute_command("LOCK", "brief", "TTL", 100)
    assert client.execute_command("LOCK", "brief", "WAIT", 30000)
    with pytest.raises(redis.ResponseError):
        client.execute_command("RENEW", name, token + 9)
    assert client.execute_command("UNLOCK", name, token) == 1
    fill(node, 50)

    after, text = node.page.metrics(), node.page.get("/metrics").text
    assert promtool("check", "metrics", input=text) == (0, "")
    assert after.keys() == before.keys() and "secret" not in text
    expected = {requests("lock", "ok"): 52, requests("lock", "busy"): 1,
                requests("lock_wait", "ok"): 1, requests("renew", "lost"): 1,
                requests("unlock", "ok"): 1, "baton_grants_total": 53, "baton_locks": 51,
                "baton_leases_expired_total": 1, "baton_coordinator": 1,
                'baton_state{state="active"}': 1,
                'baton_request_duration_seconds_count{command="lock"}': 53}
    assert {series: after[series] for series in expected} == expected
    buckets = [count for series, count in after.items() if '_bucket{command="lock",' in series]
    assert buckets == sorted(buckets) and buckets[-1] == 53


def test_the_manual_lists_every_metric_and_its_rules_are_valid(node, tmp_path):
    manual = (ROOT / "docs/monitoring.md").read_text()
    served = set(re.findall(r"^# TYPE (\w+)", node.page.get("/metrics").text, re.MULTILINE))
    sometimes = {"baton_certificate_expiry_timestamp_seconds", "baton_ntp_packets_total",
                 "baton_time_agreement_seconds", "baton_time_error_seconds",
                 "baton_time_system_offset_seconds"}
    named = re.findall(r"\b((?:baton|process)_\w+?)(?:_bucket)?\b", manual)
    assert set(named) == served | sometimes
    config, rules = re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "config").write_text(config)
    (tmp_path / "rules").write_text(rules)
    assert promtool("check", "config", "--syntax-only", tmp_path / "config")[0] == 0
    assert promtool("check", "rules", tmp_path / "rules")[0] == 0


def test_health_follows_the_majority(make_cluster):
    cluster = with_pages(make_cluster(3)).start()
    page = cluster["a"].page
    wait_until(lambda: page.get("/healthz").status == 200, "health")
    assert page.json("/api/waits")["coordinator"] in "abc"
    cluster["b"].kill()
    cluster["c"].kill()
    wait_until(lambda: page.get("/healthz").text == "no-majority\n", "ill health")
    assert page.get("/healthz").status == page.get("/api/waits").status == 503
    metrics = page.metrics()
    assert metrics['baton_state{state="no-majority"}'] == 1 and metrics["baton_safe_to_stop"] == 0


def test_a_foreign_host_is_refused_everywhere(node):
    for host in "localhost", "LOCALHOST:80", "127.0.0.1:1", "[::1]:8080":
        assert node.page.get("/metrics", Host=host).status == 200, host
    for host in "rebound.example", "localhost.example", "127.0.0.1.example:80", "<b>", "":
        for path in *GUARDED, "/healthz":
            response = node.page.get(path, Host=host)
            assert response.status in (400, 403), (host, path)
    assert "the Host 'rebound.example' is not this node's" in node.log()


def test_nothing_can_be_changed(node):
    for method in "POST", "PUT", "DELETE", "OPTIONS":
        assert node.page.get("/api/locks", method=method).status == 405
    assert node.page.get("/", method="HEAD").status == 200
    assert node.page.get("/../state").status == 404
    assert node.page.get("/api/locks?contains=" + "x" * 3000).status == 400


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another user")
def test_without_a_key_another_user_gets_only_the_health(node):
    def status_for_nobody(path):
        script = (f"exec 3<>/dev/tcp/127.0.0.1/{node.page.port}; "
                  f"printf 'GET {path} HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3")
        return subprocess.run(["bash", "-c", script], user=NOBODY, capture_output=True,
                              text=True).stdout.split()[1]

    assert {status_for_nobody(path) for path in GUARDED} == {"403"}
    assert status_for_nobody("/healthz") == "200"


def test_with_a_key_it_is_the_password_until_it_is_retired(make_cluster, tmp_path):
    key, clients = keygen(tmp_path / "key"), keygen(tmp_path / "clients")
    node = with_pages(with_key(make_cluster(1, "--client-key", clients), key)).start()["a"]
    old = password(clients)
    for given in None, "wrong", password(keygen(tmp_path / "other")):
        assert {node.page.get(path, password=given).status for path in GUARDED} == {401}
    assert node.page.get("/healthz").status == 200
    kept = node.page.connect()
    for given in password(key), old:
        assert node.page.get("/metrics", kept, password=given).status == 200
    assert node.page.get("/metrics", kept).status == 401
    keygen("--add", clients)
    keygen("--retire", clients)
    node.reload()
    wait_until(lambda: node.page.get("/metrics", kept, password=old).status == 401, "the refusal")
    assert node.page.get("/metrics", password=password(clients)).status == 200
    assert "the password is wrong" in node.log() and old[-64:] not in node.log()


def test_with_a_certificate_it_speaks_only_tls_and_follows_a_renewal(make_cluster, tmp_path):
    pki, foreign = Authority(tmp_path / "pki"), Authority(tmp_path / "foreign")
    foreign.issue("user")
    clients = keygen(tmp_path / "clients")
    node = with_pages(with_certificates(make_cluster(1, "--client-key", clients), pki)).start()["a"]

    def over_tls(authority=None):
        context = ssl.create_default_context(cafile=pki.ca)
        if authority:
            context.load_cert_chain(*authority.options("user")[3::2])
        return node.page.connect(context)

    def served_certificate():
        connection = over_tls()
        assert node.page.get("/healthz", connection).status == 200
        return connection.sock.getpeercert(binary_form=True)

    assert node.page.metrics(connection=over_tls(pki))["baton_certificate_expiry_timestamp_seconds"]
    assert node.page.get("/", over_tls(pki), Host="a").status == 200
    assert node.page.get("/", over_tls(pki), Host="b").status == 403
    assert node.page.get("/", over_tls(), password=password(clients)).status == 200
    assert node.page.get("/", over_tls()).status == 401
    refused = node.page.get("/", over_tls(foreign))
    assert refused.status == 401 and "not signed by a CA" in refused.text
    with connect(node) as plain, contextlib.suppress(ConnectionResetError):
        plain.sendall(b"GET /healthz HTTP/1.0\r\n\r\n")
        assert b"active" not in plain.recv(4096)

    first = served_certificate()
    pki.issue("a", node=True)
    node.reload()
    wait_until(lambda: served_certificate() != first, "the new certificate")


def test_an_address_that_will_not_do_is_explained(node, tmp_path):
    for options in [], ["--key", keygen(tmp_path / "key")]:
        result = baton("serve", "--check", "--http", "0.0.0.0:7480", *options)
        assert result.returncode == 64 and "needs TLS" in result.stderr
    taken = baton("serve", "--data", tmp_path / "data", "--listen", f"127.0.0.1:{free_port()}",
                  "--http", f"127.0.0.1:{node.page.port}")
    assert taken.returncode != 0 and "choose another address with --http" in taken.stderr


def test_slow_callers_keep_out_no_grant_and_no_scraper(node):
    fill(node, 25, "VALUE", "v" * 1000)
    scraper = node.page.connect()
    assert node.page.get("/metrics", scraper).status == 200
    kept = scraper.sock
    with contextlib.ExitStack() as stack:
        deaf = stack.enter_context(connect(node))
        deaf.setblocking(False)
        deaf.send(b"GET /api/locks HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000)  # 30 MB of replies.
        for number in range(200):
            stack.enter_context(connect(node)).sendall(b"GET / HTTP/1.1\r\nHost: l"[:number % 24])
        assert node.client().execute_command("LOCK", "x")
        assert node.page.metrics()["baton_locks"] == 26
        assert node.page.get("/metrics", scraper).status == 200 and scraper.sock is kept
        node.stop()


def test_malformed_requests_harm_nothing(node):
    good = (b"GET /api/locks?contains=%41&after=%00&only=waited HTTP/1.1\r\nHost: localhost\r\n"
            b"Authorization: Basic YTpi\r\nContent-Length: 0\r\n\r\n")
    rng = random.Random(1)
    damaged = [bytes(rng.randrange(256) if rng.random() < 0.03 else byte for byte in good)
               for _ in range(300)]
    for request in [*damaged, b"\0" * 5000, b"GET /" + b"a" * 100_000,
                    good.replace(b": 0", b": -1"), good.replace(b": 0", b": 9") + b"LOCK x\r\n\n",
                    good[:-2] + b"X: y\r\n" * 20_000,
                    b"GET /api/waits?name&name=%&%zz HTTP/1.0\r\n\r\n"]:
        with connect(node) as connection, contextlib.suppress(OSError):
            connection.sendall(request)
            connection.shutdown(socket.SHUT_WR)
            while connection.recv(65536):
                pass
    assert node.page.get("/healthz").status == 200 and node.status()["locks"] == 0
    assert all(line.isprintable() for line in node.log().split("\n"))


def test_names_of_any_bytes_are_text_in_json_and_can_be_paged_through(node):
    client = node.client(decode_responses=False)
    for byte in range(256):
        assert client.execute_command("LOCK", bytes([byte]) + b'"', "TTL", 60000)
    names, page = [], {"next": ""}
    while "next" in page:
        after = page["next"].encode("latin-1").decode("unicode_escape").encode("latin-1")
        page = node.page.json(f"/api/locks?after={urllib.parse.quote(after, safe='')}")
        assert page["matches"] == 256
        names += [lock["name"] for lock in page["locks"]]
    assert len(set(names)) == len(names) == 256 and all(map(str.isprintable, names))
    assert (names[0], names[65], names[92]) == ('\\x00"', 'A"', '\\\\"')
