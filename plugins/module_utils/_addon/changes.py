"""What a run does to each object, and what may be shown of that."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from .._secrets import MASK
from .objects import SECRET, SERVERS_METADATA, Object, Ref

Action = Literal["created", "updated", "unchanged", "deleted", "kept"]
#: kubectl keeps a whole copy of the object here, a Secret's data included.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class ObjectChange:
    ref: Ref
    action: Action
    before: Object | None = None
    after: Object | None = None
    #: Why it is kept.
    reason: str = ""
    #: It cannot be edited, so it is deleted and made anew.
    replaces: bool = False

    @classmethod
    def between(cls, ref: Ref, before: Object | None, after: Object) -> ObjectChange:
        if before is None:
            return cls(ref, "created", None, after)
        return cls(ref, "unchanged" if essence(before) == essence(after) else "updated", before, after)

    @property
    def changes(self) -> bool:
        return self.action not in ("unchanged", "kept")

    def sides(self) -> tuple[Object, Object]:
        """Before and after. Of a Secret's data they show the keys, and which of them change."""
        before, after = (essence(side) if side else {} for side in (self.before, self.after))
        if self.ref.group_kind == SECRET:
            old, new = before.get("data") or {}, after.get("data") or {}
            if old:
                before["data"] = dict.fromkeys(old, MASK)
            if new:
                after["data"] = {key: MASK if old.get(key, new[key]) == new[key] else f"{MASK} (new)" for key in new}
        return before, after


def essence(body: Object) -> Object:
    """Without what the server keeps for itself, some of which moves on every write."""
    metadata = {key: value for key, value in body["metadata"].items() if key not in SERVERS_METADATA}
    annotations = {key: value for key, value in (metadata.pop("annotations", 0) or {}).items() if key != _LAST_APPLIED}
    rest = {key: value for key, value in body.items() if key != "status"}
    return {**rest, "metadata": {**metadata, **({"annotations": annotations} if annotations else {})}}
