"""Keeps two runs from both running a command with `isolated: false`.

A run first creates the job's Job, which has no pods, with its claim in an annotation. Only one run can. It renews
the claim while the command runs, and swaps it for the result at the end.
"""

from __future__ import annotations

import contextlib
import json
import os
import threading
import uuid
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace

from ..._clients.kubernetes import Cluster
from ..._clock import Deadline
from ..._cluster.lock import Holder
from ..._errors import MusterError
from .. import names, store
from ..following.diagnose import Cause
from ..following.views import JobView

RENEW_EVERY = 10
#: A claim that has not been renewed for this long belongs to a run that has died. It outlasts an API server's restart.
EXPIRY = 90


@dataclass(frozen=True)
class Claim:
    #: The process, as a Holder.
    holder: str
    #: Tells a run's own claim from any other, when the reply to its create was lost.
    token: str
    #: By the API server's clock.
    renewed: float

    @classmethod
    def new(cls, cluster: Cluster) -> Claim:
        return cls(str(Holder.of(os.getpid())), uuid.uuid4().hex, cluster.now())

    @classmethod
    def on(cls, job: JobView) -> Claim:
        try:
            stored = json.loads(job.claim or "")
            return cls(str(stored["holder"]), str(stored["token"]), float(stored["renewed"]))
        except (KeyError, TypeError, ValueError):
            return cls("", "", job.created)

    def as_note(self) -> str:
        return json.dumps(asdict(self))

    @property
    def controller(self) -> str:
        holder = Holder.parse(self.holder)
        return holder.controller if holder else "an unknown host"

    def abandoned(self, now: float) -> bool:
        holder = Holder.parse(self.holder)
        return now - self.renewed > EXPIRY or bool(holder and Holder.of(os.getpid()).outlived(holder))


def unknown_outcome(job: JobView) -> Cause:
    target = f"job {job.id} --namespace {job.namespace}"
    return Cause(
        "OutcomeUnknown",
        "was started on {} by a run that died, so nobody knows whether its command did its work",
        f"Check that. To run it again, set rerun or retries, or do: kubectl delete {target}. "
        f"To count it as done: kubectl annotate {target} {names.CLAIM_NOTE}-",
        Claim.on(job).controller,
    )


@contextlib.contextmanager
def renewed(cluster: Cluster, job: JobView, claim: Claim) -> Iterator[None]:
    done = threading.Event()

    def renew() -> None:
        while not done.wait(RENEW_EVERY):
            with contextlib.suppress(MusterError):
                store.patch(cluster, job, notes={names.CLAIM_NOTE: replace(claim, renewed=cluster.now()).as_note()})

    threading.Thread(target=renew, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def await_end(cluster: Cluster, job: JobView, seconds: float) -> JobView | None:
    """The Job once the other run has recorded its result, or has died. None if it is gone."""
    for _ in Deadline(seconds + EXPIRY).attempts(longest=1):
        current = store.find(cluster, job.namespace, job.id)
        if not current or not current.claim or Claim.on(current).abandoned(cluster.now()):
            return current and store.check_ours(current)
    raise MusterError(
        f"job '{job.name}' is still being run by another run, on {Claim.on(job).controller}, after this one's "
        "timeout. Let that run finish, then run again."
    )
