"""What a node holds from before a rotation of the cluster's CA, or from after the backup that was restored."""

from __future__ import annotations

from ... import _certificates as certificates
from ... import _lineage as lineage
from ..._agent import layout
from ..context import HostContext


def is_superseded(held: certificates.Subject | None, context: HostContext) -> bool:
    signers = context.signer or context.ca
    return bool(held and signers and lineage.is_superseded(held.issuer, certificates.names(signers)))


def holds_superseded(path: str, context: HostContext) -> bool:
    return is_superseded(certificates.certificate(context.facts.certificates.get(path, "")), context)


def is_this_clusters(context: HostContext) -> bool:
    own = context.facts.certificates.get(layout.CA, "")
    return bool(certificates.lineage(own) & certificates.lineage(context.ca or ""))


def trusts_no_current_ca(context: HostContext) -> bool:
    own = certificates.blocks(context.facts.certificates.get(layout.CA, ""))
    return set(own).isdisjoint(certificates.blocks(context.ca or "")) and is_this_clusters(context)
