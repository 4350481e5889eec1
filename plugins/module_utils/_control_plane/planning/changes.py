"""What an operation changes on one host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ..._disruption import Disruption, most_disruptive
from ..._pool.planning.patching import Updates
from ..._values import Version
from ..config.overrides import Document
from ..snapshot import Candidate
from .renewal import Expiry


@dataclass(frozen=True)
class NodeChange:
    """Of the kubelet role's plan for the host, the part that the order of the steps depends on."""

    reasons: Mapping[str, Disruption] = field(default_factory=dict)
    #: What is done to the machine itself, in a user's words.
    mends: Sequence[str] = ()
    packages: Sequence[str] = ()
    #: It would take the static pods down with it.
    pauses: bool = False
    #: What is to be done to its Node. None where the kubelet is left alone.
    outstanding: Sequence[str] | None = None
    #: The services that it restarts.
    restarts: Sequence[str] = ()

    @property
    def level(self) -> Disruption:
        return most_disruptive(self.reasons.values())


@dataclass(frozen=True)
class Change:
    host: Candidate = field(repr=False)
    #: Of its static pods, and kubeadm's configuration for them.
    release: Version
    documents: dict[str, Document] = field(repr=False)
    #: Why its certificates or static pods must change.
    reasons: Sequence[str] = ()
    #: Its static pods may restart, and whether their manifests are made anew for that.
    restarts: bool = False
    anew: bool = False
    #: Which of them.
    restarted: Sequence[str] = ()
    #: All of `reasons` are settings of kube-proxy or CoreDNS, which the host only keeps a copy of.
    is_of_the_addons: bool = False
    #: It goes on to the target's stage of the rotation.
    rotates: bool = False
    #: The certificate that is due first.
    due: Expiry | None = None
    node: NodeChange = field(default_factory=NodeChange)
    lacks_kubeadm: bool = False
    #: Why the run's patch or roll must drain it, and what a patch has found there.
    extra_work: str = ""
    updates: Updates | None = None

    @property
    def summary(self) -> list[str]:
        """Empty if the host is as it should be."""
        if not self.host.in_service:
            return [f"{'finish joining' if self.host.record else 'join'} the control plane", *self.node.mends]
        return [*self.reasons, *self.node.reasons] or (["kubeadm changed"] if self.lacks_kubeadm else [])

    @property
    def line(self) -> str:
        return f"{self.host.host}: {'; '.join(self.summary)}"

    @property
    def disrupts(self) -> bool:
        return self.restarts or bool(self.extra_work) or self.node.level not in ("none", "quiet")
