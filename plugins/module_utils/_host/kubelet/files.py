"""What the kubelet role wants on a host."""

from __future__ import annotations

import json
import posixpath
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from ..._agent import layout
from ..._agent.model import Probe
from ..._errors import InputError
from .. import routed
from ..context import HostContext
from ..parts import File, Render, WantedPart, digest_of
from ..sources import Source, for_arch
from ..supplies import Supplies
from . import config as configs
from . import flags, marks, removals
from .binary import Binary
from .credentials import Credentials
from .marks import Marks
from .spec import OFFICIAL_CNI

_FLAG_FIELDS = {
    "port": "port",
    "healthz-port": "healthzPort",
    "healthz-bind-address": "healthzBindAddress",
    "cgroup-driver": "cgroupDriver",
}
_UNIT = f"{layout.UNITS}/{layout.KUBELET}"
_ANY_ADDRESS = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True)
class Inheritance:
    """The settings of a kubelet that was taken over."""

    config: dict[str, Any]
    flags: list[str]
    node_ips: list[str]


def inheritance(context: HostContext) -> Inheritance | None:
    other, stored = context.facts.foreign, context.notes.get("inherited")
    if other is None:
        return Inheritance(**stored) if stored else None
    import yaml

    try:
        config = dict(yaml.safe_load(other["config"]) or {})
    except (yaml.YAMLError, TypeError, ValueError):
        raise InputError("kubelet_takeover", "the present kubelet's config is not valid YAML. Repair it.") from None
    found = other["flags"]
    for flag, key in _FLAG_FIELDS.items():
        if found.get(flag):
            config[key] = int(found[flag]) if found[flag].isdigit() else found[flag]
    # Its pods live in that directory and that runtime.
    endpoint = found.get("container-runtime-endpoint") or config.get("containerRuntimeEndpoint")
    for theirs, ours, variable in (
        (found.get("root-dir") or layout.KUBELET_HOME, context.spec.data_dir, "kubelet_data_dir"),
        (endpoint or layout.CONTAINERD_ENDPOINT, context.spec.endpoint, "kubelet_container_runtime_endpoint"),
    ):
        if _plain(theirs) != _plain(ours):
            raise InputError(variable, f"the kubelet to take over uses {theirs}. Set the variable to that.")
    node_ips = [address for address in (found.get("node-ip") or "").split(",") if address]
    return Inheritance(configs.as_layer(json.loads(json.dumps(config, default=str))), flags.kept(found), node_ips)


def _plain(location: str) -> str:
    return posixpath.normpath(location.replace("unix://", "").replace("/var/run/", "/run/"))


def kubeconfig(render: Render, probe: Probe, token: str | None = None) -> str:
    return render("kubelet/kubeconfig.j2", probe=probe, token=token)


def proxy_settings(context: HostContext) -> dict[str, str]:
    proxy = context.spec.proxy
    if not proxy:
        return {}
    direct = ["localhost", "127.0.0.1", urlsplit(context.server or "").hostname, *proxy["NO_PROXY"].split(",")]
    return {**proxy, "NO_PROXY": ",".join(dict.fromkeys(filter(None, direct)))}


def cni_files(context: HostContext, supplies: Supplies) -> list[File]:
    spec, arch = context.spec, context.facts.arch
    if spec.cni_packages is None:
        plugins = _plugins([OFFICIAL_CNI], arch, supplies, yields=True)
    else:
        plugins = _plugins(for_arch(spec.cni_packages, arch), arch, supplies, yields=False)
    documents = spec.cni_config or routed.cni_config(context)
    texts = {name: json.dumps(config, indent=2) + "\n" for name, config in documents.items()}
    if spec.cni_config_dir:
        texts = supplies.directory(spec.cni_config_dir, "kubelet_cni_config_dir")
    return [
        *plugins,
        *(
            File(f"{layout.CNI_CONFIG}/{name}", text, 0o600, secret=_is_kubeconfig(text))
            for name, text in texts.items()
        ),
    ]


def _plugins(packages: list[Source], arch: str, supplies: Supplies, *, yields: bool) -> list[File]:
    programs = {name: blob for each in packages for name, blob in supplies.programs(each.filled(arch), arch).items()}
    return [File(f"{layout.CNI_BIN}/{name}", blob, 0o755, yields=yields) for name, blob in programs.items()]


def _is_kubeconfig(text: str) -> bool:
    return "token" in text or "key-data" in text


