"""For `status`: why a member is unwell, how it differs from its pool's record, and what it waits for."""

from __future__ import annotations

from collections.abc import Iterator

from . import waiting
from .model import Member, Node, PoolRecord
from .planning import marks
from .planning.members import runs_version


def of_a_member(member: Member, node: Node | None, record: PoolRecord) -> Iterator[str]:
    spec = record.spec
    if node is None:
        yield "it has no Node" if member.state == "active" else "it has not joined yet"
        return
    yield from of_a_node(node)
    if member.held:
        yield "held after a failure"
    elif member.phase:
        yield f"a run has got as far as '{member.phase}' with it"
    elif node.cordoned and not (node.our_cordon or member.state == "retiring"):
        yield "someone has cordoned it"
    if not member.counts:
        return
    if not member.adopted and not runs_version(node, spec.version):
        yield f"the pool's version is {spec.version}"
    elif member.applied and member.applied != spec.host_settings.digest:
        yield "it lacks the pool's kubelet_config or seed_images"
    yield from marks.differences(node, marks.member_patch(node, member, record, drained=True))


def of_a_node(node: Node) -> Iterator[str]:
    yield from filter(None, [node.complaint.rstrip("."), " and ".join(node.pressures)])
    yield from waiting.reasons(node)
