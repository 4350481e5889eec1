"""The static pods' manifests, as text that kubeadm wrote."""

from __future__ import annotations

import re

from .. import layout, system
from . import image_tags


def path(component: str) -> str:
    return f"{layout.MANIFESTS}/{component}.yaml"


def read(component: str) -> str:
    return system.read(path(component))


def image(manifest: str) -> str:
    return "".join(re.findall(r"""^[\s-]*image: ["']?([^\s"']+)""", manifest, re.MULTILINE)[:1])


def tag(manifest: str) -> str:
    return image_tags.tag_of(image(manifest))


def release(manifest: str) -> tuple[int, ...]:
    return image_tags.release(tag(manifest))


def flag(manifest: str, name: str) -> str:
    return "".join(re.findall(rf"""--{name}=([^\s"']+)""", manifest)[-1:])


def with_time_to_start(manifest: str, running: str) -> str:
    """kubeadm has the kubelet kill a server after four minutes of starting. This allows it fifteen.

    A manifest that is otherwise the `running` one stays as it is, so that nothing restarts for this alone.
    """
    return manifest if manifest == running else re.sub(r"(startupProbe:\s+failureThreshold:) 24\b", r"\1 90", manifest)
