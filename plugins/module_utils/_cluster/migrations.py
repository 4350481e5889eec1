"""The formats of a pool's record.

To store something new after a format is released: list that format's keys here, add the migration from it, and keep
a record of it under tests/unit/formats.
"""

from __future__ import annotations

from .._formats import Document, Formats

_FORMAT_1 = """
    name state size min_size max_size autoscaling autohealing version kubelet_config labels taints startup_taints tags
    wait_for_pool_ready wait_timeout node_type zone region container_runtime seed_images adopt takeover
    upgrade_policy upgrade_policy.max_unavailable upgrade_policy.max_surge
    drain drain.timeout drain.force drain.delete_emptydir_data
    healing healing.restart_after healing.replace_after healing.max_unhealthy
    scale_down scale_down.utilization scale_down.after
    notes.dropped notes.shape
    member.node member.state member.adopted member.surge member.restarted member.idle_since member.applied member.kept
"""
_FORMAT_2 = """
    hooks soak on_failure windows
    hooks.before_drain hooks.after_drain hooks.before_uncordon hooks.after_uncordon hooks.check hooks.on_failure
    drain.evict_jobs_after drain.skip_terminating_after drain.skip_volumes_after
    notes.proven
    member.phase member.drained member.awaited member.owners member.held member.failed
"""
_FORMAT_3 = """
    power_timeout hooks.power_on hooks.power_off hooks.fence
    patching patching.packages patching.reboot patching.reboot_timeout patching.lock_timeout
    notes.power member.maintenance
"""


def _from_1(document: Document) -> Document:
    """Format 1 does not say whether its options ever passed on a node, so they count as proven."""
    return {**document, "notes": {**document["notes"], "proven": None}}


#: Formats 3 and 4 only add keys, each with a default.
POOL_FORMATS = Formats(
    migrations={1: _from_1, 2: dict, 3: dict},
    keys={number: frozenset(keys.split()) for number, keys in enumerate((_FORMAT_1, _FORMAT_2, _FORMAT_3), 1)},
)
