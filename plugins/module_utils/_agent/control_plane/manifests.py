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
