"""The status page, as headless Chromium shows it."""
import contextlib

import pytest
import redis

from harness import Wire, wait_until
from secure import keygen, password, with_key
from web import Browser, fill, with_pages

MARKUP = "<img src=x onerror=alert(1)></td><script>alert(2)</script>&amp;%41#?"
NAMES = "#locks button.name"


@pytest.fixture(scope="module")
def chromium(tmp_path_factory):
    with contextlib.closing(Browser(tmp_path_factory.mktemp("chromium"))) as browser:
        yield browser.start()


@pytest.fixture
def browser(chromium):
    chromium.open("about:blank")
    chromium.errors()  # Forgets those of the last test.
    return chromium


def test_it_follows_a_cluster_through_a_deadlock_and_failures(make_cluster, browser):
    cluster = with_pages(make_cluster(3)).start()
    cluster.await_coordinator("c")
    node = cluster["a"]
    browser.open(node.page.url)
    browser.await_text("#locks", "No lock is held")
    browser.await_text("#members tr:last-child", "coordinator")

    client = node.client()
    for name, owner in ("left", "one"), ("right", "two"):
        client.execute_command("LOCK", name, "TTL", 60000, "OWNER", owner, "LABEL", f"job-{owner}")
    [waiter] = cluster.queue_up("right", [("b", "OWNER", "one", "LABEL", "job-one")])
    with pytest.raises(redis.ResponseError, match="DEADLOCK"):
        Wire(node).ask("LOCK", "left", "WAIT", "FOREVER", "OWNER", "two")
    browser.await_text("#deadlocks", "left")
    browser.await_text("#locks tr:last-child", "next: job-one")
    assert sorted(browser.texts("#graph .vertex text")) == ["job-one", "job-two", "right"]
    wait_until(lambda: len(browser.texts("#clocks polyline")) == 3, "a trace for each clock")
    browser.await_text("#clocks .legend", "bound ±")
    loaded = browser.run("return performance.getEntriesByType('resource').map(r => r.name)")
    assert loaded and all(url.startswith(node.page.url) for url in loaded)

    cluster["c"].kill()
    browser.await_text("#members tr:last-child", "unreachable")
    browser.await_text("#views tr", "c went out of reach")
    waiter.close()
    cluster["b"].kill()
    browser.await_text("#alerts", "no majority")
    node.kill()
    browser.await_text("#alerts", "does not answer")
    assert [error for error in browser.errors() if "Failed to load resource" not in error] == []


def test_markup_stays_text_behind_a_password(make_cluster, browser, spawn, tmp_path):
    key = keygen(tmp_path / "key")
    cluster = with_pages(with_key(make_cluster(1), key)).start()
    name, shown = MARKUP + "\x1b\\é", MARKUP + "\\x1b\\\\é"
    for _ in "holder", "waiter":
        spawn(cluster, "elect", "--key", key, "--label", MARKUP, "--value", MARKUP, name, "cat")
    browser.open(cluster["a"].page.url.replace("//", f"//any:{password(key)}@"))
    browser.await_text("#graph title", MARKUP)
    browser.await_text(NAMES, shown)
    browser.click(NAMES)
    wait_until(lambda: browser.texts("#detail td").count(MARKUP) == 2, "both values")
    assert browser.texts("main img, main script") == [] and browser.errors() == []


def test_it_pages_and_filters_100_000_locks(make_cluster, browser):
    cluster = with_pages(make_cluster(1)).start()
    node = cluster["a"]
    assert cluster.baton("bench", "-c", 2, "-P", 256, "--fill", 99_900).returncode == 0
    fill(node, 100)
    [waiter] = cluster.queue_up("lock:000077", [("a",)])
    browser.open(node.page.url)
    browser.await_text("#range", "1–25 of 100,000")
    assert len(browser.texts("*")) < 1000
    first = browser.texts(NAMES)
    browser.click("#next")
    browser.await_text("#range", "26–50 of 100,000")
    assert first + browser.texts(NAMES) == sorted({*first, *browser.texts(NAMES)})
    browser.click("#previous")
    wait_until(lambda: browser.texts(NAMES) == first, "the first page")

    browser.click("#waited")
    wait_until(lambda: browser.texts(NAMES) == ["lock:000077"], "the lock with a waiter")
    browser.click("#waited")
    browser.type("#filter", ":00004")
    wait_until(lambda: browser.texts(NAMES) == [f"lock:00004{n}" for n in range(10)], "the matches")
    assert browser.errors() == []
    waiter.close()
