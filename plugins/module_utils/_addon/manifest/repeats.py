"""Merges the entries that a pod repeats. kubectl's own apply sends them on, and server-side apply refuses them."""

from __future__ import annotations

import re
from typing import Any

from ..._errors import InputError
from ..objects import Object, Ref, dig, kind_of

_POD_SPECS = {
    ("", "Pod"): ("spec",),
    ("batch", "CronJob"): ("spec", "jobTemplate", "spec", "template", "spec"),
    **dict.fromkeys(
        [("", "ReplicationController"), ("batch", "Job")]
        + [("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")],
        ("spec", "template", "spec"),
    ),
}
#: The kubelet reads $$ as a plain $.
_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")


def merge_repeats(body: Object) -> None:
    """In place, and so that the containers see what they would have."""
    pod = dig(body, *_POD_SPECS[kind_of(body)]) if kind_of(body) in _POD_SPECS else None
    for part in ("initContainers", "containers"):
        for container in _entries(pod, part, "name"):
            if env := _entries(container, "env", "name"):
                container["env"] = _merged_env(env, Ref.of(body))
    if pod and (secrets := _entries(pod, "imagePullSecrets", "name")):
        pod["imagePullSecrets"] = list({secret["name"]: secret for secret in secrets}.values())
    if pod and (aliases := _entries(pod, "hostAliases", "ip")):
        by_address: dict[str, Object] = {}
        for alias in aliases:
            first = by_address.setdefault(alias["ip"], alias)
            if first is not alias and all(isinstance(each.get("hostnames"), list) for each in (first, alias)):
                first["hostnames"] += alias["hostnames"]
        pod["hostAliases"] = list(by_address.values())


def _entries(holder: object, part: str, key: str) -> list[Any]:
    """None of a malformed list, which is the server's to refuse."""
    found = dig(holder, part)
    return found if isinstance(found, list) and all(isinstance(dig(each, key), str) for each in found) else []


def _merged_env(env: list[Object], ref: Ref) -> list[Object]:
    """The last of a name counts. An entry that refers to an earlier one, with $(NAME), gets that one's text."""
    last = {entry["name"]: entry for entry in env}
    dropped: dict[str, Object] = {}

    def expand(found: re.Match[str]) -> str:
        earlier = dropped.get(found[1])
        if earlier and "valueFrom" in earlier:
            raise InputError(
                "manifest",
                f"{ref} sets the variable {found[1]} twice, and refers to the first, which has valueFrom. Give that "
                "one a name of its own.",
            )
        return str(earlier.get("value") or "") if earlier else found[0]

    for entry in env:
        if isinstance(entry.get("value"), str):
            entry["value"] = _REFERENCE.sub(expand, entry["value"])
        if last[entry["name"]] is entry:
            dropped.pop(entry["name"], None)
        else:
            dropped[entry["name"]] = entry
    return [entry for entry in env if last[entry["name"]] is entry]
