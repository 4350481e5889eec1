"""What a lab consists of: its machines, addresses and files."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Network
from pathlib import Path
from typing import Any

from .. import _values as values
from .._errors import InputError
from .._labels import PREFIX, is_dns_label

LAB_LABEL = f"{PREFIX}lab"
CONTROL_PLANE = "control-plane"
SUITES = ("bookworm", "trixie", "forky")
#: The newest release of each minor that the lab can get, oldest first.
RELEASES = ("1.29.4", "1.30.3", "1.31.4", "1.32.3", "1.33.4", "1.34.3")
MOST_WORKERS = 20
#: The third number of the pods' first address.
_FIRST_PODS = 64
MOST_CONTROL_PLANES = 5
IMAGE_REPOSITORY = "localhost/muster"
WORKLOAD_IMAGE = f"{IMAGE_REPOSITORY}/busybox:lab"
SANDBOX_IMAGE = f"{IMAGE_REPOSITORY}/pause:lab"

#: What a kubelet needs to run in a container on someone's own machine.
KUBELET_SETTINGS = {
    "failSwapOn": False,
    "failCgroupV1": False,
    "resolvConf": "",
    "imageGCHighThresholdPercent": 100,
    "evictionHard": {
        **dict.fromkeys(("memory.available", "nodefs.available", "nodefs.inodesFree"), "0%"),
        **dict.fromkeys(("imagefs.available", "imagefs.inodesFree"), "0%"),
    },
}
CRI_SETTINGS = {"restrict_oom_score_adj": True, "disable_apparmor": True, "disable_hugetlb_controller": True}
CONTAINERD_SERVICE = {
    "LimitNOFILE": 20000,
    "LimitNPROC": 30000,
    "LimitCORE": 0,
    "OOMScoreAdjust": 0,
    "ExecStartPre": "",
}


@dataclass(frozen=True)
class LabMachine:
    name: str
    address: str
    #: What a built-in pod network gives it.
    pod_subnet: str


@dataclass(frozen=True)
class Lab:
    name: str
    directory: Path
    cache: Path
    worker_count: int
    control_plane_count: int
    suite: str
    kubelets: tuple[str, ...]
    #: A /16. Machines take its first /24, services its last, and pods a /18 between.
    subnet: IPv4Network
    #: Whether the machines are as a distribution installs them, beside a stand-in for upstream and a controller.
    internet: bool = False
    #: Where this collection is, for those two.
    collection: Path = Path()
    #: `lan` is one subnet. In a `cloud`, a router stands between any two machines.
    network: str = "lan"

    @classmethod
    def parse(cls, params: Mapping[str, Any]) -> Lab:
        name = values.text(params["name"], "lab_name")
        if not is_dns_label(name):
            raise InputError("lab_name", "cannot name containers. Use small letters, digits and '-'.")
        try:
            subnet = IPv4Network(str(params["subnet"]).strip())
        except ValueError:
            subnet = None
        if not subnet or subnet.prefixlen != 16 or not subnet.is_private:
            raise InputError("lab_subnet", "is not a private IPv4 /16. Write a form such as 10.213.0.0/16.")
        return cls(
            name=name,
            directory=_directory(params["directory"], "lab_dir"),
            cache=_directory(params["cache"], "lab_cache_dir"),
            worker_count=values.integer(params["workers"], "lab_workers", minimum=1, maximum=MOST_WORKERS),
            control_plane_count=values.integer(
                params.get("control_planes", 1), "lab_control_planes", minimum=1, maximum=MOST_CONTROL_PLANES
            ),
            suite=values.choice(params["suite"], "lab_suite", SUITES),
            kubelets=tuple(_release(each) for each in values.sequence(params["kubelets"], "lab_kubelets", commas=True)),
            subnet=subnet,
            internet=values.boolean(params.get("internet", False), "lab_internet"),
            collection=Path(params.get("collection", "")),
            network=values.choice(params.get("network", "lan"), "lab_network", ("lan", "cloud")),
        )

    def as_params(self) -> dict[str, Any]:
        places = {"directory": str(self.directory), "cache": str(self.cache), "subnet": str(self.subnet)}
        return {
            "name": self.name,
            "workers": self.worker_count,
            "control_planes": self.control_plane_count,
            "suite": self.suite,
            "kubelets": self.kubelets,
            "internet": self.internet,
            "network": self.network,
            "collection": str(self.collection),
            **places,
        }

    def _address(self, third: int, fourth: int) -> str:
        return str(self.subnet[third * 256 + fourth])

    @property
    def label(self) -> str:
        return f"{LAB_LABEL}={self.name}"

    @property
    def machine_subnet(self) -> str:
        return f"{self._address(0, 0)}/24"

    @property
    def node_subnet(self) -> str:
        """The part of that which machines are in."""
        return f"{self._address(0, 0)}/26"

    @property
    def pod_subnet(self) -> str:
        return f"{self._address(_FIRST_PODS, 0)}/18"

    @property
    def gateway(self) -> str:
        """The controller's address, as machines see it."""
        return self._address(0, 1)

    @property
    def service_subnet(self) -> str:
        return f"{self._address(255, 0)}/24"

    @property
    def dns_address(self) -> str:
        return self._address(255, 10)

    def machine(self, name: str, place: int) -> LabMachine:
        return LabMachine(name, self._address(0, place), f"{self._address(_FIRST_PODS + place, 0)}/24")

    def control_plane_host(self, number: int) -> LabMachine:
        return self.machine(CONTROL_PLANE if number == 1 else f"{CONTROL_PLANE}-{number}", 1 + number)

    @property
    def control_planes(self) -> list[LabMachine]:
        return [self.control_plane_host(number) for number in range(1, self.control_plane_count + 1)]

    @property
    def control_plane(self) -> LabMachine:
        return self.control_plane_host(1)

    @property
    def control_plane_size(self) -> int:
        """Of an even number of machines, one is a spare."""
        return self.control_plane_count if self.control_plane_count % 2 else self.control_plane_count - 1

    @property
    def server(self) -> str:
        return f"https://{self.control_plane.address}:6443"

    def worker(self, number: int) -> LabMachine:
        return self.machine(f"worker-{number}", 10 + number)

    @property
    def workers(self) -> list[LabMachine]:
        return [self.worker(number) for number in range(1, self.worker_count + 1)]

    @property
    def upstream(self) -> LabMachine:
        return self.machine("upstream", 60)

    @property
    def controller(self) -> LabMachine:
        return self.machine("controller", 61)

    @property
    def is_a_cloud(self) -> bool:
        return self.network == "cloud"

    @property
    def router(self) -> LabMachine:
        return LabMachine("router", self._address(0, 254), "")

    @property
    def tls(self) -> Path:
        """The stand-in's certificate and key, and the CA that only this lab's machines trust."""
        return self.directory / "tls"

    @property
    def kubeconfig(self) -> Path:
        return self.directory / "kubeconfig"

    @property
    def ssh(self) -> Path:
        return self.directory / "ssh"

    @property
    def files(self) -> Path:
        return self.directory / "files"

    @property
    def inventory(self) -> Path:
        return self.directory / "inventory"

    @property
    def description(self) -> Path:
        """Holds `as_params()`, for tools that work on a running lab."""
        return self.directory / "lab.json"


def _directory(value: object, option: str) -> Path:
    written = values.text(value, option).strip()
    if not written or set(written) & set(':,"%\n'):
        raise InputError(option, 'podman and ssh cannot take a path that is empty or holds one of :,"%. Use another.')
    return Path(written).expanduser().absolute()


def _release(value: object) -> str:
    wanted = values.Version.parse(value, "lab_kubelets")
    for release in RELEASES:
        if wanted.admits(values.Version.parse(release, "lab_kubelets")):
            return release
    raise InputError("lab_kubelets", f"the lab cannot get {wanted}. Use one of: {', '.join(RELEASES)}.")
