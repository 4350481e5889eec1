"""Timing, and the table."""

import os
import statistics
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from support.ansible import Run, descendants

ROUNDS = int(os.environ.get("ROUNDS", "3"))
SETTINGS = {"ANSIBLE_PIPELINING": "1", "ANSIBLE_FORKS": "10"}


@dataclass
class Row:
    work: str
    compared_with: str
    figures: str
    result: str
    target: str
    met: bool

    def __str__(self):
        met = self.target and ("yes" if self.met else "NO")
        cells = (self.work, self.compared_with, self.figures, self.result, self.target, met)
        return f"| {' | '.join(cells)} |"


HEADER = "| work | compared with | ours, theirs | result | target | met |\n|---|---|---|---|---|---|"


def faster(work, compared_with, ours, theirs, target):
    result = f"{theirs / ours:.1f} times as fast"
    return Row(work, compared_with, f"{ours:.1f} s, {theirs:.1f} s", result, f"{target} times", theirs / ours >= target)


def within(work, compared_with, ours, theirs, target):
    result = f"{ours / theirs:.2f} times its time"
    return Row(
        work, compared_with, f"{ours:.1f} s, {theirs:.1f} s", result, f"at most {target}", ours / theirs <= target
    )


def at_most(work, amount, unit, target, digits=0):
    return Row(work, "", "", f"{amount:.{digits}f} {unit}", f"at most {target}", amount <= target)


class Samples:
    """Wall times by name. Rivals take turns within a round, so that drift in the machine falls on both."""

    def __init__(self):
        self._times = defaultdict(list)

    @contextmanager
    def timing(self, name):
        start = time.perf_counter()
        yield
        self._times[name].append(time.perf_counter() - start)
        print(f"  {name}: {self._times[name][-1]:.2f} s", flush=True)

    def __getitem__(self, name):
        return statistics.median(self._times[name])


def play(playbook, *args, env=None, **options):
    return Run(playbook, *args, env=SETTINGS | (env or {}), **options)


def peak_megabytes(run):
    """Waits for the run, and returns the most memory that its processes held together (PSS, so sharing counts once)."""
    peak, done = 0, threading.Event()

    def sample():
        nonlocal peak
        while not done.wait(0.2):
            total = 0
            for pid in descendants(run.process.pid):
                with suppress(OSError, IndexError):
                    total += int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("Pss:")[1].split()[0])
            peak = max(peak, total)

    sampler = threading.Thread(target=sample)
    sampler.start()
    try:
        run.wait(1800).succeeds()
    finally:
        done.set()
        sampler.join()
    return peak / 1000
