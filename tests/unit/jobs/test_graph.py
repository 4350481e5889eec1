from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._job.running.graph import JobQueue, find_cycle


@st.composite
def graphs(draw):
    size = draw(st.integers(1, 12))
    needs = {
        str(n): [str(m) for m in draw(st.sets(st.integers(0, n - 1), max_size=3))] if n else [] for n in range(size)
    }
    return dict(draw(st.permutations(list(needs.items()))))


@given(graphs(), st.none() | st.integers(1, 4), st.booleans(), st.data())
def test_a_job_starts_once_as_soon_as_its_needs_have_succeeded_and_never_before(needs, limit, fail_fast, data):
    schedule = JobQueue(needs, limit, fail_fast)
    running, ended = set(), {}
    while True:
        halted = fail_fast and not all(ended.values())
        while name := schedule.take():
            assert not halted
            assert name not in running | set(ended)
            assert all(ended.get(need) for need in needs[name])
            running.add(name)
        assert len(running) <= (limit or len(needs))
        waiting = [name for name in needs.keys() - running - ended.keys() if all(map(ended.get, needs[name]))]
        assert not waiting or halted or len(running) == limit
        if not running:
            break
        name = data.draw(st.sampled_from(sorted(running)))
        running.remove(name)
        ended[name] = data.draw(st.integers(0, 4)) > 0
        schedule.finish(name, ended[name])


@given(graphs(), st.data())
def test_a_cycle_is_found_exactly_when_there_is_one(needs, data):
    assert find_cycle(needs) is None
    start = end = data.draw(st.sampled_from(sorted(needs)))
    while needs[end]:
        end = needs[end][0]
    needs[end] = [start]
    cycle = find_cycle(needs)
    assert cycle[0] == cycle[-1]
    assert all(need in needs[name] for name, need in pairwise(cycle))
