"""The check of the controller manager and the scheduler: a new Deployment gets a pod, and its Service an endpoint."""

from __future__ import annotations

import contextlib
import hashlib
import json
import socket
import time
import uuid
from collections.abc import Collection
from typing import Any

from ..._clock import MOST_SKEW, Deadline, format_time
from ..._errors import MusterError
from ..control_plane.context import ELECTED
from ..control_plane.local_api import LocalApi
from ..layout import TEST_LABEL, TEST_PODS
from . import pod_check, progress

_APPS, _CORE = "/apis/apps/v1/namespaces/kube-system", "/api/v1/namespaces/kube-system"
_DISCOVERY = "/apis/discovery.k8s.io/v1/namespaces/kube-system"
_ADMISSION = "/apis/admissionregistration.k8s.io/v1"
_POLICY = "muster-check-leader"
#: A Lease lasts 15 s by default.
_HANDOVER_TIMEOUT = 45


def fault(api: LocalApi, node_name: str, image: str, leaders: Collection[str], timeout: float) -> str:
    """`leaders` are the components of this host that must lead for it."""
    name = f"{TEST_PODS}-{hashlib.sha256(node_name.encode()).hexdigest()[:8]}"
    labels = {TEST_LABEL: uuid.uuid4().hex}
    try:
        # A cluster may hold no election, or hold it under other names.
        recently = format_time(time.time() - 2 * MOST_SKEW)
        if elected := [each for each in leaders if _lease(api, each).get("renewTime", "") > recently]:
            _hand_over(api, elected)
        with contextlib.ExitStack() as cleanup:
            _create(api, cleanup, f"{_APPS}/deployments", name, _deployment(node_name, image, labels))
            # With no address of its own, it changes no rule on any node.
            _create(api, cleanup, f"{_CORE}/services", name, {"selector": labels, "clusterIP": "None"})
            deadline = Deadline(timeout, lambda: progress.any_busy(*ELECTED))
            for _attempt in deadline.attempts(longest=0.2):
                if not (lacking := _lacking(api, name, labels)):
                    break
            return lacking
    except MusterError as error:
        return str(error)


def _create(api: LocalApi, cleanup: contextlib.ExitStack, collection: str, name: str, spec: dict[str, Any]) -> None:
    """In place of any that a host left as it lost power."""
    api.call("DELETE", f"{collection}/{name}")
    cleanup.callback(api.call, "DELETE", f"{collection}/{name}")
    if (reply := api.call("POST", collection, {"metadata": {"name": name}, "spec": spec})).status != 201:
        raise MusterError(f"the API server refuses a new object in {collection.rpartition('/')[2]} ({reply.cause})")


def _deployment(node_name: str, image: str, labels: dict[str, str]) -> dict[str, Any]:
    """On this node, which is known to have the image, and by way of the scheduler."""
    here = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [here]}}}
    pod = {**pod_check.pod_spec(image), "affinity": affinity, "automountServiceAccountToken": False}
    return {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}


def _lacking(api: LocalApi, name: str, labels: dict[str, str]) -> str:
    pods = api.call("GET", f"{_CORE}/pods?labelSelector={TEST_LABEL}={labels[TEST_LABEL]}").items
    if not pods:
        return "a new Deployment gets no pod"
    if not pods[0]["spec"].get("nodeName"):
        return "a new Deployment's pod is not scheduled"
    if pods[0]["status"]["phase"] != "Running":
        return "a new Deployment's pod does not start"
    slices = f"{_DISCOVERY}/endpointslices?labelSelector=kubernetes.io/service-name={name}"
    listed = [each for found in api.call("GET", slices).items for each in found.get("endpoints") or ()]
    is_listed = any(each.get("targetRef", {}).get("uid") == pods[0]["metadata"]["uid"] for each in listed)
    return "" if is_listed else "a new Deployment's Service gets no endpoints"


def _hand_over(api: LocalApi, leaders: Collection[str]) -> None:
    """No other host may renew these Leases for a while, so the leaders step down as they would on losing the API.

    The policy lapses by itself, in case this host is lost before it can delete it.
    """
    ours, deadline = f"{socket.gethostname()}_", Deadline(_HANDOVER_TIMEOUT)
    allowed = (
        f"object.metadata.namespace != 'kube-system' || object.spec.holderIdentity.startsWith({json.dumps(ours)}) || "
        f"string(object.spec.renewTime) > '{format_time(time.time() + _HANDOVER_TIMEOUT)}'"
    )
    rule = {"apiGroups": ["coordination.k8s.io"], "apiVersions": ["*"], "operations": ["UPDATE"]}
    policy = {
        "failurePolicy": "Ignore",
        "matchConstraints": {"resourceRules": [{**rule, "resources": ["leases"], "resourceNames": list(leaders)}]},
        "validations": [{"expression": allowed, "message": "another host leads while its new settings are checked"}],
    }
    binding = {"policyName": _POLICY, "validationActions": ["Deny"]}
    with contextlib.ExitStack() as cleanup:
        _create(api, cleanup, f"{_ADMISSION}/validatingadmissionpolicies", _POLICY, policy)
        _create(api, cleanup, f"{_ADMISSION}/validatingadmissionpolicybindings", _POLICY, binding)
        # A Lease may still name the process that ran here before the change.
        before = {name: _lease(api, name) for name in leaders}
        for _attempt in deadline.attempts(longest=0.5):
            leases = {name: _lease(api, name) for name in leaders}
            leaders = [
                n for n, now in leases.items() if now == before[n] or not now.get("holderIdentity", "").startswith(ours)
            ]
            if not leaders:
                return
    raise MusterError(f"its {' and '.join(leaders)} does not take the lead")


def _lease(api: LocalApi, name: str) -> dict[str, Any]:
    return dict(
        api.call("GET", f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{name}").body.get("spec", {})
    )
