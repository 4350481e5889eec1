"""The kubelet role's variables, with a pool's overlay, as typed values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ... import _values as values
from ..._agent import layout
from ..._errors import InputError
from ..._labels import Taint, is_dns_name, node_name, parse_labels, parse_taints
from ..._values import Version
from .. import reading, sources
from ..reading import Reader, line, one_of
from ..sources import Source
from . import flags, schema
from .marks import Marks

RELEASES = "https://dl.k8s.io/release"
OFFICIAL_BINARY = f"{RELEASES}/v{{version}}/bin/linux/{{arch}}/kubelet"
_CNI_URL = (
    "https://github.com/containernetworking/plugins/releases/download/v{version}/"
    "cni-plugins-linux-{arch}-v{version}.tgz"
)
OFFICIAL_CNI = Source("kubelet_cni_packages", _CNI_URL, f"sha256:{_CNI_URL}.sha256").filled("{arch}", "1.9.1")

REMOVED_VARIABLES = {
    "kubelet_" + re.sub("[A-Z]", lambda capital: f"_{capital[0].lower()}", name): advice
    for name, advice in schema.REMOVED.items()
}
#: The keys of a pool's overlay that the pool itself keeps true on a registered Node.
POOL_MARKS = ("labels", "taints", "startup_taints")
#: The keys that a node remembers, for runs of the role alone.
POOL_KEPT = ("name", *POOL_MARKS, "kubelet_config", "seed_images", "version", "container_runtime")


@dataclass(frozen=True)
class KubeletSpec:
    state: str
    version: Version | None
    allow_upgrade: bool
    takeover: bool
    abandon_volumes: bool
    binary: list[Source]
    api_server: str | None
    ca_cert: str | None
    bootstrap_token: str | None = field(repr=False)
    #: The paths or PEM texts of cert_file and key_file, for a site with its own PKI.
    client_files: tuple[str, str] | None = field(repr=False)
    client_ca_file: str | None
    tls_files: tuple[str, str] | None = field(repr=False)
    #: None leaves it to the cluster.
    serving_certificate: str | None
    hostname: str | None
    node_ips: list[str]
    register_node: bool
    runtime: str
    endpoint: str
    #: None stands for the reference plugins, which give way to other people's.
    cni_packages: list[Source] | None
    cni_config: dict[str, dict[str, Any]]
    cni_config_dir: str | None
    marks: Marks
    pool_marks: Marks
    startup_taints: tuple[Taint, ...]
    seed_images: list[Source]
    #: Empty for the default.
    sandbox_image: list[Source]
    manifests: dict[str, dict[str, Any]]
    #: The KubeletConfiguration fields that have variables of their own.
    settings: dict[str, Any]
    #: The host's and the pool's config by option name, checked once the version is known.
    configs: dict[str, dict[str, Any]]
    extra_args: list[str]
    data_dir: str
    proxy: dict[str, str] = field(repr=False)
    #: The `nodes` and `pods` to which the host's firewall is opened, where given. None leaves it alone.
    firewall: dict[str, list[str]] | None
    timeout: int
    pool: dict[str, Any]

    @property
    def standalone(self) -> bool:
        return not self.register_node and not self.api_server and not self.client_files

    @classmethod
    def parse(cls, variables: Mapping[str, Any], pool: Mapping[str, Any]) -> KubeletSpec:
        read = Reader(variables, "kubelet_")
        pooled = Reader({f"the pool's {key}": value for key, value in pool.items()}, "the pool's ")
        own_pki = read("kubeconfig", _own_pki, dict[str, str]())
        tls = [read.optional(name, _pem_or_path) for name in ("tls_cert_file", "tls_key_file")]
        serving = read.optional("serving_certificate", one_of("self_signed", "cluster"))
        taints: tuple[Taint, ...] = read("taints", parse_taints, ())
        if read("unschedulable", values.boolean, False):
            taints = (*taints, Taint("unschedulable", "true", "NoSchedule"))
        pool_marks = Marks.of(pooled("labels", parse_labels, {}), pooled("taints", parse_taints, ()))
        seeds: list[Source] = read("seed_images", sources.source_list, [])
        seeds += pooled("seed_images", sources.source_list, list[Source]())
        spec = cls(
            state=pooled("state", _state, read("state", _state, "present")),
            version=pooled("version", Version.parse, read.optional("version", Version.parse)),
            allow_upgrade=any(each("allow_upgrade", values.boolean, False) for each in (read, pooled)),
            takeover=any(each("takeover", values.boolean, False) for each in (read, pooled)),
            abandon_volumes=read("abandon_volumes", values.boolean, False),
            binary=_binary(read),
            api_server=own_pki.get("server") or read.optional("api_server", _https),
            ca_cert=own_pki.get("ca_file") or read.optional("ca_cert", _pem_or_path),
            bootstrap_token=read.optional("bootstrap_token", _token),
            client_files=(own_pki["cert_file"], own_pki["key_file"]) if own_pki else None,
            client_ca_file=read.optional("client_ca_file", _pem_or_path),
            tls_files=(tls[0], tls[1]) if tls[0] and tls[1] else None,
            serving_certificate=serving,
            hostname=read.optional("hostname", node_name),
            node_ips=read("node_ip", _node_ips, []),
            register_node=read("register_node", values.boolean, True),
            runtime=pooled("container_runtime", _runtime, read("container_runtime", _runtime, "containerd")),
            endpoint=read("container_runtime_endpoint", _endpoint, layout.CONTAINERD_ENDPOINT),
            cni_packages=read.optional("cni_packages", sources.source_list),
            cni_config=read("cni_config", _cni_config, {}),
            cni_config_dir=read.optional("cni_config_dir", line),
            marks=Marks.of(read("labels", parse_labels, {}), taints).without(pool_marks),
            pool_marks=pool_marks,
            startup_taints=pooled("startup_taints", parse_taints, ()),
            seed_images=seeds,
            sandbox_image=read("sandbox_image", sources.alternatives, []),
            manifests=read("manifests", _manifests, {}),
            settings=_settings(read, serving),
            configs={
                "kubelet_config": read("config", reading.document, {}),
                "the pool's kubelet_config": pooled("kubelet_config", reading.document, {}),
            },
            extra_args=read("extra_args", flags.extra_args, []),
            data_dir=read("data_dir", reading.directory, layout.KUBELET_HOME),
            proxy=read("proxy", reading.proxy, {}),
            firewall=read("firewall", _firewall, _firewall(True, "")),
            timeout=max(read("health_timeout", values.duration, 120), 1),
            pool={key: pool[key] for key in POOL_KEPT if pool.get(key) not in (None, "", [], {})},
        )
        conflicts = {
            "kubelet_cni_config and kubelet_cni_config_dir: both are set. Keep one.": (
                spec.cni_config and spec.cni_config_dir
            ),
            "kubelet_tls_cert_file and kubelet_tls_key_file: only one is set. Set both or neither.": (
                any(tls) and not all(tls)
            ),
            "kubelet_serving_certificate: 'cluster' and kubelet_tls_cert_file both give the certificate. Keep one.": (
                serving == "cluster" and any(tls)
            ),
            "kubelet_serving_certificate: 'cluster' needs a registered Node. Leave kubelet_register_node on.": (
                serving == "cluster" and not spec.register_node
            ),
            "kubelet_bootstrap_token and kubelet_kubeconfig: both give the node's identity. Keep one.": (
                spec.bootstrap_token and own_pki
            ),
            "kubelet_register_node: a pool's machines must register. Set it to true.": (
                pool and not spec.register_node
            ),
        }
        read.problems += [*pooled.problems, *(message for message, holds in conflicts.items() if holds)]
        read.problems += [
            f"{name}: no longer exists. {REMOVED_VARIABLES[name]}" for name in REMOVED_VARIABLES if name in variables
        ]
        read.stop_at_problems()
        return spec


def _state(value: object, option: str) -> str:
    return values.choice(value, option, ("present", "stopped", "absent"))


def _settings(read: Reader, serving: str | None) -> dict[str, Any]:
    verbosity = read("verbosity", lambda value, option: values.integer(value, option, maximum=10), 0)
    settings = {
        "address": read.optional("address", reading.address),
        "port": read.optional("port", reading.port),
        "healthzBindAddress": read.optional("healthz_bind", reading.address),
        "healthzPort": read.optional("healthz_port", reading.port),
        "clusterDNS": read.optional("cluster_dns", reading.addresses),
        "clusterDomain": read.optional("cluster_domain", _domain),
        "featureGates": read.optional("feature_gates", _feature_gates),
        "serverTLSBootstrap": serving == "cluster",
        "logging": verbosity and {"verbosity": verbosity},
    }
    return {key: value for key, value in settings.items() if value}


def _binary(read: Reader) -> list[Source]:
    official = Source("kubelet_binary", OFFICIAL_BINARY, f"sha256:{OFFICIAL_BINARY}.sha256")
    found = read("binary", sources.alternatives, [official])
    checksum = read.optional("binary_checksum", sources.checksum)
    if checksum and len(found) > 1:
        read.problems.append("kubelet_binary_checksum: kubelet_binary lists several files. Give each {src, checksum}.")
    return [replace(each, checksum=checksum or each.checksum) for each in found]


def _firewall(value: object, option: str) -> dict[str, list[str]] | None:
    if not isinstance(value, Mapping) and not str(value).lstrip().startswith("{"):
        return {} if values.boolean(value, option) else None
    given = values.mapping(value, option, keys=("nodes", "pods"))
    return {key: reading.subnets(item, f"{option}.{key}") for key, item in given.items()}


def _https(value: object, option: str) -> str:
    return reading.url(value, option, ("https",))


def _pem_or_path(value: object, option: str) -> str:
    return str(value) if "-----BEGIN " in str(value) else line(value, option)


def _own_pki(value: object, option: str) -> dict[str, str]:
    given = values.mapping(value, option, keys=("server", "ca_file", "cert_file", "key_file"))
    if given and not (given.get("cert_file") and given.get("key_file")):
        raise InputError(option, "needs both cert_file and key_file. Give the node's client certificate and its key.")
    parsers = {"server": _https}
    return {key: parsers.get(key, _pem_or_path)(item, f"{option}.{key}") for key, item in given.items() if item}


def _token(value: object, option: str) -> str:
    token = str(value).strip()
    if not re.fullmatch(r"[!-~]{8,}", token):
        raise InputError(option, "is not a token. Copy it again from 'kubeadm token create'.")
    return token


def _node_ips(value: object, option: str) -> list[str]:
    found = reading.addresses(value, option)
    if len(found) != len({":" in address for address in found}):
        raise InputError(option, "holds two addresses of one family. Give one address, or one IPv4 and one IPv6.")
    return found


def _domain(value: object, option: str) -> str:
    domain = line(value, option).lower().rstrip(".")
    if not is_dns_name(domain):
        raise InputError(option, f"{values.quoted(value)} is not a domain. Write a form such as cluster.local.")
    return domain


def _runtime(value: object, option: str) -> str:
    if str(value).strip().lower() == "docker":
        raise InputError(
            option,
            "the kubelet has had no Docker support since 1.24. Install cri-dockerd, then use 'remote' with "
            "kubelet_container_runtime_endpoint: unix:///run/cri-dockerd.sock.",
        )
    return values.choice(value, option, ("containerd", "remote"))


def _endpoint(value: object, option: str) -> str:
    found = re.fullmatch(r"(?:unix://)?(/.+)", line(value, option))
    if not found:
        raise InputError(option, f"{values.quoted(value)} is not a Unix socket. Write unix:///path/to/socket.")
    return f"unix://{found[1]}"


def _feature_gates(value: object, option: str) -> dict[str, bool]:
    given = values.list_or_map(value, option, commas=True)
    if isinstance(given, list):
        pairs = (line(item, option).partition("=") for item in given)
        given = {name.strip(): setting or True for name, _equals, setting in pairs}
    for name in given:
        if not re.fullmatch(r"[A-Z][A-Za-z0-9]*", name):
            raise InputError(option, f"{values.quoted(name)} cannot name a gate. Write a form such as NodeSwap.")
    return {name: values.boolean(setting, f"{option}.{name}") for name, setting in given.items()}


def _file_stem(value: object, option: str) -> str:
    stem = values.text(value, option)
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,199}", stem):
        raise InputError(option, f"{values.quoted(stem)} cannot name a file. Use letters, digits, '-', '_' and '.'.")
    return stem


def _cni_config(value: object, option: str) -> dict[str, dict[str, Any]]:
    """Documents by file name."""
    items, named = values.sequence(value, option), {}
    if len(items) > 89:
        raise InputError(option, "holds more than 89 documents, past which their names do not sort. Keep fewer.")
    for index, item in enumerate(items):
        where = f"{option}[{index}]"
        config = reading.document(item, where)
        if not config.get("type") and not (config.get("name") and isinstance(config.get("plugins"), list)):
            raise InputError(where, "is not a CNI config. Give it a type, or a name and a list of plugins.")
        stem = _file_stem(config.get("type") or config["name"], where)
        named[f"{11 + index}-{stem}.{'conflist' if 'plugins' in config else 'conf'}"] = config
    return named


def _manifests(value: object, option: str) -> dict[str, dict[str, Any]]:
    pods = {}
    for name, item in values.mapping(value, option).items():
        where = f"{option}.{_file_stem(name, option)}"
        given = reading.document(item, where)
        pod = values.merged({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}}, given)
        if pod["kind"] != "Pod" or not values.mapping(pod.get("spec"), f"{where}.spec").get("containers"):
            raise InputError(where, "is not a Pod with spec.containers. The kubelet runs nothing else from a file.")
        if not is_dns_name(str(values.mapping(pod["metadata"], f"{where}.metadata").get("name"))):
            raise InputError(where, "needs a valid metadata.name. Use lower-case letters, digits, '-' and '.'.")
        pods[f"{name}.json"] = pod
    return pods
