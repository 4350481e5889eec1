"""A log far larger than what is kept of it."""

import tracemalloc

import pytest

from ansible_collections.muster.kube.plugins.module_utils._job.reporting import logs, screen
from support import until
from support.jobs import in_background, succeeded


@pytest.mark.parametrize("size", [100_000_000, pytest.param(1_000_000_000, marks=pytest.mark.full)])
def test_what_is_held_of_a_log_does_not_grow_with_it(bench, stand_in, size):
    lines = []
    tracemalloc.start()
    try:
        pending = in_background(bench.job, env={"HOLD": 1, "FLOOD": size, "SAY": "the end"}, lines=lines)
        until(lambda: any(pod.flooded for pod in stand_in.started(bench.namespace)), "all of it has streamed", 600)
        stand_in.release(bench.namespace, "work")
        result = succeeded(pending.result())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (result["stdout_lines"][-1], result["stdout_truncated"]) == ("the end", True)
    assert 0.9 * logs.TAIL < len(result["stdout"]) <= logs.TAIL
    assert peak < 40_000_000
    assert sum(map(len, lines)) < 20 * screen.BURST
    assert any("lines came too fast to show" in line for line in lines)


def test_a_log_too_long_to_catch_up_with_gives_its_end(bench, monkeypatch):
    monkeypatch.setattr(logs, "CATCH_UP", 0)
    result = succeeded(bench.job(env={"FLOOD": 10**12, "SAY": "the end"}))
    assert (result["stdout_lines"][-1], result["stdout_truncated"]) == ("the end", True)
