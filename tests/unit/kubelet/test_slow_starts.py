"""A wait goes on while there is progress, and no longer than its outer limit."""

import shutil
import subprocess
import sys
import uuid

import pytest

from ansible_collections.muster.kube.plugins.module_utils import _clock
from ansible_collections.muster.kube.plugins.module_utils._agent.checks import health, progress
from ansible_collections.muster.kube.plugins.module_utils._agent.containers import grpc
from ansible_collections.muster.kube.plugins.module_utils._agent.containers.runtime import RUNNING, Runtime
from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane import (
    manifests,
    observation,
    static_pods,
)
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from support import until

PROBES = "livenessProbe:\n  failureThreshold: 8\nstartupProbe:\n  failureThreshold: 24\n"


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    time = monotonic

    def sleep(self, seconds):
        self.now += seconds


@pytest.fixture
def clock(monkeypatch):
    made = Clock()
    for module in (_clock, static_pods):
        monkeypatch.setattr(module, "time", made)
    return made


@pytest.mark.parametrize(
    ("seconds", "busy_for", "ends"), [(60, 0, 60), (60, 100, 160), (60, 1e9, 300), (240, 1e9, 840)]
)
def test_time_with_progress_does_not_count_up_to_a_limit(clock, seconds, busy_for, ends):
    list(_clock.Deadline(seconds, lambda: clock.now < busy_for).attempts())
    assert clock.now == pytest.approx(ends, abs=2)


def test_a_process_that_computes_is_busy_and_one_that_sleeps_is_not(tmp_path):
    name = f"a-long-name-{uuid.uuid4().hex}"
    shutil.copy(shutil.which("sh"), tmp_path / name)
    with (
        subprocess.Popen([tmp_path / name, "-c", "read go; while :; do :; done"], stdin=subprocess.PIPE) as shell,
        subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other,
    ):
        try:
            until(lambda: not (progress.any_busy(name) or progress.is_busy(other.pid)), "both sleep")
            shell.stdin.close()
            until(lambda: progress.any_busy(name), "the shell computes")
            assert not progress.is_busy(other.pid)
        finally:
            shell.kill()
            other.kill()


class Kubelet:
    """Runs a static pod's containers, each from one time to another."""

    def __init__(self, clock, lives):
        self.clock, self.lives = clock, lives

    def pods(self, *_):
        return []

    def containers(self, _namespace, _pod, state):
        now = self.clock.now
        return [b"%d" % start for start, end in self.lives if start <= now and (now < end) == (state == RUNNING)]

    def output(self, _container):
        return ["Error: its last words"]


@pytest.mark.parametrize(
    ("lives", "busy_until", "ready_at", "failure", "ends"),
    [
        ([(5, 1e9)], 500, 500, None, 500),
        ([(200, 1e9)], 330, 330, None, 330),
        ([(5, 100), (101, 200), (215, 1e9)], 400, 400, None, 400),
        ([(5, 1e9)], 0, 1e9, "is not healthy after 240 s", 240),
        ([(5, 1e9)], 1e9, 1e9, "is not healthy after 840 s", 840),
        ([(5, 6), (7, 8)], 1e9, 1e9, "exits as it starts", 8),
        ([], 0, 1e9, "The kubelet does not start kube-apiserver", 60),
    ],
)
def test_a_static_pod_is_waited_for_while_it_gets_on(clock, monkeypatch, lives, busy_until, ready_at, failure, ends):
    monkeypatch.setattr(progress, "any_busy", lambda *_: clock.now < busy_until)
    monkeypatch.setattr(manifests, "read", lambda _component: "")
    monkeypatch.setattr(health, "journal", lambda *_: [])
    kubelet, name = Kubelet(clock, lives), "kube-apiserver"
    watches = [static_pods._Watch(name, kubelet, "node", last_look=0)]
    checks, said = {name: lambda: None if clock.now >= ready_at else "it is not ready"}, None
    try:
        static_pods.StaticPods(kubelet, "node", "", {})._await(watches, checks, 0)
    except MusterError as error:
        said = str(error)
    assert failure in said if failure else said is None
    assert clock.now == pytest.approx(ends, abs=1)


