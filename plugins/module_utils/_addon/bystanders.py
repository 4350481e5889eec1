"""Finds what others would lose if a namespace or a CRD were deleted."""

from __future__ import annotations

from collections.abc import Collection, Iterator

from .. import _values as values
from .._clients.kubernetes import ApiError
from .api import Api
from .objects import API_SERVICE, CRD, NAMESPACE, Object, Ref, defined_by, kind_of
from .ownership import TRACES, is_incidental


def at_stake(api: Api, live: Object, going: Collection[Ref]) -> str | None:
    """Why the object must not be deleted together with those that are `going`, as the end of a sentence."""
    try:
        inside = list(_contents(api, live, going))
    except ApiError as error:
        if error.status != 403 and error.status < 500:
            raise
        return f"what it holds cannot be listed ({error.detail.rstrip('.')})"
    uids = {item["metadata"].get("uid") for item in inside}
    others = [
        str(Ref.of(item))
        for item in inside
        if not is_incidental(item, going) and not _follows_its_owners(api, item, uids, going)
    ]
    return f"it holds {values.listed(others, 4)}, which would go with it" if others else None


def _contents(api: Api, live: Object, going: Collection[Ref]) -> Iterator[Object]:
    if kind_of(live) == CRD and (resource := api.resource(defined_by(live))):
        yield from api.outlines(resource)
    if kind_of(live) != NAMESPACE:
        return
    seen = set(TRACES)
    for group, versions in api.groups().items():
        for version in versions:
            # An API that the add-on's own pods serve goes with them, and may be down already.
            if Ref(*API_SERVICE, "", f"{version.rpartition('/')[2]}.{group}") in going:
                continue
            for each in api.resources(version, patience=2).values():
                if each.namespaced and {"list", "delete"} <= set(each.verbs) and (group, each.kind) not in seen:
                    seen.add((group, each.kind))
                    yield from api.outlines(each, live["metadata"]["name"])


def _follows_its_owners(api: Api, item: Object, listed: Collection[str], going: Collection[Ref]) -> bool:
    """An owner that is listed too is judged by itself. One that is gone, or going, takes the object along anyway."""
    owners = item["metadata"].get("ownerReferences") or []
    for owner in (owner for owner in owners if owner["uid"] not in listed):
        found = api.find(Ref(*kind_of(owner), Ref.of(item).namespace, owner["name"]))
        if found and found["metadata"]["uid"] == owner["uid"] and Ref.of(found) not in going:
            return False
    return bool(owners)
