"""muster_cluster, as typed values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ... import _values as values
from ..._addon.spec import AddonSpec
from ..._agent import layout
from ..._errors import InputError, Mistakes
from ..._host.kubelet.marks import Marks
from ..._host.kubelet.spec import RELEASES
from ..._host.reading import line
from ..._host.sources import Source
from ..._labels import CONTROL_PLANE_LABEL, SYSTEM_ADDONS, Taint
from ..._pool.options.spec import PoolSpec
from ..._values import Version
from .built_in_addons import BUILT_IN, NETWORK_POLICY
from .network import Dns, Network
from .table import AS_FOR_A_POOL, CLUSTER, Backups, Endpoint
from .users import User

OPTION = "muster_cluster"
#: Holds a folder for each cluster, beside the inventory. Ansible reads all but dot folders there as inventory.
HOME = ".muster"
#: Stands where a pool's name would, as in muster_step.pool.
CONTROL_PLANE = "control-plane"
OFFICIAL_KUBEADM = f"{RELEASES}/v{{version}}/bin/linux/{{arch}}/kubeadm"


@dataclass(frozen=True)
class Policy(PoolSpec):
    """How the control plane's hosts are drained, checked and healed, in the form that the table of phases takes."""

    @property
    def title(self) -> str:
        return "The control plane"

    def labels_for(self, machine_key: str) -> dict[str, str]:
        """Its hosts are in no pool."""
        return {}


@dataclass(frozen=True)
class ControlPlaneSpec:
    #: An Ansible pattern.
    machines: str
    size: int
    schedulable: bool
    marks: Marks
    kubelet_config: dict[str, Any]
    seed_images: list[Source]
    policy: PoolSpec

    @classmethod
    def of(cls, read: Mapping[str, Any], written: Mapping[str, Any], *, has_pools: bool) -> ControlPlaneSpec:
        schedulable = not has_pools if read["schedulable"] is None else read["schedulable"]
        own = Marks.of({CONTROL_PLANE_LABEL: ""}, ())
        if not schedulable:
            apart = {"node.kubernetes.io/exclude-from-external-load-balancers": ""}
            own = own.plus(Marks.of(apart, [Taint(CONTROL_PLANE_LABEL, "", "NoSchedule")]))
        given = {key: written.get(key) for key in AS_FOR_A_POOL}
        return cls(
            **{key: read[key] for key in ("size", "kubelet_config", "seed_images")},
            machines=",".join(read["machines"]),
            schedulable=schedulable,
            marks=own.plus(Marks.of(read["labels"], read["taints"])),
            policy=Policy.parse({**given, "name": CONTROL_PLANE, "size": 0}, f"{OPTION}.control_plane."),
        )


@dataclass(frozen=True)
class Oidc:
    #: The API server's flags, as pairs, since one may come more than once.
    flags: list[tuple[str, str]]
    #: A path on the controller, or PEM text.
    ca_file: str | None

    @classmethod
    def of(cls, read: Mapping[str, Any]) -> Oidc:
        texts = {key: text for key, text in read.items() if text and key not in ("required_claims", "ca_file")}
        flags = [(f"oidc-{key.replace('_', '-')}", text) for key, text in texts.items()]
        for claim, wanted in read["required_claims"].items():
            flags.append(("oidc-required-claim", f"{claim}={line(wanted, f'{OPTION}.oidc.required_claims.{claim}')}"))
        return cls(flags, read["ca_file"])


@dataclass(frozen=True)
class Addon:
    spec: AddonSpec
    before_pools: bool
    #: How errors name it.
    option: str


@dataclass(frozen=True)
class ClusterSpec:
    name: str
    version: Version
    control_plane: ControlPlaneSpec
    endpoint: Endpoint | None
    extra_sans: list[str]
    virtual_ip: str | None
    network: Network
    dns: Dns
    addons: list[Addon]
    #: The value of each of BUILT_IN that is set.
    built_in: dict[str, Any]
    oidc: Oidc | None
    encrypt_secrets: bool
    #: Text is the path of the user's policy.
    audit: bool | str
    image_repository: str
    kubeadm_binary: list[Source]
    #: By kind.
    kubeadm_config: dict[str, dict[str, Any]] = field(repr=False)
    adopt: bool
    backups: Backups
    #: None leaves it to each certificate's lifetime.
    renew_before: int | None
    users: list[User]
    present: bool
    #: The options as they were written, since an adopted cluster has other defaults.
    written: dict[str, Any] = field(repr=False, compare=False)

    @classmethod
    def parse(cls, value: object, *, has_pools: bool) -> ClusterSpec:
        read, written = CLUSTER.parse(value, OPTION), given_options(value, OPTION)
        official = Source(f"{OPTION}.kubeadm_binary", OFFICIAL_KUBEADM, f"sha256:{OFFICIAL_KUBEADM}.sha256")
        with Mistakes() as mistakes:
            with mistakes.noted():
                own = given_options(written["control_plane"], "")
                read["control_plane"] = ControlPlaneSpec.of(read["control_plane"], own, has_pools=has_pools)
            with mistakes.noted():
                read["addons"] = _addons(read["addons"], f"{OPTION}.addons")
        worked_out = {
            "extra_sans": list(read["extra_sans"]),
            "built_in": {key: read[key] for key in BUILT_IN if read[key] is not None},
            "oidc": read["oidc"] and Oidc.of(read["oidc"]),
            "kubeadm_binary": read["kubeadm_binary"] or [official],
            "backups": read["backup"],
            "present": read["state"] == "present",
        }
        own = {key: parsed for key, parsed in read.items() if key in cls.__dataclass_fields__}
        return cls(**own | worked_out, written=written)

    @property
    def etcd(self) -> dict[str, Any]:
        """What kubeadm_config says of it."""
        return dict((self.kubeadm_config.get("ClusterConfiguration", {}).get("etcd") or {}).get("local") or {})

    @property
    def etcd_data(self) -> str:
        return str(self.etcd.get("dataDir") or layout.ETCD_DATA)


def given_options(value: object, option: str) -> dict[str, Any]:
    return {key: item for key, item in values.mapping(value, option).items() if item not in (None, "", [], {})}


def default_kubeconfig(name: str) -> str:
    return f"{HOME}/{name}/kubeconfig"


def default_backups(name: str) -> str:
    return f"{HOME}/{name}/backups"


def users_folder(name: str) -> str:
    return f"{HOME}/{name}/users"


def _addons(entries: Sequence[dict[str, Any]], option: str) -> list[Addon]:
    addons: dict[str, Addon] = {}
    for index, entry in enumerate(entries):
        where = f"{option}[{index}]"
        try:
            spec = AddonSpec.of(entry)
        except InputError as error:
            raise InputError(f"{where}.{error.option}", error.problem) from None
        if spec.name in (*addons, *SYSTEM_ADDONS, NETWORK_POLICY, *(each.addon for each in BUILT_IN.values())):
            owner = addons[spec.name].option if spec.name in addons else "a part of the cluster itself"
            raise InputError(f"{where}.name", f"'{spec.name}' is the name of {owner}. Use another.")
        addons[spec.name] = Addon(spec, entry["before_pools"], where)
    return list(addons.values())
