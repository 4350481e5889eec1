"""What some releases need beyond their layout, in order to do as the config says."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from functools import reduce

from ..._agent import layout
from ..._errors import InputError
from ..._values import Version, merged
from . import drop_ins
from .config import CRI, IMAGES, RUNTIME, Config, at, translated
from .spec import ContainerdSpec

LOCAL_PULL = "use_local_image_pull"
_TRANSFER = "io.containerd.transfer.v1.local"
_SERVER = "io.containerd.server.v1"
#: Their config_path has a default, and so clashes with mirrors unless it is emptied.
_DEFAULT_CONFIG_PATH = (Version(2, 2, 0), Version(2, 2, 1))
_VERSION_4_SINCE = (2, 3)
_SOCKET = ("address", "uid", "gid")
#: The plugin and the key that version 4 has for each key of an older section.
_MOVED_IN_4 = {
    **{(section, key): (f"{_SERVER}.{section}", key) for section in ("grpc", "ttrpc", "debug") for key in _SOCKET},
    **{("grpc", key): (f"{_SERVER}.grpc", key) for key in ("max_recv_message_size", "max_send_message_size")},
    **{
        ("grpc", f"tcp_{key}"): (f"{_SERVER}.grpc-tcp", key)
        for key in ("address", "tls_ca", "tls_cert", "tls_key", "tls_common_name")
    },
    ("metrics", "address"): (f"{_SERVER}.metrics", "address"),
    ("metrics", "grpc_histogram"): ("io.containerd.metrics.v1.grpc-prometheus", "grpc_histogram"),
}


def amended(
    built: Config, version: Version, spec: ContainerdSpec, inherited: Config, drop_in_texts: Mapping[str, str]
) -> Config:
    config = copy.deepcopy(built)
    given = translated(spec.config, version, "containerd_config")
    wants_drop_ins = version.series >= drop_ins.SINCE and "imports" not in given
    if wants_drop_ins and not drop_ins.is_imported(layout.CONTAINERD_DROP_INS, config):
        config["imports"] = [*(config.get("imports") or []), layout.CONTAINERD_DROP_INS]
    imported = drop_ins.layers(config, drop_in_texts, version)
    _make_room_for_mirrors(config, version, spec, imported)
    chosen = at(given, "plugins", IMAGES, LOCAL_PULL)
    if chosen is None and cannot_pull(reduce(merged, imported.values(), config), version):
        _table(config, "plugins", IMAGES)[LOCAL_PULL] = True
    _keep_version_4(config, version, inherited, [spec.config, *imported.values()])
    return config


def _table(config: Config, *keys: str) -> Config:
    for key in keys:
        if not isinstance(config.get(key), dict):
            config[key] = {}
        config = config[key]
    return config


def cannot_pull(config: Config, version: Version) -> list[str]:
    """From 2.1 the transfer service does the CRI's pulls. Returns the snapshotters in use that it cannot unpack for."""
    images = at(config, "plugins", IMAGES)
    if version.series < (2, 1) or at(images, LOCAL_PULL):
        return []
    by_runtime = (at(images, "runtime_platforms"), at(config, "plugins", RUNTIME, "containerd", "runtimes"))
    others = [at(each, "snapshotter") for table in by_runtime if isinstance(table, Mapping) for each in table.values()]
    listed = at(config, "plugins", _TRANSFER, "unpack_config")
    unpacked = [at(each, "snapshotter") for each in listed] if listed and isinstance(listed, list) else ["overlayfs"]
    used = [at(images, "snapshotter") or "overlayfs", *filter(None, others)]
    return sorted({str(name) for name in used if name not in unpacked})


def falls_back(config: Config) -> bool:
    """Whether the config has a setting that the transfer service lacks, so that the CRI pulls by itself anyway."""
    images = at(config, "plugins", IMAGES)
    return bool(
        any(at(images, "registry", key) for key in ("mirrors", "configs", "auths"))
        or any(at(images, key) for key in ("discard_unpacked_layers", "image_pull_with_sync_fs"))
        or at(images, "disable_snapshot_annotations") is False
        or at(images, "max_concurrent_downloads") not in (None, 3)
    )


def _make_room_for_mirrors(
    config: Config, version: Version, spec: ContainerdSpec, imported: Mapping[str, Config]
) -> None:
    """The CRI does not start with both registry.mirrors and registry.config_path."""
    keys = ("plugins", CRI if version.major < 2 else IMAGES, "registry")
    files = {layout.CONTAINERD_CONFIG: config, **imported}
    listing = [name for name, layer in files.items() if at(layer, *keys, "mirrors")]
    if not listing:
        return
    if spec.registries:
        raise InputError(
            "containerd_registries",
            f"{listing[0]} lists registry.mirrors, which containerd refuses beside these. Move those mirrors here, "
            "and remove them there (in containerd_config, null does that).",
        )
    if not at(config, *keys, "mirrors") and at(config, *keys, "config_path") == layout.REGISTRIES:
        _table(config, *keys)["config_path"] = ""
    if at(reduce(merged, files.values()), *keys, "config_path"):
        raise InputError(
            "containerd_config",
            f"{listing[0]} lists registry.mirrors, which containerd refuses while registry.config_path is set. "
            'Move the mirrors to containerd_registries, or set config_path to "".',
        )
    if version in _DEFAULT_CONFIG_PATH:
        _table(config, *keys)["config_path"] = ""


def _keep_version_4(config: Config, version: Version, inherited: Config, others: Iterable[Config]) -> None:
    """containerd refuses a drop-in of a higher version than the config's, and version 4 ignores the old sections."""
    servers = [name for name in config.get("plugins") or {} if name.startswith(f"{_SERVER}.")]
    if version.series < _VERSION_4_SINCE:
        if servers := [name for name in servers if config["plugins"][name] is not None]:
            raise InputError(
                "containerd_config",
                f"plugins.{servers[0]} needs containerd 2.3, and this is {version}. Upgrade it, or set that to null.",
            )
        return
    if not servers and all(layer.get("version") != 4 for layer in (inherited, *others)):
        return
    config["version"] = 4
    ignored = inherited if inherited.get("version") == 4 else {}
    for (section, key), (plugin, new_key) in _MOVED_IN_4.items():
        value = at(config, section, key)
        if value is not None and value != at(ignored, section, key):
            del config[section][key]
            if value:
                _table(config, "plugins", plugin)[new_key] = value
            if not config[section]:
                del config[section]
