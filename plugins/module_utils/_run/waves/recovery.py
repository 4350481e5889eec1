"""Decides what is done about a node that failed, and says how it was left."""

from __future__ import annotations

from dataclasses import replace

from ..._pool.model import Step
from ..._values import listed
from .wave import Recovery, Visit

#: What a step of each verb tried to do to its node.
_ATTEMPTS = {"drain": "update", "maintenance": "drain", "power_on": "wake", "power_off": "switch off"}
_OUTCOMES: dict[Recovery, str] = {
    "untouched": "{node} was not changed.",
    "returned": "{node} was not changed, and is back in service.",
    "rolled_back": "The change was rolled back, and {node} is back in service on its last good files.",
    "held": "{node} is held cordoned and as it is, because of on_failure: hold.",
    "unverified": "{node} is left as it is, and takes no new pods until a run has verified it.",
    "unfinished": "The next run checks {node} again before it goes on.",
    "retiring": "{node} is out of the pool, and the next run tries again to clean it.",
    "discarded": "{node} was destroyed.",
}


def decide(visit: Visit) -> Recovery:
    """For a visit that failed, or that was withdrawn before its work."""
    step, failure, member = visit.step, visit.failure, visit.member
    unverified = bool(member and member.unverified)
    holds = visit.spec.on_failure == "hold" and failure is not None and step.verb != "heal"
    is_new = visit.spec.on_demand and step.verb == "join" and member and not member.applied
    if is_new and failure and not (holds and visit.began_work):
        return "discarded"
    if not visit.began_work:
        if holds and failure and failure.hook == "after_drain":
            return "held"
        if unverified:
            return "unverified" if visit.out_of_service else "unfinished"
        return "returned" if visit.out_of_service and member and member.counts else "untouched"
    if step.verb == "retire":
        return "retiring"
    if holds or (visit.irreversible and failure):
        return "held"
    if step.verb == "join" and not (visit.keeps_last_good_files and visit.changed):
        return "unverified"
    if step.verb == "heal" or not (step.work or step.extra_work):
        return "unfinished"
    if visit.changed or unverified or step.resumes:
        return "rolled_back" if visit.keeps_last_good_files else "unverified"
    return "returned" if visit.out_of_service else "untouched"


def undoing_step(visit: Visit, recovery: Recovery) -> Step:
    """A change is undone behind a drain if it was made behind one. A node that was broken before is not waited for."""
    if recovery == "discarded":
        step, is_dead = visit.step, not (visit.node and visit.node.ready)
        return Step(step.pool, "retire", step.machine, step.node, "", step.reason, dead=is_dead, destroys=True)
    reverts = recovery == "rolled_back"
    drains = reverts and (visit.step.drains or bool(visit.member and visit.member.drained))
    return replace(
        visit.step,
        verb="drain" if drains else "update",
        work="revert" if reverts else "",
        min_available=None,
        canary=False,
        extra_work=None,
        wait=visit.was_working,
    )


def stops_the_roll(visit: Visit) -> bool:
    """A member that a restart does not heal is replaced later, and a machine that does not wake is passed over."""
    step = visit.planned_step or visit.step
    is_passed_over = step.verb in ("heal", "power_on") or visit.tries_another_zone
    return bool(visit.first_failure or visit.failure) and not is_passed_over


def explain(visit: Visit) -> str:
    step, first, second = visit.planned_step or visit.step, visit.first_failure, visit.failure
    cause = first.cause.strip().rstrip(".") if first else "another node of its wave failed"
    if step.verb == "heal":
        return f"{visit.spec.title}: a restart did not heal {step.title}: {cause}."
    if step.verb == "power_on":
        return f"{visit.spec.title} passes over {step.title}, which did not wake: {cause}."
    outcome = _OUTCOMES[visit.recovery or "untouched"].format(node=step.title)
    if visit.recovery == "discarded":
        return _of_a_new_machine(visit, step, cause)
    if not step.node:
        outcome = (
            f"Rolling it back failed too: {second.cause.rstrip('.')}."
            if second
            else "Whatever it had replaced was put back."
        )
        return (
            f"{visit.spec.title} could not update {step.title}: {cause}.\n{outcome} Correct the cause, and run again."
        )
    if visit.irreversible and visit.recovery == "held":
        what = "Packages and reboots" if step.patches else "Your tasks"
        outcome = f"{what} cannot be rolled back, so {step.title} is held cordoned and as it is."
    if second and second.hook == "after_uncordon":
        outcome += f" But then {second.cause.rstrip('.')}."
    elif second:
        undoing = "Rolling it back" if visit.recovery == "rolled_back" else "Putting it back in service"
        outcome = f"{undoing} failed too: {second.cause.rstrip('.')}. {_OUTCOMES['unverified'].format(node=step.title)}"
    attempt = "patch" if step.patches else _ATTEMPTS.get(step.verb, step.action)
    if visit.recovery == "rolled_back":
        outcome += f" The change was: {step.reason}."
    if visit.destroyed:
        outcome += f" The new {listed(visit.destroyed)} was destroyed."
    if visit.suspect_pods:
        outcome += (
            f" These pods started under it, and keep what it gave them: {listed(visit.suspect_pods)}. Delete them."
        )
    return (
        f"{visit.spec.title} could not {attempt} {step.title}: {cause}.\n"
        f"{outcome} The roll stops here. Correct the cause, and run again."
    )


def _of_a_new_machine(visit: Visit, step: Step, cause: str) -> str:
    attempt = f"{'create' if visit.lacks_its_machine else 'join'} {step.title}{step.zone and f' in {step.zone}'}"
    outcome = _OUTCOMES["discarded" if visit.destroyed else "retiring"].format(node=step.title)
    if visit.failure:
        outcome += f" Draining it failed: {visit.failure.cause.rstrip('.')}."
    then = "The next zone is tried." if visit.tries_another_zone else "Correct the cause, and run again."
    return f"{visit.spec.title} could not {attempt}: {cause}.\n{outcome} {then}"
