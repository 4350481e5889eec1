"""A make-believe cluster and its hosts, on which the real planner and the real table of phases run.

A run can be cut short after any change to a record, a node or a host.
"""

import contextlib
from dataclasses import dataclass, field, replace

from ansible_collections.muster.kube.plugins.module_utils._cluster.marking import once_marked
from ansible_collections.muster.kube.plugins.module_utils._module import Reporter
from ansible_collections.muster.kube.plugins.module_utils._pool.model import PLAYBOOK, Host, Node, World
from ansible_collections.muster.kube.plugins.module_utils._pool.options.spec import PoolSpec
from ansible_collections.muster.kube.plugins.module_utils._pool.planning import marks
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.fleet import plan_fleet
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.on_demand import and_its_fallbacks
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.patching import ExtraWork, Updates
from ansible_collections.muster.kube.plugins.module_utils._pool.volumes import LocalVolumes
from ansible_collections.muster.kube.plugins.module_utils._run.waves.phases import Hook
from ansible_collections.muster.kube.plugins.module_utils._run.waves.runner import WaveRunner, role_settings_for

#: Monday 1970-01-12, 13:46 UTC.
NOW = 1_000_000
NEWEST = "1.34.3"
#: A host takes this kubelet_config, and its node stays Ready, but no pod starts on it.
BAD_CONFIG = {"resolvConf": "/nowhere"}
#: With this one its node is NotReady.
FATAL_CONFIG = {"podCIDR": "none"}


class Killed(BaseException):
    """No `except Exception` sees it, just as no code runs after SIGKILL."""


class ModelCluster:
    """The phases' Backend. It has no pods, and its waits take no time."""

    def __init__(self, rack):
        self.rack, self._removed = rack, {}

    def now(self):
        return self.rack.now

    def wait(self, seconds, pause=None):
        yield 0
        self.rack.now += seconds * self.rack.time_passes
        yield seconds

    def renew_lock(self, seconds):
        self.rack.leases.append(seconds)

    def record(self, pool):
        return self.rack.records.get(pool) or self._removed[pool]

    def save(self, record):
        name = record.spec.name
        if record.is_obsolete:
            self._removed[name] = record
            self.rack.records.pop(name, None)
        elif record == self.rack.records.get(name):
            return
        else:
            self.rack.records[name] = record
        self.rack.moved()

    def nodes(self, names):
        return {name: self.rack.nodes[name] for name in names if name in self.rack.nodes}

    def available_nodes(self):
        return {name for name, node in self.rack.nodes.items() if node.available}

    def edit_nodes(self, found, decide):
        patched = {node.name: patch for node in list(found) if (patch := decide(node))}
        for name, patch in patched.items():
            node, spec = self.rack.nodes[name], patch.get("spec", {})
            labels = {**node.labels, **patch.get("metadata", {}).get("labels", {})}
            cordon = dict.fromkeys(("cordoned", "our_cordon"), bool(spec.get("unschedulable")))
            self.rack.edit(
                name,
                annotations={**node.annotations, **patch.get("metadata", {}).get("annotations", {})},
                labels={key: value for key, value in labels.items() if value is not None},
                api_taints=tuple(spec.get("taints", node.api_taints)),
                **(cordon if "unschedulable" in spec else {}),
            )
            self.rack.moved()
        return self.nodes(patched)

    def delete_nodes(self, names):
        for name in names:
            del self.rack.nodes[name]
            self.rack.moved()

    def drain(self, targets):
        assert all(self.rack.nodes[name].cordoned for name in targets)
        self.rack.log += [f"drain {name}" for name in targets]

    def owners_on(self, names):
        return {name: set() for name in names}

    def objection_to_losing(self, node):
        return self.rack.volumes.objection([node], "abandon_volumes")

    def host_key(self, machine):
        return ""

    def refuse_losses(self, targets):
        pass

    def announce(self, reason, messages, is_warning=False):
        pass

    def has_more_to_check(self):
        return False

    def pods_started_since(self, node, moment):
        return []

    def remove_tokens(self, names):
        pass

    def shortfalls(self, owners, unchanged_only=False):
        return {}

    def unready_daemon_sets(self, node, before, joined):
        return []


