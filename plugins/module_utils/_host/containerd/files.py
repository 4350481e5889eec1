"""What the containerd role wants on a host."""

from __future__ import annotations

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from ..._agent import layout
from ..._agent.model import Facts
from ..._errors import InputError
from ..._values import Version
from ..parts import File, Render, WantedPart
from ..reading import Findings
from ..sources import for_arch
from ..supplies import Supplies
from . import amendments, archive, drop_ins, toml
from . import config as containerd_config
from .choice import OLDEST, PROGRAM, packaged_version, recorded
from .spec import ContainerdSpec

HEADER = "# Written by muster.kube. Change the role's variables, not this file.\n"


def packages(spec: ContainerdSpec, facts: Facts) -> list[str]:
    if spec.version:
        return ["runc"] if "runc" in facts.missing_tools and not (spec.runc or spec.runc_version) else []
    return [] if packaged_version(facts) else [spec.package or "containerd"]


def inherited_config(facts: Facts) -> dict[str, Any]:
    """The settings that somebody else made, now or before an earlier takeover."""
    if facts.edited_runtime_config is None:
        return dict(facts.parts["containerd"]["notes"]["inherited"]) if "containerd" in facts.parts else {}
    return containerd_config.parsed(facts.edited_runtime_config, layout.CONTAINERD_CONFIG)


def wanted(
    spec: ContainerdSpec,
    facts: Facts,
    for_kubelet: Mapping[str, Any] | None,
    supplies: Supplies,
    render: Render,
    findings: Findings,
) -> WantedPart:
    """`for_kubelet` is None when the role runs alone, and then what the kubelet role last asked for still holds."""
    before = facts.parts["containerd"]["notes"] if "containerd" in facts.parts else {}
    asked = dict(before.get("for_kubelet", {}) if for_kubelet is None else for_kubelet)
    # Every release reads the oldest layout, so that stands in until the package is there.
    version = spec.version or packaged_version(facts) or OLDEST
    if version.series < OLDEST.series:
        findings.problems.append(
            f"containerd {version} is too old for the kubelet. Upgrade its package, or set containerd_version."
        )
    files = _binaries(spec, facts, supplies, render, findings)
    files += _drop_in(spec, spec.proxy or asked.get("proxy", {}), render)
    for host, registry in spec.registries.items():
        hosts = toml.dumps(containerd_config.hosts_file(host, spec.registries))
        files.append(File(f"{layout.REGISTRIES}/{host}/hosts.toml", HEADER + hosts))
        for key, written in registry.files.items():
            pem, secret = supplies.text(written, f"containerd_registries.{host}.{key}"), key == "key_file"
            secret |= "PRIVATE KEY" in pem
            files.append(
                File(containerd_config.registry_file(host, key), pem, 0o600 if secret else 0o644, secret=secret)
            )
    inherited, config = {}, containerd_config.Config()
    if spec.manage_config:
        inherited = inherited_config(facts)
        built = containerd_config.build(version, spec.config, spec.registries, inherited, asked)
        # Amendments wait for the next change of the config or the release: they alone never restart containerd.
        config = _in_use(built, spec, facts)
        if not config:
            amended = amendments.amended(built, version, spec, inherited, facts.runtime_drop_ins)
            config = _in_use(amended, spec, facts) or amended
        files.append(_config_file(config))
        findings.warnings += _config_warnings(config, version, facts)
    notes = {
        "version": str(spec.version) if spec.version else None,
        **({"runc": str(spec.runc_version)} if spec.runc_version else {}),
        "endpoint": asked.get("endpoint", layout.CONTAINERD_ENDPOINT),
        "snapshotter": containerd_config.snapshotter(config),
        "for_kubelet": asked,
        "inherited": inherited,
        "wanted_alone": for_kubelet is None or before.get("wanted_alone", False),
    }
    return WantedPart("containerd", files, notes, abandons=(layout.CONTAINERD_CONFIG,))


def _config_file(config: containerd_config.Config) -> File:
    text = toml.dumps(config)
    secret = any(word in text for word in ("password", "auth", "token"))
    return File(layout.CONTAINERD_CONFIG, HEADER + text, 0o600, restarts=True, secret=secret)


def _in_use(config: containerd_config.Config, spec: ContainerdSpec, facts: Facts) -> containerd_config.Config:
    """The config, if the wanted release is up with this very file from an earlier run. Otherwise empty."""
    part, seen = facts.parts.get("containerd"), facts.files.get(layout.CONTAINERD_CONFIG)
    if not (part and seen and facts.runtime_name) or recorded(facts, "version") != spec.version:
        return {}
    # Nodes in service hold the same settings as version 4, which is no reason to restart them.
    forms = (config, {**config, "version": 4})
    return next((form for form in forms if _config_file(form).digest == seen["digest"]), {})


def _config_warnings(config: containerd_config.Config, version: Version, facts: Facts) -> Iterator[str]:
    yield from drop_ins.warnings(config, facts.runtime_drop_ins, version)
    snapshotters = amendments.cannot_pull(config, version)
    if snapshotters and not amendments.falls_back(config):
        yield (
            f"containerd {version} cannot pull images for the snapshotter {', '.join(snapshotters)}. In "
            f"containerd_config, set {amendments.LOCAL_PULL}: true under plugins.{containerd_config.IMAGES}."
        )


def _binaries(spec: ContainerdSpec, facts: Facts, supplies: Supplies, render: Render, findings: Findings) -> list[File]:
    files = []
    if spec.version:
        programs = supplies.programs(archive.choose(spec.archive, spec.version, facts, findings), facts.arch)
        if not {"containerd", "ctr"} <= set(programs):
            raise InputError("containerd_archive", "lacks containerd or ctr. Name a release archive.")
        for name, blob in programs.items():
            files.append(File(posixpath.join(layout.BIN_DIR, name), blob, 0o755, restarts=name == "containerd"))
        unit = render("containerd/containerd.service.j2", binary=PROGRAM)
        files.append(File(f"{layout.UNITS}/{layout.CONTAINERD}", unit, restarts=True))
    runc = [archive.official_runc(spec.runc_version)] if spec.runc_version else spec.runc
    for source in for_arch(runc, facts.arch)[:1]:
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
