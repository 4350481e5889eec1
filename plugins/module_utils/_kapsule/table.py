"""The options of a Kapsule pool. One that is "fixed" cannot change on an existing pool."""

from __future__ import annotations

from dataclasses import replace

from .. import _locality as locality
from .. import _schema as schema
from .. import _values as values
from .._errors import InputError
from .._pool.options import table as own
from .._schema import BOOLEAN, DURATION, MAP, TEXT, Option, Table, a_map, choice, number, text
from .pool import NAME_TAG, PROVIDER, WAIT_TIMEOUT, node_type

_UUID = r"(\S*/)?[0-9A-Fa-f]{8}(-[0-9A-Fa-f]{4}){3}-[0-9A-Fa-f]{12}"


def _node_type(value: object, option: str) -> str:
    if not (word := node_type(values.text(value, option))):
        raise InputError(option, "is empty. Give a value, or leave the option out.")
    return word


def _group_id(value: object, option: str) -> str:
    return locality.Id.parse(value, option).uuid


def _kubelet_config(value: object, option: str) -> dict[str, str]:
    return {key.strip(): values.text(item, f"{option}.{key}") for key, item in values.mapping(value, option).items()}


def _tags(tags: tuple[str, ...], option: str) -> tuple[str, ...]:
    if any(tag.startswith(NAME_TAG) for tag in tags):
        raise InputError(option, f"'{NAME_TAG}' marks a pool that replaced another, and is kept for you. Leave it out.")
    return tags


def _nodes(value: object, option: str) -> int:
    if "%" in str(value):
        raise InputError(option, "is a percentage, which Kapsule does not take. Give a number of nodes.")
    return values.integer(value, option)


