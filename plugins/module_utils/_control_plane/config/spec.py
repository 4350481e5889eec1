"""muster_cluster, as typed values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ... import _releases as releases
from ... import _values as values
from ..._addon import spec as addon_spec
from ..._addon.spec import AddonSpec
from ..._agent import layout
from ..._cluster.built import UPSTREAM_IMAGES
from ..._errors import InputError
from ..._host import reading, sources
from ..._host.kubelet.marks import Marks
from ..._host.kubelet.spec import RELEASES
from ..._host.reading import Reader, line
from ..._host.sources import Source
from ..._labels import CONTROL_PLANE_LABEL, Taint, is_dns_label, is_dns_name, parse_taints
from ..._pool.options import policy
from ..._pool.options.spec import PoolSpec, parse_pool_labels, parse_state
from ..._values import Version
from . import overrides
from .built_in_addons import BUILT_IN, NETWORK_POLICY
from .network import Dns, Network, ipv4_address
from .users import User, parse_users

OPTION = "muster_cluster"
#: Holds a folder for each cluster, beside the inventory. Ansible reads all but dot folders there as inventory.
HOME = ".muster"
OLDEST = releases.OLDEST_CONTROL_PLANE
SIZES = (1, 3, 5)
#: Stands where a pool's name would, as in muster_step.pool.
CONTROL_PLANE = "control-plane"
OFFICIAL_KUBEADM = f"{RELEASES}/v{{version}}/bin/linux/{{arch}}/kubeadm"
#: The add-ons under which kube-proxy and CoreDNS are applied.
KUBE_PROXY, DNS = SYSTEM_ADDONS = ("muster-kube-proxy", "muster-dns")

_KEYS = (
    *("name", "version", "control_plane", "endpoint", "extra_sans", "virtual_ip", "network", "dns", "addons", "oidc"),
    *("encrypt_secrets", "audit", "image_repository", "kubeadm_binary", "kubeadm_config"),
    *("adopt", "backup", "renew_before", "users", "state", *BUILT_IN),
)
#: These mean what they do for a pool.
_POLICY_KEYS = (
    *("drain", "autohealing", "healing", "hooks", "soak", "on_failure", "windows", "wait_timeout", "patching"),
    "abandon_volumes",
)
_CONTROL_PLANE_KEYS = (
    *("machines", "size", "schedulable", "labels", "taints", "kubelet_config", "seed_images"),
    *_POLICY_KEYS,
)
_OIDC_TEXTS = ("issuer_url", "client_id", "username_claim", "username_prefix", "groups_claim", "groups_prefix")


@dataclass(frozen=True)
class Policy(PoolSpec):
    """How the control plane's hosts are drained, checked and healed, in the form that the table of phases takes."""

    @classmethod
    def of(cls, options: Mapping[str, Any], option: str) -> PoolSpec:
        if "max_unhealthy" in values.mapping(options.get("healing"), f"{option}.healing"):
            raise InputError(f"{option}.healing.max_unhealthy", "etcd's quorum decides that here. Leave it out.")
        for hook in sorted({"power_on", "power_off"} & set(values.mapping(options.get("hooks"), f"{option}.hooks"))):
            raise InputError(f"{option}.hooks.{hook}", "the control plane's machines are never switched. Leave it out.")
        if "fence" in values.mapping(options.get("hooks"), f"{option}.hooks"):
            raise InputError(f"{option}.hooks.fence", "only a pool's members are fenced. Leave it out.")
        given = {key: options.get(key) for key in _POLICY_KEYS}
        return cls.parse({**given, "name": CONTROL_PLANE, "size": 0}, f"{option}.")

    @property
    def title(self) -> str:
        return "The control plane"

    def labels_for(self, machine_key: str) -> dict[str, str]:
        """Its hosts are in no pool."""
        return {}


