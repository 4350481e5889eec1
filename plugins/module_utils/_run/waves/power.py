"""The tasks of the table that go with the hooks power_on, power_off and fence."""

from __future__ import annotations

from collections.abc import Sequence

from ..._cluster.nodes import Patch
from ..._pool.model import Node, PowerState
from ..._pool.planning import power
from ..._pool.planning.power import OUT_OF_SERVICE
from .rollout import Rollout
from .wave import Visit


def _note(run: Rollout, visits: Sequence[Visit], state: PowerState) -> None:
    run.update_records(visits, lambda record, own: power.with_state(record, (v.step.machine for v in own), state))


def note_starting(run: Rollout, visits: Sequence[Visit]) -> None:
    _note(run, visits, "starting")


def note_off(run: Rollout, visits: Sequence[Visit]) -> None:
    _note(run, [visit for visit in visits if "power_off" in visit.hooks_passed], "off")


def mark_out_of_service(run: Rollout, visits: Sequence[Visit]) -> None:
    """Only behind a fence hook that has passed. A pod that still ran would share its volume with its successor."""

    def taint(node: Node) -> Patch:
        is_tainted = any(each.key == OUT_OF_SERVICE.key for each in node.taints)
        return {} if is_tainted else {"spec": {"taints": [*node.api_taints, OUT_OF_SERVICE.as_api()]}}

    fenced = [visit for visit in visits if "fence" in visit.hooks_passed]
    # The record comes first, since it keeps the machine from being woken as a spare.
    _note(run, fenced, "fenced")
    run.cluster.edit_nodes(run.nodes(visit for visit in fenced if visit.active).values(), taint)
