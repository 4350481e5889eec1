"""The state behind the fake Kapsule API. Time passes only in `step`, so tests decide what a client sees.

tests/unit/kapsule/test_contract.py holds this to recorded traffic. Where the recordings are silent it follows the
comments in Scaleway's Go SDK.
"""

import itertools
import uuid

KUBELET_ARGS = {"maxPods": "uint16", "cpuCFSQuota": "bool", "containerLogMaxSize": "quantity"}
#: The largest local root volume in GB, of the node types that have one. No recording shows such a pool; the rule is
#: that of validateRootVolumeSpecs in Scaleway's Terraform provider.
LOCAL_DISKS = {"dev1_m": 40, "dev1_l": 80}
PATCHABLE = {"autoscaling", "size", "min_size", "max_size", "autohealing", "tags", "kubelet_args", "security_group_id"}


class Refusal(Exception):
    def __init__(self, status, kind, message, **more):
        self.status = status
        self.body = {"message": message, "type": kind, **more}


def invalid(argument, help_message):
    detail = {"argument_name": argument, "help_message": help_message, "reason": "constraint"}
    return Refusal(400, "invalid_arguments", "invalid argument(s)", details=[detail])


def default_security_group(zone):
    return str(uuid.uuid5(uuid.NAMESPACE_DNS, zone))


