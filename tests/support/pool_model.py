"""A make-believe rack for the planner: it carries plans out one small move at a time, so that any can be the last."""

from dataclasses import dataclass, field, replace

from ansible_collections.muster.kube.plugins.module_utils._cluster.settle import settled
from ansible_collections.muster.kube.plugins.module_utils._pool.fleet import plan_fleet
from ansible_collections.muster.kube.plugins.module_utils._pool.marks import member_patch
from ansible_collections.muster.kube.plugins.module_utils._pool.model import Host, Node, World
from ansible_collections.muster.kube.plugins.module_utils._pool.progress import after_closing, after_opening
from ansible_collections.muster.kube.plugins.module_utils._pool.spec import PoolSpec

NOW = 1_000_000
NEWEST = "1.34.3"


@dataclass
class Rack:
    machines: list[str]
    records: dict = field(default_factory=dict)
    nodes: dict = field(default_factory=dict)
    #: The version and the config on each host that has a kubelet of ours.
    installed: dict = field(default_factory=dict)
    access: dict = field(default_factory=dict)
    problems: dict = field(default_factory=dict)
    #: Those that a restart does not bring back.
    incurable: set = field(default_factory=set)
    now: int = NOW

    def specs(self, pools):
        current = {name: record.spec for name, record in self.records.items()}
        pools = [{"name": "pool", "machines": self.machines, **pool} for pool in pools]
        return [PoolSpec.parse(pool, current=current.get(pool["name"]), whole=True) for pool in pools]

    def plan(self, *pools, mode="playbook", workload=None):
        specs = self.specs(pools) if pools else [record.spec for record in self.records.values()]
        owners = {key: spec for spec in specs if spec.name in self.records for key in self.records[spec.name].members}
        hosts = {key: self._survey(key, owners.get(key)) for key in self.machines if self.access.get(key) != "missing"}
        return plan_fleet(specs, self.records, World(dict(self.nodes), hosts, self.now, mode), workload)

    def run(self, *pools, **how):
        plan = self.plan(*pools, **how)
        for _ in self.moves(plan):
            pass
        return plan

    def moves(self, fleet):
        """Yields after each change to a record, a node or a host."""
        for plan in fleet.plans.values():
            yield self._store(plan.record)
            for member in plan.record.members.values():
                if member.counts and member.node in self.nodes:
                    self._mark(plan.record, member.machine)
            for name in plan.uncordon:
                yield self._uncordon(name)
            yield self._store(settled(plan.record, self.nodes))
        for wave in fleet.waves:
            for step in wave:
                if step.drains and step.node in self.nodes and not self.nodes[step.node].cordoned:
                    yield self.edit(step.node, cordoned=True, our_cordon=True)
            yield from self._follow(after_opening, wave)
            for step in wave:
                yield from self._work(step)
            failed = [step for step in wave if step.wait and step.work and not self.nodes[step.node].ready]
            for step in wave:
                yield self._close(step)
            yield from self._follow(after_closing, [step for step in wave if step not in failed])
            if failed:
                return

    def edit(self, name, **changes):
        self.nodes[name] = replace(self.nodes[name], **changes)

    def fail(self, name, ago=0, *, dead=False):
        self.edit(name, ready=False, since=self.now - ago)
        if dead:
            self.access[name] = "unreachable"

    def members(self, pool="pool"):
        return (
            [key for key, member in self.records[pool].members.items() if member.counts] if pool in self.records else []
        )

    def available(self, pool="pool"):
        return [key for key in self.members(pool) if key in self.nodes and self.nodes[key].available]

    def _survey(self, key, spec):
        access = self.access.get(key, "reachable")
        if access != "reachable":
            return Host(key, key, access)
        change = "join"
        if key in self.installed and spec:
            version, config, seeds = self.installed[key]
            changes = {
                "drain": spec.version and str(spec.version) != version,
                "restart": config != spec.kubelet_config,
                "quiet": seeds != spec.seed_images,
                "none": True,
            }
            change = next(kind for kind, due in changes.items() if due)
        return Host(key, key, access, change, problems=self.problems.get(key, ()))

    def _store(self, record):
        self.records[record.spec.name] = record
        if not record.spec.present and not record.members:
            del self.records[record.spec.name]

    def _follow(self, change, steps):
        for pool in sorted({step.pool for step in steps}):
            yield self._store(change(self.records[pool], tuple(step for step in steps if step.pool == pool)))

    def _work(self, step):
        key, spec = step.machine, self.records[step.pool].spec
        assert not step.work or self.access.get(key, "reachable") == "reachable", step
        if step.work == "remove":
            self.installed.pop(key, None)
            yield self.edit(key, ready=False, since=self.now) if key in self.nodes else None
        elif step.work:
            if step.work == "apply":
                version = str(spec.version or self.installed.get(key, [NEWEST])[0])
                self.installed[key] = (version, spec.kubelet_config, spec.seed_images)
                yield
            taints = tuple(taint.as_api() for taint in spec.taints)
            self.nodes.setdefault(
                key, Node(key, api_taints=taints, allocatable={"cpu": "4", "memory": "8Gi", "pods": "9"})
            )
            yield self.edit(key, version=f"v{self.installed[key][0]}", ready=key not in self.incurable and step.wait)

    def _close(self, step):
        record = self.records[step.pool]
        if step.work == "remove":
            self.nodes.pop(step.node, None)
        elif step.verb != "retire":
            self._mark(record, step.machine, drained=step.drains)
            self._uncordon(step.node)
        elif record.members[step.machine].adopted:
            self._uncordon(step.node)

    def _uncordon(self, name):
        if self.nodes[name].our_cordon:
            self.edit(name, cordoned=False, our_cordon=False)

    def _mark(self, record, key, drained=False):
        node = self.nodes[key]
        patch = member_patch(node, record.members[key], record, drained=drained)
        labels = {**node.labels, **patch.get("metadata", {}).get("labels", {})}
        self.edit(
            key,
            labels={name: value for name, value in labels.items() if value is not None},
            api_taints=tuple(patch.get("spec", {}).get("taints", node.api_taints)),
        )


def rack(count, *pools):
    """Machines m1, m2 and so on, with these pools settled on them."""
    built = Rack([f"m{number}" for number in range(1, count + 1)])
    if pools:
        built.run(*pools)
    return built


def verbs(plan):
    """The waves, as in ["join m3", "drain m1 + drain m2"]."""
    return [" + ".join(f"{step.verb} {step.machine}" for step in wave) for wave in plan.waves]
