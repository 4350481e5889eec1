"""The options of muster_cluster."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

from ... import _releases as releases
from ... import _schema as schema
from ... import _values as values
from ..._addon.table import ADDON
from ..._agent import layout
from ..._cluster.built import UPSTREAM_IMAGES
from ..._errors import InputError
from ..._host import reading, sources
from ..._host.reading import line
from ..._labels import is_dns_label, is_dns_name
from ..._pod_network.peers import PROVIDERS
from ..._pool.options import table as pool
from ..._pool.options.hooks import ON_DEMAND, POWER
from ..._schema import BOOLEAN, MAP, Option, Table, a_list, a_map, choice, either, text
from ..._values import Version
from . import built_in_addons, network, overrides
from .users import USERS

OLDEST = releases.OLDEST_CONTROL_PLANE
SIZES = (1, 3, 5)
#: The options of the control plane that mean what they do for a pool.
AS_FOR_A_POOL = (
    *("drain", "autohealing", "healing", "hooks", "soak", "on_failure", "windows", "wait_timeout", "patching"),
    "abandon_volumes",
)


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
    def of(cls, read: dict[str, Any], option: str) -> Backups:
        if read["copy"] and not read["encrypt_to"]:
            raise InputError(f"{option}.copy", "would send the cluster's keys away in clear. Set encrypt_to too.")
        return cls(**{key: value for key, value in read.items() if value is not None})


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


def cluster_name(value: object, option: str) -> str:
    name = values.text(value, option).strip()
    if not is_dns_label(name):
        raise InputError(option, f"{values.quoted(name)} cannot name a cluster. Use small letters, digits and '-'.")
    return name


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


def _san(value: object, option: str) -> str:
    written = line(value, option)
    return ("*." if written.startswith("*.") else "") + _name_or_address(written.removeprefix("*."), option)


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


def _table(**options: Option) -> Table:
    return Table(options, blank=(None, "", [], {}))


def _without(option: str, table: Table, refused: dict[str, str]) -> Option:
    """A pool's nested option, less the keys that a control plane has no use for."""

    def parse(value: object, name: str) -> dict[str, Any]:
        for key in (key for key in values.mapping(value, name) if key in refused):
            raise InputError(f"{name}.{key}", f"{refused[key]}. Leave it out.")
        return table.parse(value, name)

    return replace(pool.POOL.options[option], type=replace(a_map(table.with_options(refused)), parse=parse))


_LINE, _HOST = text(line, schema.LINE), r"[-\w.:\[\]]+"
_SUBNETS = a_list(text(line, r"[0-9A-Fa-f.:]+/[0-9]+"), commas=True, parse=network.parse_subnets)
_SOURCE = either("path", sources.source, _LINE, MAP)
_NO_HOOKS = {
    **dict.fromkeys((*POWER, *ON_DEMAND), "the control plane's machines are never switched, created or destroyed"),
    "fence": "only a pool's members are fenced",
}
_CONTROL_PLANE = _table(
    machines=Option(
        pool.PATTERN,
        "An inventory pattern. The first blank hosts become members, and the rest are spares.",
        required=True,
    ),
    size=Option(
        schema.Type("1 or 3 or 5", "int", {"enum": [*SIZES, *map(str, SIZES)]}, _size),
        "The number of members.",
        required=True,
    ),
    schedulable=Option(BOOLEAN, "Whether ordinary pods run on these hosts. By default they do if there is no pool."),
    labels=Option(pool.LABELS, "The nodes' labels.", {}),
    taints=Option(pool.TAINTS, "The nodes' taints, as for a pool.", []),
    kubelet_config=Option(
        replace(MAP, parse=reading.document), "KubeletConfiguration fields, merged over each host's own.", {}
    ),
    seed_images=Option(
        a_list(_SOURCE, commas=True, parse=sources.source_list),
        "Images to preload, as `kubelet_seed_images` takes them. `{version}` stands for each release of an upgrade.",
        [],
    ),
    **pool.POOL.part(*AS_FOR_A_POOL)
    | {
        "healing": _without("healing", pool.HEALING, {"max_unhealthy": "etcd's quorum decides that here"}),
        "hooks": _without("hooks", pool.HOOKS, _NO_HOOKS),
    },
)
_NETWORK = _table(
    provider=Option(
        choice(*PROVIDERS, "addon"),
        "A new cluster gets `vxlan`, or `wireguard` if a node has only a public address. An existing one keeps its "
        "own.",
    ),
    pod_subnet=Option(
        _SUBNETS,
        "It must not overlap the Services' subnet, or one that a host is on. Only `provider: addon` takes IPv6.",
        "10.244.0.0/16",
    ),
    service_subnet=Option(_SUBNETS, "From a /12 to a /28.", "10.96.0.0/16"),
    node_subnet=Option(
        _SUBNETS,
        "The subnet, or the part of it, that nodes have their addresses in. For `routed` it is the hosts' subnet by "
        "default.",
        [],
    ),
    policy=Option(
        BOOLEAN, "Whether NetworkPolicy is enforced. It is in a new cluster, and an existing one stays as it is."
    ),
    kube_proxy=Option(
        either("boolean or map", network.parse_kube_proxy, BOOLEAN, MAP),
        "False installs no kube-proxy, so an add-on must implement Services. A map is a patch for its DaemonSet.",
        True,
    ),
)
_DNS = _table(
    domain=Option(text(network.parse_domain, r"[A-Za-z0-9][-.A-Za-z0-9]*"), "The cluster's domain.", "cluster.local"),
    corefile=Option(
        text(network.parse_corefile, r"[\s\S]*\{[\s\S]*"), "The text of CoreDNS's config. By default kubeadm's."
    ),
)
_OIDC = _table(
    issuer_url=Option(text(_issuer, r"https://\S+"), "Exactly as the tokens have it.", required=True),
    client_id=Option(_LINE, "The audience that tokens must have.", required=True),
    **{
        key: Option(_LINE, f"The API server's `--oidc-{key.replace('_', '-')}`.")
        for key in ("username_claim", "username_prefix", "groups_claim", "groups_prefix")
    },
    required_claims=Option(MAP, "The claims that a token must have, with their values.", {}),
    ca_file=Option(text(values.text), "The issuer's CA, as a path on the controller or as PEM text."),
)
BACKUP = a_map(
    _table(
        directory=Option(
            _LINE,
            "On the controller. By default `.muster/<name>/backups` beside the inventory. A new folder gets mode 0700.",
        ),
        keep=Option(
            schema.number(1),
            "How many are kept. Those of another cluster with the same name are never deleted.",
            Backups.keep,
        ),
        every=Option(schema.TIMEOUT, "How old the newest may get before the reconciler takes another."),
        encrypt_to=Option(
            a_list(text(line, r"(age1|ssh-|#)[\s\S]*"), parse=_public_keys),
            "Public keys, of age or ssh, for which each backup is encrypted.",
        ),
        copy=Option(_LINE, "A task file that sends `muster_backup_file` elsewhere. It needs `encrypt_to`."),
    )
).then(Backups.of)
_ADDON = ADDON.with_options(
    before_pools=Option(
        BOOLEAN, "Applies it before the pools join, as a pod network needs. It is waited for after they have.", False
    )
)

