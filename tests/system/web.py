"""A node's HTTP port, and a real browser to look at it with."""
import base64
import http.client
import json
import os
import shutil
import signal
import subprocess
import urllib.error
import urllib.request

from harness import free_port, wait_until


def with_pages(cluster):
    """Gives each node of a cluster that has not started a `page` on a port of its own."""
    for node in cluster.nodes:
        node.page = Page(free_port())
        node.options.append(f"--http=127.0.0.1:{node.page.port}")
    return cluster


def fill(node, count, *options):
    """Takes the locks lock:000000 and so on."""
    with node.client().pipeline(transaction=False) as pipeline:
        for number in range(count):
            pipeline.execute_command("LOCK", f"lock:{number:06}", "TTL", 60000, *options)
        assert all(pipeline.execute())


class Page:
    def __init__(self, port):
        self.port = port
        self.url = f"http://127.0.0.1:{port}/"

    def connect(self, tls=None):
        if tls:
            return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=30, context=tls)
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)

    def get(self, path, connection=None, method="GET", password=None, **headers):
        """The response, with its body as `text`."""
        if password:
            headers["Authorization"] = b"Basic " + base64.b64encode(f"any:{password}".encode())
        connection = connection or self.connect()
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        response.text = response.read().decode()
        return response

    def json(self, path):
        """Asks again while a busy machine makes the coordinator seem gone."""
        def answer():
            response = self.get(path)
            assert response.status in (200, 503), response.text
            return response.status == 200 and json.loads(response.text)

        return wait_until(answer, path)

    def metrics(self, **options):
        lines = self.get("/metrics", **options).text.splitlines()
        return {series: float(value) for series, value
                in (line.split() for line in lines if not line.startswith("#"))}


class Browser:
    """Headless Chromium, through the WebDriver protocol."""

    FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--no-proxy-server",
             "--disable-background-networking", "--disable-component-update", "--disable-sync",
             "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1280,1100"]

    def __init__(self, directory):
        port = free_port()
        self.base = f"http://127.0.0.1:{port}"
        self.opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self.flags = [*self.FLAGS, f"--user-data-dir={directory}",
                      *["--no-sandbox"] * (os.geteuid() == 0)]
        self.driver = subprocess.Popen(["chromedriver", f"--port={port}"], start_new_session=True,
                                       stdout=subprocess.PIPE, text=True)

    def start(self):
        assert any("started successfully" in line for line in self.driver.stdout)
        wanted = {"goog:chromeOptions": {"binary": shutil.which("chromium"), "args": self.flags},
                  "goog:loggingPrefs": {"browser": "SEVERE"}}
        session = self.call("session", capabilities={"alwaysMatch": wanted})
        self.base += f"/session/{session['sessionId']}"
        return self

    def close(self):
        os.killpg(self.driver.pid, signal.SIGKILL)
        self.driver.communicate()

    def call(self, path, **parameters):
        try:
            with self.opener.open(f"{self.base}/{path}", json.dumps(parameters).encode()) as reply:
                return json.load(reply)["value"]
        except urllib.error.HTTPError as error:
            raise AssertionError(error.read().decode()[:500]) from None

    def open(self, url):
        self.call("url", url=url)

    def run(self, script, *args):
        return self.call("execute/sync", script=script, args=args)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".map(element => element.textContent)", selector)

    def await_text(self, selector, words):
        wait_until(lambda: any(words in text for text in self.texts(selector)),
                   f"'{words}' in {selector}", 30)

    def element(self, selector):
        [reference] = self.call("element", using="css selector", value=selector).values()
        return f"element/{reference}"

    def click(self, selector):
        self.call(f"{self.element(selector)}/click")

    def type(self, selector, keys):
        self.call(f"{self.element(selector)}/value", text=keys)

    def devtools(self, command, **params):
        return self.call("goog/cdp/execute", cmd=command, params=params)

    def prefer(self, scheme):
        self.devtools("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def errors(self):
        return [entry["message"] for entry in self.call("se/log", type="browser")]
