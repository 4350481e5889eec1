"""Shows a round's plan, and says which of the role's task files carry it out."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from dataclasses import replace

from ..._cluster import history
from ..._cluster.lock import Locked
from ..._errors import MusterError
from ..._host.built import UPGRADING_FROM
from ..._module import Result
from ..._values import listed
from .. import kubeconfig
from ..config.spec import OPTION
from ..hosts import teardown, turns
from ..hosts.work import HostWork, differences
from ..in_cluster import publishing, records
from ..private_files import check_writable
from ..recovery import backups
from ..run import ClusterRun
from ..state import ClusterProgress, Design, Round
from . import renewal

#: Replacing five hosts and upgrading them by three minor releases takes about 25.
_MOST_ROUNDS = 60


def plan(run: ClusterRun) -> Result:
    """`parts` in the result names the task files, and `more` says that another round follows at once."""
    run.stop_at_problems()
    with run.state.progress.edit() as progress, run.state.round.edit() as this_round:
        progress.keeps_facts = bool(this_round.errand)
        if this_round.errand:
            return {
                "parts": [],
                "more": True,
                "changed": this_round.errand == "connect" and run.declaration.kubeconfig.exists(),
            }
        if progress.gone:
            return teardown.plan(run, this_round)
        if not run.state.design.exists():
            return {"parts": [], "more": False}
        design = run.state.design.read()
        if run.declaration.playbook == "backup":
            check_writable(run.declaration.backups, f"{OPTION}.backup.directory")
            run.report.progress(
                f"Cluster '{design.built.name}': back up {this_round.backup_host} to {run.declaration.backups}"
            )
            return {"parts": [] if run.check_mode else ["back_up"], "more": False, "changed": run.check_mode}
        return _RoundPlanner(run, design, progress, this_round).plan()


class _RoundPlanner:
    def __init__(self, run: ClusterRun, design: Design, progress: ClusterProgress, this_round: Round) -> None:
        self._run, self._design, self._progress, self._round = run, design, progress, this_round
        self._stage, self._work = design.stage, run.work(design)
        self._new = [
            each for each in self._work if each.is_new and (not self._stage.has_api or each.host in self._stage.joining)
        ]
        self._turns, self._postponed, self._put_off = turns.plan(run, design, self._work)
        #: With no API, hosts in service change one at a time, outside the table of phases.
        self._repairs = [each for each in self._work if each.changes and not each.is_new and not self._stage.has_api]

    def plan(self) -> Result:
        run, design, progress = self._run, self._design, self._progress
        self._report_the_unwell()
        self._decide_on_publishing()
        self._decide_on_a_backup()
        lines = list(self._lines())
        parts = self._parts() if lines else []
        if not self._postponed.nodes:
            lines += kubeconfig.see_to(run, design, now=not parts and not run.check_mode)
        self._show(lines)
        progress.usable = design.answers or not run.check_mode
        self._refuse_going_in_circles(lines)
        run.state.plays["after_pools"] = (
            run.state.plays["candidates"] if progress.obstacle and not run.check_mode else []
        )
        if progress.obstacle and run.check_mode:
            run.report.progress(f"  {progress.obstacle}")
        if run.check_mode or (parts and not self._lock()):
            return {"parts": [], "more": False, "changed": bool(lines or design.later) and run.check_mode}
        return {"parts": parts, "turns": len(self._turns), "more": design.more, "changed": bool(lines)}

    def _refuse_going_in_circles(self, lines: list[str]) -> None:
        plans, this = self._progress.plans, [line for line in (self._stage.title, *lines) if line]
        if (self._design.more and plans[-1:] == [this]) or len(plans) > _MOST_ROUNDS:
            raise MusterError(
                f"The control plane is no further after this: {'; '.join(this)}. Run muster.kube.status, and see "
                "docs/recovery.md."
            )
        plans.append(this)

    def _report_the_unwell(self) -> None:
        run, design = self._run, self._design
        down = [host for host in design.roster.down if host not in (design.leaving, *run.declaration.in_maintenance)]
        causes = "; ".join(f"{host}: {run.seen(host).unseen}" for host in down)
        if down and self._new and not self._stage.has_api:
            raise MusterError(
                f"The build cannot go on while {listed(down)} cannot be reached. Bring that up. ({causes})"
            )
        turns.refuse_unsafe(
            run, design, self._turns, {each.host: run.seen(each.host).observation for each in self._work}
        )
        if down:
            run.report.warn(f"The control plane is without {listed(down)}, which cannot be reached. ({causes})")
        for each in self._work:
            seen = run.seen(each.host)
            if not (seen.serves or each.changes or each.host in run.declaration.in_maintenance):
                run.report.warn(f"The API server of {each.host} is not ready. See its log under /var/log/pods there.")
            for warning in renewal.ca_warnings(
                seen.observation["certificates"] if seen.observation else {}, each.context.now
            ):
                run.report.warn(warning)
        for member in design.roster.etcd:
            if member["address"] not in design.roster.addresses.values():
                run.report.warn(
                    f"etcd has the member {member['name'] or member['address']}, which this collection did not add. "
                    f"Put its host in control_plane.machines with {OPTION}.adopt: true, or remove it with etcdctl."
                )

    @property
    def _lead(self) -> HostWork:
        return self._run.state.work[self._design.roster.lead]

    def _decide_on_publishing(self) -> None:
        run, design, kind = self._run, self._design, self._stage.kind
        if kind not in ("build", "take_over", "upgrade", "settle") or self._postponed.nodes or self._put_off:
            return
        stored = records.stored_data(run.cluster) if design.answers else {}
        current = bool(stored) and publishing.is_current(run.cluster, design, self._lead, stored)
        self._round.publishes = kind == "upgrade" or not current
        self._round.publishes_kubelet_config = publishing.changes_kubelet_config(design, self._lead, stored)
        has_dns = not self._lead.documents["ClusterConfiguration"].get("dns", {}).get("disabled")
        self._round.upgrades_dns = bool(design.adopted) and has_dns and kind == "settle" and UPGRADING_FROM in stored

    def _decide_on_a_backup(self) -> None:
        run, design, move = self._run, self._design, self._stage.move
        restarts = any(each.restarts or each.extra_work for each in self._work if each.host in self._turns)
        alone = len(design.roster.members) == 1 and (restarts or bool(self._stage.joining))
        risky = self._stage.kind in ("etcd", "upgrade", "encrypt") or bool(design.leaving and move and not move.dead)
        spec, directory = run.declaration.spec, run.declaration.backups
        scheduled = (
            run.declaration.playbook == "reconcile"
            and not move
            and backups.is_due(directory, spec.name, spec.backups.every)
        )
        if alone:
            until = "until the second host has joined etcd" if self._stage.joining else "while its servers restart"
            run.report.warn(f"The control plane has one host, so the API may not answer {until}.")
        if self._stage.has_api and (alone or risky or scheduled) and not self._progress.backed_up:
            check_writable(directory, f"{OPTION}.backup.directory")
            self._round.backup_host = design.roster.lead

    @property
    def _outdated_records(self) -> list[str]:
        design = self._design
        held = {each.host: each.membership for each in self._work if each.membership and not each.is_new}
        wanted = (design.roster.addresses, design.fixed)
        return [host for host, each in held.items() if (each["members"], each["fixed"]) != wanted]

    def _lines(self) -> Iterator[str]:
        run, design, this_round = self._run, self._design, self._round
        if this_round.backup_host:
            yield f"take a backup into {run.declaration.backups}"
        for each in (*self._new, *self._repairs):
            yield f"{each.host}: {'; '.join(each.changes)}"
        for host, step in self._turns.items():
            yield f"{host}: {turns.VERBS[step.verb]}{step.reason}"
        for each in self._work:
            if each.outstanding and not (each.is_new or each.host in (*self._turns, *run.declaration.in_maintenance)):
                yield f"{each.host}: {'; '.join(each.outstanding)}"
        if outdated := self._outdated_records:
            yield f"{listed(outdated)}: note the members ({listed(design.roster.members)}) and their settings"
        if this_round.adopting:
            yield f"{listed(this_round.adopting)}: write the record, and add the proxy to the API server's certificate"
        if self._stage.kind == "rewrite":
            yield "write each Secret back as it is"
        if this_round.publishes:
            addons = " and ".join(publishing.wanted_addons(design))
            yield "store kubeadm's configuration" + (addons and f", and apply {addons}")

    def _parts(self) -> list[str]:
        design, stage, this_round = self._design, self._stage, self._round
        upgrades = bool(design.releases) and stage.kind in ("etcd", "upgrade") and not self._progress.tried_upgrade
        restores = bool(self._run.declaration.archive) and not self._progress.restored
        wanted = {
            "stop": restores,
            "try_upgrade": upgrades,
            "back_up": bool(this_round.backup_host),
            "adopt": bool(this_round.adopting),
            "prepare": bool(self._new or stage.encryption == "read" or any(each.node.packages for each in self._work)),
            "restore": restores,
            "revive": bool(self._repairs),
            "join": bool(self._new),
            "turns": bool(self._turns),
            "publish": stage.kind != "revive" and not design.leaving,
            "square": restores,
        }
        return [name for name, is_wanted in wanted.items() if is_wanted]

    def _show(self, lines: list[str]) -> None:
        run, design, stage = self._run, self._design, self._stage
        title = f"Cluster '{design.built.name}', Kubernetes {design.kubeadm.release}"
        if lines:
            run.report.progress(f"{title}: {stage.title or ('change' if design.ca else 'build')}")
        elif not (self._postponed.nodes or self._put_off or design.more or self._progress.obstacle):
            run.report.progress(
                f"{title}: its control plane is {'as declared' if stage.kind == 'settle' else 'left as it is'}"
            )
        for line in lines:
            run.report.progress(f"  {line}")
        policy = run.declaration.spec.control_plane.policy
        for each in self._work:
            if each.updates and (run.check_mode or (each.updates.reboot and policy.patching.reboot == "never")):
                run.report.progress(f"  {each.host} {each.updates.details(policy.patching)}.")
        if stage.kind == "take_over":
            self._show_differences()
        elif design.later and not any(self._progress.plans):
            run.report.progress(f"  then: {'; '.join(design.later)}")
        for line in (
            self._postponed.explain([policy], self._lead.context.now, turns.OVERRIDE) if self._postponed.nodes else ()
        ):
            run.report.progress(line)

    def _show_differences(self) -> None:
        run, design, lead = self._run, self._design, self._lead
        declared = replace(design.kubeadm, encryption=None).shared
        differing = [path for kind in declared for path in differences(lead.documents.get(kind, {}), declared[kind])]
        if pending := [*([f"change {listed(differing)}"] if differing else []), *design.later]:
            run.report.warn(
                "The cluster differs from muster_cluster. The run that adopts it restarts none of its servers, so "
                f"the next run will: {'; '.join(pending)}."
            )

    def _lock(self) -> bool:
        """Takes the Lease. False if a timer's run finds another at work."""
        run, design, this_round = self._run, self._design, self._round
        hosts = [*design.planned_hosts, *filter(None, [design.leaving]), *this_round.locked]
        this_round.locked = [host for host in dict.fromkeys(hosts) if run.seen(host).facts]
        this_round.outdated = self._outdated_records
        if not design.answers:
            return True
        try:
            run.lease.acquire(force=run.declaration.force_unlock)
        except Locked as error:
            if run.declaration.playbook != "reconcile":
                raise
            run.report.progress(f"Nothing is done to the control plane this time. {error}")
            return False
        this_round.holds_lease = True
        with run.lease.released_on_failure():
            run.lease.renew(turns.TIME_ON_HOSTS)
            if design.releases and UPGRADING_FROM not in (stored := records.stored_data(run.cluster)):
                records.note(run.cluster, **publishing.before_an_upgrade(design, self._lead, stored))
            work = self._stage.title or f"change {listed(self._turns) or 'its configuration'}"
            history.begin(run.cluster, run.declaration.holder, run.declaration.playbook, f"control plane: {work}")
            turns.prepare(run, design, self._turns, self._postponed)
        return True


def note_passed(run: ClusterRun) -> None:
    with run.state.round.edit() as this_round:
        this_round.passed = True


def close(run: ClusterRun) -> Result:
    """Ends a round, whether or not its work has failed. `more` in the result says that another follows."""
    this_round = run.state.round.read()
    if this_round.holds_lease:
        history.end(run.cluster, run.declaration.holder, None if this_round.passed else "A step on a host has failed.")
        # If the API server is what failed, that is the error to report, and the Lease expires.
        with contextlib.suppress(MusterError):
            run.lease.release()
    design = run.state.design.read() if run.state.design.exists() else None
    return {
        "more": bool(
            design and design.more and not this_round.stopped and not turns.were_postponed(run.state, run.waves)
        )
    }
