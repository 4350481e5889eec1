"""Builds containerd's config in the layout that the installed release reads."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from functools import reduce
from typing import Any
from urllib.parse import urlsplit

from ..._agent import layout
from ..._errors import InputError
from ..._values import Version, merged
from .spec import Registry

Config = dict[str, Any]

CRI = "io.containerd.grpc.v1.cri"
RUNTIME = "io.containerd.cri.v1.runtime"
IMAGES = "io.containerd.cri.v1.images"

# containerd 2 split the CRI plugin in three. Any key not listed went to the runtime plugin.
_TO_IMAGES = (
    *("registry", "image_decryption", "max_concurrent_downloads", "stats_collect_period"),
    *("image_pull_progress_timeout", "image_pull_with_sync_fs"),
)
_SNAPSHOT_KEYS = ("snapshotter", "disable_snapshot_annotations", "discard_unpacked_layers")
_STAYED = (
    *("disable_tcp_service", "stream_server_address", "stream_server_port", "stream_idle_timeout"),
    *("enable_tls_streaming", "x509_key_pair_streaming"),
)


def at(config: object, *keys: str) -> Any:
    for key in keys:
        config = config.get(key) if isinstance(config, Mapping) else None
    return config


def parsed(text: str, path: str) -> Config:
    import tomllib

    try:
        return tomllib.loads(text)
    except ValueError:
        raise InputError(path, "is not valid TOML. Repair or delete it.") from None


def sandbox_image(config: Config) -> str | None:
    found = at(config, "plugins", IMAGES, "pinned_images", "sandbox") or at(config, "plugins", CRI, "sandbox_image")
    return str(found) if found else None


def snapshotter(config: Config) -> str | None:
    found = at(config, "plugins", IMAGES, "snapshotter") or at(config, "plugins", CRI, "containerd", "snapshotter")
    return str(found) if found else None


def _split(plugins: Config) -> Config:
    old = plugins.pop(CRI, None) or {}
    images = {key: old.pop(key) for key in _TO_IMAGES if key in old}
    images.update({key: old["containerd"].pop(key) for key in _SNAPSHOT_KEYS if key in old.get("containerd", {})})
    if "sandbox_image" in old:
        images["pinned_images"] = {"sandbox": old.pop("sandbox_image")}
    for runtime in (at(old, "containerd", "runtimes") or {}).values():
        if "sandbox_mode" in (runtime or {}):
            runtime["sandboxer"] = runtime.pop("sandbox_mode")
    stayed = {key: old.pop(key) for key in _STAYED if key in old}
    return merged({name: part for name, part in ((CRI, stayed), (RUNTIME, old), (IMAGES, images)) if part}, plugins)


def translated(layer: Mapping[str, Any], version: Version, option: str) -> Config:
    """A layer in the layout of that release. One in the version 2 layout suits them all."""
    config = copy.deepcopy({key: value for key, value in layer.items() if key != "version"})
    plugins = config.get("plugins") or {}
    if not isinstance(config.get("imports") or [], list):
        raise InputError(option, "imports is not a list. Write it as a list of paths.")
    try:
        short = [name for name in plugins if name.count(".") < 3]
        if short:
            raise InputError(option, f"plugins.{short[0]} is a version 1 name. Use the full one, such as {CRI}.")
        if version.major < 2:
            if {RUNTIME, IMAGES} & set(plugins):
                raise InputError(option, f"uses the plugins of containerd 2, and this is {version}. Use {CRI}.")
            return config
        plugins = _split(dict(plugins))
        cni = at(plugins, RUNTIME, "cni") or {}
        if version.series >= (2, 1) and "bin_dir" in cni:
            single = cni.pop("bin_dir")
            cni.update({"bin_dirs": [single]} if single and not cni.get("bin_dirs") else {})
        elif version.series < (2, 1) and "bin_dirs" in cni:
            raise InputError(option, f"cni.bin_dirs needs containerd 2.1, and this is {version}. Use bin_dir.")
    except (AttributeError, TypeError, ValueError):
        raise InputError(option, "holds a plain value where containerd has a table. Write it as a map.") from None
    return {**config, "plugins": plugins}


def _auth_host(host: str, registry: Registry) -> str:
    """Credentials go by the host that is really called."""
    return urlsplit(registry.url).netloc if registry.url else "registry-1.docker.io" if host == "docker.io" else host


def build(
    version: Version,
    given: Config,
    registries: Mapping[str, Registry],
    inherited: Config,
    for_kubelet: Mapping[str, Any],
) -> Config:
    runc = {"runtime_type": "io.containerd.runc.v2", "options": {"SystemdCgroup": for_kubelet.get("systemd", True)}}
    cri: Config = {
        "cni": {"bin_dir": layout.CNI_BIN, "conf_dir": layout.CNI_CONFIG},
        "containerd": {"runtimes": {"runc": runc}},
        **({"sandbox_image": for_kubelet["sandbox"]} if "sandbox" in for_kubelet else {}),
    }
    auths = {_auth_host(host, each): {"auth": each.auth} for host, each in registries.items() if each.auth}
    # containerd refuses config_path beside the older way of listing mirrors.
    olds = [at(layer, "plugins", name, "registry") for layer in (inherited, given) for name in (CRI, IMAGES)]
    if registries or not any(at(old, "mirrors") or at(old, "config_path") for old in olds):
        cri["registry"] = {"config_path": layout.REGISTRIES, **({"configs": auths} if auths else {})}
    ours: Config = {"plugins": {CRI: cri}}
    if for_kubelet.get("endpoint", layout.CONTAINERD_ENDPOINT) != layout.CONTAINERD_ENDPOINT:
        ours["grpc"] = {"address": for_kubelet["endpoint"][len("unix://") :]}
    layers = ((inherited, layout.CONTAINERD_CONFIG), (ours, "containerd"), (given, "containerd_config"))
    config = reduce(merged, (translated(layer, version, option) for layer, option in layers))
    if config.get("disabled_plugins"):
        config["disabled_plugins"] = [name for name in config["disabled_plugins"] if name not in ("cri", CRI)]
    return {"version": 2 if version.major < 2 else 3, **config}


def registry_file(host: str, key: str) -> str:
    name = {"ca_file": "ca.crt", "cert_file": "client.cert", "key_file": "client.key"}[key]
    return f"{layout.REGISTRIES}/{host}/{name}"


def hosts_file(host: str, registries: Mapping[str, Registry]) -> Config:
    """A mirror's TLS settings are those of its own entry."""

    def tls(name: str) -> Config:
        entry = registries.get(name, Registry())
        paths = {key: registry_file(name, key) for key in entry.files}
        client = [[paths["cert_file"], paths["key_file"]]] if "cert_file" in paths else None
        return {"ca": paths.get("ca_file"), "client": client, "skip_verify": entry.skip_verify or None}

    mirrors = {
        url: {
            "capabilities": ["pull", "resolve"],
            "override_path": urlsplit(url).path.startswith("/v2/") or None,
            **tls(urlsplit(url).netloc),
        }
        for url in registries[host].mirrors
    }
    # containerd 1.6 takes a file with no host table for a damaged one.
    return {"server": registries[host].url, **tls(host), "host": mirrors}
