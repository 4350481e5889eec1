"""What `status` collects for a bug report. All of it is masked, and no Secret, kubeconfig or key is read."""

from __future__ import annotations

import contextlib
import json
import re
from collections.abc import Iterator

from .._agent import layout
from .._clients.kubernetes import Cluster, path
from .._errors import MusterError
from .._secrets import MASK, Secrets

_LINES, _MOST_OBJECTS = 500, 2000
#: Prints each file after a line with its name.
SCRIPT = f"""
for unit in kubelet containerd 'muster-*'; do
  echo "==> journal/$unit"; journalctl --no-pager --lines={_LINES} --unit="$unit"
done
for file in {layout.MANIFESTS}/*.yaml {layout.CONFIG} /var/log/pods/kube-system_*/*/*.log; do
  [ -f "$file" ] && echo "==> $file" && tail -n {_LINES} "$file"
done
true
"""
#: Bootstrap tokens, JWTs, and whatever follows "Bearer".
_TOKENS = re.compile(r"\b[a-z0-9]{6}\.[a-z0-9]{16}\b|\beyJ[\w-]+\.[\w-]+\.[\w-]*|(?<=[Bb]earer )[\w.~+/=-]{8,}")


def masked(text: str, secrets: Secrets) -> str:
    return _TOKENS.sub(MASK, secrets.scrub_diff({"prepared": text})["prepared"])


def of_a_host(output: str, secrets: Secrets) -> dict[str, str]:
    """The files in what SCRIPT has printed."""
    pieces = re.split(r"^==> (\S+)\r?\n", output, flags=re.MULTILINE)[1:]
    return {
        re.sub(r"[^\w.-]+", "_", name).strip("_."): masked(text, secrets)
        for name, text in zip(pieces[::2], pieces[1::2])
    }


def of_the_api(cluster: Cluster, secrets: Secrets) -> Iterator[tuple[str, str]]:
    """What the API server does not give is left out."""
    system = {kind: path(kind, namespace="kube-system") for kind in ("pods", "daemonsets", "deployments", "services")}
    for kind, where in {"nodes": path("nodes"), "events": path("events"), **system}.items():
        with contextlib.suppress(MusterError):
            items = cluster.get(where, {"limit": _MOST_OBJECTS})["items"]
            for item in items:
                item["metadata"].pop("managedFields", None)
                item["metadata"].get("annotations", {}).pop("kubectl.kubernetes.io/last-applied-configuration", None)
            hidden = secrets.scrub_diff({"after": items})["after"]
            yield f"{kind}.json", _TOKENS.sub(MASK, json.dumps(hidden, indent=1))
