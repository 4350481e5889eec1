"""Make-believe hosts and etcd, on which the real `decide`, plans and table of phases run.

The hosts do as they are told, and refuse less than real ones, so that a wrong decision shows as a broken promise.
A run can be killed, or lose a host, after any change.
"""

import contextlib
import copy
from dataclasses import dataclass, field, replace
from functools import singledispatchmethod
from pathlib import Path

from ansible_collections.muster.kube.plugins.module_utils import _releases as releases
from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane import image_tags, quorum
from ansible_collections.muster.kube.plugins.module_utils._agent.control_plane.context import COMPONENTS
from ansible_collections.muster.kube.plugins.module_utils._control_plane import projection
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.kubeadm_config import (
    encryption_of,
    etcd_tag_of,
    flags_of,
)
from ansible_collections.muster.kube.plugins.module_utils._control_plane.decide import decide
from ansible_collections.muster.kube.plugins.module_utils._control_plane.declaration import (
    SCOPES,
    BackupArchive,
    Declaration,
)
from ansible_collections.muster.kube.plugins.module_utils._control_plane.execution.turns import WithNoNode
from ansible_collections.muster.kube.plugins.module_utils._control_plane.operations.questions import (
    FindReleases,
    Question,
)
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning import roster, steps, turns
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning.comparing import changes_for
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning.plan import plan_for
from ansible_collections.muster.kube.plugins.module_utils._control_plane.planning.renewal import DAY, Expiry
from ansible_collections.muster.kube.plugins.module_utils._control_plane.snapshot import Api, Kubeconfig, Snapshot
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._module import Reporter
from ansible_collections.muster.kube.plugins.module_utils._pool.model import Node
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.patching import ExtraWork
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.postpone import Postponed
from ansible_collections.muster.kube.plugins.module_utils._run.waves.phases import Hook
from ansible_collections.muster.kube.plugins.module_utils._run.waves.runner import WaveRunner
from ansible_collections.muster.kube.plugins.module_utils._values import Version, merged
from support import candidates
from support.candidates import address
from support.pool_model import NOW, Killed, ModelCluster

HOSTS = "abcdefg"
#: With the first of these flags an API server exits as it starts. With the second it starts, and fails its checks.
CRASHES, HARMS = "crashes", "harms"
#: This Corefile makes the change to what the cluster shares fail its checks.
BAD_COREFILE = ". { bad }"


class BrokenPromise(AssertionError):
    pass


@dataclass
class Machine:
    is_up: bool = True
    #: A Membership, and what `applied` was before a change that is not confirmed.
    record: dict | None = None
    last_good: dict | None = None
    #: The etcd cluster whose data it has.
    data: int | None = None
    etcd_tag: str = ""
    kubelet: str = ""
    expires: float = 0
    #: Its static pods are between two manifests.
    is_stopped: bool = False
    #: Of its etcd's database.
    size: int = 10**7
    quota: int = 2 << 30

    @property
    def applied(self):
        return self.record["applied"] if self.record else {}


@dataclass
class Stored:
    """What etcd holds."""

    #: Whether each member is a learner, by host.
    members: dict = field(default_factory=dict)
    nodes: dict = field(default_factory=dict)
    records: dict = field(default_factory=dict)
    has_admin: bool = False
    built: object = None
    entries: dict = field(default_factory=dict)
    addons: tuple = ()
    corefile: str | None = None
    last_good: tuple | None = None


