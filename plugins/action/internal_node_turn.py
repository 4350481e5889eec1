"""The control_plane role's entry points for the table of phases, for a host and for what the cluster shares."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..module_utils._agent import layout
from ..module_utils._agent.control_plane import requests
from ..module_utils._agent.model import API, CONTROLLERS, CheckReply, CheckRequest, HostChange
from ..module_utils._control_plane import kubeconfig
from ..module_utils._control_plane.config.kubeadm_config import PROXY_ENDPOINT
from ..module_utils._control_plane.in_cluster import kube_proxy, pod_network, records, shared
from ..module_utils._control_plane.in_cluster.rollouts import Canary
from ..module_utils._control_plane.planning.dns import LOCAL
from ..module_utils._control_plane.planning.stages import Stage
from ..module_utils._control_plane.planning.steps import Share, Turn
from ..module_utils._control_plane.planning.turns import record_after_a_build
from ..module_utils._errors import MusterError
from ..module_utils._host import checks
from ..module_utils._host.model import NETWORK_MOVE
from ..module_utils._module import Result
from ..module_utils._run.waves.checks import request_for
from ..plugin_utils._roles.action import blobs_of
from ..plugin_utils._roles.control_plane import ControlPlaneAction


class ActionModule(ControlPlaneAction):
    @cached_property
    def _turn(self) -> Turn:
        this_round = self.state.round.read()
        if not isinstance(turn := this_round.plan.steps[this_round.turn], Turn):
            raise AssertionError(f"{turn} is no turn")
        return turn

    def step_stage(self) -> Result:
        work = self.plan_again_if_needed()
        blobs, pulls = blobs_of(work.node), work.node.seeding.pulls if work.node.seeding else []
        missing = [blob for blob in blobs if blob.digest not in work.context.facts.staged]
        if missing or pulls:
            digests = [blob.digest for blob in blobs]
            self.carry_out(HostChange(goal="stage", stage=digests, staging=self.send(missing), pulls=pulls))
            context = replace(work.context, facts=replace(work.context.facts, staged=digests))
            self.state.work[self.host] = replace(work, context=context)
        return {"changed": bool(missing or pulls)}

    def step_apply(self) -> Result:
        turn, cluster, target = self._turn, self.operation.cluster, self.operation.target
        if isinstance(turn, Share):
            return self._share(turn)
        # An update of containerd's package may call for another config.
        work = self.plan_again() if self.work.change.extra_work and target.edits else self.work
        if not work.change.summary:
            return {}
        # Before the change is sent, since a host that is lost meanwhile may have made it.
        with self.controller.waves.wave.edit() as wave:
            wave.visits[0].changed, wave.visits[0].restarted = True, layout.KUBELET in work.node.restart
        if cluster.has_api and cluster.built.has_tunnels and NETWORK_MOVE in turn.step.reason:
            pod_network.let_nodes_list_nodes(self.controller.cluster)
        rotated, stage = self.rotated_files, target.rotation
        if rotated:
            reissues = layout.CA in rotated and stage in (Stage.SIGN, Stage.SERVE)
            self.ask(requests.TakeKeys(rotated, reissues, restarts=stage != Stage.SERVE))
        # With no API, all hosts have been prepared at once.
        result = self.prepare(has_quorum=True) if cluster.has_api else {"changed": True}
        if work.change.reasons:
            is_a_new_step = work.change.anew and bool(target.release or target.encryption or target.etcd_tag)
            restarts_etcd = layout.CA in rotated and stage in (Stage.TRUST, Stage.DROP)
            ready = self.ready if cluster.lead.serves else None
            self.ask(requests.ChangePods(work.change.anew, is_a_new_step, ready, restarts_etcd))
        return result

    def _share(self, step: Share) -> Result:
        run, cluster, documents = self.controller, self.operation.cluster, self.work.change.documents
        if cluster.has_api:
            # What a killed run has left must not count as how things were, nor stand in the way.
            with contextlib.suppress(MusterError):
                shared.revert(run.cluster, self._canary)
            if step.step.wait:
                # New pods and a trial Service need the controllers, which may lag behind restarted API servers.
                self.step_check_before(controllers=True)
            shared.keep_last_good(run.cluster)
        uploaded = cluster.kubeadm.uploaded(documents)
        kubeadms = [name for name in step.addons if name != LOCAL]
        reply = self.ask(requests.Upload(uploaded, step.kubelet_config, kubeadms, step.upgrades_dns))
        if not cluster.has_api:
            if not kubeconfig.is_usable(run, cluster.ca or ""):
                self.keep_kubeconfig(reply)
            kubeconfig.point_at_members(run, cluster.spec, self.operation.addresses, cluster.hosts)
        if cluster.built.has_tunnels:
            pod_network.let_nodes_list_nodes(run.cluster)
        if step.addons:
            shared.apply_system_addons(
                run.cluster, cluster.spec, cluster.release, step.addons, reply["manifests"], self._canary, run.report
            )
        elif step.entries and documents["ClusterConfiguration"].get("controlPlaneEndpoint") == PROXY_ENDPOINT:
            kube_proxy.point_at_the_proxy(run.cluster)
        return {"changed": True}

    def _subjects(self) -> CheckRequest:
        moves = NETWORK_MOVE in self._turn.step.reason
        found = checks.subjects(self.controller.cluster, self.operation.lost_addresses, every_peer=moves)
        return replace(
            found, api_server=not isinstance(self._turn, Share), controllers=self._turn.checks_the_controllers
        )

    def step_check_before(self, **fields: Any) -> Result:
        request = replace(self._subjects(), moment="before", **fields)
        self.run_checks(self.seen.node_name, request, self.controller.cluster)
        return {}

    def _check(self, **fields: Any) -> CheckReply:
        request = replace(request_for(self.visit, self._subjects()), **fields)
        return self.pass_checks(self.controller.cluster, self.seen.node_name, request)

    @property
    def _canary(self) -> Canary:
        cluster = self.operation.cluster
        node = self.seen.node_name if any(each.ready for each in cluster.nodes.values()) else ""
        return Canary(node, self._check, cluster.policy.wait_timeout, self._turn.step.wait)

    def step_verify(self) -> Result:
        if not isinstance(self._turn, Share):
            self.ask(requests.AwaitPods())
        if not self.operation.cluster.has_api:
            reply = self._turn.starts_a_pod and self.run_checks(self.seen.node_name, CheckRequest())
            for cause in reply.failures.values() if reply else ():
                raise MusterError(cause)
        elif {API, CONTROLLERS} & set(self._check().failed_before):
            # Until every host has the repair, Nodes and workloads may look unwell whatever this one does.
            with self.controller.waves.wave.edit() as wave:
                wave.visits[0].step, wave.visits[0].owners = replace(wave.visits[0].step, wait=False), ()
        return {}

    def step_confirm(self) -> Result:
        turn, cluster = self._turn, self.operation.cluster
        if not isinstance(turn, Share):
            self.ask(requests.Confirm())
            if self.work.change.rotates:
                self.ask(requests.NoteStage(self.operation.target.rotation))
            return {}
        api = self.controller.cluster
        if not cluster.has_api:
            records.save_phases(api, record_after_a_build(self.operation, records.read_phases(api)))
        shared.drop_last_good(api)
        # Last of all, since it says that the rest is there.
        if turn.entries:
            records.save(api, cluster.built, turn.entries, cluster.adopted.get("only_way_in", ""))
        return {}

    def step_revert(self) -> Result:
        if not isinstance(self._turn, Share):
            self.ask(requests.Revert())
        elif self.operation.cluster.has_api:
            shared.revert(self.controller.cluster, self._canary)
        return {"changed": True}

    def step_before_reboot(self) -> Result:
        """The drain and the updates may have taken long enough for another member to fail."""
        self.ask(requests.CheckQuorum(self.ready))
        return {}

    def step_started(self) -> Result:
        self.ask(requests.AwaitBoot())
        return {}

    def step_restart(self) -> Result:
        self.carry_out(HostChange(goal="restart"))
        return {"changed": True}

    def step_remove(self) -> Result:
        """On the host that leaves, or on the lead if that cannot do it."""
        operation, cluster, leaving = self.operation, self.operation.cluster, self.operation.leaving
        if leaving in operation.addresses:
            self.ask(requests.RemoveMember(operation.addresses[leaving], self.ready))
        if not cluster.hosts[leaving].facts:
            self.report.warn(
                f"{leaving} could not be reached, so it still holds the cluster's keys and a copy of etcd's data. Wipe "
                "it, or leave it among the machines, and the first run that reaches it makes it a blank spare."
            )
        elif self.host == leaving and self.seen.record:
            self.blank(requests.Blank(keep_data=leaving in cluster.roster.superseded))
        return {"changed": True}
