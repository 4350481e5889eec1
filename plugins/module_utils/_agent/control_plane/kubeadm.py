"""Runs kubeadm's phases."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from typing import Any

from ..._errors import MusterError
from .. import layout, system
from .context import COMPONENTS

TIMEOUT = 840


class Kubeadm:
    def __init__(self, documents: Mapping[str, Any], binary: str = layout.KUBEADM) -> None:
        """A document is a map, or YAML text."""
        self._documents, self._binary = documents, binary

    def run(self, *arguments: str, **environment: str) -> str:
        with tempfile.NamedTemporaryFile("w", suffix=".yaml") as config:
            texts = (each if isinstance(each, str) else json.dumps(each) for each in self._documents.values())
            config.write("\n---\n".join(texts))
            config.flush()
            try:
                done = subprocess.run(
                    [self._binary, *arguments, f"--config={config.name}"],
                    env={**_environment(), **environment},
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=TIMEOUT,
                    check=False,
                )
            except subprocess.TimeoutExpired:
                raise MusterError(f"'kubeadm {' '.join(arguments)}' did not finish in {TIMEOUT} s.") from None
        if done.returncode:
            raise KubeadmError(" ".join(arguments), done.stderr)
        return done.stdout

    def with_settings(self, **fields: Any) -> Kubeadm:
        """`fields` are of the ClusterConfiguration."""
        cluster = {**self._documents["ClusterConfiguration"], **fields}
        return Kubeadm({**self._documents, "ClusterConfiguration": cluster}, self._binary)

    def phase(self, *arguments: str) -> str:
        return self.run("init", "phase", *arguments)

    def render(self, *phase: str) -> dict[str, str]:
        """The manifests that the phase would write, by component."""
        with tempfile.TemporaryDirectory(dir="/run") as scratch:
            self.run("init", "phase", *phase, "--dry-run", KUBEADM_INIT_DRYRUN_DIR=scratch)
            return {name: text for name in COMPONENTS if (text := system.read(f"{scratch}/{name}.yaml"))}

    def images(self) -> list[str]:
        """Those of the static pods."""
        listed = self.run("config", "images", "list").split()
        return [image for image in listed if image.rpartition("/")[2].startswith(COMPONENTS)]


class KubeadmError(MusterError):
    def __init__(self, command: str, said: str) -> None:
        noise = r"[IW]\d{4} |To see the stack trace"
        self.cause = " ".join(line.strip() for line in said.splitlines() if not re.match(noise, line))[-800:].rstrip(
            "."
        )
        super().__init__(f"'kubeadm {command}' failed: {self.cause}.")


def _environment() -> dict[str, str]:
    """kubeadm would copy the session's proxy settings into the static pods, which would then differ from run to run."""
    unwanted = [name for name in os.environ if name.lower().endswith("_proxy") or name == "KUBECONFIG"]
    return {name: value for name, value in system.environment().items() if name not in unwanted}
