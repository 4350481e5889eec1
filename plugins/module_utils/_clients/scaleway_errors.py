"""Turns each of Scaleway's refusals into a plain sentence and its remedy."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from .._errors import MusterError

_OPTION_FOR_ARGUMENT = {"kubelet_args": "kubelet_config", "root_volume_size": "root_volume_size_in_gb"}
_ARGUMENT_FAULTS = {"required": "is required", "format": "is wrongly formatted"}
_KEY_FAULTS = {"not_found": "does not exist", "expired": "has expired"}


class NoReply(MusterError):
    """The request may or may not have arrived."""

    def __init__(self, api_url: str, doing: str, cause: str, *, connected: bool) -> None:
        super().__init__(
            f"No reply came from {api_url} when asked to {doing}: {cause}. "
            "Check the network and api_url, then run again."
        )
        self.connected = connected


class ScalewayError(MusterError):
    def __init__(self, doing: str, status: int, body: bytes, retry_after: str = "") -> None:
        try:
            reply = dict(json.loads(body))
        except (TypeError, ValueError):
            reply = {}
        self.status = status
        self.kind = str(reply.get("type") or "")
        self.retry_after = int(retry_after) if re.fullmatch("[0-9]{1,6}", retry_after) else 0
        cause, remedy = _by_type(self.kind, reply) or _by_status(status, reply)
        super().__init__(f"Scaleway refused to {doing}: {' '.join(cause.split()).rstrip('.')[:600]}. {remedy}")


def _by_type(kind: str, reply: Mapping[str, Any]) -> tuple[str, str] | None:
    listed = reply.get("details")
    details = [detail for detail in listed if isinstance(detail, dict)] if isinstance(listed, list) else []
    resource = " ".join(str(reply[key]) for key in ("resource", "resource_id") if reply.get(key)) or "resource"
    helped = f" ({reply['help_message']})" if reply.get("help_message") else ""
    arguments = "; ".join(map(_argument, details))
    rights = " or ".join(f"{detail.get('action')} {detail.get('resource')}" for detail in details)
    quotas = ", ".join(f"{each.get('resource')} ({each.get('current')} of {each.get('quota')})" for each in details)
    sentences = {
        "invalid_arguments": (arguments or "an argument is invalid", "Correct that and run again."),
        "denied_authentication": (
            f"the secret key {_KEY_FAULTS.get(str(reply.get('reason')), 'is not accepted')}",
            "Check secret_key, SCW_SECRET_KEY or the profile.",
        ),
        "permissions_denied": (
            f"the API key may not {rights or 'do that'}",
            "Grant it the permission set KubernetesFullAccess on the cluster's project.",
        ),
        "not_found": (f"the {resource} does not exist", "Check the id and the region."),
        "transient_state": (
            f"the {resource} is still {reply.get('current_state') or 'busy'}",
            "Run again once it has settled, or raise wait_timeout.",
        ),
        "already_exists": (f"the {resource} exists already{helped}", "Choose another name, or remove it."),
        "precondition_failed": (
            f"a precondition is not met{helped or ' (' + str(reply.get('precondition', 'unnamed')) + ')'}",
            "Resolve that and run again.",
        ),
        "quotas_exceeded": (
            f"the quota is used up for {quotas or 'a resource'}",
            "Free some, or ask Scaleway to raise the quota.",
        ),
        "out_of_stock": (f"{resource} is out of stock", "Choose another node_type or zone, or try later."),
        "locked": (f"the {resource} is locked", "Contact Scaleway's support."),
        "resource_expired": (f"the {resource} has expired", "Create it anew."),
    }
    return sentences.get(kind)


def _argument(detail: Mapping[str, Any]) -> str:
    head, dot, rest = str(detail.get("argument_name") or "an argument").partition(".")
    fault = _ARGUMENT_FAULTS.get(str(detail.get("reason")), "is not allowed")
    helped = f" ({detail['help_message']})" if detail.get("help_message") else ""
    return f"{_OPTION_FOR_ARGUMENT.get(head, head)}{dot}{rest} {fault}{helped}"


def _by_status(status: int, reply: Mapping[str, Any]) -> tuple[str, str]:
    """For bodies that have only a message, are empty, or are a gateway's HTML."""
    said = f"{reply['message']} (HTTP {status})" if reply.get("message") else None
    if status < 300:
        return "the reply is not what its API sends", "Check api_url and any proxy."
    if status < 400:
        return "the reply is a redirect, which is never followed", "Set api_url to the final address."
    if status == 429:
        return "there were too many requests", "Run again later."
    if status >= 500:
        return said or f"its servers failed with HTTP {status}", "Check Scaleway's status page, then run again."
    return said or f"it answered HTTP {status} and gave no reason", "Check the options and api_url."
