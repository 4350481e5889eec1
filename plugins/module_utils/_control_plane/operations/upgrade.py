"""One step of an upgrade on every host: the static pods to the next release, or etcd to the patch before that."""

from __future__ import annotations

from ... import _releases
from ..._agent.control_plane import image_tags
from ..._agent.control_plane.context import ETCD
from ..._cluster.built import UPGRADING_FROM
from ..config.kubeadm_config import etcd_tag_of
from ..planning import sharing, upgrade
from ..planning.control_plane import ControlPlane
from ..planning.steps import BeginUpgrade, TryUpgrade
from ..planning.turns import rolling
from .base import Changes, Operation, Steps, Target


class Upgrade(Operation):
    @classmethod
    def etcd(cls, cluster: ControlPlane) -> Operation | None:
        """With no upgrade, and no tag that is named or has just been taken out, etcd stays as it is."""
        members, pinned = cluster.in_service, upgrade.pinned_etcd(cluster.spec, cluster.adopted)
        moves = cluster.releases or pinned or any(etcd_tag_of(each.applied) for each in members)
        if not moves or cluster.declared.scope.heals_only:
            return None
        release = cluster.releases[0] if cluster.releases else max(cluster.running, key=lambda each: each.order)
        wanted = image_tags.release(pinned or _releases.etcd_tag(release))
        for tag in upgrade.etcd_steps([each.tag(ETCD) for each in members if each.tag(ETCD)], wanted):
            title = f"bring etcd to {tag}, which must come before {wanted[0]}.{wanted[1]}"
            return cls(cluster, title, Target(etcd_tag=tag, renews=True), needs_window=True, needs_everyone=True)
        return None

    @classmethod
    def servers(cls, cluster: ControlPlane) -> Operation | None:
        for release in cluster.releases:
            target = Target(edits=True, release=release, renews=True)
            return cls(cluster, f"upgrade the servers to {release}", target, needs_window=True, needs_everyone=True)
        return None

    def steps(self, changes: Changes) -> Steps:
        cluster = self.cluster
        yield TryUpgrade(list(changes) if cluster.releases else [])
        yield self.back_up()
        if cluster.releases and UPGRADING_FROM not in cluster.api.entries:
            yield BeginUpgrade(entries=sharing.before_an_upgrade(cluster))
        yield from rolling(self, changes, then=[sharing.configuration_only(cluster)] if self.target.release else [])
