"""The kubelet's command line."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping

from ... import _values as values
from ..._errors import InputError
from ..reading import Problems, line

_CNI = "was removed in 1.24. The container runtime sets up the network: use kubelet_cni_config and kubelet_cni_packages"
REMOVED = {
    **dict.fromkeys(("network-plugin", "network-plugin-mtu", "cni-bin-dir", "cni-conf-dir", "cni-cache-dir"), _CNI),
    "container-runtime": "was removed in 1.27. Use kubelet_container_runtime and kubelet_container_runtime_endpoint",
    "pod-infra-container-image": "was removed in 1.35. Use kubelet_sandbox_image",
    "register-schedulable": "was removed. Use kubelet_unschedulable or kubelet_taints",
    "allow-privileged": "was removed. Privileged pods are governed by Pod Security admission in the API server",
    "cadvisor-port": "was removed. cAdvisor's metrics are served at /metrics/cadvisor on kubelet_port",
}
#: A flag would beat the role's own setting, unseen by its checks.
MANAGED = {
    "config": "kubelet_config",
    "kubeconfig": "kubelet_kubeconfig",
    "bootstrap-kubeconfig": "kubelet_bootstrap_token",
    "cert-dir": "kubelet_kubeconfig",
    "hostname-override": "kubelet_hostname",
    "node-ip": "kubelet_node_ip",
    "node-labels": "kubelet_labels",
    "register-with-taints": "kubelet_taints",
    "register-node": "kubelet_register_node",
    "root-dir": "kubelet_data_dir",
    "port": "kubelet_port",
    "healthz-port": "kubelet_healthz_port",
    "healthz-bind-address": "kubelet_healthz_bind",
    "container-runtime-endpoint": "kubelet_container_runtime_endpoint",
    "cgroup-driver": "kubelet_config.cgroupDriver",
}


def extra_args(value: object, option: str) -> list[str]:
    """A string is split as a shell would. A list's item is one argument, or a flag and its value."""
    if isinstance(value, str) and not value.lstrip().startswith("["):
        try:
            items = shlex.split(value)
        except ValueError as error:
            raise InputError(option, f"cannot be split into flags ({error}). Write it as a list.") from None
    else:
        items = values.sequence(value, option)
    arguments = [re.sub(r"^(--?[\w-]+) +", r"\1=", line(item, option)) for item in items]
    problems = []
    for before, argument in zip(["=", *arguments], arguments):
        name = argument.lstrip("-").partition("=")[0].replace("_", "-")
        if not argument.startswith("-"):
            if "=" in before or not before.startswith("-"):
                problems.append(f"{option}: {values.quoted(argument)} is not a flag. Write --name=value.")
        elif name in REMOVED:
            problems.append(f"{option}: --{name} {REMOVED[name]}.")
        elif name in MANAGED:
            problems.append(f"{option}: the role sets --{name} itself. Use {MANAGED[name]}.")
    if problems:
        raise Problems(problems)
    return arguments


def pairs(arguments: list[str]) -> list[tuple[str, str | None]]:
    """Each flag's name and value, in order. A flag that stands alone has None."""
    found = []
    for argument, following in zip(arguments, [*arguments[1:], "-"]):
        if argument.startswith("-"):
            name, equals, value = argument.lstrip("-").partition("=")
            found.append(
                (name.replace("_", "-"), value if equals else None if following.startswith("-") else following)
            )
    return found


def switch(arguments: list[str], name: str, *, otherwise: bool) -> bool:
    """A boolean flag, read as Go does. It beats the config, and the last of its name counts."""
    given = dict(pairs(arguments))
    return (given[name] or "true").lower() not in ("false", "f", "0") if name in given else otherwise


def kept(found: Mapping[str, str | None]) -> list[str]:
    """Of another kubelet's flags, those that carry over as they are."""
    carried = {name: value for name, value in found.items() if name not in REMOVED and name not in MANAGED}
    return [f"--{name}" if value is None else f"--{name}={value}" for name, value in carried.items()]