_ID = text(locality.Id.parse, _UUID)
_NODES = replace(number(), parse=_nodes)
_UPGRADE_POLICY = Table(
    {
        "max_unavailable": Option(_NODES, "How many nodes may be out of service. It is 1 at creation."),
        "max_surge": Option(_NODES, "How many extra nodes an upgrade may add. It is 0 at creation."),
    },
    blank=(None,),
)
#: These describe the pool itself, and each is a field of Config.
CONFIG = {
    "node_type": Option(
        text(_node_type, r".*\S.*"), "The Instance type, such as `PRO2-S`, or `external`. A new pool needs it. Fixed."
    ),
    "size": Option(
        number(), "The number of nodes, which a new pool needs. With `autoscaling` it counts only at creation."
    ),
    "min_size": Option(number(), "The fewest nodes that the autoscaler leaves. At creation 1, or 0 if `size` is 0."),
    "max_size": Option(number(), "The most nodes that the autoscaler makes. At creation `size`."),
    "autoscaling": Option(BOOLEAN, "Has Scaleway size the pool to its pods. False at creation."),
    "autohealing": Option(
        BOOLEAN, "Has Scaleway restart, and then replace, nodes that stay unready. False at creation."
    ),
    "kubelet_config": Option(
        replace(MAP, parse=_kubelet_config),
        "Kubelet settings in camelCase, with text values. Kapsule allows a few for each version.",
        alias="kubelet_args",
    ),
    "labels": Option(own.LABELS, "The nodes' labels. The label `muster.kube/pool`, where a pool has it, is kept."),
    "taints": Option(own.TAINTS, "Each is `key=value:Effect`, `key:Effect` or a map of `key`, `value` and `effect`."),
    "startup_taints": Option(own.TAINTS, "Taints that a new node starts with, for something else to remove."),
    "tags": Option(own.TAGS.then(_tags), "Scaleway's tags. Their order does not count."),
    "zone": Option(
        text(locality.zone, r"[A-Za-z]{2}-[A-Za-z]{3}-[0-9]+"),
        "Such as `fr-par-2`. At creation it is `SCW_DEFAULT_ZONE` or the profile's, if that is in the region, and "
        "otherwise the region's first. Fixed.",
    ),
    "container_runtime": Option(choice("containerd", "crio", "docker"), "It is `containerd` at creation. Fixed."),
    "placement_group_id": Option(
        text(lambda value, option: None if value == "" else _group_id(value, option), f"({_UUID})?"),
        "The nodes' placement group, or empty text for none. Fixed.",
    ),
    "root_volume_type": Option(
        choice("l_ssd", "sbs_5k", "sbs_15k", "b_ssd"), "Scaleway chooses by default. `b_ssd` is for old pools. Fixed."
    ),
    "root_volume_size_in_gb": Option(
        number(20), "In units of 10^9 bytes, at least 20. Scaleway chooses by default. Fixed."
    ),
    "public_ip_disabled": Option(BOOLEAN, "Gives the nodes no public address. False at creation. Fixed."),
    "security_group_id": Option(text(_group_id, _UUID), "The nodes' security group. Scaleway chooses by default."),
}
ACCOUNT = {
    "secret_key": Option(
        TEXT, "The secret key of a Scaleway API key. By default `SCW_SECRET_KEY`, then the profile's.", secret=True
    ),
    "api_url": Option(
        TEXT,
        "The API's address. By default `SCW_API_URL`, then the profile's, then `https://api.scaleway.com`. It must be "
        "https, except on loopback. Redirects are never followed.",
    ),
    "region": Option(
        TEXT,
        "The cluster's region, such as `fr-par`. By default the prefix of the id, then `SCW_DEFAULT_REGION`, the "
        "profile's, and the region of the zone.",
    ),
    "profile": Option(
        TEXT,
        "A profile of Scaleway's config file, laid over the file's top level. By default `SCW_PROFILE`, then the "
        "file's `active_profile`. The file is `SCW_CONFIG_PATH`, else `scw/config.yaml` under `XDG_CONFIG_HOME` or "
        "`~/.config`.",
    ),
}
POOL = Table(
    {
        **ACCOUNT,
        "name": Option(
            own.NAME, "It identifies the pool within the cluster, and must be a valid label value.", required=True
        ),
        "cluster_id": Option(
            _ID, "The cluster's UUID, alone or after its region, as in `fr-par/<uuid>`.", required=True
        ),
        "state": Option(schema.STATE, "`absent` deletes the pool and its nodes.", "present"),
        **CONFIG,
        "version": Option(
            own.VERSION,
            'In quotes, such as `"1.34"`. A pool at another version is upgraded. Kapsule allows only its cluster\'s.',
        ),
        "upgrade_policy": Option(a_map(_UPGRADE_POLICY), "How an upgrade takes the nodes."),
        "replace": Option(
            BOOLEAN,
            "Lets a changed fixed option replace the pool. The old one is deleted only when the new one has as many "
            "ready nodes, and a rerun finishes a replacement. With a new `node_type`, the root volume is Scaleway's "
            "choice unless it is given.",
            False,
        ),
        "wait_for_pool_ready": Option(BOOLEAN, "Waits until every node is ready, or the pool is gone.", True),
        "wait_timeout": Option(DURATION, "How long the task may wait in all.", f"{WAIT_TIMEOUT // 60}m"),
    },
    blank=(None,),
)

#: An entry of muster_pools.
ENTRY = POOL.with_options(
    provider=Option(choice(PROVIDER), "Makes the pool a Kapsule pool.", required=True),
    abandon_volumes=Option(
        BOOLEAN, "Lets the pool lose nodes although one has the only copy of a local volume.", False
    ),
)

#: Of the module `kapsule_pool_info`.
INFO = Table(
    {
        **ACCOUNT,
        "id": Option(_ID, "The pool's UUID, alone or after its region. Give this or `cluster_id`.", alias="pool_id"),
        "cluster_id": replace(POOL.options["cluster_id"], required=False),
        "name": Option(TEXT, "Only the pool of exactly this name. A pool that replaced another answers to both."),
        **own.INFO.part("tags", "query"),
    },
    blank=(None,),
)
