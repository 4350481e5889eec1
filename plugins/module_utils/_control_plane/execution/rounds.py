"""The controller's tasks of a round: decide, plan, and close. The hosts' tasks come between them."""

from __future__ import annotations

import contextlib
from dataclasses import replace

from ..._clients.kubernetes import Foreseen
from ..._cluster import history
from ..._cluster.lock import Locked
from ..._errors import MusterError
from ..._host.supplies import Supplies
from ..._module import Result
from ..._reports import Planned, shown_once
from ..._run.waves.wave_tasks import refuse_to_go_on
from .. import kubeconfig, observe, projection, reaching
from ..config.spec import OPTION
from ..in_cluster.users import Users
from ..operations.base import Changes, Operation
from ..operations.build import Build
from ..operations.leave_alone import LeaveAlone
from ..operations.rotate import Pause
from ..planning.comparing import changes_for
from ..planning.plan import Plan, plan_for
from ..planning.steps import BackUp, EndRotation, Lock, PointWorkers, Share, Step, Turn
from ..private_files import check_writable
from ..snapshot import Snapshot
from . import turns
from .run import ClusterRun
from .state import Progress, Round


def decide(run: ClusterRun, supplies: Supplies) -> None:
    run.state.begin_round()
    run.stop_at_problems()
    operation = observe.next_operation(run, supplies)
    if isinstance(operation, Build) and not operation.cluster.spec.endpoint:
        reaching.refuse_if_out_of_reach(operation.addresses, operation.cluster.hosts)
    run.state.round.write(Round(operation))
    with run.state.progress.edit() as progress:
        progress.keeps_facts, progress.goes_on = operation.is_read_only, False
        progress.has_api |= (operation.cluster.has_api and not progress.projected) or isinstance(operation, LeaveAlone)


def plan(run: ClusterRun) -> Result:
    run.stop_at_problems()
    operation, declared = run.operation, run.declaration
    revoked = _revoke_users(run)
    changes = {**changes_for(operation), **{host: work.change for host, work in run.state.work.items()}}
    planned = plan_for(operation, changes)
    if any(isinstance(step, BackUp) for step in planned.steps):
        check_writable(declared.backups, f"{OPTION}.backup.directory")
    if operation.cluster.has_api and operation.target.edits and not run.state.progress.read().projected:
        kubeconfig.refuse_a_dead_endpoint(run)
    is_real = operation.is_read_only or not declared.check_mode
    with run.state.progress.edit() as progress:
        lines = planned.lines
        if operation.plans_hosts and not planned.waits:
            lines += kubeconfig.update(run, now=is_real and not planned.steps, shown=progress.plans)
        progress.obstacle = operation.obstacle
        _call_for_the_pools(progress, operation)
        progress.plays["after_pools"] = progress.plays["candidates"] if progress.obstacle else []
        _show(run, progress, changes, planned, lines)
        _refuse_going_in_circles(progress, operation, lines)
        if not is_real and operation.plans_hosts:
            progress.projected = projection.after(operation, changes, planned)
            _foresee(run, progress.projected, changes, planned)
        if not (is_real and planned.steps):
            progress.goes_on = not operation.is_last
        elif _take_the_lease(run, planned):
            progress.plays["workers"] = [host for e in planned.steps if isinstance(e, PointWorkers) for host in e.hosts]
        else:
            return {}
    diffs = [
        *shown_once(run.state.diffs),
        *(each for step in planned.steps if isinstance(step, Share) for each in step.diffs),
    ]
    changed = bool(lines or (planned.steps and not is_real) or revoked.get("changed"))
    return {**revoked, "changed": changed, "diff": [*revoked.get("diff", ()), *diffs]}


def _foresee(run: ClusterRun, after: Snapshot, changes: Changes, planned: Plan) -> None:
    """Under --check: refuses what a real run would under its lock, and tells the pools what they would find."""
    cluster = run.operation.cluster
    if not (planned.steps and run.state.progress.read().has_api):
        return
    if not run.declaration.force_unlock:
        run.lease.check_free()
    turns.refuse_drains(run, [step.step for step in planned.steps if isinstance(step, Turn) and step.step.node])
    running = [each.release for each in after.hosts.values() if each.release]
    rewrites = any(isinstance(step, Share) and step.kubelet_config for step in planned.steps)
    both = (cluster.lead.applied, changes[cluster.roster.lead].documents)
    kubelet = [each["KubeletConfiguration"] if rewrites else {} for each in both]
    if after.api and after.api.entries and running:
        run.state.foreseen.write(Foreseen(min(running, key=lambda each: each.order), after.api.entries, *kubelet))


def _revoke_users(run: ClusterRun) -> Result:
    """As soon as there is an API, so that no window and no failure of the control plane holds it up."""
    with run.state.progress.edit() as progress:
        scope = run.declaration.scope
        if progress.has_revoked or not (progress.has_api and (scope.builds or scope.rotates or scope.restores)):
            return {}
        progress.has_revoked = True
    return Users(run).revoke(after_a_restore=scope.restores)


def _call_for_the_pools(progress: Progress, operation: Operation) -> None:
    """A rotation goes on after them, unless they have just been tried for the very same thing."""
    is_new = all(each[:1] != [operation.title] for each in progress.plans)
    progress.calls_for_the_pools |= (
        operation.calls_for_the_pools and is_new and not operation.cluster.declared.check_mode
    )
    if operation.is_last and not progress.calls_for_the_pools:
        progress.plays.update(to_rotate=[], rotating=[])


