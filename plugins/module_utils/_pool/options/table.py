"""The options of a pool on the user's own machines."""

from __future__ import annotations

import json
import re
from dataclasses import replace
from typing import Any

from ... import _schema as schema
from ... import _values as values
from ..._errors import InputError
from ..._labels import PREFIX, label_value, parse_labels, parse_taints
from ..._schema import (
    BOOLEAN,
    DURATION,
    LABEL_VALUE,
    MAP,
    TEXT,
    TIMEOUT,
    Option,
    Table,
    a_list,
    a_map,
    choice,
    either,
    text,
)
from ..._secrets import secrets_in
from ..planning import patching
from . import hooks, machines, policy
from .machines import MOST_MACHINES
from .names import OWN, pool_name
from .windows import parse_windows

MOST_ZONES = 10


def _labels(value: object, option: str) -> dict[str, str]:
    labels = parse_labels(value, option)
    for key in (key for key in labels if key.startswith(PREFIX)):
        raise InputError(option, f"'{key}' has the prefix that the collection keeps for itself. Use another key.")
    return labels


def _runtime(value: object, option: str) -> str:
    if str(value).strip().lower() == "docker":
        raise InputError(option, "the kubelet cannot use Docker by itself. Use containerd, or remote with cri-dockerd.")
    return values.choice(value, option, ("containerd", "remote"))


def _storable(value: object, option: str) -> Any:
    try:
        return json.loads(json.dumps(value, allow_nan=False))
    except (TypeError, ValueError):
        raise InputError(option, "holds a value that JSON cannot, such as a date. Quote that value.") from None


def _with_no_secret(given: dict[str, Any], option: str) -> dict[str, Any]:
    public = re.compile(r"(ssh|authorized)_?keys?$", re.IGNORECASE)
    for key in (key for key, item in given.items() if secrets_in(item if public.search(key) else {key: item})):
        raise InputError(
            f"{option}.{key}",
            "looks like a secret, which the pool's record would hold in clear. Put it in a variable of its own, for "
            "the hooks to read.",
        )
    return given


def _zones(zones: tuple[str, ...], option: str) -> tuple[str, ...]:
    if len(set(zones)) > MOST_ZONES or "" in zones:
        raise InputError(option, f"must name at most {MOST_ZONES} zones, none of them empty. Correct the list.")
    return tuple(dict.fromkeys(zones))


def _version(value: object, option: str) -> values.Version | None:
    return None if value == "" else values.Version.parse(value, option)


def _version_or_cluster(value: object, option: str) -> object:
    return "cluster" if str(value).strip().lower() == "cluster" else _version(value, option)


def _table(**options: Option) -> Table:
    return Table(options, blank=(None,))


NAME = text(pool_name, LABEL_VALUE)
LABELS = either("map of labels", _labels, MAP, a_list(TEXT), text(values.text, r"(.*=.*)?"))
TAINTS = either("list of taints", parse_taints, MAP, a_list(TEXT), text(values.text, r"(.*:.*)?"))
TAGS = a_list(TEXT, commas=True).then(lambda tags, _: tuple(dict.fromkeys(filter(None, tags))))
VERSION = text(_version, r"([vV]?[0-9]+\.[0-9]+(\.[0-9]+([-+]\S*)?)?)?", "version")
PATTERN = a_list(TEXT, commas=True)
_SIZE, _TRAIT = schema.number(maximum=MOST_MACHINES), text(label_value, f"({LABEL_VALUE})?")
_AMOUNT = either("number or percentage", policy.Amount.parse, schema.number(), text(values.text, r"[0-9]+ *%"))
_LIMIT = either("duration or never", policy.duration_or_never, DURATION, choice(policy.NEVER))
_SHARE = schema.Type(
    "share",
    "raw",
    {
        "anyOf": [
            {"type": "number", "minimum": 0, "maximum": 1},
            {"type": "string", "pattern": r"^\s*(1|0?\.[0-9]+|0|[0-9.]+ *%)\s*$"},
        ]
    },
    policy.share,
)
_HOOK = schema.Type("path", "str", {"type": "string"}, hooks.parse_path)

