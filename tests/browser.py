"""Debian's Chromium with no network, driven over its own debugging pipe."""

import contextlib
import itertools
import json
import subprocess

_START = 'exec chromium --headless --no-sandbox --disable-gpu --remote-debugging-pipe "$@" 3<&0 4>&1 >&2 </dev/null'


class Page:
    def __init__(self, process):
        self._process, self._numbers, self._session, self.events = process, itertools.count(1), {}, []
        target = self.call("Target.createTarget", url="about:blank")["targetId"]
        self._session = self.call("Target.attachToTarget", targetId=target, flatten=True)
        for domain in ("Page", "Network", "Log", "Runtime"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        number = next(self._numbers)
        self._process.stdin.write(
            json.dumps({"id": number, "method": method, "params": params, **self._session}) + "\0"
        )
        self._process.stdin.flush()
        return self._until(lambda message: message.get("id") == number)["result"]

    def open(self, file, width=1280):
        self.call("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        self.events.clear()
        self.call("Page.navigate", url=file.as_uri())
        while self.value("location.protocol + document.readyState") != "file:complete":
            assert len(self.events) < 1000
        return self

    def value(self, expression):
        answer = self.call("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def shown(self, selector):
        """The texts of the elements that take up room."""
        found = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return self.value(f"{found}.filter(each => each.offsetHeight).map(each => each.textContent)")

    def search(self, words):
        self.value("document.querySelector('input').focus(); document.querySelector('input').select()")
        self.call("Input.insertText", text=words)

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def _until(self, is_awaited):
        while True:
            letters = []
            while (letter := self._process.stdout.read(1)) != "\0":
                assert letter, "Chromium has ended"
                letters.append(letter)
            if is_awaited(message := json.loads("".join(letters))):
                return message
            self.events.append(message)


@contextlib.contextmanager
def chromium(folder):
    argv = ["unshare", "--map-root-user", "--net", "sh", "-c", _START, "sh", f"--user-data-dir={folder}"]
    pipe = subprocess.PIPE
    with subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, text=True) as process:
        try:
            yield Page(process)
        finally:
            process.terminate()
