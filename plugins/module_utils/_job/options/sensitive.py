"""The forms that secrets take in a job."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping

from ... import _secrets
from ..._labels import is_dns_name
from ..._secrets import MASK, SHORTEST_SECRET
from .containers import Object, expanded


def secrets_in(options: object) -> list[str]:
    """Each also as a manifest and a matrix's script have it."""
    found = set(_secrets.secrets_in(options))
    found |= {secret.replace("'", "'\"'\"'") for secret in found}
    return sorted(found | {secret.replace("$", "$$") for secret in found})


def secrets_in_pod(pod: Object) -> list[str]:
    """In the commands and variables of a Job's pod, as its containers get them."""
    given: list[object] = []
    for container in (*pod["containers"], *pod.get("initContainers", ())):
        given.append([expanded(word, {}) for word in (*container.get("command", ()), *container.get("args", ()))])
        variables = (item for item in container.get("env", ()) if not item["name"].startswith("MUSTER_"))
        given += [{"name": item["name"], "value": expanded(item.get("value", ""), {})} for item in variables]
    return secrets_in(given)


def secrets_named_by(value: object) -> set[str]:
    """The Secrets that a pod's spec, or any part of one, puts in variables or volumes."""
    found = set()
    if isinstance(value, Mapping):
        for source in (value.get(key) for key in ("secretRef", "secretKeyRef", "secret")):
            name = source.get("name") or source.get("secretName") if isinstance(source, Mapping) else None
            found |= {name} if isinstance(name, str) and is_dns_name(name) else set()
        value = list(value.values())
    return found.union(*map(secrets_named_by, value if isinstance(value, (list, tuple)) else ()))


def without_variables(text: str, manifest: object) -> str:
    """The cluster's words about a manifest, less the values of its variables, secret or not."""
    for value in sorted(set(_variable_values(manifest)), key=len, reverse=True):
        if len(value) >= SHORTEST_SECRET:
            for form in (value, value.replace("$$", "$"), json.dumps(value)[1:-1]):
                text = re.sub(rf"(?<![\w./-]){re.escape(form)}(?![\w/-]|\.\w)", MASK, text)
    return text


def _variable_values(value: object) -> Iterator[str]:
    if isinstance(value, Mapping):
        variables = value.get("env")
        for item in variables if isinstance(variables, list) else ():
            if isinstance(item, Mapping) and not str(item.get("name")).startswith("MUSTER_"):
                yield str(item.get("value", ""))
        value = list(value.values())
    for item in value if isinstance(value, (list, tuple)) else ():
        yield from _variable_values(item)
