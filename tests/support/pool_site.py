"""The playbook's steps on the API tier, in the test's own process. Only the hosts are stand-ins."""

import os
import uuid
from dataclasses import replace

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster
from ansible_collections.muster.kube.plugins.module_utils._cluster.info import find_pools
from ansible_collections.muster.kube.plugins.module_utils._cluster.lock import Holder
from ansible_collections.muster.kube.plugins.module_utils._module import Reporter
from ansible_collections.muster.kube.plugins.module_utils._pool.model import PLAYBOOK, Host
from ansible_collections.muster.kube.plugins.module_utils._run.listing import MachinesState
from ansible_collections.muster.kube.plugins.module_utils._run.pools import ROUNDS, PoolsRun
from ansible_collections.muster.kube.plugins.module_utils._run.state import RunSettings, RunState
from ansible_collections.muster.kube.plugins.module_utils._run.waves.phases import Hook
from ansible_collections.muster.kube.plugins.module_utils._run.waves.runner import role_settings_for
from ansible_collections.muster.kube.plugins.module_utils._run.waves.wave_tasks import WAKE, PoolWaves
from support.pool_cluster import Inventory
from support.pool_model import Killed


class Site:
    """Its hosts register and report as a kubelet would. A run can be killed after any write."""

    def __init__(self, api, nodes, monkeypatch, directory):
        self.api, self.nodes, self.inventory = api, nodes, Inventory(("m1", "m2", "m3"))
        self.kubeconfig, self._state = api.kubeconfig, RunState(directory / "run")
        self._moves_left, self._machines = None, MachinesState(directory / "machines")
        self.reset()
        send = Cluster._send

        def mortal(cluster, method, *args, **options):
            if cluster is api.cluster or method == "GET":
                return send(cluster, method, *args, **options)
            if self._moves_left == 0:
                raise Killed
            reply = send(cluster, method, *args, **options)
            # These change nothing that a later run goes by.
            if not (method == "PUT" and "/leases/" in args[0]) and not args[0].endswith(("/events", "/runs")):
                self._moved()
            return reply

        monkeypatch.setattr(Cluster, "_send", mortal)

    def _moved(self):
        self.watch()
        if self._moves_left:
            self._moves_left -= 1
        if self._moves_left == 0:
            raise Killed

    def kill(self):
        raise Killed

    def reset(self):
        self.nodes.clear()
        #: The version on each host, and the one before a change that is not confirmed yet.
        self.installed, self.last_good = {}, {}
        self.dead, self.failing, self.bad_versions = set(), set(), set()
        #: The machines that are switched off, and those of them that power_on does not wake.
        self.off, self.asleep_for_good = set(), set()
        #: Called after every write, and by entries such as "verify m1" before that work on a host.
        self.watch, self.when = lambda: None, {}

    def play(self, *pools, kill_after=None, scope=PLAYBOOK, **settings):
        """As pools.yml does. Returns whether anything changed, or None if it was killed."""
        self._moves_left, self.log, self.lines, state = kill_after, [], [], self._state
        # Another birth with this pid makes each earlier run a dead one of the same controller.
        holder = replace(Holder.of(os.getpid()), birth=uuid.uuid4().hex)
        settings = RunSettings(scope, {"kubeconfig": str(self.kubeconfig)}, holder, list(pools), **settings)
        self.report = Reporter(self.lines.append)
        state.clear()
        run = PoolsRun(state, self._machines, settings, settings.cluster, self.inventory, False, self.report)
        try:
            run.declare()
            for host, pool in state.survey_settings.items():
                state.surveys[host] = self._survey(host, pool)
            changed = run.plan()["changed"]
            if WAKE in state.plays:
                self._take_waves(PoolWaves(state, settings, run.cluster, self.report), [WAKE])
                run.plan()
            self._take_waves(PoolWaves(state, settings, run.cluster, self.report), map(str, range(ROUNDS)))
            run.finish()
        except Killed:
            return None
        return changed

    def _take_waves(self, tasks, plays):
        for name in plays:
            play = self._state.plays.get(name)
            for hosts in [play.hosts[sum(play.sizes[:n]) :] for n in range(len(play.sizes))] if play else ():
                tasks.start(name, hosts[0])
                with tasks.runner() as runner:
                    errors = runner.run_all(self._on_host)
                if errors:
                    tasks.stop(errors)
                    return

    def _survey(self, host, pool):
        if host in self.dead | self.off:
            return Host(host, host, "unreachable")
        change = (
            "join" if host not in self.installed else "none" if self.installed[host] == pool["version"] else "drain"
        )
        return Host(host, host, change=change, unconfirmed=host in self.last_good)

    def _on_host(self, task, visit):
        host, pool = visit.host, role_settings_for(visit)
        what = task.hook if isinstance(task, Hook) else task.operation(visit).entry_point
        self.log.append(f"{what} {host}")
        if error := self.when.get(self.log[-1], lambda: None)():
            return error
        if what in ("power_on", "power_off", "fence", "wake"):
            return self._power(what, host, pool)
        assert isinstance(task, Hook) or host not in self.dead | self.off
        if what == "verify" and self.installed[host] in self.bad_versions:
            return "a test pod does not start on it"
        if what == "main" and host in self.failing:
            return "it broke"
        if what == "main" and pool["state"] == "absent":
            self.installed.pop(host, None)
            self.last_good.pop(host, None)
        elif what == "main":
            if pool["await_confirmation"]:
                self.last_good.setdefault(host, self.installed[host])
            visit.changed = visit.restarted = True
            self._start_kubelet(host, pool, pool["version"])
        elif what == "revert":
            self._start_kubelet(host, pool, self.last_good.pop(host, self.installed[host]))
        elif what == "confirm":
            self.last_good.pop(host, None)
        else:
            return None
        return self._moved()

    def _power(self, what, host, pool):
        if what == "wake" and host in self.off:
            return "it does not answer"
        if what == "wake":
            self._state.surveys[host] = self._survey(host, pool)
            return None
        assert what != "power_off" or host not in self.installed, "a member is switched off"
        self.off = self.off - ({host} - self.asleep_for_good) if what == "power_on" else self.off | {host}
        return self._moved()

    def _start_kubelet(self, host, pool, version):
        self.installed[host] = version
        if host in self.nodes.all():
            self.nodes.report(host, version=version)
        else:
            self._moved()
            self.nodes.add(host, labels=pool["labels"], taints=pool["taints"], version=version)

    def members(self):
        return {node["name"]: node["status"] for pool in find_pools(self.api.cluster) for node in pool["nodes"]}