def insist_on_the_rotation(run: ClusterRun) -> None:
    progress = run.state.progress.read()
    if any(isinstance(step, EndRotation) for step in progress.done):
        run.report.progress("The keys are rotated. Other controllers fetch a new kubeconfig in their next run.")
    elif not (run.declaration.check_mode or isinstance(run.operation, Pause)):
        raise MusterError(progress.obstacle or "The rotation is unfinished, for the reason above. Run it again.")


def _refuse_going_in_circles(progress: Progress, operation: Operation, lines: list[str]) -> None:
    this = [line for line in (operation.title, *lines) if line]
    if (this and progress.plans[-1:] == [this] and not operation.is_last) or len(
        progress.plans
    ) > projection.MOST_ROUNDS:
        raise MusterError(
            f"The control plane is no further after this: {'; '.join(this)}. Run muster.kube.status, and see "
            "docs/recovery.md."
        )
    progress.plans.append(this)


def _show(run: ClusterRun, progress: Progress, changes: Changes, planned: Plan, lines: list[str]) -> None:
    operation, check_mode, say = run.operation, run.declaration.check_mode, run.report.progress
    cluster, name = operation.cluster, f"Cluster '{run.declaration.spec.name}'"
    for note in (each for each in planned.notes if each.is_warning):
        run.report.warn(note.text)
    if not operation.plans_hosts and operation.title:
        say(f"{name}: {operation.title}")
    elif lines:
        say(f"{name}, Kubernetes {cluster.release}: {operation.title}")
    elif (
        operation.plans_hosts
        and operation.is_last
        and not (planned.steps or planned.waits or progress.obstacle or progress.projected)
    ):
        state = "as declared" if operation.target.edits else "left as it is"
        say(f"{name}, Kubernetes {cluster.release}: its control plane is {state}")
    for step in planned.steps:
        entry = _planned(step, f"cluster {cluster.spec.name}")
        run.report.plan += [entry] if step.lines else []
        for line in step.lines:
            say(f"  {line}{entry.restarts_in_words}")
    for line in lines[len(planned.lines) :]:
        run.report.plan.append(Planned(f"cluster {cluster.spec.name}", "kubeconfig", reason=line))
        say(f"  {line}")
    for host, each in changes.items():
        if each.updates and (check_mode or (each.updates.reboot and cluster.policy.patching.reboot == "never")):
            say(f"  {host} {each.updates.details(cluster.policy.patching)}.")
    is_the_first = operation.plans_hosts and not any(isinstance(step, Lock) for step in progress.done)
    if is_the_first and not check_mode and (later := projection.outlook(operation, changes, planned)):
        say(f"  then: {'; '.join(later)}")
    if progress.obstacle and check_mode:
        say(f"  {progress.obstacle}")
    for note in (each for each in planned.notes if not each.is_warning):
        say(note.text)


def _planned(step: Step, scope: str) -> Planned:
    if not isinstance(step, Turn):
        return Planned(scope, step.title[:1].lower() + step.title[1:], step.hosts, "; ".join(step.lines))
    if isinstance(step, Share):
        return Planned(scope, "update what the cluster shares", (), "; ".join(step.lines), step.restarts)
    return Planned(scope, step.step.verb, step.hosts, step.step.reason, step.restarts, step.step.drains)


def _take_the_lease(run: ClusterRun, planned: Plan) -> bool:
    """Where there is an API to hold it. False if a timer's run finds another at work."""
    operation, declared = run.operation, run.declaration
    this_round = Round(operation, planned)
    if operation.cluster.has_api:
        try:
            run.lease.acquire(force=declared.force_unlock)
        except Locked as error:
            if not declared.scope.heals_only:
                raise
            run.report.progress(f"Nothing is done to the control plane this time. {error}")
            return False
        this_round = replace(this_round, holds_lease=True)
        with run.lease.released_on_failure():
            run.lease.renew(turns.TIME_ON_HOSTS)
            turns.note_intent(run, [step.step for step in planned.steps if isinstance(step, Turn) and step.step.node])
            history.begin(run.cluster, run.holder, declared.scope.name, f"control plane: {operation.title}")
    turns.prepare(run, planned)
    run.state.round.write(this_round)
    return True


def note_passed(run: ClusterRun) -> None:
    refuse_to_go_on(run.waves)
    with run.state.round.edit() as this_round, run.state.progress.edit() as progress:
        operation, is_whole = this_round.operation, not turns.were_postponed(run.waves)
        if operation.plans_hosts and is_whole and not this_round.plan.waits:
            kubeconfig.update(run, now=True)
        progress.done += this_round.plan.steps
        this_round.passed, progress.goes_on = True, is_whole and not operation.is_last


def close(run: ClusterRun) -> None:
    """Ends a round, whether or not its work has failed."""
    this_round = run.state.round.read()
    if this_round.holds_lease:
        error = next(iter(run.waves.progress.read().errors.values()), "A step on a host has failed.")
        # If the API server is what failed, that is the error to report, and the Lease expires.
        with contextlib.suppress(MusterError):
            history.end(run.cluster, run.holder, None if this_round.passed else run.report.shown(error))
            run.lease.release()
