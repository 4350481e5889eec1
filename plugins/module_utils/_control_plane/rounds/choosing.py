"""Makes a round's design from what the hosts hold. It refuses all that can be refused without a plan for each host."""

from __future__ import annotations

import contextlib
import time
from dataclasses import dataclass, replace
from typing import Any

from ..._agent import layout
from ..._agent.control_plane import quorum
from ..._agent.model import Facts
from ..._cluster import rolls
from ..._cluster.nodes import list_nodes
from ..._cluster.volumes import read_local_volumes
from ..._errors import InputError, MusterError
from ..._host import discovery
from ..._host.built import BuiltCluster
from ..._host.reading import Problems
from ..._host.supplies import Supplies
from ..._pool.model import Member, Node, PoolRecord
from ..._pool.options.windows import is_open, next_opening_in_words
from ..._values import Version, listed
from .. import kubeconfig, reaching
from ..config import addressing, adoption
from ..config.kubeadm_config import KubeadmConfig, encryption_of
from ..config.spec import OPTION, ClusterSpec
from ..hosts import teardown
from ..hosts.turns import IN_SERVICE
from ..hosts.work import choose_release
from ..in_cluster import records
from ..private_files import check_writable
from ..recovery import restore
from ..run import ClusterRun
from ..state import ClusterProgress, Design, Round
from . import membership, preflight, roster, stages, upgrade
from .membership import Members, Move
from .roster import NOT_IN_THE_INVENTORY, Candidate, OutOfSight, Roster
from .stages import Stage


def note_former_members(run: ClusterRun) -> None:
    """With no kubeconfig, only the candidates can name a member that `machines` now leaves out."""
    declaration = run.declaration
    former = roster.left_out(declaration.spec, run.candidates(), declaration.inventory)
    nodes = [host for host in declaration.nodes if host not in former]
    undeclared = [*declaration.undeclared, *(host for host in former if host not in declaration.nodes)]
    run.state.declare(replace(declaration, former=former, nodes=nodes, undeclared=undeclared))
    with run.state.progress.edit() as progress:
        progress.keeps_facts = True


def choose(run: ClusterRun, supplies: Supplies) -> None:
    run.state.begin_round()
    run.stop_at_problems()
    with run.state.progress.edit() as progress, run.state.round.edit() as this_round:
        if run.declaration.playbook in ("cluster", "site") and not run.declaration.spec.present:
            teardown.choose(run, progress, this_round)
        elif design := _Chooser(run, supplies, progress, this_round).design():
            run.state.design.write(design)