@dataclass(frozen=True)
class Backups:
    #: On the controller. Empty means the cluster's own folder.
    directory: str = ""
    keep: int = 14
    #: How old the newest may get before the reconciler takes another.
    every: int | None = None
    #: Public keys.
    encrypt_to: tuple[str, ...] = ()
    #: A task file.
    copy: str = ""

    @classmethod
    def parse(cls, value: object, option: str) -> Backups:
        read = _reader(value, option, ("directory", "keep", "every", "encrypt_to", "copy"), required=())
        keep = read("keep", lambda given, where: values.integer(given, where, minimum=1), cls.keep)
        sent = read("encrypt_to", _public_keys, cls.encrypt_to), read("copy", line, "")
        backups = cls(read("directory", line, ""), keep, read.optional("every", policy.timeout), *sent)
        read.stop_at_problems()
        if backups.copy and not backups.encrypt_to:
            raise InputError(f"{option}.copy", "would send the cluster's keys away in clear. Set encrypt_to too.")
        return backups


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
    def parse(cls, value: object, option: str, *, has_pools: bool) -> ControlPlaneSpec:
        read = _reader(value, option, _CONTROL_PLANE_KEYS, required=("machines", "size"))
        schedulable = read("schedulable", values.boolean, not has_pools)
        own = Marks.of({CONTROL_PLANE_LABEL: ""}, ())
        if not schedulable:
            apart = {"node.kubernetes.io/exclude-from-external-load-balancers": ""}
            own = own.plus(Marks.of(apart, [Taint(CONTROL_PLANE_LABEL, "", "NoSchedule")]))
        spec = cls(
            machines=read("machines", _pattern, ""),
            size=read("size", _size, 1),
            schedulable=schedulable,
            marks=own.plus(Marks.of(read("labels", parse_pool_labels, {}), read("taints", parse_taints, ()))),
            kubelet_config=read("kubelet_config", reading.document, {}),
            seed_images=read("seed_images", sources.source_list, []),
            policy=Policy.of(values.mapping(value, option), option),
        )
        read.stop_at_problems()
        return spec


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int

    @classmethod
    def parse(cls, value: object, option: str) -> Endpoint:
        written = line(value, option).lower().removeprefix("https://").rstrip("/")
        found = re.fullmatch(r"(\[[^]]+\]|[^:]+):([0-9]+)", written)
        host, port = (found[1], reading.port(found[2], option)) if found else (written, layout.API_PORT)
        return cls(_name_or_address(host, option), port)

    @property
    def url(self) -> str:
        return f"https://[{self.host}]:{self.port}" if ":" in self.host else f"https://{self.host}:{self.port}"


@dataclass(frozen=True)
class Oidc:
    #: The API server's flags, as pairs, since one may come more than once.
    flags: list[tuple[str, str]]
    #: A path on the controller, or PEM text.
    ca_file: str | None

    @classmethod
    def parse(cls, value: object, option: str) -> Oidc | None:
        if not values.mapping(value, option):
            return None
        keys = (*_OIDC_TEXTS, "required_claims", "ca_file")
        read = _reader(value, option, keys, required=("issuer_url", "client_id"))
        texts = {key: read.optional(key, _issuer if key == "issuer_url" else line) for key in _OIDC_TEXTS}
        flags = [(f"oidc-{key.replace('_', '-')}", text) for key, text in texts.items() if text]
        for claim, wanted in read("required_claims", values.mapping, dict[str, Any]()).items():
            flags.append(("oidc-required-claim", f"{claim}={line(wanted, f'{option}.required_claims.{claim}')}"))
        ca_file = read.optional("ca_file", values.text)
        read.stop_at_problems()
        return cls(flags, ca_file)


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
        read = _reader(value, OPTION, _KEYS, required=("name", "version", "control_plane"))
        official = Source(f"{OPTION}.kubeadm_binary", OFFICIAL_KUBEADM, f"sha256:{OFFICIAL_KUBEADM}.sha256")
        audit = read.optional("audit", _audit)
        built_in = {key: read.optional(key, each.parse) for key, each in BUILT_IN.items()}
        nobody = ControlPlaneSpec("", 0, False, Marks({}, {}), {}, [], Policy.of({}, ""))
        spec = cls(
            name=read("name", cluster_name, ""),
            version=read("version", _version, OLDEST),
            control_plane=read(
                "control_plane",
                lambda given, option: ControlPlaneSpec.parse(given, option, has_pools=has_pools),
                nobody,
            ),
            endpoint=read.optional("endpoint", Endpoint.parse),
            extra_sans=read("extra_sans", _sans, []),
            virtual_ip=read.optional("virtual_ip", ipv4_address),
            network=read("network", Network.parse, Network.parse({}, "")),
            dns=read("dns", Dns.parse, Dns.parse({}, "")),
            addons=read("addons", _addons, []),
            built_in={key: value for key, value in built_in.items() if value is not None},
            oidc=read.optional("oidc", Oidc.parse),
            encrypt_secrets=read("encrypt_secrets", values.boolean, True),
            audit=True if audit is None else audit,
            image_repository=read("image_repository", _repository, UPSTREAM_IMAGES),
            kubeadm_binary=read("kubeadm_binary", sources.alternatives, [official]),
            kubeadm_config=read("kubeadm_config", overrides.parse, {}),
            adopt=read("adopt", values.boolean, False),
            backups=read("backup", Backups.parse, Backups()),
            renew_before=read.optional("renew_before", values.duration),
            users=read("users", parse_users, []),
            present=read("state", parse_state, "present") == "present",
            written=given_options(value, OPTION),
        )
        read.stop_at_problems()
        return spec

    @property
    def etcd(self) -> dict[str, Any]:
        """What kubeadm_config says of it."""
        return dict((self.kubeadm_config.get("ClusterConfiguration", {}).get("etcd") or {}).get("local") or {})

    @property
    def etcd_data(self) -> str:
        return str(self.etcd.get("dataDir") or layout.ETCD_DATA)


