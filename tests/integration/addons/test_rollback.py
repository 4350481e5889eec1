"""An update that does not become ready. With no node here, a Deployment is ready only while it wants no pods."""

import base64
import contextlib
import gzip
import threading

import pytest

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import ApiError, path
from support.addons import PASSWORD, claim, config_map, deployment, done, live, text_of, thing, write

ROLLED_BACK = "It was rolled back to how it was when it was last ready."


def release(name, replicas, *more):
    secret = thing("v1", "Secret", "db", name, stringData={"login": f"{PASSWORD}-{replicas}"})
    return [deployment("web", name, replicas), config_map("settings", name, tag=str(replicas)), secret, *more]


def state(cluster, objects):
    return [found and (found.get("spec") or found["data"]) for found in (live(cluster, each) for each in objects)]


def kept_copy(cluster, name):
    return cluster.find(path("secrets", f"addon-{name}", namespace="muster-system"))


@pytest.fixture
def as_manifest(addon, name, tmp_path):
    return lambda objects, **more: addon(manifest=write(tmp_path / "m.yml", *objects), namespace=name, **more)


@pytest.fixture
def as_chart(addon, name, tmp_path, helm):
    def apply(objects, **more):
        write(tmp_path / "chart/Chart.yaml", {"apiVersion": "v2", "name": "web", "version": "1.0.0"})
        write(tmp_path / "chart/templates/all.yaml", *objects)
        return addon(chart=str(tmp_path / "chart"), namespace=name, **more)

    return apply


def is_rolled_back_with_its_data_kept(apply, cluster, name):
    good = release(name, 0, config_map("dropped", name, a="1"))
    added, data = config_map("added", name, a="1"), claim("data", name)
    done(apply(good))
    before = state(cluster, good)
    failed = apply(release(name, 1, added, data), wait_timeout=5, delete_data=True)
    assert "0 of 1 pods are available" in failed["msg"]
    assert failed["msg"].endswith(ROLLED_BACK)
    assert PASSWORD not in text_of(failed)
    assert (state(cluster, good), live(cluster, added), kept_copy(cluster, name)) == (before, None, None)
    assert "deletionTimestamp" not in live(cluster, data)["metadata"]
    assert not apply(good)["changed"]


def test_a_manifest_is_rolled_back_and_no_data_is_deleted(as_manifest, cluster, name):
    is_rolled_back_with_its_data_kept(as_manifest, cluster, name)


def test_a_chart_is_rolled_back_and_no_data_is_deleted(as_chart, cluster, name):
    is_rolled_back_with_its_data_kept(as_chart, cluster, name)


def test_updates_that_no_run_waited_for_are_rolled_back_to_the_last_that_was_ready(as_manifest, cluster, name):
    done(as_manifest(good := release(name, 0)))
    before = state(cluster, good)
    done(as_manifest(release(name, 1), wait=False))
    done(as_manifest(release(name, 2), wait=False))
    assert as_manifest(release(name, 2), wait_timeout=5)["msg"].endswith(ROLLED_BACK)
    assert state(cluster, good) == before


def test_a_first_install_a_repair_and_a_held_update_stay_as_they_are(as_manifest, addon, cluster, name):
    def replicas_after(replicas, **more):
        assert as_manifest(release(name, replicas), wait_timeout=1, **more)["msg"].endswith("Nothing was undone.")
        return live(cluster, deployment("web", name))["spec"]["replicas"]

    assert [replicas_after(1), replicas_after(2)] == [1, 2]
    done(as_manifest(release(name, 0)))
    assert replicas_after(3, on_failure="hold") == 3


def test_removal_deletes_the_copy(as_manifest, addon, cluster, name):
    done(as_manifest(release(name, 0)))
    done(as_manifest(release(name, 1), wait=False))
    assert kept_copy(cluster, name)
    done(addon(state="absent", wait=False))
    assert not kept_copy(cluster, name)


def test_a_copy_from_a_newer_release_is_refused_before_any_change(as_manifest, cluster, name):
    done(as_manifest(release(name, 0)))
    done(as_manifest(objects := release(name, 1), wait=False))
    before, newer = state(cluster, objects), base64.b64encode(gzip.compress(b'{"format": 2}')).decode()
    cluster.patch(path("secrets", f"addon-{name}", namespace="muster-system"), {"data": {"last-good": newer}})
    assert "has format 2, and this release reads up to 1" in as_manifest(release(name, 2))["msg"]
    assert state(cluster, objects) == before


def test_a_stateful_sets_pod_that_is_stuck_on_the_update_is_replaced(as_manifest, cluster, name):
    """The test plays the kubelet, and starts only the good image."""

    def stateful_set(image):
        body = deployment("db", name) | {"kind": "StatefulSet"}
        body["spec"]["template"]["spec"]["containers"][0]["image"] = image
        return [body]

    def start_good_pods():
        while not finished.wait(0.2):
            for pod in cluster.list(path("pods", namespace=name)).items:
                if pod["spec"]["containers"][0]["image"] == "localhost/x:good":
                    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                    with contextlib.suppress(ApiError):
                        cluster.patch(path("pods", "db-0", namespace=name, sub="status"), {"status": status})

    finished = threading.Event()
    kubelet = threading.Thread(target=start_good_pods)
    kubelet.start()
    try:
        done(as_manifest(stateful_set("localhost/x:good")))
        assert as_manifest(stateful_set("localhost/x:bad"), wait_timeout=8)["msg"].endswith(ROLLED_BACK)
    finally:
        finished.set()
        kubelet.join()
    assert cluster.get(path("pods", "db-0", namespace=name))["spec"]["containers"][0]["image"] == "localhost/x:good"
