"""Shows jobs' output as it comes, at a rate that a terminal and Ansible's queue can take."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from ..._module import Reporter

BURST = 1 << 20
BYTES_PER_SECOND = 1 << 15
_LINE_COST = 64
_LONGEST_LINE = 4000


class Screen:
    def __init__(self, report: Reporter, clock: Callable[[], float] = time.monotonic) -> None:
        self._report, self._clock = report, clock
        self._allowance, self._counted = float(BURST), clock()
        self._skipped: dict[str, int] = {}
        self._lock = threading.Lock()

    def say(self, name: str, words: str) -> None:
        self._report.progress(f"{name}: {words}".replace("\n", " "))

    def show(self, name: str, lines: bytes) -> None:
        """Whole lines of a log."""
        with self._lock:
            now = self._clock()
            self._allowance = min(BURST, self._allowance + (now - self._counted) * BYTES_PER_SECOND)
            self._counted = now
            # Once behind, wait for room for a screenful: single lines between notices would be of no use.
            if name in self._skipped and self._allowance < BYTES_PER_SECOND:
                self._skipped[name] += lines.count(b"\n")
                return
            pending = lines.split(b"\n")[:-1]
            for index, raw in enumerate(pending):
                if self._allowance <= 0:
                    self._skipped[name] = self._skipped.get(name, 0) + len(pending) - index
                    return
                self.catch_up(name)
                line = self._report.shown(raw.decode(errors="replace"))
                line = line if len(line) <= _LONGEST_LINE else f"{line[:_LONGEST_LINE]}..."
                self._allowance -= len(line) + _LINE_COST
                self._report.progress(f"{name} | {line}".replace("\n", " "))

    def catch_up(self, name: str) -> None:
        if skipped := self._skipped.pop(name, 0):
            self.say(name, f"{skipped} lines came too fast to show")
