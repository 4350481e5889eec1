"""Makes the kubelet role's real plans for hosts that are only described."""

import dataclasses
import json
import time
import tomllib

import yaml

from ansible_collections.muster.kube.plugins.module_utils._agent import layout
from ansible_collections.muster.kube.plugins.module_utils._agent.model import Facts
from ansible_collections.muster.kube.plugins.module_utils._host.containerd.spec import ContainerdSpec
from ansible_collections.muster.kube.plugins.module_utils._host.context import ClusterView, HostContext
from ansible_collections.muster.kube.plugins.module_utils._host.kubelet.spec import KubeletSpec
from ansible_collections.muster.kube.plugins.module_utils._host.plan import for_kubelet
from ansible_collections.muster.kube.plugins.module_utils._host.reading import Findings
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from ansible_collections.muster.kube.plugins.plugin_utils._roles.cache import DownloadCache
from ansible_collections.muster.kube.plugins.plugin_utils._roles.supplies import ControllerSupplies
from ansible_collections.muster.kube.plugins.plugin_utils._roles.templates import ROLES, render
from support.pki import Authority

AUTHORITY = Authority()
DEFAULTS = {
    name: value
    for role in ("kubelet", "containerd")
    for name, value in yaml.safe_load((ROLES / role / "defaults/main.yml").read_text()).items()
}
BLANK = Facts(
    hostname="worker",
    node_name="worker",
    machine_id="m1",
    arch="amd64",
    family="debian",
    addresses=["127.0.0.1", "10.0.0.5", "fd00::5"],
    containerd_version="1.7.28",
    active=[layout.CONTAINERD],
    enabled=[layout.CONTAINERD],
)


def elf(arch="amd64", content=""):
    return b"\x7fELF".ljust(18, b"\0") + {"amd64": b"\x3e\0", "arm64": b"\xb7\0"}[arch] + content.encode() + b"\0"


class Planner:
    """A controller's folder that holds stand-ins for the binaries. Nothing in it names a default URL."""

    def __init__(self, directory):
        self.directory, self.warnings = directory, []
        for arch in ("amd64", "arm64"):
            for version in ("1.30.3", "1.33.1", "1.33.4", "1.34.0", "1.34.3", "1.35.0", "1.36.0", "1.37.0"):
                self.file(f"{version}/{arch}/kubelet", elf(arch, f"v{version}"))
            self.file(f"cni/{arch}/bridge", elf(arch, "bridge"))
        self.variables = {
            **DEFAULTS,
            "kubelet_binary": "{version}/{arch}/kubelet",
            "kubelet_cni_packages": ["cni/{arch}"],
            "containerd_package": "containerd",
        }
        self.supplies = ControllerSupplies(
            {"inventory_dir": str(directory)}, self.warnings.append, DownloadCache(directory / "cache")
        )

    def file(self, name, content):
        (self.directory / name).parent.mkdir(parents=True, exist_ok=True)
        (self.directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return name

    def context(self, facts=BLANK, *, pool=None, server="1.34.3", shared=None, node=None, **variables):
        variables = {**self.variables, **variables}
        spec = KubeletSpec.parse(variables, pool or {})
        view = ClusterView(Version.parse(server, "server"), node or facts.api.get("node"), shared or {})
        joins = {} if spec.standalone else {"server": "https://10.0.0.1:6443", "ca": AUTHORITY.cert, "cluster": view}
        return HostContext(spec, ContainerdSpec.parse(variables), facts, time.time(), by_pool=bool(pool), **joins)

    def plan(self, facts=BLANK, **options):
        findings = Findings()
        context = self.context(facts, **options)
        return Planned(for_kubelet(context, self.supplies, render, findings), findings, facts)

    def joined(self, facts=BLANK, **options):
        return self.plan(facts, **options).applied()


@dataclasses.dataclass
class Planned:
    plan: object
    findings: Findings
    facts: Facts

    @property
    def problems(self):
        return "\n".join(self.findings.problems)

    @property
    def warnings(self):
        return "\n".join(self.findings.warnings)

    @property
    def written(self):
        assert not self.problems
        return {file.path: file.content for change in self.plan.changes for file in change.write}

    @property
    def removed(self):
        return [path for change in self.plan.changes for path in change.remove]

    @property
    def config(self):
        return yaml.safe_load(self.written[layout.CONFIG])

    @property
    def unit(self):
        return self.written[f"{layout.UNITS}/{layout.KUBELET}"]

    @property
    def runtime_config(self):
        return tomllib.loads(self.written[layout.CONTAINERD_CONFIG])

    def applied(self):
        """The host as it is once the plan has been carried out."""
        assert not self.problems
        plan, facts = self.plan, self.facts
        laid = {
            file.path: {"digest": file.digest, "mode": file.mode, "root": True}
            for each in plan.changes
            for file in each.write
        }
        units = [layout.CONTAINERD, layout.KUBELET, layout.TARGET]
        images = {name: (ids or ["pulled"])[0] for name, ids in plan.seeding.wanted.items()}
        return dataclasses.replace(
            facts,
            parts=json.loads(json.dumps({**facts.parts, **{change.name: change.part for change in plan.changes}})),
            files={path: seen for path, seen in {**facts.files, **laid}.items() if path not in self.removed},
            certificates={layout.CLIENT_PEM: AUTHORITY.issue("system:node:worker", "system:nodes")[0]},
            api={"refused": False, "node": {"metadata": {"uid": "1"}, "spec": {}}},
            active=units,
            enabled=units,
            healthy=True,
            runtime_name="containerd",
            foreign=None,
            overriding=[],
            edited_runtime_config=None,
            images=images,
            pinned=list(images),
            owned_images=list(images),
        )