@dataclass
class Rack:
    machines: list[str]
    records: dict = field(default_factory=dict)
    nodes: dict = field(default_factory=dict)
    #: The version, the config and the images on each host that has a kubelet of ours.
    installed: dict = field(default_factory=dict)
    #: What each host had before a change that is not confirmed yet.
    last_good: dict = field(default_factory=dict)
    access: dict = field(default_factory=dict)
    problems: dict = field(default_factory=dict)
    #: Those that a restart does not bring back.
    incurable: set = field(default_factory=set)
    #: How many more times each hook fails, by entries such as "check m1".
    failing: dict = field(default_factory=dict)
    #: The hosts for which muster_maintenance is set, and what a patch finds on each host.
    maintenance: set = field(default_factory=set)
    updates: dict = field(default_factory=dict)
    volumes: LocalVolumes = field(default_factory=LocalVolumes)
    now: int = NOW
    time_passes: bool = False
    #: Of the last run: what was done on the hosts, the lock's renewals, the errors by host, and the warnings.
    log: list = field(default_factory=list)
    leases: list = field(default_factory=list)
    errors: dict = field(default_factory=dict)
    warnings: list = field(default_factory=list)

    def specs(self, pools):
        current = {name: record.spec for name, record in self.records.items()}
        pools = [{"name": "pool", "machines": self.machines, **pool} for pool in pools]
        return [PoolSpec.parse(pool, current=current.get(pool["name"]), whole=True) for pool in pools]

    def plan(self, *pools, scope=PLAYBOOK, workload=None, ignore_windows=False, extra_work=None):
        specs = self.specs(pools) if pools else [record.spec for record in self.records.values()]
        owners = {key: spec for spec in specs if spec.name in self.records for key in self.records[spec.name].members}
        hosts = {key: self._survey(key, owners.get(key)) for key in self.machines if self.access.get(key) != "missing"}
        for key, host in hosts.items():
            found = self.updates.get(key, Updates()) if host.access == "reachable" else None
            hosts[key] = replace(host, maintenance=key in self.maintenance, updates=found)
        world = World(dict(self.nodes), hosts, self.now, scope, ignore_windows, extra_work=extra_work or ExtraWork())
        return plan_fleet(specs, self.records, replace(world, volumes=self.volumes), workload)

    def run(self, *pools, stop_after=None, **how):
        plan = self.plan(*pools, **how)
        self.carry_out(plan, stop_after, ignore_windows=how.get("ignore_windows", False))
        return plan

    def carry_out(self, fleet, stop_after=None, watch=lambda: None, ignore_windows=False):
        """`watch` is called after every change, and the run is killed after `stop_after` of them."""
        self._moves_left, self._watch, cluster, report = stop_after, watch, ModelCluster(self), Reporter()
        self.log, self.leases, self.errors, self.warnings = [], [], {}, report.warnings
        files = {name: {**record.spec.hooks, "roll": "tasks.yml"} for name, record in fleet.records.items()}
        with contextlib.suppress(Killed):
            for plan in fleet.plans.values():
                self._store_and_mark(cluster, plan)
            for wave in (each for planned in fleet.waves for each in and_its_fallbacks(planned)):
                runner = WaveRunner.start(
                    wave, cluster, report, postponed=fleet.postponed, ignore_windows=ignore_windows, hook_files=files
                )
                self.errors = runner.run_all(self._on_host)
                if self.errors:
                    return

    def moved(self):
        self._watch()
        if self._moves_left is not None:
            self._moves_left -= 1
            if self._moves_left <= 0:
                raise Killed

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
        return Host(key, key, access, change, problems=self.problems.get(key, ()), unconfirmed=key in self.last_good)

    def _store_and_mark(self, cluster, plan):
        record = plan.record
        cluster.save(record)
        members = {member.node: member for member in record.members.values() if member.counts}
        cluster.edit_nodes(cluster.nodes(members).values(), lambda n: marks.member_patch(n, members[n.name], record))
        cluster.edit_nodes(cluster.nodes(plan.uncordon).values(), marks.uncordon)
        cluster.save(once_marked(record, self.nodes))

    def _on_host(self, task, visit):
        key = visit.host
        if isinstance(task, Hook):
            entry = f"{task.hook} {key}"
            self.log.append(entry)
            self.failing[entry] = self.failing.get(entry, 0) - 1
            return "it said no" if self.failing[entry] >= 0 else None
        assert self.access.get(key, "reachable") == "reachable", visit.step
        entry_point = task.operation(visit).entry_point
        self.log.append(f"{entry_point} {key}")
        return getattr(self, f"_role_{entry_point}")(key, visit, role_settings_for(visit))

    def _role_stage(self, key, visit, pool):
        pass

    def _role_download(self, key, visit, pool):
        pass

    def _role_packages(self, key, visit, pool):
        assert self.nodes[key].cordoned
        visit.irreversible = True
        if self.failing.get(f"packages {key}"):
            return "a package failed"
        self.updates[key] = Updates(
            reboot="a kernel" if "kernel" in self.updates[key].names else self.updates[key].reboot
        )
        return self.moved()

    def _role_reboot(self, key, visit, pool):
        if self.updates.get(key, Updates()).reboot or visit.spec.patching.reboot == "always":
            assert self.nodes[key].cordoned
            visit.irreversible, self.updates[key] = True, Updates()
            self.log.append(f"boot {key}")
            self.moved()

    def _role_started(self, key, visit, pool):
        pass

    def _role_main(self, key, visit, pool):
        if pool["state"] == "absent":
            self.installed.pop(key, None)
            self.last_good.pop(key, None)
            if key in self.nodes:
                self.edit(key, ready=False, since=self.now)
            return self.moved()
        version = pool.get("version") or self.installed.get(key, [NEWEST])[0]
        wanted = (version, pool["kubelet_config"], pool["seed_images"])
        if key in self.installed and self.installed[key][0] != version:
            assert pool["allow_upgrade"], "the role refuses a change that needs a drain"
        if not pool["await_confirmation"]:
            self.last_good.pop(key, None)
        elif wanted != self.installed.get(key):
            self.last_good.setdefault(key, self.installed.get(key))
        visit.changed, self.installed[key] = wanted != self.installed.get(key), wanted
        self.moved()
        return self._role_restart(key, visit, pool)

    def _role_restart(self, key, visit, pool):
        works = key not in self.incurable and self.installed[key][1] != FATAL_CONFIG
        room = {"cpu": "4", "memory": "8Gi", "pods": "9"}
        self.nodes.setdefault(key, Node(key, api_taints=tuple(pool["taints"]), allocatable=room))
        self.edit(key, version=f"v{self.installed[key][0]}", ready=works and visit.step.wait)
        self.moved()

    def _role_verify(self, key, visit, pool):
        return (
            "a test pod does not start on it"
            if key in self.installed and self.installed[key][1] == BAD_CONFIG
            else None
        )

    def _role_confirm(self, key, visit, pool):
        self.last_good.pop(key, None)
        self.moved()

    def _role_revert(self, key, visit, pool):
        before = self.last_good.pop(key, self.installed.get(key))
        if before:
            self.installed[key] = before
            self._role_restart(key, visit, pool)
        else:
            self.installed.pop(key, None)
        self.moved()


def rack(count, *pools):
    """Machines m1, m2 and so on, with these pools settled on them."""
    built = Rack([f"m{number}" for number in range(1, count + 1)])
    if pools:
        built.run(*pools)
    return built


def verbs(plan):
    """The waves, as in ["join m3", "drain m1 + drain m2"]."""
    return [" + ".join(f"{step.verb} {step.machine}" for step in wave) for wave in plan.waves]
