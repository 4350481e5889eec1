"""What the containerd role wants on a host."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping
from typing import Any

from ..._agent import layout
from ..._agent.model import Facts
from ..._errors import InputError
from ..._values import Version
from ..parts import File, Render, Wanted
from ..reading import Findings
from ..sources import for_arch
from ..supplies import Supplies
from . import config as containerd_config
from . import toml
from .spec import ContainerdSpec

#: The first with the CRI's v1, which is all that a supported kubelet speaks.
OLDEST = (1, 6)
HEADER = "# Written by muster.kube. Change the role's variables, not this file.\n"


def packages(spec: ContainerdSpec, facts: Facts) -> list[str]:
    runc = ["runc"] if "runc" in facts.missing_tools and not spec.runc else []
    if spec.version:
        return runc
    # The RHEL family's package is Docker's, which brings runc with it.
    usual = "containerd.io" if facts.family == "redhat" else "containerd"
    return [] if packaged_version(facts) else [spec.package or usual]


def packaged_version(facts: Facts) -> Version | None:
    """Unknown while a release archive of ours hides the package."""
    hidden = "containerd" in facts.parts and facts.parts["containerd"]["notes"]["version"]
    written = None if hidden else facts.containerd_version
    return Version.parse(written, "containerd --version") if written else None


def inherited_config(facts: Facts) -> dict[str, Any]:
    """The settings that somebody else made, now or before an earlier takeover."""
    if facts.edited_runtime_config is None:
        return dict(facts.parts["containerd"]["notes"]["inherited"]) if "containerd" in facts.parts else {}
    import tomllib

    try:
        return tomllib.loads(facts.edited_runtime_config)
    except ValueError:
        raise InputError(layout.CONTAINERD_CONFIG, "is not valid TOML. Repair or delete it.") from None


def wanted(
    spec: ContainerdSpec,
    facts: Facts,
    for_kubelet: Mapping[str, Any] | None,
    supplies: Supplies,
    render: Render,
    findings: Findings,
) -> Wanted:
    """`for_kubelet` is None when the role runs alone, and then what the kubelet role last asked for still holds."""
    before = facts.parts["containerd"]["notes"] if "containerd" in facts.parts else {}
    asked = dict(before.get("for_kubelet", {}) if for_kubelet is None else for_kubelet)
    # Every release reads the oldest layout, so that stands in until the package is there.
    version = spec.version or packaged_version(facts) or Version(*OLDEST)
    if version.series < OLDEST:
        findings.problems.append(
            f"containerd {version} is too old for the kubelet. Upgrade its package, or set containerd_version."
        )
    files = [*_binaries(spec, facts, supplies, render), *_drop_in(spec, spec.proxy or asked.get("proxy", {}), render)]
    for host, registry in spec.registries.items():
        hosts = toml.dumps(containerd_config.hosts_file(host, spec.registries))
        files.append(File(f"{layout.REGISTRIES}/{host}/hosts.toml", HEADER + hosts))
        for key, written in registry.files.items():
            pem, secret = supplies.text(written, f"containerd_registries.{host}.{key}"), key == "key_file"
            secret |= "PRIVATE KEY" in pem
            files.append(
                File(containerd_config.registry_file(host, key), pem, 0o600 if secret else 0o644, secret=secret)
            )
    inherited, config = {}, {}
    if spec.manage_config:
        inherited = inherited_config(facts)
        config = containerd_config.build(version, spec.config, spec.registries, inherited, asked)
        text = toml.dumps(config)
        secret = any(word in text for word in ("password", "auth", "token"))
        files.append(File(layout.CONTAINERD_CONFIG, HEADER + text, 0o600, restarts=True, secret=secret))
    notes = {
        "version": str(spec.version) if spec.version else None,
        "endpoint": asked.get("endpoint", layout.CONTAINERD_ENDPOINT),
        "snapshotter": containerd_config.snapshotter(config),
        "for_kubelet": asked,
        "inherited": inherited,
        "wanted_alone": for_kubelet is None or before.get("wanted_alone", False),
    }
    return Wanted("containerd", files, notes, abandons=(layout.CONTAINERD_CONFIG,))


def _binaries(spec: ContainerdSpec, facts: Facts, supplies: Supplies, render: Render) -> list[File]:
    files = []
    if spec.version:
        fitting = [
            each for each in for_arch(spec.archive, facts.arch) if (each.version or spec.version).admits(spec.version)
        ]
        if not fitting:
            raise InputError("containerd_archive", f"lists no {spec.version} for {facts.arch}. Add it.")
        programs = supplies.programs(fitting[0].filled(facts.arch, spec.version), facts.arch)
        if not {"containerd", "ctr"} <= set(programs):
            raise InputError("containerd_archive", "lacks containerd or ctr. Name a release archive.")
        for name, blob in programs.items():
            files.append(File(posixpath.join(layout.BIN_DIR, name), blob, 0o755, restarts=name == "containerd"))
        unit = render("containerd/containerd.service.j2", binary=f"{layout.BIN_DIR}/containerd")
        files.append(File(f"{layout.UNITS}/{layout.CONTAINERD}", unit, restarts=True))
    for source in for_arch(spec.runc, facts.arch)[:1]:
        files.append(File("/usr/local/sbin/runc", supplies.binary(source.filled(facts.arch), facts.arch), 0o755))
    return files


def _drop_in(spec: ContainerdSpec, proxy: Mapping[str, str], render: Render) -> list[File]:
    environment = layout.CONTAINERD_ENVIRONMENT if proxy else None
    drop_in = render("containerd/muster.conf.j2", environment=environment, overrides=spec.service_overrides)
    files = [File(f"{layout.UNITS}/{layout.CONTAINERD}.d/muster.conf", drop_in, restarts=True)]
    if environment:
        files.append(
            File(environment, render("containerd/proxy.env.j2", proxy=proxy), 0o600, restarts=True, secret=True)
        )
    return files