CLUSTER = _table(
    name=Option(text(cluster_name, schema.DNS_LABEL), "Lower-case letters, digits and `-`.", required=True),
    version=Option(
        replace(schema.VERSION, parse=_version),
        f'From `"{OLDEST}"` to `"{releases.NEWEST}"`, in quotes. With no patch number it means the newest. A pool '
        "with `version: cluster` follows it.",
        required=True,
    ),
    control_plane=Option(a_map(_CONTROL_PLANE), "Its hosts, and how a change reaches them.", required=True),
    endpoint=Option(
        text(Endpoint.parse, rf"(https://)?{_HOST}/?"),
        "The name or address, with an optional port, that clients outside use, such as your load balancer's. The "
        "kubeconfig names it only once it answers.",
    ),
    extra_sans=Option(
        a_list(text(_san, rf"(\*\.)?{_HOST}"), commas=True), "More names for the API server's certificate.", []
    ),
    virtual_ip=Option(
        text(network.ipv4_address, r"[0-9]+(\.[0-9]+){3}(/.*)?"),
        "A free IPv4 address of the hosts' subnet. keepalived holds it on a host whose API server is ready.",
    ),
    network=Option(a_map(_NETWORK).then(network.Network.of), "The pod network and Services.", {}),
    dns=Option(a_map(_DNS).then(lambda read, _: network.Dns(**read)), "CoreDNS.", {}),
    metrics=Option(BOOLEAN, "Installs metrics-server, for `kubectl top` and autoscalers. False removes it."),
    storage=Option(
        either("boolean or map", built_in_addons.parse_storage, BOOLEAN, MAP),
        "Installs the default StorageClass `local-path`. A map gives the nodes' folder as `path`, by default "
        "`/var/lib/volumes`. False removes it.",
    ),
    load_balancer=Option(
        either("map or false", built_in_addons.parse_load_balancer, BOOLEAN, MAP),
        "Installs MetalLB. The map's `addresses` are free ones of a subnet that all nodes are on, as ranges, subnets "
        "or single addresses. False removes it.",
    ),
    addons=Option(a_list(a_map(_ADDON)), "Manifests and charts, applied in order, each ready before the next.", []),
    users=Option(USERS, "Kubeconfigs with limited rights. Deleting an entry revokes it.", []),
    oidc=Option(a_map(_OIDC), "Lets people log in with your identity provider."),
    encrypt_secrets=Option(
        BOOLEAN, "Encrypts Secrets in etcd, with a key in `/etc/kubernetes/pki/encryption.yaml`.", True
    ),
    audit=Option(
        either("boolean or path", _audit, BOOLEAN, _LINE),
        "Writes `/var/log/kubernetes/audit/audit.log`, without request bodies. A path names your own policy.",
        True,
    ),
    image_repository=Option(
        text(_repository, r"[-\w.:/\[\]]+"),
        "Where the images of Kubernetes, etcd and CoreDNS come from.",
        UPSTREAM_IMAGES,
    ),
    kubeadm_binary=Option(
        replace(_SOURCE, parse=sources.alternatives),
        "A path or URL with `{version}` and `{arch}`. By default upstream's.",
    ),
    kubeadm_config=Option(
        either("map or list", overrides.parse, MAP, a_list(MAP)),
        "Documents of kubeadm's configuration, by kind, merged over the collection's.",
        {},
    ),
    renew_before=Option(
        schema.DURATION,
        "Certificates that expire sooner are renewed. By default `60d`, or less for one that lives briefly.",
    ),
    backup=Option(BACKUP, "Backups of etcd and the cluster's keys.", {}),
    adopt=Option(BOOLEAN, "Takes over a control plane that kubeadm made.", False),
    state=Option(schema.STATE, "`absent` makes every machine blank. It needs `muster_confirm`.", "present"),
)
