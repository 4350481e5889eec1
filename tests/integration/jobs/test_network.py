"""What a job's `network` puts into the cluster. The VM tier shows that it holds."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from ansible_collections.muster.kube.plugins.module_utils._job.manifests import isolation
from support.jobs import failed, succeeded


def test_the_policy_comes_first_and_is_put_right_and_another_network_is_other_work(bench):
    assert bench.job(command="true", network="none", check_mode=True)["changed"]
    assert bench.list("networkpolicies") == []
    stored = bench.stored(succeeded(bench.job(command="true", network="none", wait=False)))["spec"]["template"]
    (policy,) = bench.list("networkpolicies")
    assert policy["spec"]["podSelector"]["matchLabels"].items() <= stored["metadata"]["labels"].items()
    assert stored["spec"]["containers"][0]["securityContext"]["capabilities"]["drop"] == ["NET_RAW"]
    assert [each["name"] for each in stored["spec"]["initContainers"]] == [isolation.GUARD]
    bench.cluster.patch(bench.path("networkpolicies", policy["metadata"]["name"]), {"spec": {"egress": [{}]}})
    succeeded(bench.job("other", command="true", network="none", schedule="@daily"))
    assert bench.list("networkpolicies")[0]["spec"] == policy["spec"]
    assert succeeded(bench.job(command="true", network="internet", wait=False))["changed"]


def test_the_internet_leaves_out_nodes_with_public_addresses(bench, namespace):
    addresses = [{"type": "ExternalIP", "address": each} for each in ("198.51.100.7", "2001:db8::7", "10.0.0.7")]
    bench.cluster.create(path("nodes"), {"metadata": {"name": namespace}, "status": {"addresses": addresses}})
    try:
        succeeded(bench.job(command="true", network="internet", schedule="@daily"))
        (before,) = bench.list("networkpolicies")
        assert not bench.job(command="true", network="internet", schedule="@daily")["changed"]
        assert bench.list("networkpolicies") == [before]
    finally:
        bench.cluster.delete(path("nodes", namespace))
    closed = [each for block in before["spec"]["egress"][1]["to"] for each in block["ipBlock"]["except"]]
    assert {"198.51.100.7/32", "2001:db8::7/128", "169.254.0.0/16"} <= set(closed)


def test_the_restricted_pod_security_standard_admits_it(bench, namespace):
    labels = {"pod-security.kubernetes.io/enforce": "restricted"}
    bench.cluster.patch(path("namespaces", namespace), {"metadata": {"labels": labels}})
    security = {"runAsNonRoot": True, "allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    pod = {"containers": [{"securityContext": {**security, "seccompProfile": {"type": "RuntimeDefault"}}}]}
    template = bench.job(command="true", network="none", pod_spec=pod, check_mode=True)["manifest"]["spec"]["template"]
    bench.cluster.create(bench.path("pods"), {"metadata": {"name": "tried"}, "spec": template["spec"]}, dry_run=True)


@pytest.mark.parametrize(
    ("options", "words"),
    [({"network": "off"}, "network: "), ({"network": "none", "pod_spec": {"hostNetwork": True}}, "has hostNetwork")],
)
def test_what_cannot_be_cut_off_is_refused(bench, options, words):
    failed(bench.job(command="true", **options), words)
    assert bench.list("jobs") == bench.list("networkpolicies") == []
