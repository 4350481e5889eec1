"""Claims, volumes and storage classes for pool tests: as plain objects, and on the API tier."""

import contextlib
import uuid

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support import until
from support.documentation import yaml_blocks

HOSTNAME, ZONE = "kubernetes.io/hostname", "topology.kubernetes.io/zone"
LOCAL = {"local": {"path": "/mnt/disk"}}
STATIC = "kubernetes.io/no-provisioner"
_DRIVER = "disks.example.com"
_CLASSES = "/apis/storage.k8s.io/v1/storageclasses"
_STORAGE = ("persistentvolumeclaims", "persistentvolumes", "storageclasses")


def attachment(volume):
    """What a Node's status calls the CSI volume of this name."""
    return f"kubernetes.io/csi/{_DRIVER}^{volume}"


def mounting(*claims):
    return [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]


def claim_spec(storage_class="", **more):
    requests = {"requests": {"storage": "1Gi"}}
    return {"accessModes": ["ReadWriteOnce"], "resources": requests, "storageClassName": storage_class, **more}


def ephemeral(name, storage_class):
    return [{"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(storage_class)}}}]


def volume_object(name, where=None, *, source=None, labels=None, **spec):
    """`where` maps node labels to the values that the volume's affinity allows."""
    rules = [{"key": key, "operator": "In", "values": values} for key, values in (where or {}).items()]
    return {
        "metadata": {"name": name, "labels": labels or {}},
        "spec": {
            "capacity": {"storage": "1Gi"},
            "accessModes": ["ReadWriteOnce"],
            **(source or {"csi": {"driver": _DRIVER, "volumeHandle": name}}),
            **({"nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": rules}]}}} if rules else {}),
            **spec,
        },
    }


def class_object(name, *, provisioner=_DRIVER, mode="WaitForFirstConsumer", zones=(), annotations=None):
    topologies = [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}] if zones else []
    return {
        "metadata": {"name": name, "annotations": annotations or {}},
        "provisioner": provisioner,
        "volumeBindingMode": mode,
        "allowedTopologies": topologies,
    }


class Volumes(contextlib.ExitStack):
    """Makes them in the cluster, under names that start with the namespace's, and removes them at the end."""

    def __init__(self, cluster, namespace):
        super().__init__()
        self.cluster, self.namespace = cluster, namespace

    def _create(self, collection, body):
        where = f"{collection}/{self.cluster.create(collection, body)['metadata']['name']}"
        self.callback(self.cluster.delete, where)
        return where

    def storage_class(self, **options):
        self._create(_CLASSES, class_object(self.namespace, **options))
        return self.namespace

    def available(self, name, where=None, **options):
        name = f"{self.namespace}-{name}"
        url = self._create(path("persistentvolumes"), volume_object(name, where, **options))
        until(lambda: self.cluster.get(url)["status"]["phase"] != "Pending", "the volume is available")
        return name

    def claim(self, name, storage_class="", **spec):
        body = {"metadata": {"name": name}, "spec": claim_spec(storage_class, **spec)}
        return self._create(path("persistentvolumeclaims", namespace=self.namespace), body)

    def bound(self, claim, where=None, **options):
        """A claim and a volume that name each other. Returns the volume's name."""
        # A claim that the controller sees before its volume waits 15 s for the next try.
        volume = self.available(claim, where, claimRef={"namespace": self.namespace, "name": claim}, **options)
        self.claim(claim, volumeName=volume)
        return volume


@contextlib.contextmanager
def documented_account(api, *, without=(), without_storage=False):
    """A kubeconfig with the rules that docs/rbac.md gives for pools, less those for some resources."""
    name, cluster = f"narrow-{uuid.uuid4().hex[:8]}", api.cluster
    (documented,) = yaml_blocks("docs/rbac.md")
    roles = [item for item in documented["items"] if item["metadata"]["name"] in ("muster", "muster-records")]
    left_out = {*without, *(_STORAGE if without_storage else ())}
    rules = [rule for role in roles for rule in role.get("rules", ()) if left_out.isdisjoint(rule["resources"])]
    binding = {
        "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name},
        "subjects": [{"kind": "User", "name": name}],
    }
    review = {"spec": {"user": name, "resourceAttributes": {"verb": "list", "resource": "nodes"}}}
    cluster.create(path("clusterroles"), {"metadata": {"name": name}, "rules": rules})
    cluster.create(path("clusterrolebindings"), {"metadata": {"name": name}, **binding})
    try:
        until(lambda: cluster.create(path("subjectaccessreviews"), review)["status"]["allowed"], "the role is in force")
        yield api.user_kubeconfig(name)
    finally:
        cluster.delete(path("clusterrolebindings", name))
        cluster.delete(path("clusterroles", name))
