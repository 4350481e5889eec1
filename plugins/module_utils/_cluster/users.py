"""Where the cluster keeps muster_cluster.users. Each is a ServiceAccount, since its tokens die with it."""

from __future__ import annotations

from collections.abc import Iterator

from .._clients.kubernetes import Cluster, Object, if_permitted, path
from .._labels import PREFIX, USERS_NAMESPACE

#: The label on a user's account and bindings, and the annotation that says what the account may do.
USER, ACCESS = f"{PREFIX}user", f"{PREFIX}access"


def accounts(cluster: Cluster) -> dict[str, Object]:
    with if_permitted():
        found = cluster.list(path("serviceaccounts", namespace=USERS_NAMESPACE), labels=USER).items
        return {each["metadata"]["name"]: each for each in found}
    return {}


def access_of(account: Object) -> str:
    return str(account["metadata"].get("annotations", {}).get(ACCESS, ""))


def notes(cluster: Cluster) -> Iterator[str]:
    for name, account in sorted(accounts(cluster).items()):
        yield f"The user {name} has {access_of(account)}."
