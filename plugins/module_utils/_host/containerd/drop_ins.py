"""The files in containerd's conf.d, where tools such as nvidia-ctk put their settings."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase

from ..._agent import layout
from ..._errors import InputError
from ..._values import Version
from .config import IMAGES, RUNTIME, Config, at, parsed, translated

#: The first release whose default config imports them. A config file must still ask for that itself.
SINCE = (2, 2)
#: The settings that the kubelet and the role's other files rely on, under `plugins`.
_RELIED_ON = (
    (RUNTIME, "containerd", "runtimes", "runc", "options", "SystemdCgroup"),
    (IMAGES, "pinned_images", "sandbox"),
    (IMAGES, "registry", "config_path"),
)


def is_imported(path: str, config: Config) -> bool:
    imports, base = config.get("imports"), posixpath.dirname(layout.CONTAINERD_CONFIG)
    patterns = [posixpath.normpath(posixpath.join(base, str(each))) for each in imports or []]
    return any(fnmatchcase(path, each) and path.count("/") == each.count("/") for each in patterns)


def layers(config: Config, texts: Mapping[str, str], version: Version) -> dict[str, Config]:
    """Those that the config imports, by path, in the release's layout and with their own `version`."""
    found = {}
    for path, text in texts.items():
        if version.series >= SINCE and is_imported(path, config):
            written = parsed(text, path)
            found[path] = {**translated(written, version, path), "version": written.get("version")}
    return found


def warnings(config: Config, texts: Mapping[str, str], version: Version) -> Iterator[str]:
    if unread := [path for path in texts if not is_imported(path, config)]:
        yield (
            f"containerd does not read {', '.join(unread)}. To have it do so, add {layout.CONTAINERD_DROP_INS} to the "
            "list containerd_config.imports."
        )
    try:
        imported = layers(config, texts, version)
    except InputError as error:
        yield str(error)
        return
    for path, layer in imported.items():
        for keys in _RELIED_ON:
            ours, theirs = at(config, "plugins", *keys), at(layer, "plugins", *keys)
            if ours not in (None, "") and theirs not in (None, ours):
                yield f"{path} overrides the role's {'.'.join(keys[-2:])}. Remove the setting from that file."
