"""Which containerd and runc a host gets: a release from upstream, or the one that it has."""

from __future__ import annotations

from dataclasses import replace

from ..._agent import layout
from ..._agent.model import Facts
from ..._values import Version
from .. import versions
from ..reading import Findings
from .spec import ContainerdSpec

#: Of the LTS series, which upstream supports until 2028-04-30 (its RELEASES.md).
DEFAULT = Version(2, 3, 7)
#: The one that DEFAULT is tested with (its script/setup/runc-version).
RUNC = Version(1, 5, 2)
#: The first with the CRI's v1, which is all that a supported kubelet speaks.
OLDEST = Version(1, 6)
#: Upstream's support for 1.x has ended, so a new node starts on nothing older.
_OLDEST_FOR_NEW_NODES = (2, 0)
PROGRAM = f"{layout.BIN_DIR}/containerd"


def recorded(facts: Facts, key: str) -> Version | None:
    """The release of containerd (`version`) or of `runc` that an earlier run installed."""
    written = facts.parts["containerd"]["notes"].get(key) if "containerd" in facts.parts else None
    return Version.parse(written, layout.RECORD) if written else None


def packaged_version(facts: Facts) -> Version | None:
    """Unknown while a release archive of ours hides the package, as one does after an interrupted move too."""
    hidden = "containerd" in facts.parts and PROGRAM in facts.parts["containerd"]["files"]
    written = None if hidden else facts.containerd_version
    return Version.parse(written, "containerd --version") if written else None


def chosen(spec: ContainerdSpec, facts: Facts, new_kubelet: Version | None, findings: Findings) -> ContainerdSpec:
    """The spec with what the user left open filled in. `new_kubelet` is set when the host gets another minor release.

    Nothing but that or the variables moves a node, so a new default leaves the nodes in service as they are.
    """
    version = spec.version or (None if spec.package else _unasked(spec, facts, new_kubelet, findings))
    if not version or spec.runc:
        return replace(spec, version=version)
    if version == recorded(facts, "version"):
        return replace(spec, version=version, runc_version=recorded(facts, "runc"))
    # A controller that is given the archive may be offline.
    return replace(spec, version=version, runc_version=None if spec.archive else RUNC)


def _unasked(spec: ContainerdSpec, facts: Facts, new_kubelet: Version | None, findings: Findings) -> Version | None:
    ours = recorded(facts, "version")
    is_new = not ("containerd" in facts.parts or "kubelet" in facts.parts or facts.foreign)
    present = ours or packaged_version(facts) or (None if is_new else OLDEST)
    if present is None:
        return DEFAULT
    needed = max(OLDEST.series, versions.oldest_runtime(new_kubelet)) if new_kubelet else OLDEST.series
    claim = None if ours else _claim(spec, facts)
    if present.series >= needed:
        is_set_up = claim or not is_new or facts.edited_runtime_config is not None
        return ours if is_set_up or present.series >= _OLDEST_FOR_NEW_NODES else DEFAULT
    if claim:
        kubelet = f"kubelet {Version(*new_kubelet.series)}" if new_kubelet else "The kubelet"
        findings.problems.append(
            f"{kubelet} wants containerd {Version(*needed)} or newer, and this host's {present} is not replaced "
            f'unasked, because {claim}. Upgrade its package, or set containerd_version: "{DEFAULT}" to replace it.'
        )
        return None
    return DEFAULT


def _claim(spec: ContainerdSpec, facts: Facts) -> str | None:
    """Why the host's containerd is somebody else's concern too."""
    if facts.containerd_users:
        return f"{' and '.join(facts.containerd_users)} may depend on it"
    return None if spec.manage_config else "containerd_manage_config is false"