def given_options(value: object, option: str) -> dict[str, Any]:
    return {key: item for key, item in values.mapping(value, option).items() if item not in (None, "", [], {})}


def _reader(value: object, option: str, keys: tuple[str, ...], required: tuple[str, ...]) -> Reader:
    given = given_options(values.mapping(value, option, keys=keys), option)
    read = Reader({f"{option}.{key}": item for key, item in given.items()}, f"{option}.")
    read.problems += [
        f"{option}.{key}: is missing. Set it; see docs/cluster.md." for key in required if key not in given
    ]
    return read


def cluster_name(value: object, option: str) -> str:
    name = values.text(value, option).strip()
    if not is_dns_label(name):
        raise InputError(option, f"{values.quoted(name)} cannot name a cluster. Use small letters, digits and '-'.")
    return name


def default_kubeconfig(name: str) -> str:
    return f"{HOME}/{name}/kubeconfig"


def default_backups(name: str) -> str:
    return f"{HOME}/{name}/backups"


def users_folder(name: str) -> str:
    return f"{HOME}/{name}/users"


def _public_keys(value: object, option: str) -> tuple[str, ...]:
    """An error never repeats the text, which may be a private key."""
    lines = [each.strip() for item in values.sequence(value, option) for each in values.text(item, option).splitlines()]
    if any("PRIVATE KEY" in each or "AGE-SECRET-KEY" in each.upper() for each in lines):
        raise InputError(option, "holds a private key. Give the public one, and keep the private one elsewhere.")
    keys = tuple(each for each in lines if each and not each.startswith("#"))
    for number, key in enumerate(keys or ("",)):
        if not key.startswith(("age1", "ssh-ed25519 ", "ssh-rsa ")):
            raise InputError(
                f"{option}[{number}]",
                "is no public key. Give the text of one that begins with age1, ssh-ed25519 or ssh-rsa.",
            )
    return keys


def _version(value: object, option: str) -> Version:
    version = Version.parse(value, option)
    releases.refuse_newer(version, option)
    if version.series < OLDEST.series:
        raise InputError(option, f'{version} cannot be built. Use "{OLDEST}" to "{releases.NEWEST}".')
    return version


def _pattern(value: object, option: str) -> str:
    return ",".join(values.text(item, option).strip() for item in values.sequence(value, option, commas=True))


def _size(value: object, option: str) -> int:
    size = values.integer(value, option)
    if size not in SIZES:
        cause = "is even, and survives no more failures than one host fewer" if size in (2, 4) else "is not allowed"
        raise InputError(option, f"{size} {cause}. Use 1, 3 or 5.")
    return size


def _name_or_address(value: object, option: str) -> str:
    written = line(value, option).lower().rstrip(".")
    if ":" in written or re.fullmatch(r"[0-9.]+", written):
        return reading.address(written, option)
    if not is_dns_name(written):
        raise InputError(option, f"{values.quoted(value)} is not a host's name or address. Write k8s.example.com.")
    return written


def _sans(value: object, option: str) -> list[str]:
    written = [line(item, option) for item in values.sequence(value, option, commas=True)]
    return [
        ("*." if each.startswith("*.") else "") + _name_or_address(each.removeprefix("*."), option) for each in written
    ]


def _issuer(value: object, option: str) -> str:
    """As it was written: a token's issuer must match to the last slash."""
    written = line(value, option)
    if not re.fullmatch(r"https://[^\s/?#@]+(/[^\s?#]*)?", written):
        raise InputError(option, "is not an issuer's URL. Write https://HOST/PATH, with no login and no query.")
    return written


def _audit(value: object, option: str) -> bool | str:
    try:
        return values.boolean(value, option)
    except InputError:
        return line(value, option)


def _repository(value: object, option: str) -> str:
    written = line(value, option).rstrip("/")
    if not sources.qualified(f"{written}/pause"):
        raise InputError(option, f"{values.quoted(written)} is not a repository. Write registry.example.com/k8s.")
    return written


def _addons(value: object, option: str) -> list[Addon]:
    addons: dict[str, Addon] = {}
    for index, item in enumerate(values.sequence(value, option)):
        where = f"{option}[{index}]"
        entry = values.mapping(item, where, keys=(*addon_spec.KEYS, "before_pools"))
        early = values.boolean(entry.pop("before_pools", None) or False, f"{where}.before_pools")
        try:
            spec = AddonSpec.parse(entry)
        except InputError as error:
            raise InputError(f"{where}.{error.option}", error.problem) from None
        if spec.name in (*addons, *SYSTEM_ADDONS, NETWORK_POLICY, *(each.addon for each in BUILT_IN.values())):
            owner = addons[spec.name].option if spec.name in addons else "a part of the cluster itself"
            raise InputError(f"{where}.name", f"'{spec.name}' is the name of {owner}. Use another.")
        addons[spec.name] = Addon(spec, early, where)
    return list(addons.values())
