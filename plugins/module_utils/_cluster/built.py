"""What every node must know of a cluster from muster_cluster. A ConfigMap holds it, and each node a copy."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from .._agent import layout
from .._errors import MusterError
from .._labels import PREFIX, SYSTEM_NAMESPACE
from .._pod_network.peers import PORTS

RECORD = "cluster"
#: Format 2 adds `adopted`, format 3 the providers `vxlan` and `wireguard`, and format 4 `policy`.
FORMAT = 4
#: Beside the record while an upgrade is under way: the release that all API servers are sure to have reached.
UPGRADING_FROM = "upgrading_from"
#: Beside the record: when the cluster was last restored. A node that a restore pointed at other hosts notes it too.
RESTORED = "restored"
#: On a Node whose proxy is behind the record: the addresses that it lists, with commas between them.
PROXY_LISTS = f"{PREFIX}proxy-lists"
PROXY_URL = f"https://127.0.0.1:{layout.API_PROXY_PORT}"
UPSTREAM_IMAGES = "registry.k8s.io"


@dataclass(frozen=True)
class BuiltCluster:
    name: str
    #: The address of each candidate of the control plane, by its inventory name.
    servers: dict[str, str]
    provider: str
    pod_subnet: str
    service_subnet: str
    #: Empty with `addon`, and with a tunnel unless it is declared or the cluster has been `routed`.
    node_subnet: str
    image_repository: str
    #: kubeadm made it, so its nodes keep their serving certificates as they are.
    adopted: bool = False
    #: It runs our enforcer of NetworkPolicy.
    policy: bool = False
    #: From beside the record, and no part of its JSON.
    restored: int = field(default=0, compare=False)

    @property
    def addresses(self) -> list[str]:
        return sorted(set(self.servers.values()))

    @property
    def has_tunnels(self) -> bool:
        return self.provider in PORTS

    @property
    def urls(self) -> list[str]:
        return [f"https://{address}:{layout.API_PORT}" for address in self.addresses]

    def mirrored(self, image: str) -> str:
        return image.replace(UPSTREAM_IMAGES, self.image_repository, 1)

    def as_json(self) -> dict[str, Any]:
        return {key: value for key, value in asdict(self).items() if key != RESTORED}


def record_data(built: BuiltCluster) -> dict[str, str]:
    return {"format": str(FORMAT), "cluster": json.dumps(built.as_json(), sort_keys=True)}


def read_record(config_map: Mapping[str, Any]) -> BuiltCluster:
    where = f"The ConfigMap {SYSTEM_NAMESPACE}/{RECORD}"
    try:
        if int(config_map["data"]["format"]) > FORMAT:
            raise MusterError(f"{where} was written by a newer muster.kube. Upgrade the collection.")
        restored = int(config_map["data"].get(RESTORED, 0))
        return BuiltCluster(**json.loads(config_map["data"]["cluster"]), restored=restored)
    except (KeyError, TypeError, ValueError):
        raise MusterError(f"{where} is damaged. Delete it, and run muster.kube.cluster to write it again.") from None