def wanted(
    context: HostContext,
    binary: Binary,
    config: configs.Config,
    credentials: Credentials,
    inherited: Inheritance | None,
    more_files: list[File],
    render: Render,
) -> WantedPart:
    spec, facts = context.spec, context.facts
    node_ips = spec.node_ips or (inherited.node_ips if inherited else [])
    arguments = [
        *_own_flags(context, credentials, node_ips),
        *removals.still_taken(inherited.flags if inherited else [], binary.version),
        *spec.extra_args,
    ]
    registration = spec.marks.plus(spec.pool_marks).plus(Marks.of({}, spec.startup_taints))
    labels = [f"{key}={value}" for key, value in sorted(registration.labels.items()) if marks.kubelet_may_set(key)]
    taints = [taint.as_api() for taint in sorted(registration.taints.values())]
    proxy = proxy_settings(context)

    def unit(label_flag: list[str]) -> str:
        return render(
            "kubelet/kubelet.service.j2",
            binary=layout.BINARY,
            arguments=[*label_flag, *arguments],
            data_dir=spec.data_dir,
            own_runtime=spec.runtime == "containerd",
            environment=layout.KUBELET_ENVIRONMENT if proxy else None,
        )

    if facts.node_name == facts.hostname:
        # A node that joined without the flag gets it with a change that restarts its kubelet anyway.
        named, arguments = arguments, [each for each in arguments if not each.startswith("--hostname-override=")]
        held = facts.parts["kubelet"]["files"].get(_UNIT) if context.notes else None
        if not (
            held and held["essence"] == digest_of(unit([]).encode()) and binary.version == context.installed_version
        ):
            arguments = named

    def config_file(**more: object) -> str:
        return render("kubelet/config.yaml.j2", config={**config, **more})

    unit_text = unit([f"--node-labels={','.join(labels)}"] if labels else [])
    config_text = config_file(**({"registerWithTaints": taints} if taints else {}))
    files = [
        File(layout.BINARY, binary.blob, 0o755, restarts=True),
        File(_UNIT, unit_text, 0o600, restarts=True, restart_content=unit([])),
        File(
            layout.CONFIG,
            config_text,
            0o600,
            restarts=True,
            secret="staticPodURLHeader" in config,
            restart_content=config_file(),
        ),
        File(f"{layout.UNITS}/{layout.TARGET}", render("kubelet/kubernetes.target.j2")),
        File(f"{layout.UNITS}/kubernetes.slice", render("kubelet/kubernetes.slice.j2")),
        File("/etc/modules-load.d/muster-kubelet.conf", render("kubelet/modules.conf.j2", modules=layout.MODULES)),
        # Named to sort after 99-sysctl.conf, in which hardened images turn forwarding off.
        File("/etc/sysctl.d/99-zz-muster-kubelet.conf", render("kubelet/sysctl.conf.j2", sysctls=layout.SYSCTLS)),
        *credentials.files,
        *more_files,
        *(
            File(f"{layout.MANIFESTS}/{name}", json.dumps(pod, indent=2) + "\n", 0o600)
            for name, pod in spec.manifests.items()
        ),
    ]
    if credentials.probe:
        files.append(File(layout.KUBECONFIG, kubeconfig(render, credentials.probe), 0o600, restarts=True))
    if proxy:
        environment = render("containerd/proxy.env.j2", proxy=proxy)
        files.append(File(layout.KUBELET_ENVIRONMENT, environment, 0o600, restarts=True, secret=True))
    masked = sorted({*context.notes.get("masked", []), *map(posixpath.basename, facts.overriding)})
    files += [
        File(f"{layout.UNITS}/{layout.KUBELET}.d/{name}", render("kubelet/mask.conf.j2"), 0o600, restarts=True)
        for name in masked
    ]
    notes = {
        "version": str(binary.version),
        "version_is_certain": binary.certain,
        "node_name": facts.node_name,
        "node_ips": node_ips,
        "registers": spec.register_node,
        "probe": credentials.probe,
        "healthz": [
            _ANY_ADDRESS.get(config["healthzBindAddress"], config["healthzBindAddress"]),
            config["healthzPort"],
        ],
        "runtime": spec.runtime,
        "endpoint": spec.endpoint,
        "cgroup_driver": config.get("cgroupDriver"),
        "data_dir": spec.data_dir,
        "cluster_config": cluster_config(context),
        "inherited": vars(inherited) if inherited else None,
        "masked": masked,
        "marks": _remembered_marks(context),
        "pool": spec.pool,
        **({"built": context.built.as_json()} if context.built else {}),
        **({"restored": context.notes["restored"]} if "restored" in context.notes else {}),
        **({"control_plane": True} if context.control_plane else {}),
    }
    return WantedPart("kubelet", files, notes, also_reads=credentials.watched)


def cluster_config(context: HostContext) -> configs.Config:
    """A run without the controller's credentials goes on with what the last one found."""
    if context.control_plane:
        return configs.cluster_layer(context.control_plane.kubelet_config)
    if context.cluster and context.cluster.config is not None:
        return configs.cluster_layer(context.cluster.config)
    return {} if context.spec.standalone else dict(context.notes.get("cluster_config", {}))


def _remembered_marks(context: HostContext) -> marks.Keys:
    """Without credentials nothing is taken off the Node, so what is still on it stays ours."""
    own = context.spec.marks
    if context.cluster is None and context.node and context.notes:
        return own.plus(Marks.on(context.node).only(context.notes["marks"])).keys
    return own.keys


def _own_flags(context: HostContext, credentials: Credentials, node_ips: list[str]) -> list[str]:
    spec, facts = context.spec, context.facts
    settings = {
        "config": layout.CONFIG,
        "root-dir": spec.data_dir,
        "kubeconfig": credentials.probe and layout.KUBECONFIG,
        "bootstrap-kubeconfig": credentials.probe and not spec.client_files and layout.BOOTSTRAP_KUBECONFIG,
        # cloud-init or DHCP may rename the host at any boot.
        "hostname-override": facts.node_name,
        "node-ip": ",".join(node_ips),
    }
    return [f"--{name}={value}" for name, value in settings.items() if value]
