"""A make-believe cloud behind a pool's hooks, for the real planner and the real table of phases.

It fails the test as soon as a promise is broken: it judges by its own machines, and not by the pool's record.
"""

import itertools
from dataclasses import dataclass, field, replace

from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError
from ansible_collections.muster.kube.plugins.module_utils._pool.created import Listing, Login, Namer
from ansible_collections.muster.kube.plugins.module_utils._pool.model import PLAYBOOK, World
from ansible_collections.muster.kube.plugins.module_utils._pool.options.spec import PoolSpec
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.fleet import plan_fleet
from ansible_collections.muster.kube.plugins.module_utils._pool.planning.on_demand import as_listed
from ansible_collections.muster.kube.plugins.module_utils._run.waves.phases import Hook
from support.pool_model import Rack

HOOKS = {"create": "create.yml", "destroy": "destroy.yml", "list": "list.yml"}
#: No pod starts on such a machine.
BAD_MACHINE = {"image": "broken"}
#: These bear the pool's tags. The last is of a pool of the same name in another cluster.
STRANGERS = ("database", "pool-aaaaaaaaaaaa", Namer("another cluster", "pool").new("", 1))
NONSENSE = (None, "10.0.0.1", [], {}, {"ansible_host": "-oProxyCommand=x"}, {"ansible_host": "a", "ansible_port": "x"})


@dataclass
class Cloud(Rack):
    machines: list = field(default_factory=list)
    #: By name: the zone, and what it was made from.
    running: dict = field(default_factory=dict)
    #: Every name that has had a machine, and what each call of a hook was for.
    ever: set = field(default_factory=set)
    calls: list = field(default_factory=list)
    #: How each hook's next calls go wrong. A create that `hangs` has made its machine, and a destroy has not ended it.
    mishaps: dict = field(default_factory=lambda: {"create": [], "destroy": [], "list": []})
    full_zones: set = field(default_factory=set)
    #: How many calls of the list hook it takes for a new machine to show, and how many are left for each.
    lag: int = 0
    unlisted: dict = field(default_factory=dict)
    strangers: tuple = ()
    #: What the pool's options allow, as the test works it out.
    most: int = 1000
    _runs: object = field(default_factory=itertools.count)
    _was_empty: bool = False
    _made_in_this_run: set = field(default_factory=set)

    def plan(self, *pools, scope=PLAYBOOK, workload=None):
        record = self.records.get("pool")
        given = [{"name": "pool", "hooks": HOOKS, **pool} for pool in pools]
        specs = [PoolSpec.parse(pool, current=record and record.spec, whole=True) for pool in given]
        specs = specs or [record.spec for record in self.records.values()]
        listings = {spec.name: found for spec in specs if (found := self._list(spec, record))}
        specs = [spec for spec in specs if spec.name in listings]
        names = {*(record.members if record else ()), *(key for each in listings.values() for key in each.machines)}
        hosts = {key: self._survey(key, specs[0]) for key in names if specs}
        hosts |= {key: replace(hosts[key], change=None) for key in hosts if self._is_awaited(key)}
        world = World(dict(self.nodes), as_listed(hosts, self.records, listings), self.now, scope, volumes=self.volumes)
        return plan_fleet(specs, self.records, replace(world, listings=listings, salt=str(next(self._runs))), workload)

    def _is_awaited(self, key):
        member = self.records["pool"].members.get(key) if self.records else None
        return bool(member and member.awaits_machine)

    def _survey(self, key, spec):
        found = super()._survey(key, spec)
        return found if key in self.running or self._is_awaited(key) else replace(found, access="unreachable")

    def _list(self, spec, record):
        """None if the hook has failed."""
        mishap = self._next("list")
        self.unlisted = {name: left - 1 for name, left in self.unlisted.items() if left > 0}
        shown = {name: {"ansible_host": name} for name in (*self.running, *self.strangers) if name not in self.unlisted}
        zones = (*spec.zones, *(each.zone for each in (record.spec.machines if record else ())))
        listing, self._made_in_this_run = Listing(Namer("this cluster", "pool"), "ours", zones), set()
        try:
            machines, strangers = listing.sorted_out({None: shown, "empty": {}, "nonsense": [shown]}.get(mishap))
        except MusterError:
            machines = strangers = None
        self._was_empty = not machines
        return None if machines is None else replace(listing, machines=machines, strangers=strangers)

    def _next(self, hook):
        return self.mishaps[hook].pop(0) if self.mishaps[hook] else None

    def _on_host(self, task, visit):
        if isinstance(task, Hook) and task.hook in ("create", "destroy"):
            told = visit.muster_step(task.hook)
            assert told["tags"] == {"muster-cluster": "ours", "muster-pool": "pool"}
            self.calls.append((task.hook, told["node"], told["zone"]))
            return getattr(self, f"_{task.hook}")(visit, told["node"], told["zone"], told["machine"])
        return super()._on_host(task, visit)

    def _create(self, visit, name, zone, machine):
        mishap = self._next("create")
        assert name in self.records["pool"].members, "the intent was not stored"
        assert name in self.running or name not in self.ever, "a name is used again"
        if zone in self.full_zones or mishap == "fails":
            return "out of stock"
        if name not in self.running:
            self.running[name], self.unlisted[name] = (zone, machine), self.lag
            self.ever.add(name)
            assert len(self.running) <= self.most, self.calls
        self._made_in_this_run.add(name)
        self.moved()
        if mishap == "hangs":
            return "Timed out"
        try:
            visit.login = Login.parse(NONSENSE[mishap] if isinstance(mishap, int) else {"ansible_host": name}, "it")
        except MusterError as error:
            return str(error)
        return None

    def _destroy(self, visit, name, zone, machine):
        assert name not in STRANGERS
        if name in self.running:
            assert zone == self.running[name][0]
            assert not self._was_empty or name in self._made_in_this_run or visit.undoing, "the list was empty"
            assert name not in self.volumes.holders or visit.spec.abandon_volumes
            assert name not in self.nodes or (self.nodes[name].cordoned and name in self._drained), "it is not drained"
        if self._next("destroy"):
            return "it said no"
        self.running.pop(name, None)
        self.installed.pop(name, None)
        if name in self.nodes:
            self.edit(name, ready=False, since=self.now)
        return self.moved()

    @property
    def _drained(self):
        return {entry.removeprefix("drain ") for entry in self.log}

    def _role_connect(self, key, visit, pool):
        return None if key in self.running else "it does not answer"

    def _role_verify(self, key, visit, pool):
        return "a test pod does not start on it" if self.running[key][1] == BAD_MACHINE else None

    def made_from(self):
        return [machine for _zone, machine in self.running.values()]

    def zones(self):
        return sorted(zone for zone, _machine in self.running.values())
