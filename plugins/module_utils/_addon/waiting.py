"""Waits until objects are ready or gone, and says which are not."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from .. import _values as values
from .._clients.kubernetes import if_permitted, path
from .._errors import MusterError
from .objects import Object, Ref, dig
from .readiness import Lack, cleans_up_after_itself, lack_of, pod_selector, trouble_of
from .run import Run


def await_ready(run: Run, objects: Mapping[Ref, Object]) -> None:
    waiting = dict.fromkeys(objects, "")
    for attempt in run.deadline().attempts():
        lacks = {ref: lack for ref in waiting if (lack := _lack(run, ref, objects[ref]))}
        waiting = {ref: lack.reason for ref, lack in lacks.items()}
        if not waiting:
            return
        if any(lack.final for lack in lacks.values()):
            raise _gave_up(run, _explained(run, waiting), "cannot become ready", "Correct that, then run again.")
        if attempt == 3:
            run.say(f"waiting for {values.listed(map(str, waiting))}")
    raise _gave_up(
        run,
        _explained(run, waiting),
        f"is not ready after {run.spec.timeout} s",
        "Correct that or raise wait_timeout, then run again.",
    )


def await_gone(run: Run, objects: Iterable[Object]) -> None:
    left = list(objects)
    for attempt in run.deadline().attempts():
        now = ((old, run.api.find(Ref.of(old))) for old in left)
        left = [live for old, live in now if live and live["metadata"]["uid"] == old["metadata"]["uid"]]
        if not left:
            return
        if attempt == 3:
            run.say(f"waiting for {values.listed(str(Ref.of(live)) for live in left)} to go")
    reasons = {}
    for live in left:
        finalizers = live["metadata"].get("finalizers") or dig(live, "spec", "finalizers")
        reasons[Ref.of(live)] = (
            f"it waits for the finalizers {values.listed(finalizers)}" if finalizers else "it is still stopping"
        )
    raise _gave_up(
        run,
        reasons,
        f"has objects that are still being deleted after {run.spec.timeout} s",
        "Check the controller behind each finalizer or raise wait_timeout, then run again.",
    )


def _lack(run: Run, ref: Ref, body: Object) -> Lack | None:
    live = run.api.find(ref, body["apiVersion"])
    if live is None:
        return None if cleans_up_after_itself(body) else Lack("it does not exist")
    return lack_of(live)


def _explained(run: Run, reasons: Mapping[Ref, str]) -> dict[Ref, str]:
    """With what their pods say."""
    explained = dict(reasons)
    for ref in reasons:
        with if_permitted():
            live = run.api.find(ref)
            pods = [live] if live and ref.group_kind == ("", "Pod") else []
            if live and (selector := pod_selector(live)):
                pods = run.api.cluster.list(path("pods", namespace=ref.namespace), labels=selector).items
            if trouble := trouble_of(pods):
                explained[ref] += f", and {trouble}"
    return explained


def _gave_up(run: Run, reasons: Mapping[Ref, str], state: str, remedy: str) -> MusterError:
    lines = [f"{ref}: {reason}." for ref, reason in reasons.items()]
    more = [f"So it is with {len(lines) - 8} more."] if len(lines) > 8 else []
    return MusterError(
        " ".join([f"The add-on '{run.spec.name}' {state}.", *lines[:8], *more, remedy]),
        not_ready=[
            {"kind": ref.kind, "namespace": ref.namespace or None, "name": ref.name, "reason": run.secrets.scrub(why)}
            for ref, why in reasons.items()
        ],
    )