class Site:
    def __init__(self, **declared):
        self.machines = {host: Machine() for host in HOSTS}
        #: By their ids, the etcd clusters that have been started. The last is the one that counts.
        self.etcds, self.kubeconfig, self.archives = [], None, []
        self.declared, self.candidates, self.maintenance = {}, HOSTS, []
        self.now, self.time_passes, self.leases = NOW, False, []
        self.more_of_the_api, self.alarms, self.corrupt, self.size_in_use, self.leader = {}, [], "", 10**7, ""
        self.declare(**declared)

    def declare(self, **changes):
        self.declared = merged(self.declared, changes)

    # What is so.

    @property
    def stored(self):
        return self.etcds[-1]

    @property
    def members(self):
        return "".join(sorted(self.stored.members)) if self.etcds else ""

    def _runs_etcd(self, host, etcd):
        machine = self.machines[host]
        is_running = machine.is_up and machine.data == etcd and not machine.is_stopped
        return is_running and host in self.etcds[etcd].members and machine.expires > self.now

    def has_quorum(self, etcd=None):
        etcd = len(self.etcds) - 1 if etcd is None else etcd
        voters = [host for host, learns in self.etcds[etcd].members.items() if not learns] if self.etcds else []
        return 2 * sum(self._runs_etcd(host, etcd) for host in voters) > len(voters)

    def ready(self, host):
        machine = self.machines[host]
        if machine.data is None or not (self._runs_etcd(host, machine.data) and self.has_quorum(machine.data)):
            return []
        return [] if self.etcds[machine.data].members[host] else list(COMPONENTS if machine.applied else COMPONENTS[:1])

    def _observation(self, host):
        machine = self.machines[host]
        if not (machine.is_up and machine.record):
            return None
        listed = (
            self.etcds[machine.data].members if machine.data is not None and self._runs_etcd(host, machine.data) else {}
        )
        members = [
            {
                "name": each,
                "address": address(each),
                "learner": learns,
                "leader": each == self.leader,
                "up": self.ready(each)[:2],
            }
            for each, learns in listed.items()
        ]
        tags = {"etcd": machine.etcd_tag} if machine.data is not None else {}
        if machine.applied:
            tags["kube-apiserver"] = machine.applied["ClusterConfiguration"]["kubernetesVersion"]
        view = {"address": address(host), "tags": tags, "ready": self.ready(host), "members": members}
        sizes = {"size": machine.size, "size_in_use": self.size_in_use, "quota": machine.quota}
        alarms = {"alarms": list(self.alarms), "corrupt": list(map(address, self.corrupt))}
        return {**view, "cluster_id": str(machine.data), **alarms, **sizes}

    def _look(self, host):
        machine = self.machines[host]
        if not machine.is_up:
            return replace(candidates.down(host), wanted=host in self.candidates)
        record = machine.record and {
            **copy.deepcopy(machine.record),
            "unconfirmed": machine.last_good is not None,
            "altered": ["etcd"] if machine.is_stopped and machine.applied else [],
        }
        ca = (record or {}).get("ca")
        seen = candidates.blank(
            host,
            membership=record,
            control_plane=bool(record),
            observation=self._observation(host),
            has_etcd_data=machine.data is not None,
            parts={"kubelet": {"notes": {"version": machine.kubelet}}} if machine.kubelet else {},
            certificates={layout.CA: ca} if ca else {},
            healthy=True,
            clock=self.now,
        )
        expiries = [Expiry("apiserver", machine.expires - 365 * DAY, machine.expires, False)] if machine.expires else []
        return replace(seen, wanted=host in self.candidates, trusts=frozenset(filter(None, [ca])), expiries=expiries)

    # The playbook.

    def run(self, playbook="cluster", *, check=False, after=None, then=None, **more):
        """Returns the title of each operation that had steps. `then` is called `after` so many changes."""
        scope, spec = SCOPES[playbook], candidates.spec(**self.declared)
        paths = Path("/kubeconfig"), Path("/backups")
        more.setdefault(
            "extra_work", ExtraWork(scope.extra_work, tasks="roll.yml", began="now" * bool(scope.extra_work))
        )
        declared = Declaration(
            scope, spec, list(self.candidates), list(HOSTS), list(HOSTS), *paths, check_mode=check, **more
        )
        self._declared = replace(
            declared, in_maintenance=[host for host in self.maintenance if host in self.candidates]
        )
        self._after, self._then, self.titles, self.lines, self.notes, self.log = after, then, [], [], [], []
        self.done = []
        with contextlib.suppress(Killed):
            self._rounds(self._asked())
        return self.titles

    def _asked(self):
        """The candidates, and the members that the API or else the candidates name."""
        if self._declared.archive:
            named = self._declared.archive.members
        elif self.kubeconfig and self.has_quorum() and self.stored.records:
            named = self.stored.records["control-plane"].members
        else:
            named = roster.left_out(self._declared.spec, list(map(self._look, self.candidates)), HOSTS)
        return list(dict.fromkeys((*self.candidates, *named)))

    def _rounds(self, asked):
        projected = None
        for _round in range(projection.MOST_ROUNDS):
            snapshot = projected or Snapshot(
                self.now,
                {h: self._look(h) for h in asked},
                self._look_at_the_workers(),
                self.kubeconfig,
                done=self.done,
            )
            while isinstance(operation := decide(snapshot, self._declared), Question):
                snapshot = self._answer(snapshot, operation)
            plan = plan_for(operation, changes := changes_for(operation))
            self.titles += [operation.title] if plan.steps and operation.title else []
            self.lines += plan.lines
            self.notes += [note.text for note in plan.notes]
            if not self._declared.check_mode or operation.is_read_only:
                self._carry_out(operation, changes, plan)
                self.done = [*self.done, *plan.steps]
            elif operation.plans_hosts:
                projected = projection.after(operation, changes, plan)
            if operation.is_last:
                return
        raise BrokenPromise(f"the run never ends: {self.titles[-3:]}")

    def _look_at_the_workers(self):
        return []

    def _answer(self, snapshot, question):
        if isinstance(question, FindReleases):
            return replace(
                snapshot, releases={each: Version(1, each.minor, 9) for each in question.minors} | snapshot.releases
            )
        stored = self.stored
        known = stored.built, dict(stored.entries), stored.records.get("control-plane"), {}, stored.addons
        api = Api(dict(self.nodes), *known, stored.last_good is not None, extra_work=self._declared.extra_work)
        return replace(snapshot, api=replace(api, **self.more_of_the_api))

    def _carry_out(self, operation, changes, plan):
        self.operation, self._changes = operation, changes
        self._health = {host: each.host.observation for host, each in changes.items()}
        if plan.steps and operation.cluster.has_api:
            self.records["control-plane"] = operation.record
        for step in plan.steps:
            for host in [None] if isinstance(step, steps.Turn | steps.OnController) else step.hosts:
                if host and not self.machines[host].is_up and not isinstance(step, steps.CheckHealth):
                    raise MusterError(f"{host} is unreachable")
                self._take(step, host)
                self.moved()

    def moved(self):
        if self._after is not None:
            self._after -= 1
            if self._after == 0:
                self._then()

    def run_until(self, is_reached):
        """Kills the run at the first change after which that holds."""

        def look():
            self._after = 1
            if is_reached():
                self.kill()

        self.run(after=1, then=look)
        assert is_reached()

    def kill(self):
        raise Killed

    @contextlib.contextmanager
    def _own_act(self, what):
        """A cluster of one cannot restart without a pause."""
        had_quorum = self.has_quorum() and len(self.stored.members) > 1
        yield
        if had_quorum and not self.has_quorum():
            raise BrokenPromise(f"the quorum was lost to {what}")
        self.moved()

    def _insist(self, action, host):
        """As the host does, just before it acts."""
        views = [view for view in map(self._observation, self.stored.members) if view and "etcd" in view["ready"]]
        ready = {view["address"]: view["ready"] for view in self._health.values() if view}
        if objection := quorum.objection(
            quorum.seats(views[0]["members"] if views else [], ready), [], action, address(host)
        ):
            raise MusterError(objection)

    # What pool_model's ModelCluster works on.

    @property
    def records(self):
        return self.stored.records

    @property
    def nodes(self):
        nodes = self.stored.nodes
        for name, node in nodes.items():
            is_ready = self.machines[name].is_up and bool(self.machines[name].kubelet)
            nodes[name] = node if node.ready == is_ready else replace(node, ready=is_ready, since=self.now)
        return nodes

    def edit(self, name, **changes):
        self.nodes[name] = replace(self.nodes[name], **changes)

    # The steps.

    @singledispatchmethod
    def _take(self, step, host):
        assert isinstance(
            step, steps.Lock | steps.AwaitHealth | steps.TryUpgrade | steps.ReadKeys | steps.RewriteAll | steps.Compact
        ), step

    @_take.register
    def _(self, step: steps.CheckHealth, host):
        self._health[host] = self._observation(host)

    @_take.register
    def _(self, step: steps.SaveRecords, host):
        cluster = self.operation.cluster
        self.machines[host].record.update(
            members=cluster.roster.addresses, fixed=step.fixed, generation=cluster.generation
        )

    @_take.register
    def _(self, step: steps.FetchCredential, host):
        if self.stored.has_admin:
            self.kubeconfig = Kubeconfig(frozenset([self.machines[host].record["ca"]]))

    @_take.register
    def _(self, step: steps.BeginUpgrade, host):
        self.stored.entries.update(step.entries)

    @_take.register
    def _(self, step: steps.BackUp, host):
        machine, record = self.machines[host], self.machines[host].record
        release = Version.parse(machine.applied["ClusterConfiguration"]["kubernetesVersion"], "")
        known = record["ca"], record["ca"], frozenset([record["ca"]]), self.now, release, machine.etcd_tag, 1
        archive = BackupArchive(
            Path("/backup"), "prod", *known, record["members"], [], record["fixed"], {}, machine.applied, ""
        )
        self.archives.append((archive, copy.deepcopy(self.etcds[machine.data])))

    def _enrol(self, host, ca, restoring=False):
        machine, operation, cluster = self.machines[host], self.operation, self.operation.cluster
        before = machine.record or {"etcd_has_run": False}
        if machine.data is not None and before.get("ca") != ca:
            raise BrokenPromise(f"{host} got other keys than those of its data")
        machine.record = roster.fresh_record("prod", address(host), ca, cluster.fixed, {}) | {
            "members": operation.addresses,
            "generation": cluster.generation,
            "restored": cluster.restored,
            "etcd_has_run": before["etcd_has_run"],
            "unproven": operation.leaves_unproven,
            "restoring": restoring,
        }
        machine.expires, machine.last_good = self.now + 365 * DAY, None

    @_take.register
    def _(self, step: steps.ShareKeys, host):
        if not (self.machines[host].record or {}).get("ca"):
            self._enrol(host, f"ca of {host}")

    @_take.register
    def _(self, step: steps.Prepare, host):
        machine, change, cluster = self.machines[host], self._changes[host], self.operation.cluster
        machine.is_stopped = False
        if change.due:
            machine.expires = self.now + 365 * DAY
        if not change.host.in_service:
            self._enrol(host, cluster.ca or self.machines[cluster.roster.lead].record["ca"], step.restoring)
            machine.kubelet = str(change.release)

    def _start_etcd(self, host):
        machine, change = self.machines[host], self._changes[host]
        newest = max(machine.etcd_tag, releases.etcd_tag(change.release), key=image_tags.release)
        machine.etcd_tag = etcd_tag_of(change.documents) or newest
        machine.data, machine.record["etcd_has_run"] = len(self.etcds) - 1, True

    @_take.register
    def _(self, step: steps.CreateEtcd, host):
        if self.etcds:
            raise BrokenPromise(f"{host} starts an empty etcd, although the cluster has had data")
        self.etcds.append(Stored({host: False}))
        self._start_etcd(host)

    @_take.register
    def _(self, step: steps.RestoreEtcd, host):
        _archive, stored = next(each for each in self.archives if each[0] == self._declared.archive)
        self.etcds.append(replace(copy.deepcopy(stored), members={host: False}))
        self._start_etcd(host)

    @_take.register
    def _(self, step: steps.JoinEtcd, host):
        members = self.stored.members
        if self.machines[host].data is None:
            others = [each for each in members if each != host]
            if not (self.has_quorum() and all("etcd" in self.ready(each) for each in others)):
                raise MusterError("another member is not healthy")
            with self._own_act(f"adding {host}"):
                members[host] = True
            self._start_etcd(host)
            self.moved()
        if not (self.has_quorum() and self._runs_etcd(host, len(self.etcds) - 1)):
            raise MusterError(f"{host} cannot be promoted")
        with self._own_act(f"promoting {host}"):
            members[host] = False

    @_take.register
    def _(self, step: steps.StartServers, host):
        if host == step.joins_etcd_first:
            self._take(steps.JoinEtcd(), host)
        documents = self._changes[host].documents
        if CRASHES in dict(flags_of(documents)) or "etcd" not in self.ready(host):
            raise MusterError("kube-apiserver exits as it starts")
        self.machines[host].record["applied"] = documents
        self.stored.nodes.setdefault(host, Node(host))
        self._check_the_servers()

    @_take.register
    def _(self, step: steps.Stop, host):
        machine = self.machines[host]
        if machine.record:
            machine.record.update(restoring=True, applied={})
            machine.data, machine.etcd_tag, machine.last_good = None, "", None

    @_take.register
    def _(self, step: steps.CorrectRecords, host):
        self.stored.nodes = {name: node for name, node in self.nodes.items() if name in self.operation.addresses}

    @_take.register
    def _(self, step: steps.EndRestore, host):
        self.machines[host].record["restoring"] = False

    @_take.register
    def _(self, step: steps.RemoveKubeconfig, host):
        self.kubeconfig = None

    @_take.register
    def _(self, step: steps.Defragment, host):
        if step.checks_the_quorum:
            self._insist("visit", host)
        self.machines[host].size = self.size_in_use
        self.log.append(f"defragment {host}")

    @_take.register
    def _(self, step: steps.RaiseQuota, host):
        self.machines[host].quota = step.quota

    @_take.register
    def _(self, step: steps.SetDataAside, host):
        with self._own_act(f"setting the data of {host} aside"):
            self.machines[host].data = None

    @_take.register
    def _(self, step: steps.Disarm, host):
        if step.quota and self.size_in_use > step.quota:
            raise MusterError("its data really is too large")
        self.alarms, self.corrupt = [], ""

    @_take.register
    def _(self, step: steps.Blank, host):
        self.machines[host] = Machine()
        if not any(each.record for each in self.machines.values()):
            self.etcds.clear()

    @_take.register
    def _(self, step: steps.Turn, host):
        operation, self._turn = self.operation, step
        if step.takes_down:
            turns.refuse_losing_the_quorum(operation, step, self._health.values())
        backend = ModelCluster(self) if step.step.node else WithNoNode(turns.record_with_no_node(operation))
        files = {"control-plane": {**operation.cluster.policy.hooks, "roll": "roll.yml"}}
        runner = WaveRunner.start(
            [step.step], backend, Reporter(), postponed=Postponed(), ignore_windows=True, hook_files=files
        )
        runner.wave.visits[0].role, runner.wave.visits[0].stand_in = "control_plane", step.stand_in
        for error in runner.run_all(self._on_host).values():
            raise MusterError(error)

    # The role's entry points for the table of phases.

    def _on_host(self, task, visit):
        if isinstance(task, Hook):
            self.log.append(f"{task.hook} {visit.muster_step(task.hook)['action']} {visit.host}")
            return None
        name, subject = task.operation(visit).entry_point, "shared" if isinstance(self._turn, steps.Share) else "host"
        try:
            if not self.machines[visit.worked_from].is_up:
                raise MusterError("The host is unreachable")
            if name != "stage":
                getattr(self, f"_{name}_{subject}")(visit)
                self.moved()
        except MusterError as error:
            return str(error)
        return None

    def _apply_host(self, visit):
        machine, change, cluster = self.machines[visit.host], self._changes[visit.host], self.operation.cluster
        visit.changed = bool(change.summary)
        if (change.restarts or change.node.pauses) and cluster.lead.serves:
            self._insist("visit", visit.host)
        if change.anew or change.node.pauses:
            self._restart(visit.host)
        machine.is_stopped = False
        if CRASHES in dict(flags_of(change.documents)):
            raise MusterError("kube-apiserver exits as it starts")
        if change.due:
            machine.expires = self.now + 365 * DAY
        if change.reasons:
            is_a_step = self.operation.target.release or self.operation.target.encryption
            machine.last_good = machine.applied if is_a_step or not machine.last_good else machine.last_good
            machine.record["applied"] = change.documents
        if change.anew:
            self._start_etcd(visit.host)
        if change.node.reasons:
            if visit.step.node and not self.nodes[visit.host].cordoned:
                raise BrokenPromise(f"the kubelet of {visit.host} is upgraded with no drain")
            machine.kubelet = str(change.release)
        self._check_the_servers()

    def _restart(self, host):
        with self._own_act(f"restarting {host}"):
            self.machines[host].is_stopped = True

    def _check_the_servers(self):
        running = list(filter(None, (self.machines[host].applied for host in self.members)))
        minors = [Version.parse(each["ClusterConfiguration"]["kubernetesVersion"], "").minor for each in running]
        if minors and max(minors) - min(minors) > 1:
            raise BrokenPromise(f"the API servers are more than one minor release apart: {minors}")
        if {"off", "write"} <= set(map(encryption_of, running)):
            raise BrokenPromise("one API server writes Secrets that another cannot read")

    def _verify_host(self, visit):
        if not self.ready(visit.host) or HARMS in dict(flags_of(self.machines[visit.host].applied)):
            raise MusterError("it does not pass its checks")

    def _confirm_host(self, visit):
        machine = self.machines[visit.host]
        machine.last_good, machine.record["unproven"] = None, False

    def _revert_host(self, visit):
        machine = self.machines[visit.host]
        machine.record["applied"], machine.last_good = machine.last_good or machine.applied, None

    def _restart_host(self, visit):
        self.log.append(f"restart {visit.host}")
        self.machines[visit.host].kubelet = str(self.operation.cluster.release)

    def _started_host(self, visit):
        self.log.append(f"started {visit.host}")

    def _remove_host(self, visit):
        leaving = self.operation.leaving
        if leaving in self.operation.addresses and leaving in self.stored.members:
            self._insist("remove", leaving)
            with self._own_act(f"removing {leaving}"):
                del self.stored.members[leaving]
        if visit.worked_from == leaving:
            self.machines[leaving] = Machine()

    def _apply_shared(self, visit):
        stored, cluster = self.stored, self.operation.cluster
        if cluster.has_api:
            stored.last_good = stored.last_good or (stored.corefile,)
        stored.has_admin = True
        self.moved()
        self.kubeconfig = Kubeconfig(frozenset([self.machines[visit.host].record["ca"]]))
        if self._turn.addons:
            stored.addons, stored.corefile = self._turn.addons, cluster.spec.dns.corefile

    def _verify_shared(self, visit):
        if (self.stored.corefile or "").strip() == BAD_COREFILE:
            raise MusterError("coredns is not ready")

    def _confirm_shared(self, visit):
        stored, cluster = self.stored, self.operation.cluster
        if not cluster.has_api:
            self.records["control-plane"] = turns.record_after_a_build(
                self.operation, self.records.get("control-plane")
            )
        stored.last_good = None
        self.moved()
        if self._turn.entries:
            stored.built, stored.entries = cluster.built, dict(self._turn.entries)

    def _revert_shared(self, visit):
        if self.stored.last_good:
            (self.stored.corefile,), self.stored.last_good = self.stored.last_good, None


def flags(**named):
    return {"kubeadm_config": {"ClusterConfiguration": {"apiServer": {"extraArgs": named}}}}


def etcd_tag(tag):
    return {"kubeadm_config": {"ClusterConfiguration": {"etcd": {"local": {"imageTag": tag}}}}}


def built(size=3, **declared):
    site = Site(**merged({"control_plane": {"size": size}}, declared))
    site.run()
    return site
