"""Reading a report: as markup, and in headless Chromium, which is driven through a pipe."""

import base64
import contextlib
import html.parser
import itertools
import json
import os
import re
import subprocess
import threading

from support import program

_FLAGS = (
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update", "--remote-debugging-pipe"),
)
_PATIENCE_S = 120


class Page(html.parser.HTMLParser):
    """A report's tags, its text, and the words in each of its plots."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text, self.plots = [], "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        if tag == "img":
            svg = base64.b64decode(dict(attributes)["src"].partition(",")[2]).decode()
            self.plots.append([html.unescape(words) for words in re.findall("<!-- (.*) -->", svg)])

    def handle_data(self, data):
        self.text += data


class Browser:
    """One tab, through the DevTools protocol."""

    def __init__(self, process):
        self._process, self._ids, self._pending = process, itertools.count(1), b""
        self.events, self._session = [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in ("Page", "Network", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        message = {"id": next(self._ids), "method": method, "params": params} | self._session
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while (answer := self._next()).get("id") != message["id"]:
            self.events.append(answer)
        assert "error" not in answer, answer
        return answer["result"]

    def open(self, path, width, media="screen"):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)
        self.call("Emulation.setEmulatedMedia", media=media)
        self.events.clear()
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.events.append(self._next())

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"]["value"]

    def _next(self):
        while b"\0" not in self._pending:
            received = self._process.stdout.read1()
            assert received, "Chromium ended"
            self._pending += received
        message, _, self._pending = self._pending.partition(b"\0")
        return json.loads(message)


@contextlib.contextmanager
def chromium(profile):
    command = [program("chromium"), *_FLAGS, f"--user-data-dir={profile}"]
    if os.geteuid() == 0:  # It does not start as root otherwise.
        command.append("--no-sandbox")
    on_3_and_4 = ["sh", "-c", 'exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1', "sh"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*on_3_and_4, *command], **pipes) as process:
        watchdog = threading.Timer(_PATIENCE_S, process.kill)
        watchdog.start()
        try:
            yield Browser(process)
        finally:
            process.stdin.close()  # Which ends it.
            process.wait()
            watchdog.cancel()
