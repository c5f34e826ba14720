"""Drives headless Chromium through the DevTools protocol, over a pair of pipes."""

import base64
import fcntl
import json
import os
import select
import shutil
import subprocess

FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    "--no-sandbox",  # Its sandbox does not start as root, or in most containers.
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-extensions",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND",
]
PATIENCE = 120
# The page draws in the frame after the one that gives its parts their size.
SETTLED = "new Promise(done => { let n = 3; (function on() { n-- ? requestAnimationFrame(on) : done() })() })"  # noqa: E501


def find_chromium():
    return shutil.which("chromium") or shutil.which("google-chrome")


class Browser:
    def __init__(self, profile):
        commands, self.to_browser = os.pipe()
        self.from_browser, replies = os.pipe()
        ends = [fcntl.fcntl(end, fcntl.F_DUPFD, 10) for end in (commands, replies)]
        redirect = f'exec "$@" 3<&{ends[0]} 4>&{ends[1]}'
        self.process = subprocess.Popen(
            ["bash", "-c", redirect, "-", find_chromium(), *FLAGS, f"--user-data-dir={profile}"],
            pass_fds=ends,
            stderr=subprocess.DEVNULL,
        )
        for end in commands, replies, *ends:
            os.close(end)
        self.unread, self.events, self.session = b"", [], {}
        target = self.call("Target.createTarget", url="about:blank")
        self.session = self.call("Target.attachToTarget", flatten=True, **target)
        for domain in "Page", "Runtime", "Log", "Network":
            self.call(f"{domain}.enable")

    def close(self):
        # It exits when its pipe closes.
        os.close(self.to_browser)
        self.process.wait(PATIENCE)
        os.close(self.from_browser)

    def receive(self):
        while b"\0" not in self.unread:
            assert select.select([self.from_browser], [], [], PATIENCE)[0], "Chromium hangs"
            more = os.read(self.from_browser, 2**20)
            assert more, "Chromium has exited"
            self.unread += more
        message, self.unread = self.unread.split(b"\0", 1)
        self.events.append(json.loads(message))
        return self.events[-1]

    def call(self, method, **params):
        message = {"id": 1, "method": method, "params": params} | self.session
        os.write(self.to_browser, json.dumps(message).encode() + b"\0")
        while "id" not in (reply := self.receive()):
            pass
        assert "error" not in reply, reply
        return reply["result"]

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def evaluate(self, expression):
        """Also insists that the page has thrown nothing, and has had nothing blocked."""
        reply = self.call(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in reply, reply
        assert self.seen("Runtime.exceptionThrown") == []
        entries = [each["entry"] for each in self.seen("Log.entryAdded")]
        assert [entry for entry in entries if entry["level"] == "error"] == []
        return reply["result"].get("value")

    def settle(self):
        self.evaluate(SETTLED)

    def resize(self, width, height=900, scale=1):
        metrics = {"width": width, "height": height, "deviceScaleFactor": scale, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **metrics)

    def use_scheme(self, name):
        self.call(
            "Emulation.setEmulatedMedia", features=[{"name": "prefers-color-scheme", "value": name}]
        )

    def open(self, path, width=1200, scheme="light", scale=1):
        self.events.clear()
        self.resize(width, scale=scale)
        self.use_scheme(scheme)
        self.call("Page.navigate", url=path.as_uri())
        while not self.seen("Page.loadEventFired"):
            self.receive()
        self.settle()

    def each(self, selector, expression="node.textContent"):
        """The expression's value for each node that the selector finds."""
        nodes = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.evaluate(f"{nodes}.map(node => {expression})")

    def text(self, selector):
        return self.each(selector)[0]

    def click(self, selector, at=None):
        """With the mouse, in the middle of the first such node, or at a point within it."""
        node = f"document.querySelector({json.dumps(selector)})"
        self.evaluate(f"{node}.scrollIntoView({{block: 'center'}})")
        box = self.evaluate(f"{node}.getBoundingClientRect().toJSON()")
        x, y = at or (box["width"] / 2, box["height"] / 2)
        for kind in "mousePressed", "mouseReleased":
            point = {"x": box["x"] + x, "y": box["y"] + y}
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **point)
        self.settle()

    def press(self, label):
        """Presses the first button with that text."""
        buttons = "[...document.querySelectorAll('button')]"
        self.evaluate(f"{buttons}.find(each => each.textContent === {json.dumps(label)}).click()")
        self.settle()

    def enter(self, selector, text):
        self.evaluate(f"document.querySelector({json.dumps(selector)}).select()")
        self.call("Input.insertText", text=text)
        self.evaluate("document.activeElement.blur()")

    def screenshot(self, path):
        width, height = self.evaluate("[innerWidth, document.documentElement.scrollHeight]")
        whole = {"x": 0, "y": 0, "width": width, "height": height, "scale": 1}
        picture = self.call("Page.captureScreenshot", clip=whole, captureBeyondViewport=True)
        path.write_bytes(base64.b64decode(picture["data"]))
