import pytest

from ansible_collections.muster.kube.plugins.module_utils._addon import record
from ansible_collections.muster.kube.plugins.module_utils._addon.chart.helm_kubeconfig import kubeconfig_for
from ansible_collections.muster.kube.plugins.module_utils._addon.objects import Ref, in_order
from ansible_collections.muster.kube.plugins.module_utils._addon.readiness import Lack, lack_of, trouble_of
from ansible_collections.muster.kube.plugins.module_utils._addon.sensitive import secret_values
from ansible_collections.muster.kube.plugins.module_utils._clients.credentials.kubeconfig import resolve_access
from ansible_collections.muster.kube.plugins.module_utils._errors import MusterError

#: As a release wrote it. Never edit it: add one for each new format.
FORMAT_1 = {
    "format": "1",
    "record": '{"objects": [{"group": "apps", "kind": "Deployment", "namespace": "shop", "name": "web"}], '
    '"release": {"namespace": "shop", "revision": 2, "chart": "sha256:00"}}',
}


def test_a_record_of_format_1_opens_whole_and_loses_nothing_when_it_is_written():
    found = record.decode("shop", FORMAT_1)
    assert found.objects == {Ref("apps", "Deployment", "shop", "web")}
    assert found.release == record.ReleaseNote("shop", 2, "sha256:00")
    assert record.decode("shop", record.encode(found)) == found


def test_a_record_of_format_2_opens_whole_and_is_written_the_same():
    stored = {
        "format": "2",
        "record": '{"objects": [], "release": null, "jobs": [["batch", "Job", "shop", "a", "00"]]}',
    }
    found = record.decode("shop", stored)
    assert (found.jobs, record.encode(found)) == ({Ref("batch", "Job", "shop", "a"): "00"}, stored)


@pytest.mark.parametrize("data", [{}, {**FORMAT_1, "record": "[]"}, {**FORMAT_1, "record": '{"objects": [1]}'}])
def test_a_damaged_record_is_refused(data):
    with pytest.raises(MusterError, match="muster-system/addon-shop, is damaged"):
        record.decode("shop", data)


def test_crds_come_first_and_webhooks_last():
    kinds = ["CustomResourceDefinition", "Namespace", "ServiceAccount", "Widget", "ValidatingWebhookConfiguration"]
    assert [ref.kind for ref in in_order(Ref("", kind, "", "a") for kind in reversed(kinds))] == kinds


def says(name, status, **more):
    return {"conditions": [{"type": name, "status": status, **more}]}


ROLLED = {"observedGeneration": 2, "replicas": 2, "availableReplicas": 2, "updatedReplicas": 2}
SPREAD = {"observedGeneration": 2, "desiredNumberScheduled": 3, "numberAvailable": 3, "updatedNumberScheduled": 1}
UNSEEN = Lack("its controller has not seen the change")


@pytest.mark.parametrize(
    ("kind", "spec", "status", "lack"),
    [
        ("apps/v1 Deployment", {"replicas": 2}, ROLLED, None),
        ("apps/v1 Deployment", {"replicas": 2}, {**ROLLED, "observedGeneration": 1}, UNSEEN),
        ("apps/v1 Deployment", {"replicas": 2}, {**ROLLED, "replicas": 3}, Lack("1 old pods are still running")),
        ("apps/v1 DaemonSet", {}, SPREAD, Lack("1 of 3 pods are up to date")),
        ("apps/v1 DaemonSet", {}, {**SPREAD, "numberAvailable": 2}, Lack("2 of 3 pods are available")),
        ("apps/v1 DaemonSet", {"updateStrategy": {"type": "OnDelete"}}, SPREAD, None),
        (
            "apps/v1 StatefulSet",
            {"replicas": 2, "updateStrategy": {"rollingUpdate": {"partition": 1}}},
            {**ROLLED, "updatedReplicas": 1},
            None,
        ),
        ("batch/v1 Job", {}, {}, Lack("it is not Complete")),
        ("batch/v1 Job", {}, says("Complete", "True"), None),
        ("batch/v1 Job", {}, says("Failed", "True", reason="Late"), Lack("it has failed (Late)", final=True)),
        ("apiregistration.k8s.io/v1 APIService", {}, says("Available", "False"), Lack("it is not Available")),
        ("v1 Pod", {}, {"phase": "Succeeded"}, None),
        ("a.example/v1 Widget", {}, says("Ready", "False", message="No disk."), Lack("it is not Ready (No disk)")),
        ("a.example/v1 Widget", {}, says("Ready", "True", observedGeneration=1), UNSEEN),
        ("a.example/v1 Widget", {}, "anything", None),
    ],
)
def test_readiness_follows_the_status(kind, spec, status, lack):
    api_version, kind = kind.split()
    live = {"apiVersion": api_version, "kind": kind, "metadata": {"generation": 2}, "spec": spec, "status": status}
    assert lack_of(live) == lack


def test_the_container_that_holds_a_pod_up_is_named():
    well = {"metadata": {"name": "a"}, "status": says("Ready", "True")}
    waiting = {"name": "cni", "state": {"waiting": {"reason": "ErrImagePull", "message": "not found"}}}
    stuck = {"metadata": {"name": "b"}, "status": {"initContainerStatuses": [waiting]}}
    assert trouble_of([well, stuck]) == "container cni of pod b is in ErrImagePull (not found)"


def test_values_that_are_named_like_credentials_are_secret():
    values = {
        "adminPassword": 123456,
        "auth": {"enabled": True, "users": ["s-user"], "existingSecret": "plain", "secretName": "plain"},
        "env": [{"name": "API_TOKEN", "value": "s-env"}, {"name": "COLOUR", "value": "plain"}],
        "database": "postgres://me:s-url@db/shop",
        "tls": {"key": "s-key"},
        "tolerations": [{"key": "plain", "operator": "Exists"}],
    }
    assert secret_values(values) == ["123456", "s-env", "s-key", "s-url", "s-user"]


def test_helm_impersonates_whom_the_kubeconfig_says():
    user = {"token": "t", "as": "me", "as-uid": "7", "as-groups": ["a", "b"], "as-user-extra": {"x.example/y": ["z"]}}
    cluster = {"server": "https://127.0.0.1:1/k8s", "tls-server-name": "api", "proxy-url": "http://127.0.0.1:2"}
    kubeconfig = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "c", "user": user}],
    }
    made = kubeconfig_for(resolve_access({"kubeconfig": kubeconfig}))
    assert {key: value for key, value in made["users"][0]["user"].items() if value} == user
    assert {key: value for key, value in made["clusters"][0]["cluster"].items() if value} == cluster