class Model:
    def __init__(self):
        self.clusters, self.pools, self.nodes = {}, {}, {}
        #: Node types whose new nodes end in creation_error, with the message.
        self.failing_types = {}
        self._outdated = set()
        self._serial = itertools.count(1)

    def _new(self, region):
        serial = next(self._serial)
        stamp = f"2026-01-01T00:00:00.{serial:06}Z"
        return {
            "region": region,
            "id": str(uuid.uuid5(uuid.NAMESPACE_OID, stamp)),
            "created_at": stamp,
            "updated_at": stamp,
        }

    def add_cluster(self, region="fr-par", version="1.34.3", status="ready"):
        cluster = {**self._new(region), "name": "test", "type": "kapsule", "version": version, "status": status}
        self.clusters[cluster["id"]] = cluster
        return cluster

    def find(self, kind, region, identifier):
        found = getattr(self, f"{kind}s").get(identifier)
        if not found or found["region"] != region:
            raise Refusal(404, "not_found", "resource is not found", resource=kind, resource_id=identifier)
        return found

    def nodes_of(self, pool):
        return [node for node in self.nodes.values() if node["pool_id"] == pool["id"]]

    def create_pool(self, cluster, body):
        if any(pool["name"] == body["name"] and pool["cluster_id"] == cluster["id"] for pool in self.pools.values()):
            raise invalid("name", "pool name must be unique across the cluster")
        if body.get("root_volume_type") == "b_ssd":
            raise invalid("root_volume_type", "not available for new pools")
        node_type = body["node_type"].lower().replace("-", "_")
        local_disk = LOCAL_DISKS.get(node_type, 0) * 10**9
        pool = {
            **self._new(cluster["region"]),
            "cluster_id": cluster["id"],
            "status": "scaling",
            "version": cluster["version"],
            "autoscaling": False,
            "min_size": 1,
            "max_size": body["size"],
            "container_runtime": "containerd",
            "autohealing": False,
            "tags": [],
            "placement_group_id": None,
            "kubelet_args": {},
            "upgrade_policy": {"max_unavailable": 1, "max_surge": 0},
            "root_volume_type": "l_ssd" if local_disk else "sbs_5k",
            "root_volume_size": local_disk or 20 * 10**9,
            "public_ip_disabled": False,
            "security_group_id": default_security_group(body["zone"]),
            "labels": {},
            "taints": [],
            "startup_taints": [],
            "error_message": None,
        }
        given = {key: value for key, value in body.items() if value not in (None, "default_volume_type")}
        self._check(given, {*pool, "name", "node_type", "size", "zone", "private_network_id"} - {"version"})
        pool.update(given, node_type=node_type)
        if pool["root_volume_type"] == "l_ssd" and pool["root_volume_size"] > local_disk:
            raise invalid("root_volume_type", f"{node_type} has no local volume of that size")
        self.pools[pool["id"]] = pool
        if cluster["status"] == "pool_required":
            cluster["status"] = "creating"
        return pool

    def update_pool(self, pool, body):
        self._check(body, {*PATCHABLE, "upgrade_policy"})
        policy = {key: value for key, value in body.get("upgrade_policy", {}).items() if value is not None}
        if body.get("size", pool["size"]) != pool["size"]:
            pool["status"] = "scaling"
        pool.update(body, upgrade_policy={**pool["upgrade_policy"], **policy})
        return pool

    def _check(self, body, known):
        for key in body.keys() - known:
            raise invalid(key, "unknown field")
        for key, value in body.get("kubelet_args", {}).items():
            if key not in KUBELET_ARGS:
                raise invalid(f"kubelet_args.{key}", f"kubelet argument {key} is not available for this version")
            if not isinstance(value, str):
                raise invalid(f"kubelet_args.{key}", "must be a string")

    def upgrade_pool(self, pool, version):
        if version != self.clusters[pool["cluster_id"]]["version"]:
            raise invalid("version", "must match the cluster's version")
        pool.update(version=version, status="upgrading")
        self._outdated |= {node["id"] for node in self.nodes_of(pool)}
        return pool

    def delete_pool(self, pool):
        pool["status"] = "deleting"
        for node in self.nodes_of(pool):
            node["status"] = "deleting"
        return pool

    def step(self, item):
        """One small change to a cluster, or to a pool or its nodes. False when nothing is left to happen."""
        if item["id"] in self.clusters:
            starting = item["status"] == "creating"
            if starting:
                used = any(pool["cluster_id"] == item["id"] for pool in self.pools.values())
                item["status"] = "ready" if used else "pool_required"
            return starting
        return item["id"] in self.pools and self._step_pool(item)

    def _step_pool(self, pool):
        nodes = self.nodes_of(pool)
        going, starting = ([node for node in nodes if node["status"] == word] for word in ("deleting", "creating"))
        outdated = [node for node in nodes if node["id"] in self._outdated]
        if going:
            del self.nodes[going[0]["id"]]
        elif pool["status"] == "deleting":
            del self.pools[pool["id"]]
        elif pool["status"] not in ("scaling", "upgrading"):
            return False
        elif len(nodes) < pool["size"]:
            self._add_node(pool)
        elif len(nodes) > pool["size"]:
            for node in nodes[pool["size"] :]:
                node["status"] = "deleting"
            pool["status"] = "ready"
        elif starting:
            self._start(starting[0], self.failing_types.get(pool["node_type"]))
        elif outdated:
            outdated[0]["status"] = "deleting"
        elif all(node["status"] == "ready" for node in nodes):
            pool["status"] = "ready"
        else:
            return False
        return True

    def _add_node(self, pool):
        node = self._new(pool["region"])
        self.nodes[node["id"]] = {
            **node,
            "cluster_id": pool["cluster_id"],
            "pool_id": pool["id"],
            "name": f"scw-test-{pool['name']}-{node['id'][:6]}",
            "status": "creating",
            "conditions": {"Ready": "False"},
            "public_ip_v4": "",
            "public_ip_v6": None,
            "provider_id": "",
            "error_message": "",
        }

    def _start(self, node, error):
        if error:
            node.update(status="creation_error", error_message=error)
            return
        node.update(
            status="ready",
            conditions={"Ready": "True"},
            public_ip_v4=f"192.0.2.{next(self._serial) % 250 + 1}",
            provider_id=f"scaleway://instance/{self.pools[node['pool_id']]['zone']}/{node['id']}",
        )
