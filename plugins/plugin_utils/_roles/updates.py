from __future__ import annotations

import json
from typing import Any

from ...module_utils._agent.patches.packages import PackageRequest
from ...module_utils._pool.planning.patching import KUBERNETES_PACKAGES, Patching, Updates
from ...module_utils._values import listed
from .._kept_back import note_kept_back
from .action import NodeAction


def ask(action: NodeAction, step: str, policy: Patching, packages: str | list[str]) -> dict[str, Any]:
    request = PackageRequest(step, packages, list(KUBERNETES_PACKAGES), policy.lock_timeout)
    return dict(json.loads(action.call("internal_node_packages", request)["reply"]))


def find(action: NodeAction, policy: Patching) -> Updates:
    """What a patch would do on the action's host."""
    found = ask(action, "survey", policy, policy.packages if isinstance(policy.packages, str) else [*policy.packages])
    if found["unknown"]:
        action.report.warn(
            f"patching.packages names {listed(found['unknown'])}, which {action.host} has never heard of."
        )
    if policy.packages != "all":
        # Not with `all`, since Ubuntu keeps its phased updates back for days.
        note_kept_back(action.host, found["kept_back"])
    if found["kept_back"]:
        action.report.warn(
            f"apt keeps back {listed(found['kept_back'])} on {action.host}, so the patch does not update that. "
            "`apt-get --simulate dist-upgrade` there shows what it would take."
        )
    return Updates(tuple(sorted(found["pending"].items())), found["reboot"])
