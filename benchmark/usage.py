"""Where the processor time and the memory of a command go, sampled while it runs."""

import contextlib
import threading
from collections.abc import Iterator

import psutil

PARTS = _OURS, _PULUMI, _PROVIDERS, _OTHERS = "bordure", "Pulumi's engine", "Providers", "The cluster and the rest"

_INTERVAL_SECONDS = 0.5
_SIGNS = {
    "pulumi-language-python-exec": _OURS,
    "step_client.py": _OURS,
    "pulumi-resource-": _PROVIDERS,
    "command_provider.py": _PROVIDERS,
    "pulumi": _PULUMI,
}


class Usage:
    def __init__(self) -> None:
        self.own_megabytes = 0.0
        """The highest sum of resident memory over bordure's processes."""
        self._last_seen: dict[int, tuple[str, float]] = {}
        self._busy = _busy_seconds()

    def cpu_seconds(self) -> dict[str, float]:
        """By part. What a process used after its last sample counts among the rest."""
        seconds = dict.fromkeys(PARTS, 0.0)
        for part, used in self._last_seen.values():
            seconds[part] += used
        return {**seconds, _OTHERS: _busy_seconds() - self._busy - sum(seconds.values())}

    def sample(self, root: psutil.Process) -> None:
        own = 0
        for process in (root, *root.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                names = " ".join(word.rpartition("/")[2] for word in process.cmdline()[:4])
                if part := next((part for sign, part in _SIGNS.items() if sign in names), None):
                    self._last_seen[process.pid] = part, sum(process.cpu_times()[:2])
                    own += process.memory_info().rss if part == _OURS else 0
        self.own_megabytes = max(self.own_megabytes, own / 1e6)


@contextlib.contextmanager
def watching(pid: int) -> Iterator[Usage]:
    usage, root, is_over = Usage(), psutil.Process(pid), threading.Event()

    def watch() -> None:
        with contextlib.suppress(psutil.NoSuchProcess):
            while not is_over.wait(_INTERVAL_SECONDS):
                usage.sample(root)

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield usage
    finally:
        is_over.set()
        thread.join()


def _busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system
