"""The playbook `rotate`. The control plane takes one stage a round, and the pools follow between the rounds."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..._agent import layout
from ..._agent.model import HeldRotation
from ..._errors import InputError, MusterError
from ..._host.authorities import Authorities
from ..._values import listed
from ..config.kubeadm_config import encryption_file
from ..planning import steps
from ..planning.control_plane import ControlPlane
from ..planning.stages import CA, ENCRYPTION, KINDS, SERVICE_ACCOUNTS, Stage, trusted
from ..planning.steps import Note
from ..planning.turns import rolling
from ..snapshot import Candidate, Worker
from .base import Changes, Operation, Steps, Target, refuse_while_down

_OPTION = "muster_rotate"
_TITLES = {
    Stage.TRUST: "accept the new keys beside the old",
    Stage.SIGN: "sign and encrypt with the new keys",
    Stage.SERVE: "serve with new certificates",
    Stage.DROP: "drop the old keys",
}
_RUN_AGAIN = "Then run muster.kube.rotate again."


@dataclass(frozen=True)
class Rotate(Operation):
    #: With the stage that all hosts have reached.
    rotation: HeldRotation | None = None

    @classmethod
    def due(cls, cluster: ControlPlane) -> Operation | None:
        if not cluster.declared.scope.rotates:
            return None
        refuse_while_down(cluster, "rotate its keys")
        rotation = _chosen(cluster)
        operation = next(_remaining(cluster, rotation))
        return replace(operation, rotation=rotation, is_last=operation.is_last or cluster.declared.check_mode)

    @property
    def kinds(self) -> list[str]:
        return self.rotation["kinds"] if self.rotation else []

    @property
    def obstacle(self) -> str:
        return ""


class TakeStage(Rotate):
    def changes_node(self, host: Candidate) -> bool:
        return CA in self.kinds and self.cluster.stage_of(host) < self.target.rotation

    def steps(self, changes: Changes) -> Steps:
        cluster, stage = self.cluster, self.target.rotation
        if cluster.declared.check_mode:
            yield Note(f"Rotates: {listed(self.kinds)}. The later stages cannot be foreseen in detail.")
        if not cluster.rotation:
            yield self.back_up()
        if stage == Stage.DROP and ENCRYPTION in self.kinds:
            yield self.back_up(kind=steps.BackUpAgain)
        # One that has begun the rotation has its keys.
        yield steps.MakeKeys([max(cluster.in_service, key=cluster.holds_the_rotation).host])
        yield from rolling(self, changes)


@dataclass(frozen=True)
class AwaitNodes(Rotate):
    """Tells the nodes what to trust. The pools then bring that to theirs."""

    wanted: Authorities | None = None
    #: What the nodes that are behind still lack.
    lack: str = ""

    @property
    def calls_for_the_pools(self) -> bool:
        return bool(self.wanted and self.lack)

    def steps(self, changes: Changes) -> Steps:
        if self.wanted and self.wanted != self.cluster.api.authorities:
            yield steps.PublishAuthorities(lines=["tell the nodes which CAs to trust"], authorities=self.wanted)

    @property
    def obstacle(self) -> str:
        return self.lack


class MoveClients(Rotate):
    def steps(self, changes: Changes) -> Steps:
        if ENCRYPTION in self.kinds:
            yield steps.RewriteAll(lines=["write each Secret back with the new key"])
        if {CA, SERVICE_ACCOUNTS} & set(self.kinds):
            yield steps.RenewClients(lines=["give the users new kubeconfigs, and restart the pods that use the API"])
        yield steps.NoteMoved()


class Pause(Rotate):
    def steps(self, changes: Changes) -> Steps:
        yield Note(
            "The rotation is paused, with the old and the new keys both accepted. Hand out the new kubeconfigs, and "
            "run muster.kube.rotate again without muster_rotate_pause."
        )


class End(Rotate):
    def steps(self, changes: Changes) -> Steps:
        first, *others = self.planned_hosts
        if CA in self.kinds:
            yield steps.ForgetOldAuthorities(lines=["take the old CAs out of what the cluster hands out"])
        # A run that is killed before the backup finds the others unfinished.
        yield steps.EndRotation([first], ["forget the old keys"])
        yield replace(self.back_up(before_a_change=False, kind=steps.BackUpAgain), hosts=[first])
        yield steps.EndRotation(others)


def _remaining(cluster: ControlPlane, rotation: HeldRotation) -> Iterator[Rotate]:
    stage, has_ca = rotation["stage"], CA in rotation["kinds"]
    old, new = rotation["old_ca"], rotation["new_ca"]

    def hosts_take(next_stage: Stage) -> Iterator[Rotate]:
        if stage < next_stage:
            target = Target(rotation=next_stage)
            yield TakeStage(cluster, _TITLES[next_stage], target, needs_window=True, needs_everyone=True)

    def nodes_take(title: str, wanted: Authorities) -> Iterator[Rotate]:
        lack = _lack(cluster, rotation, title)
        if lack or (has_ca and wanted != cluster.api.authorities):
            yield AwaitNodes(
                cluster, f"have the nodes {title}", is_last=bool(lack), wanted=wanted if has_ca else None, lack=lack
            )

    yield from hosts_take(Stage.TRUST)
    if stage == Stage.TRUST:
        yield from nodes_take("accept the new keys", Authorities(trusted(old, new, Stage.TRUST)))
    yield from hosts_take(Stage.SIGN)
    if stage < Stage.DROP:
        if cluster.api.moved != rotation["number"]:
            yield MoveClients(cluster, "move its clients to the new keys")
        if cluster.declared.pauses:
            yield Pause(cluster, "pause the rotation", is_last=True)
        yield from hosts_take(Stage.SERVE) if has_ca else ()
        yield from nodes_take("use the new keys", Authorities(trusted(old, new, Stage.TRUST), new))
    yield from hosts_take(Stage.DROP)
    if has_ca:
        yield from nodes_take("drop the old CA", Authorities(new))
    yield End(cluster, "end the rotation", is_last=True)


def _has_kept_up(worker: Worker, stage: int, successor: str) -> bool:
    is_reissued = stage < Stage.SERVE or set(worker.issuers) <= {successor}
    trusts = successor in worker.authorities and (stage < Stage.DROP or len(worker.authorities) == 1)
    return worker.is_settled and is_reissued and trusts


def _lack(cluster: ControlPlane, rotation: HeldRotation, title: str) -> str:
    """A node is judged by what its host holds. It may be running pods with old tokens while it is cut off."""
    kinds, members = set(rotation["kinds"]), {each.node_name for each in cluster.in_service}
    workers = {each.node_name: each for each in cluster.snapshot.workers if not each.unseen}
    causes, successor = {}, max(each.successor for each in cluster.in_service)
    for name, node in sorted(cluster.api.nodes.items()) if kinds & {CA, SERVICE_ACCOUNTS} else ():
        if name in members or CA not in kinds:
            causes[name] = "" if node.ready else "is not Ready"
        elif name not in workers:
            causes[name] = "cannot be reached, or is no host of the inventory"
        else:
            causes[name] = "" if _has_kept_up(workers[name], rotation["stage"], successor) else "has not done so"
    behind = listed(f"{name} {cause}" for name, cause in causes.items() if cause)
    stays = "The old keys stay in force" if rotation["stage"] < Stage.DROP else "The rotation cannot end"
    return behind and (
        f"{stays}, because every node must first {title}, and {behind}. Bring such a node up, or delete its Node if "
        f"it is gone for good. On one outside the pools, run the kubelet role. {_RUN_AGAIN}"
    )


def _chosen(cluster: ControlPlane) -> HeldRotation:
    asked, unfinished = cluster.declared.rotates, cluster.rotation
    if unfinished and asked and set(asked) - set(unfinished["kinds"]):
        raise InputError(
            _OPTION, f"a rotation of {listed(unfinished['kinds'])} is unfinished. Run without {_OPTION} to finish it."
        )
    kinds = unfinished["kinds"] if unfinished else _possible(cluster)
    kubeconfig = cluster.snapshot.kubeconfig
    if kubeconfig and not kubeconfig.is_ours and set(kinds) - {ENCRYPTION}:
        raise InputError(
            "muster_kubeconfig",
            f"the rotation would lock {cluster.declared.kubeconfig} out, and a file that you have written is never "
            "changed. Name a file that does not exist yet.",
        )
    if not unfinished and (cluster.releases or cluster.built != cluster.api.built):
        raise MusterError(f"The cluster is not as it is declared. Run muster.kube.site. {_RUN_AGAIN}")
    number = max((each.rotation["number"] for each in cluster.in_service if each.rotation), default=0) + 1
    return unfinished or HeldRotation(number=number, kinds=kinds, stage=Stage.BEGUN, old_ca="", new_ca="")


def _possible(cluster: ControlPlane) -> list[str]:
    """An adopted cluster may have an encryption of its own, whose key is its owner's to rotate."""
    asked = cluster.declared.rotates
    is_ours = all(encryption_file(each.applied) == layout.ENCRYPTION for each in cluster.in_service)
    if ENCRYPTION in asked and not is_ours:
        raise InputError(
            _OPTION, "the cluster's Secrets are not encrypted with a key of muster.kube's. Leave that out."
        )
    return [kind for kind in asked or KINDS if is_ours or kind != ENCRYPTION]
