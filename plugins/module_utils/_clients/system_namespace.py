"""The namespace that holds the collection's own records."""

from __future__ import annotations

from .._labels import SYSTEM_NAMESPACE
from .kubernetes import ApiError, Cluster, Object, path


def create_in_system_namespace(cluster: Cluster, resource: str, body: Object) -> Object:
    """Creates the namespace too, the first time. Those who made it beforehand need no right to."""
    collection = path(resource, namespace=SYSTEM_NAMESPACE)
    try:
        return cluster.create(collection, body)
    except ApiError as error:
        if error.status != 404:
            raise
    try:
        cluster.create(path("namespaces"), {"metadata": {"name": SYSTEM_NAMESPACE}})
    except ApiError as error:
        if error.status != 409:
            raise
    return cluster.create(collection, body)
