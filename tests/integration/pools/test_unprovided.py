"""What the status says of claims and Services that nothing serves."""

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._cluster import unprovided


def test_a_claim_with_no_class_and_a_service_with_no_address_are_named(cluster, namespace, monkeypatch):
    size = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    waits = {"provisioner": "example.com/a", "volumeBindingMode": "WaitForFirstConsumer"}
    cluster.create(path("storageclasses"), {"metadata": {"name": namespace}, **waits})
    for name, kind in {"plain": None, "misspelt": "other", "by-hand": "", "waiting": namespace}.items():
        claim = {"metadata": {"name": name}, "spec": size | {"storageClassName": kind}}
        cluster.create(path("persistentvolumeclaims", namespace=namespace), claim)
    for kind in ("LoadBalancer", "ClusterIP"):
        service = {"metadata": {"name": kind.lower()}, "spec": {"type": kind, "ports": [{"port": 80}]}}
        cluster.create(path("services", namespace=namespace), service)
    monkeypatch.setattr(unprovided, "listed", lambda names, _most: " ".join(e for e in names if namespace in e))
    (claims,) = unprovided.notes(cluster)
    assert f"claims {namespace}/misspelt {namespace}/plain. " in claims
    monkeypatch.setattr(unprovided, "_GRACE", -5)
    assert f"Services {namespace}/loadbalancer an address" in list(unprovided.notes(cluster))[1]
    cluster.delete(path("storageclasses", namespace))