_UPGRADE_POLICY = _table(
    max_unavailable=Option(
        _AMOUNT,
        "How many members may be out of service. A percentage of `size` rounds down. With `machine` it is 0 by "
        "default.",
        1,
    ),
    max_surge=Option(
        _AMOUNT, "How many extra members a roll may add. A percentage rounds up. With `machine` it is 1 by default.", 0
    ),
)
_DRAIN = _table(
    timeout=Option(TIMEOUT, "How long a drain may take.", "10m"),
    force=Option(BOOLEAN, "Evicts pods that have no controller.", False),
    delete_emptydir_data=Option(BOOLEAN, "Evicts pods that have emptyDir volumes.", False),
    evict_jobs_after=Option(
        _LIMIT,
        "Evicts the pods of Jobs that long into the drain, instead of awaiting them. It must be less than `timeout`.",
        "never",
    ),
    skip_terminating_after=Option(_LIMIT, "Stops waiting for a pod that long after its grace period.", "never"),
    skip_volumes_after=Option(
        _LIMIT,
        "Stops waiting for volumes to detach that long after the last pod went. It must be less than `timeout`.",
        "never",
    ),
)
HEALING = _table(
    restart_after=Option(DURATION, "A member that is NotReady for that long has its services restarted, once.", "15m"),
    replace_after=Option(DURATION, "A member that is NotReady for that long is replaced.", "30m"),
    max_unhealthy=Option(_AMOUNT, "While more of the pool is NotReady, none is replaced. It rounds up.", "20%"),
)
_SCALE_DOWN = _table(
    utilization=Option(_SHARE, "A member is underused while its pods request less than this share of it.", 0.5),
    after=Option(DURATION, "How long a member must be underused before it goes.", "10m"),
)
_PATCHING = _table(
    packages=Option(
        a_list(TEXT, commas=True, parse=patching.parse_packages),
        "`security`, `all`, or the names of packages. Only installed ones are updated.",
        "security",
    ),
    reboot=Option(
        either(
            "when_needed or always or never",
            patching.parse_reboot,
            choice(*patching.REBOOTS, "when needed", "when-needed", "no", "false"),
            schema.Type("", "", {"const": False}, values.boolean),
        ),
        "Whether a patched host is rebooted.",
        "when_needed",
    ),
    reboot_timeout=Option(TIMEOUT, "How long a reboot may take.", "15m"),
    lock_timeout=Option(TIMEOUT, "How long another program may hold the package manager's lock.", "5m"),
)
HOOKS = _table(**{hook: Option(_HOOK, about) for hook, about in hooks.HOOKS.items()})
#: The options whose keys are merged with those that the pool has.
NESTED = ("upgrade_policy", "drain", "healing", "scale_down", "patching")

