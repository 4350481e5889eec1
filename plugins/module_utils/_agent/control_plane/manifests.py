"""The static pods' manifests, as text that kubeadm wrote."""

from __future__ import annotations

import re

from .. import layout, system


def path(component: str) -> str:
    return f"{layout.MANIFESTS}/{component}.yaml"


def read(component: str) -> str:
    return system.read(path(component))


def image(manifest: str) -> str:
    return "".join(re.findall(r"""^[\s-]*image: ["']?([^\s"']+)""", manifest, re.MULTILINE)[:1])


def tag(manifest: str) -> str:
    return image(manifest).partition("@")[0].rpartition("/")[2].partition(":")[2]


def release(tag: str) -> tuple[int, ...]:
    """The three numbers of a tag such as v1.34.3 or 3.5.21-0. Empty for a tag that has none."""
    found = re.match(r"v?(\d+)\.(\d+)\.(\d+)", tag)
    return tuple(map(int, found.groups())) if found else ()


def flag(manifest: str, name: str) -> str:
    return "".join(re.findall(rf"""--{name}=([^\s"']+)""", manifest)[-1:])
