"""Decides what one round of a run does. The next round looks at the hosts again, as a rerun after a kill would."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from ... import _releases
from ..._agent.control_plane import image_tags
from ..._agent.control_plane.request import ETCD
from ..._values import Version
from ..config.kubeadm_config import Encryption, encryption_of, etcd_tag_of
from ..config.spec import ClusterSpec
from . import upgrade
from .membership import Move
from .roster import Candidate

#: `build` and `revive` have no API, and so no drains or hooks. `settle` does all that the others have left.
Kind = Literal["build", "revive", "take_over", "members", "renew", "etcd", "upgrade", "encrypt", "rewrite", "settle"]


@dataclass(frozen=True)
class Stage:
    kind: Kind
    title: str = ""
    #: What the hosts move to. None leaves each with its own.
    release: Version | None = None
    etcd_tag: str | None = None
    encryption: Encryption | None = None
    move: Move | None = None
    #: For a round with no API that is to change as little as it can.
    holds: bool = False

    @property
    def is_held(self) -> bool:
        """The hosts keep the configuration that has come up on them, and new ones copy it."""
        return self.holds or self.kind in ("take_over", "members", "renew", "etcd", "rewrite")

    @property
    def has_api(self) -> bool:
        return self.kind not in ("build", "revive")

    @property
    def needs_everyone(self) -> bool:
        """A member that missed it could not work with the others."""
        return self.kind in ("take_over", "etcd", "upgrade", "encrypt", "rewrite")

    @property
    def joining(self) -> tuple[str, ...]:
        return self.move.hosts if self.move and self.move.verb == "join" else ()


def of_the_configuration(
    spec: ClusterSpec, members: Sequence[Candidate], releases: Sequence[Version], *, rewritten: bool
) -> list[Stage]:
    """All that are left, in order. `releases` are an upgrade's, and `members` those in service."""
    stages, running = list[Stage](), max((each.release for each in members if each.release), key=lambda v: v.order)
    adopted = next(filter(None, (each.membership["adopted"] for each in members if each.membership)), {})
    etcd, pinned = [each.tag(ETCD) for each in members if each.tag(ETCD)], upgrade.pinned_etcd(spec, adopted)
    upgrade.refuse_etcd_downgrade(pinned, etcd)
    # With no upgrade, and no tag that is named or has just been taken out, etcd stays as it is.
    moves = bool(releases or pinned or any(etcd_tag_of(each.applied) for each in members))
    for release in releases or ([running] if moves else []):
        upgrade.refuse_unfit_etcd(pinned, release)
        target = image_tags.release(pinned or _releases.etcd_tag(release))
        for tag in upgrade.etcd_steps(etcd, target):
            title = f"bring etcd to {tag}, which must come before {target[0]}.{target[1]}"
            stages.append(Stage("etcd", title, etcd_tag=tag))
        etcd = [max(each, target) for each in etcd]
        if releases:
            stages.append(Stage("upgrade", f"upgrade the servers to {release}", release=release))
    passes = {encryption_of(each.applied) for each in members}
    if spec.encrypt_secrets and "off" in passes:
        stages.append(Stage("encrypt", "let every API server read encrypted Secrets", encryption="read"))
    if spec.encrypt_secrets and passes != {"write"}:
        stages.append(Stage("encrypt", "let every API server encrypt Secrets", encryption="write"))
    if spec.encrypt_secrets and not rewritten:
        stages.append(Stage("rewrite", "rewrite every Secret, so that it is encrypted"))
    last = str(releases[-1] if releases else running)
    lagging = releases or any(each.notes.get("version", last) != last for each in members)
    return [*stages, Stage("settle", f"upgrade the kubelets to {last}" if lagging else "")]