#: As a record stores them.
POOL = _table(
    name=Option(
        NAME,
        "The value of the members' label `muster.kube/pool`: at most 63 letters, digits, `-`, `_` and `.`.",
        required=True,
    ),
    state=Option(schema.STATE, "Only `absent` removes a pool, by retiring every member.", "present"),
    machines=Option(
        a_list(schema.ANYTHING, commas=True, parse=machines.parse_machines),
        "The candidates, at most 5,000, each a node name or a map of `name`, `node_type`, `zone`, `region` and "
        "`failure_domain`. A member that is left out is reported, and is the first to go when `size` falls.",
        [],
    ),
    machine=Option(
        MAP.then(_with_no_secret).then(_storable),
        "In place of `machines`: what the `create` hook is to make. Only the hooks read it, and it may hold no secret.",
    ),
    zones=Option(
        a_list(text(label_value, LABEL_VALUE), commas=True).then(_zones), "Where to create machines, at most 10.", []
    ),
    size=Option(
        _SIZE, "The number of members, which a new pool needs. With `autoscaling` it counts only at the start."
    ),
    min_size=Option(_SIZE, "The fewest members that autoscaling leaves. By default 1, or 0 if `size` is 0."),
    max_size=Option(_SIZE, "The most members that autoscaling makes. By default `size`."),
    autoscaling=Option(BOOLEAN, "Grows the pool for pending pods, and shrinks it when it is underused.", False),
    autohealing=Option(BOOLEAN, "Restarts, and then replaces, a member that stays NotReady.", False),
    version=Option(
        VERSION,
        'The kubelet version, in quotes: `"1.34"` or `"1.34.3"`. `cluster` follows the API server. A change drains '
        "each "
        "member. With none, a member keeps its version, and a blank machine gets the API server's.",
    ),
    kubelet_config=Option(
        MAP.then(_storable),
        "KubeletConfiguration fields, merged over each host's own. A change restarts each kubelet.",
        {},
        alias="kubelet_args",
    ),
    labels=Option(
        LABELS,
        "The members' labels. Other people's are left alone. Members cannot share a `kubernetes.io/hostname`.",
        {},
    ),
    taints=Option(
        TAINTS,
        "Each is `key=value:Effect`, `key:Effect` or a map of `key`, `value` and `effect`. A new `NoExecute` taint "
        "reaches each member after a drain.",
        [],
    ),
    startup_taints=Option(
        TAINTS, "Taints that a member registers with, for something else to remove. They are never put back.", []
    ),
    tags=Option(TAGS, "Words by which `node_pool_info` and the inventory plugin find the pool.", []),
    upgrade_policy=Option(
        a_map(_UPGRADE_POLICY).then(policy.upgrade_policy), "How many members a roll may take down, and add.", {}
    ),
    wait_for_pool_ready=Option(
        BOOLEAN,
        "Waits until every member is Ready. Turn it off if the pod network is installed later. A node then only has "
        "to register.",
        True,
    ),
    wait_timeout=Option(TIMEOUT, "How long each check of a node may take.", "10m"),
    node_type=Option(
        _TRAIT, "Only machines with this `muster_node_type` are candidates. Created machines get it as a label.", ""
    ),
    zone=Option(_TRAIT, "Only machines with this `muster_zone` are candidates.", ""),
    region=Option(
        _TRAIT, "Only machines with this `muster_region` are candidates. Created machines get it as a label.", ""
    ),
    container_runtime=Option(
        choice("containerd", "remote", parse=_runtime),
        "`remote` is for a runtime that is managed elsewhere.",
        "containerd",
    ),
    seed_images=Option(
        a_list(schema.ANYTHING).then(_storable),
        "Images to preload on every member, as `kubelet_seed_images` takes them. A URL may hold no login or token.",
        [],
    ),
    adopt=Option(
        BOOLEAN,
        "Takes in machines that are nodes already, and manages only their labels, taints and drains. They stay in "
        "the cluster when they leave the pool.",
        False,
    ),
    takeover=Option(BOOLEAN, "As `adopt`, and the `kubelet` role takes each host over after a drain.", False),
    abandon_volumes=Option(BOOLEAN, "Lets a member retire although it has the only copy of a local volume.", False),
    drain=Option(a_map(_DRAIN).then(policy.drain_policy), "How a node is drained.", {}),
    healing=Option(a_map(HEALING).then(policy.healing), "When `autohealing` acts.", {}),
    scale_down=Option(
        a_map(_SCALE_DOWN).then(lambda given, _: policy.ScaleDown(**given)), "When `autoscaling` removes a member.", {}
    ),
    patching=Option(
        a_map(_PATCHING).then(lambda given, _: patching.Patching(**given)), "What `muster.kube.patch` does.", {}
    ),
    hooks=Option(
        a_map(HOOKS).then(hooks.those_given),
        "Your task files, beside the inventory or in the folder above it. Only a playbook can run them.",
        {},
    ),
    power_timeout=Option(
        TIMEOUT,
        "How long a machine gets to answer after `power_on` or `create`, and each task of `create`, `destroy` and "
        "`list`.",
        "15m",
    ),
    soak=Option(DURATION, "How long the first node of a roll must stay well before the others follow.", 0),
    on_failure=Option(choice("rollback", "hold"), "`hold` leaves a node that fails cordoned and as it is.", "rollback"),
    windows=Option(
        a_list(text(values.text, r".*[0-9]:[0-9].*"), parse=parse_windows),
        "When working nodes may be disrupted, each such as `Sat 22:00-02:00 Europe/Paris`. By default at any time.",
        [],
    ),
)

#: An entry of muster_pools.
ENTRY = POOL.with_options(
    provider=Option(choice(OWN), "`kapsule` has other options.", OWN),
    machines=Option(
        PATTERN,
        "The candidates, at most 5,000: an inventory pattern, or a list of them. A pool needs this or `machine`.",
    ),
    version=replace(
        POOL.options["version"], type=either("version or cluster", _version_or_cluster, VERSION, choice("cluster"))
    ),
)

#: Of the module node_pool.
MODULE = POOL.with_options(
    ("machine", "zones"),
    ignore_windows=Option(BOOLEAN, "Drains and retires nodes also outside `windows`."),
    force_unlock=Option(BOOLEAN, "Takes the lock although another run holds it. That run stops at its next step."),
)

#: Of the module `node_pool_info`.
INFO = Table(
    {
        "name": Option(NAME, "Only the pool of this name."),
        "tags": Option(TAGS, "Only the pools that have all of these tags."),
        "query": Option(TEXT, "A JMESPath expression over `pools`. Its value is returned as `result`."),
    },
    blank=(None,),
)