@dataclass
class _Chooser:
    run: ClusterRun
    supplies: Supplies
    progress: ClusterProgress
    round: Round

    def __post_init__(self) -> None:
        self._hosts = {each.host: each for each in self.run.candidates()}
        self._heals_only = self.run.declaration.playbook == "reconcile"

    @property
    def _spec(self) -> ClusterSpec:
        return self.run.declaration.spec

    @property
    def _candidates(self) -> list[Candidate]:
        return list(self._hosts.values())

    def design(self) -> Design | None:
        """None if the control plane is left alone, or its hosts must first be asked more."""
        run, archive = self.run, self.run.declaration.archive
        found = kubeconfig.find(run.declaration)
        if archive and not self.progress.restored:
            self._take_defaults(archive.adopted)
            return self._for_a_restore(found)
        if not self._adopt():
            return None
        addressing.refuse_changes(
            {"etcd_data": self._spec.etcd_data, "provider": self._spec.network.provider}, self._candidates
        )
        try:
            chosen = roster.decide(
                self._spec, self._candidates, kubeconfig=str(run.declaration.kubeconfig) if found else None
            )
        except OutOfSight:
            if run.declaration.playbook == "backup" or not (found and self._answers_by_name()):
                raise
            unseen = next(each for each in self._candidates if not each.facts)
            run.report.warn(f"The control plane is left alone, because {unseen.host} was not asked ({unseen.unseen}).")
            self.progress.usable = True
            return None
        for host in chosen.members:
            self._hosts.setdefault(host, Candidate(host, unseen=NOT_IN_THE_INVENTORY, wanted=False))
            if self._hosts[host].unseen == NOT_IN_THE_INVENTORY and host in run.declaration.inventory:
                self._hosts[host] = replace(self._hosts[host], unseen="this run did not know to ask it")
        lead = self._hosts[chosen.lead]
        ca = self._facts(chosen.lead).certificates.get(layout.CA, "") if lead.membership else None
        if found and ca and kubeconfig.is_for(found, ca):
            restore.refuse_superseded(run, [self._hosts[host] for host in dict.fromkeys((*chosen.members, lead.host))])
        if run.declaration.playbook == "backup":
            return self._for_a_backup(chosen, ca)
        if found and ca:
            kubeconfig.refuse_another_cluster(found, ca, run.declaration)
        elif not found:
            check_writable(run.declaration.kubeconfig.parent, "muster_kubeconfig")
        self._refuse_without_quorum(chosen)
        wants_one = found is None or (found.has_expired if run.check_mode else found.is_due(self._spec.renew_before))
        if wants_one and lead.serves and lead.in_service and not self.progress.connected:
            # A declaration that does not fit the cluster is refused before even the kubeconfig is written.
            self._design(chosen, Stage("settle"), ca)
            self.round.errand, self.round.errand_hosts = "connect", [chosen.lead]
            return None
        has_one = (found and not found.has_expired) or run.unsaved_kubeconfig.read()
        answers = bool(has_one and lead.serves and lead.in_service and chosen.etcd)
        return self._with_hosts_checked(self._for_a_cluster(chosen, ca, answers=answers))

    def _facts(self, host: str) -> Facts:
        facts = self._hosts[host].facts
        if facts is None:
            raise AssertionError(f"{host} was not asked")
        return facts

    def _answers_by_name(self) -> bool:
        with contextlib.suppress(MusterError):
            built = discovery.built(self.run.cluster)
            return built is not None and built.name == self._spec.name
        return False

    @property
    def _adopted(self) -> dict[str, Any]:
        held = (each.membership["adopted"] for each in self._candidates if each.membership)
        return next(filter(None, held), self.progress.adopted)

    def _adopt(self) -> bool:
        """False if the hosts that kubeadm made must first be inspected."""
        run, progress = self.run, self.progress
        hosts = [each for each in self._candidates if each.wanted and adoption.is_kubeadms(each)]
        if hosts and self._spec.adopt and run.declaration.playbook in ("cluster", "site"):
            for each in hosts:
                adoption.refuse_unfit(each)
            if not (progress.adopted or any(each.in_service for each in self._candidates)):
                adoption.refuse_strangers(hosts)
                if not all(each.host in run.state.inspections for each in hosts):
                    self.round.errand, self.round.errand_hosts = "inspect", [each.host for each in hosts]
                    return False
                inspections = {each.host: run.state.inspections[each.host] for each in hosts}
                if not run.declaration.confirmed:
                    adoption.refuse_losing_edits(self._spec.name, inspections)
                progress.adopted = adoption.what_it_has(hosts, inspections)
            self._hosts = {
                each.host: each for each in adoption.as_members(self._spec.name, self._candidates, self._adopted)
            }
            progress.adopts, self.round.adopting = True, [each.host for each in hosts]
        self._take_defaults(self._adopted)
        return True

    def _take_defaults(self, adopted: dict[str, Any]) -> None:
        """Later steps read the declaration as this leaves it."""
        declaration = self.run.declaration
        spec = adoption.with_its_defaults(declaration.spec, adopted) if adopted else declaration.spec
        spec = replace(spec, version=declaration.archive.release) if declaration.archive else spec
        if spec is not declaration.spec:
            self.run.declaration = replace(declaration, spec=spec)
            self.run.state.declaration.write(self.run.declaration)

    def _refuse_without_quorum(self, chosen: Roster) -> None:
        members = [self._hosts[host] for host in chosen.members]
        if chosen.etcd or not any(each.applied for each in members):
            return
        if sum(each.has_data for each in members) < quorum.majority(len(members)):
            lost = [f"{e.host}: {e.unseen if not e.facts else 'it has no data'}" for e in members if not e.has_data]
            raise MusterError(
                f"etcd has lost its quorum, since {len(lost)} of its {len(members)} members are gone, so nothing was "
                "changed. Bring them up, and the cluster returns by itself. If they are lost for good, run "
                f"muster.kube.restore; see docs/recovery.md. ({'; '.join(lost)})"
            )

    def _design(self, chosen: Roster, stage: Stage, ca: str | None, listed_now: BuiltCluster | None = None) -> Design:
        spec, lead, declaration = self._spec, self._hosts[chosen.lead], self.run.declaration
        current = [each for each in self._candidates if each.host not in chosen.superseded]
        known = [each for each in current if each.wanted or each.host in chosen.members]
        servers = listed_now.servers if listed_now else lead.built.get("servers") if lead.in_service else None
        backed_up = declaration.archive.members if declaration.archive else None
        built = addressing.describe(spec, known, lead, servers, backed_up)
        fixed = addressing.fixed_settings(spec, built, current)
        if not spec.encrypt_secrets and any(encryption_of(each.applied) != "off" for each in current):
            raise InputError(
                f"{OPTION}.encrypt_secrets", "encryption has been turned on, and that cannot be undone. Set it back."
            )
        release = lead.release if lead.applied or lead.has_data else None
        release = release or choose_release(spec, spec.version, self._facts(chosen.lead).arch, self.supplies)
        base = adoption.base(self._adopted, [built.servers[host] for host in chosen.members if host in built.servers])
        held = [each.membership for each in current if each.membership]
        return Design(
            chosen,
            stage,
            built,
            {**fixed, "encrypt_secrets": fixed["encrypt_secrets"] or self.progress.rewritten},
            KubeadmConfig(spec, release, declaration.audit_policy, declaration.oidc_ca, base=base),
            ca,
            generation=max((each["generation"] + 1 for each in held), default=0),
            adopted=self._adopted,
            restored=max((each["restored"] for each in held), default=0),
        )

    def _with_hosts_checked(self, design: Design) -> Design:
        members = [self._hosts[host] for host in design.addresses if host != design.leaving]
        if problems := list(
            preflight.problems(self._spec, members, {e.host: design.addresses[e.host] for e in members})
        ):
            raise Problems(problems)
        self._refuse_if_out_of_reach(design)
        self.run.state.candidates.update(self._hosts)
        return design

    def _refuse_if_out_of_reach(self, design: Design) -> None:
        if design.stage.kind == "build" and not self._spec.endpoint:
            reaching.refuse_if_out_of_reach(design.addresses, self._hosts)

    def _for_a_backup(self, chosen: Roster, ca: str | None) -> Design:
        """A member that has lost its quorum still has the data."""
        members = [self._hosts[host] for host in dict.fromkeys((chosen.lead, *chosen.members))]
        able = [each.host for each in members if each.in_service and each.observation and each.observation["members"]]
        if not able:
            raise MusterError("No host's etcd answers, so there is nothing to back up. Run muster.kube.cluster first.")
        if not chosen.etcd:
            self.run.report.warn(f"etcd has no quorum, so this backup holds what {able[0]} had seen when it lost that.")
        self.round.backup_host = able[0]
        return self._design(chosen, Stage("renew"), ca)

    def _for_a_restore(self, found: kubeconfig.Found | None) -> Design:
        chosen, emptied = restore.choose(self.run, self._candidates, found, self.round)
        archive, originals = restore.archive_of(self.run), self._hosts
        self._hosts = {**originals, **emptied}
        stage = Stage("build", f"restore {archive.path}", archive.release, encryption=encryption_of(archive.kubeadm))
        declared = upgrade.pinned_etcd(self._spec, archive.adopted)
        stage = replace(stage, etcd_tag=upgrade.etcd_of_a_restore(archive.etcd_version, declared, archive.release))
        design = self._design(chosen, stage, archive.ca_text)
        if problems := list(
            preflight.problems(self._spec, [originals[host] for host in chosen.members], design.addresses)
        ):
            raise Problems(problems)
        self._refuse_if_out_of_reach(design)
        self.run.state.candidates.update(self._hosts)
        seen = max((each.membership["restored"] for each in originals.values() if each.membership), default=0)
        return replace(design, restored=max(int(time.time()), seen + 1))

    def _for_a_cluster(self, chosen: Roster, ca: str | None, *, answers: bool) -> Design:
        members = [self._hosts[host] for host in chosen.members]
        running = [each.release for each in members if each.in_service and each.release]
        arch = self._facts(chosen.lead).arch
        releases = []
        if running and not self._heals_only:
            releases = upgrade.releases(
                self._spec.version, running, lambda v: choose_release(self._spec, v, arch, self.supplies)
            )
        if answers or (running and chosen.etcd and self.run.check_mode and self._hosts[chosen.lead].serves):
            return self._with_an_api(chosen, ca, releases, answers=answers)
        if self.run.declaration.extra_work.kind:
            raise MusterError(
                f"The control plane {'does not answer' if running else 'has not been built'}, so no node can be "
                "drained. Run muster.kube.cluster first."
            )
        serves = self._hosts[chosen.lead].serves
        if not running or (serves and chosen.etcd):
            stage = Stage("build", holds=self._heals_only)
        else:
            # With no drain, window or hook, an edit is applied only where it may be the repair.
            stage = Stage("revive", "bring the API back", holds=self._heals_only or serves or bool(chosen.down))
        more = bool(running or self._spec.control_plane.policy.hooks)
        return replace(self._design(chosen, stage, ca), more=more, later=[f"upgrade to {each}" for each in releases])

    def _with_an_api(self, chosen: Roster, ca: str | None, releases: list[Version], *, answers: bool) -> Design:
        """A build that was cut short may have no kubeconfig to give, and a check then goes by the hosts alone."""
        run, spec = self.run, self._spec
        design = replace(self._design(chosen, Stage("settle"), ca), releases=releases, answers=answers)
        recorded, nodes, stored = None, dict[str, Node](), None
        if answers:
            kubeconfig.point_at_members(run, design.addresses, self._hosts, try_them=not self.progress.found_the_way)
            self.progress.found_the_way = True
            recorded, nodes, stored = (
                discovery.built(run.cluster),
                list_nodes(run.cluster),
                records.read_phases(run.cluster),
            )
            design = replace(design, built=self._design(chosen, design.stage, ca, recorded).built)
        if releases:
            kubelets = {name: Version.parse(node.version, name) for name, node in nodes.items() if node.version}
            upgrade.refuse_skew(releases[-1], kubelets)
        phases = self._phases(chosen, stored)
        own = {host: nodes[member.node] for host, member in phases.items() if member.node in nodes}
        now = run.cluster.now() if answers else time.time()
        policy = spec.control_plane.policy if answers else replace(spec.control_plane.policy, autohealing=False)
        heeded = replace(spec, control_plane=replace(spec.control_plane, policy=policy))
        members = Members(
            heeded, chosen, self._hosts, own, phases, now, self._heals_only, run.declaration.in_maintenance
        )
        if answers and members.leaving:
            members = replace(members, volumes=read_local_volumes(run.cluster, nodes))
        design = self._next_stage(design, members, records.proxies(nodes, recorded), now)
        if design.stage.needs_everyone and chosen.down:
            causes = "; ".join(f"{host}: {self._hosts[host].unseen}" for host in chosen.down)
            raise MusterError(
                f"The control plane must {design.stage.title}, which is not safe while {listed(chosen.down)} cannot "
                f"be reached. Bring that up, replace it, or undo the change. ({causes})"
            )
        return replace(design, record=self._record(design, phases))

    def _phases(self, chosen: Roster, stored: PoolRecord | None) -> dict[str, Member]:
        """By host: each member, and each that has begun to leave."""
        before, names = stored.members if stored else {}, {host.lower(): host for host in self._hosts}
        in_etcd = {each["address"]: each["name"] for each in chosen.etcd}
        phases = {}
        for key, member in before.items():
            seen = self._hosts.setdefault(
                names.get(key, key), Candidate(key, unseen=NOT_IN_THE_INVENTORY, wanted=False)
            )
            renamed = seen.host not in chosen.members and member.node in in_etcd.values()
            if member.state == "retiring" and not (seen.is_worker or renamed):
                phases[seen.host] = member
        for host in (*chosen.members, *chosen.former):
            facts, earlier = self._hosts[host].facts, before.get(host.lower())
            node = facts.node_name if facts else earlier.node if earlier else in_etcd.get(chosen.addresses[host])
            phases[host] = replace(earlier or Member(host.lower(), "", applied=IN_SERVICE), node=node or host.lower())
        return phases

    def _record(self, design: Design, phases: dict[str, Member]) -> PoolRecord:
        """A member that had begun to leave, and is to stay after all, is owed its return to service."""
        members = []
        for host in dict.fromkeys((*design.addresses, *filter(None, [design.leaving]), *phases)):
            member = phases.get(host) or Member(host.lower(), self._facts(host).node_name, applied=IN_SERVICE)
            if host in design.addresses and host != design.leaving and member.state == "retiring":
                member = replace(member, state="active", phase="work", drained=True, failed="")
            if host in (*design.addresses, design.leaving) or member.state == "retiring":
                members.append(member)
        return PoolRecord(self._spec.control_plane.policy).with_members(members)

    def _next_stage(self, design: Design, members: Members, proxies: dict[str, list[str]], now: float) -> Design:
        spec, chosen = self._spec, design.roster
        serving = [each for each in map(self._hosts.__getitem__, chosen.members) if each.in_service]
        ahead = [Stage("renew")]
        if not self._heals_only:
            ahead = stages.of_the_configuration(
                spec, serving, design.releases, rewritten=design.fixed["encrypt_secrets"]
            )
        later = [*members.outlook(), *(stage.title for stage in ahead if stage.title)]
        if self.run.declaration.extra_work.kind:
            return self._for_extra_work(
                design, later, is_settled=len(ahead) == 1 and not (members.urgent_move() or members.outlook())
            )
        if not self._heals_only and (
            self.progress.adopts or any(each.facts and each.facts.foreign for each in serving)
        ):
            self.progress.adopts = True
            return replace(design, stage=Stage("take_over", "be adopted"), releases=[], later=later)
        windows = spec.control_plane.policy.windows
        is_shut = not (self.run.declaration.ignore_windows or is_open(windows, now))
        move = members.urgent_move() or self._unless_stranding(members.planned_move(), design, members, proxies)
        if move and not (move.needs_window and is_shut):
            address = chosen.addresses.get(move.hosts[0]) or design.built.servers.get(move.hosts[0], "")
            if objection := members.objection(move, address):
                raise MusterError(
                    f"The control plane cannot {'add' if move.verb == 'join' else move.verb} {move.hosts[0]} now, "
                    f"because {objection}. Nothing was changed. Bring it back to health, or take the dead hosts out "
                    "of control_plane.machines; see docs/recovery.md."
                )
            return replace(design, stage=Stage("members", move=move), later=later, more=True)
        if is_shut and (move or ahead[0].kind in ("etcd", "upgrade", "encrypt")):
            opening = next_opening_in_words(windows, now)
            self.run.report.progress(
                f"The control plane waits for a maintenance window to {listed(later)}. The next opens on "
                f"{opening}. Run again then, or set muster_ignore_windows=true."
            )
            return replace(design, stage=Stage("renew"), releases=[])
        if ahead[0].needs_everyone and (away := self._staying_in_maintenance(members)):
            self.run.report.warn(
                f"The control plane puts this off while {listed(away)} is in maintenance: {listed(later)}."
            )
            return replace(design, stage=Stage("renew"), releases=[])
        if ahead[0].needs_everyone and members.in_maintenance:
            return replace(design, stage=Stage("renew"), later=later, more=True)
        return replace(design, stage=ahead[0], later=[s.title for s in ahead[1:] if s.title], more=len(ahead) > 1)

    def _staying_in_maintenance(self, members: Members) -> list[str]:
        return [host for host in members.in_maintenance if host in (*members.set_aside, *members.roster.down)]

    def _for_extra_work(self, design: Design, later: list[str], *, is_settled: bool) -> Design:
        """Edits that need only a turn on each host share its drain. A patch or roll begins nothing larger."""
        work = self.run.declaration.extra_work
        is_settled &= not any(each.facts and each.facts.foreign for each in self._candidates if each.in_service)
        if not is_settled:
            self.run.report.progress(
                f"Left for muster.kube.cluster: {listed(later) or 'what an earlier run has begun'}"
            )
        return replace(
            design,
            stage=Stage("settle" if is_settled else "renew", work.kind),
            releases=[],
            extra_work=rolls.resumed(self.run.cluster, work) if design.answers else work,
        )

    def _unless_stranding(
        self, move: Move | None, design: Design, members: Members, proxies: dict[str, list[str]]
    ) -> Move | None:
        """The nodes must know the hosts that stay, and learn of new ones only when the pools run."""
        self.progress.obstacle = ""
        if not (move and members.leaving):
            return move
        if objection := members.why_they_must_stay():
            raise MusterError(f"{listed(members.leaving)} cannot leave the control plane, because {objection}")
        after = [design.built.servers[host] for host in (*members.kept, *members.arriving)]
        leaving = [name for host in members.leaving for name in (design.addresses[host], self._hosts[host].login.name)]
        kubeconfig.refuse_losing_its_server(self.run, leaving)
        if nodes := membership.stranded(proxies, list(design.addresses.values()), after):
            self.progress.obstacle = (
                f"{listed(members.leaving)} cannot leave the control plane yet, because the proxies of {listed(nodes)} "
                "do not list the hosts that stay. Run muster.kube.site, or the kubelet role on nodes outside the "
                "pools, and then this again."
            )
            return None
        return move
