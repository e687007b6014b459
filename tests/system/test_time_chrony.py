"""Each mode and kind of authentication, against a real chronyd, in both directions."""
import pytest

from harness import baton, wait_until
from timing import (KEYS, MS, Chrony, free_udp_port, holds_offset, make_certificate, query,
                    sources_of, stratum_of, time_of)


@pytest.fixture
def chrony(tmp_path):
    partner = Chrony(tmp_path)
    yield partner
    partner.close()


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "keys").write_text(KEYS)
    return tmp_path / "keys"


@pytest.fixture
def start(make_cluster):
    return lambda *options: make_cluster(1, *options).start().nodes[0]


def nts_server(chrony, tmp_path):
    certificate, key = make_certificate(tmp_path)
    port = free_udp_port()
    chrony.serve(f"ntsport {port}", f"ntsservercert {certificate}", f"ntsserverkey {key}",
                 "ntsprocesses 0")
    return f"nts://localhost:{port}?ca={certificate}"


def test_query_measures_chrony_in_every_way(chrony, keys, tmp_path):
    port = chrony.serve(f"keyfile {keys}")
    for url in (f"127.0.0.1:{port}", f"cristian://localhost:{port}", nts_server(chrony, tmp_path),
                f"ntp://127.0.0.1:{port}?key=1", f"ntp://127.0.0.1:{port}?key=2",
                f"peer://127.0.0.1:{port}?key=1"):
        report = query("--ntp-keys", keys, url)
        assert report["sources"][0]["state"] == "used", report
        assert abs(report["offset_ns"]) <= report["error_ns"] < 1000 * MS


def test_chrony_measures_baton_in_every_way(chrony, start, keys, tmp_path):
    certificate, key = make_certificate(tmp_path)
    port, nts_port = free_udp_port(), free_udp_port()
    time_of(start("--ntp-listen", f"127.0.0.1:{port}", "--nts-listen", f"127.0.0.1:{nts_port}",
                  "--nts-cert", certificate, "--nts-key", key, "--ntp-keys", keys,
                  "--local-stratum", 3, "--clock-skew", "250ms"))
    for server in (f"127.0.0.1 port {port}", f"127.0.0.1 port {port} key 1",
                   f"127.0.0.1 port {port} key 2 version 3", f"localhost nts ntsport {nts_port}"):
        offset = chrony.measure(server, "-4", f"keyfile {keys}", f"ntstrustedcerts {certificate}")
        assert offset == pytest.approx(0.25, abs=0.02), server


def test_a_node_follows_chrony_and_passes_utc_on(chrony, start):
    upstream, port = chrony.serve(), free_udp_port()
    node = start("--time-source", f"ntp://127.0.0.1:{upstream}?poll=50ms", "--clock-skew", "1h",
                 "--clock-drift", "200ppm", "--ntp-listen", f"127.0.0.1:{port}")
    for _ in range(5):
        report = time_of(node)
        assert report["reference"] == "utc" and holds_offset(report, 0)
    assert stratum_of(port) == 2
    assert chrony.measure(f"127.0.0.1 port {port}") == pytest.approx(0, abs=0.02)


def test_a_wrong_chrony_is_outvoted(chrony, start):
    right = [chrony.serve(), chrony.serve()]
    wrong = chrony.serve(f"server 127.0.0.1 port {right[0]} minpoll -4 maxpoll -4 offset 0.250",
                         local=False)
    wait_until(lambda: stratum_of(wrong), "the wrong server")
    node = start(*(f"--time-source=ntp://127.0.0.1:{port}?poll=50ms" for port in [wrong, *right]))
    wait_until(lambda: [s["state"] for s in sources_of(node)] == ["false", "used", "used"],
               "a vote")
    assert holds_offset(time_of(node), 0)
    assert f"{wrong}  false" in baton("time", "sources", "--servers", node.address).stdout


def test_a_node_follows_chrony_as_a_symmetric_peer(chrony, start, keys):
    ours = free_udp_port()
    theirs = chrony.serve(f"keyfile {keys}",
                          f"peer 127.0.0.1 port {ours} key 1 minpoll -3 maxpoll -3")
    node = start("--time-source", f"peer://127.0.0.1:{theirs}?key=1&poll=125ms", "--ntp-keys", keys,
                 "--ntp-listen", f"127.0.0.1:{ours}", "--clock-skew", "10s")
    wait_until(lambda: sources_of(node)[0]["samples"] >= 5, "samples")
    assert holds_offset(time_of(node), 0)


@pytest.mark.parametrize("active", [True, False])
def test_chrony_follows_a_node_as_a_symmetric_peer(chrony, start, keys, active):
    ours, theirs = free_udp_port(), free_udp_port()
    # chronyd would take a peer whose source has its own address for a loop.
    sources = [f"ntp://127.0.0.2:{chrony.serve(host='127.0.0.2')}?poll=125ms"]
    sources += [f"peer://127.0.0.1:{theirs}?key=1&poll=125ms"] * active
    node = start(*(f"--time-source={url}" for url in sources), "--ntp-keys", keys,
                 "--ntp-listen", f"127.0.0.1:{ours}")
    chrony.serve(f"keyfile {keys}", f"peer 127.0.0.1 port {ours} key 1 minpoll -3 maxpoll -3",
                 port=theirs, local=False)
    wait_until(lambda: stratum_of(theirs) == 3, "chronyd to follow", timeout=60)
    if active:
        wait_until(lambda: "following us" in sources_of(node)[1]["reason"], "the loop to be seen")


def test_chronys_broadcasts_are_unsigned_and_so_dropped(chrony, start, keys):
    port = free_udp_port()
    node = start("--time-source", f"broadcast://127.255.255.255:{port}?key=1", "--ntp-keys", keys)
    chrony.serve(f"broadcast 1 127.255.255.255 {port}")
    wait_until(lambda: sources_of(node)[0]["dropped"], "a broadcast")
    assert "not signed with key 1" in sources_of(node)[0]["reason"]
    assert baton("time", "--servers", node.address).returncode == 1


def test_a_machine_that_boots_in_1970_synchronises_with_nts(chrony, start, tmp_path):
    node = start("--time-source", nts_server(chrony, tmp_path) + "&poll=20ms",
                 "--clock-skew", "-490000h")
    assert holds_offset(time_of(node), 0)
    wait_until(lambda: sources_of(node)[0]["samples"] > 20, "more samples than first cookies")