class KubeletInBackOff(Kubelet):
    """Starts no further container unless the pod is removed."""

    def __init__(self, clock, lives, in_a_new_pod):
        super().__init__(clock, lives)
        self.in_a_new_pod = in_a_new_pod

    def pods(self, *_):
        return [b"pod"]

    def remove_pod(self, _pod):
        self.lives = [(self.clock.now + start, self.clock.now + end) for start, end in self.in_a_new_pod]


EARLIER_BOOTS = [(-900, -800), (-700, -600)]


@pytest.mark.parametrize(
    ("name", "lives", "in_a_new_pod", "failure", "ends"),
    [
        ("kube-scheduler", [*EARLIER_BOOTS, (-500, 3)], [(2, 1e9)], None, 5),
        ("kube-controller-manager", [(-500, 3)], [(2, 1e9)], None, 5),
        ("kube-scheduler", EARLIER_BOOTS, [(5, 1e9)], None, 5),
        ("kube-scheduler", [(-500, 3)], [(2, 3), (4, 5)], "exits as it starts", 8),
        ("kube-apiserver", [*EARLIER_BOOTS, (40, 1e9)], [], None, 40),
        ("etcd", [*EARLIER_BOOTS, (-500, 3), (23, 1e9)], [], None, 23),
        ("etcd", [*EARLIER_BOOTS, (1, 2), (3, 4)], [], "exits as it starts", 4),
        ("etcd", EARLIER_BOOTS, [], "exits as it starts", 60),
    ],
)
def test_a_start_is_not_blamed_for_earlier_containers(clock, monkeypatch, name, lives, in_a_new_pod, failure, ends):
    monkeypatch.setattr(progress, "any_busy", lambda *_: False)
    monkeypatch.setattr(manifests, "read", lambda _component: "unchanged")
    monkeypatch.setattr(static_pods, "_is_cut_off", lambda: False)
    kubelet, said = KubeletInBackOff(clock, lives, in_a_new_pod), None
    monkeypatch.setattr(
        observation, "is_healthy", lambda *_: any(start <= clock.now and end > 1e8 for start, end in kubelet.lives)
    )
    try:
        static_pods.StaticPods(kubelet, "node", "", {}).start({name: "unchanged"})
    except MusterError as error:
        said = str(error)
    assert failure in said if failure else said is None
    assert clock.now == pytest.approx(ends, abs=1)


def test_a_pods_containers_are_listed_from_the_oldest(monkeypatch):
    created_at = {b"second": b"\x80\x01", b"third": b"\x81\x01", b"first": b"\x7f"}
    listed = [grpc.encode(1, name) + bytes([7 << 3]) + time for name, time in created_at.items()]
    monkeypatch.setattr(grpc, "call", lambda *_: {1: listed})
    assert Runtime("unix:///none").containers("kube-system", "etcd-node", RUNNING) == [b"first", b"second", b"third"]


def test_the_kubelet_gives_a_server_as_long_as_we_do_from_its_next_change_on():
    patient = PROBES.replace("24", "90")
    assert [manifests.with_time_to_start(PROBES, running) for running in ("", patient)] == [patient, patient]
    assert manifests.with_time_to_start(PROBES, PROBES) == PROBES
    assert manifests.with_time_to_start(PROBES.replace("24", "240"), "") == PROBES.replace("24", "240")


@pytest.mark.parametrize(
    ("said", "failures", "tries", "words"),
    [
        ("unexpected status from HEAD request to https://r/v2/a/manifests/1: 429 Too Many Requests", 3, 4, None),
        ("failed to copy: short read: expected 2048 bytes but got 1024: unexpected EOF", 1, 2, None),
        ("unexpected status code https://r/v2/a/blobs/sha256:0: 503 Service Unavailable", 99, 9, "Run again later"),
        ('failed to resolve reference "r/a:503": r/a:503: not found', 99, 1, "Correct the name"),
        ("unexpected status from HEAD request to https://r/v2/a/manifests/1: 401 Unauthorized", 99, 1, "Correct the"),
    ],
)
def test_a_pull_is_tried_again_only_for_what_may_pass(clock, monkeypatch, said, failures, tries, words):
    calls, error = [], ""

    def call(*_):
        calls.append(clock.now)
        if len(calls) <= failures:
            raise grpc.RpcError(said)

    monkeypatch.setattr(grpc, "call", call)
    try:
        Runtime("unix:///none").pull("r/a:1")
    except MusterError as failure:
        error = str(failure)
    assert len(calls) == tries
    assert (said in error and words in error) if words else not error
