import base64
import hashlib
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from ansible_collections.muster.kube.plugins.module_utils._addon.api import Api
from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import Cluster, path
from support import until
from support.addons import (
    PASSWORD,
    claim,
    config_map,
    create,
    deployment,
    done,
    finish,
    job,
    live,
    record,
    refusal,
    text_of,
    thing,
    widget,
    widget_crd,
    write,
)
from support.servers import file_server


@pytest.fixture
def manifest(tmp_path):
    return lambda *objects: write(tmp_path / "manifest.yml", *objects)


@pytest.fixture
def writes(monkeypatch):
    """The requests that change something."""
    seen, request = [], Cluster.request

    def spy(self, method, url_path, **more):
        if method != "GET" and not (more.get("query") or {}).get("dryRun"):
            seen.append(f"{method} {url_path}")
        return request(self, method, url_path, **more)

    monkeypatch.setattr(Cluster, "request", spy)
    return seen


def test_a_manifest_is_foreseen_applied_changed_pruned_and_removed(addon, cluster, manifest, name, writes):
    group = f"{name}.example"
    home, crd, data = thing("v1", "Namespace", name), widget_crd(group), claim("data", name)
    first, settings = widget(group, "first", name, size=1), config_map("settings", name, colour="green", old="x")
    file = manifest(first, settings, data, deployment("web", name, replicas=0), home, crd)

    foreseen = addon(manifest=file, check_mode=True)
    assert (len(done(foreseen)), set(done(foreseen).values()), writes) == (6, {"created"}, [])
    assert "colour: green" in text_of(foreseen["diff"])
    assert done(addon(manifest=file)) == done(foreseen)
    writes.clear()
    again = addon(manifest=file)
    assert (again["changed"], again["diff"], writes) == (False, [], [])

    # The new field is known only once the CRD has changed.
    file = manifest(
        widget(group, "first", name, depth=2),
        widget_crd(group, ["depth"]),
        home,
        config_map("settings", name, colour="red"),
    )
    foreseen = addon(manifest=file, check_mode=True)
    assert writes == []
    (diff,) = (each for each in foreseen["diff"] if each["after_header"] == f"ConfigMap {name}/settings")
    assert set(diff["before"].splitlines()) ^ set(diff["after"].splitlines()) == {
        "  colour: green",
        "  old: x",
        "  colour: red",
    }
    assert (
        done(addon(manifest=file))
        == done(foreseen)
        == {
            f"CustomResourceDefinition widgets.{group}": "updated",
            "Widget first": "updated",
            "ConfigMap settings": "updated",
            "Deployment web": "deleted",
            "PersistentVolumeClaim data": "kept",
        }
    )
    assert live(cluster, first)["spec"] == {"depth": 2}

    shrunk = addon(manifest=manifest(thing("rbac.authorization.k8s.io/v1", "ClusterRole", f"system:{name}")))
    assert [key.split()[0] for key, action in done(shrunk).items() if action == "kept"] == [
        "PersistentVolumeClaim",
        "Namespace",
        "CustomResourceDefinition",
    ]
    assert len(shrunk["warnings"]) == 3
    assert not any(live(cluster, each)["metadata"].get("deletionTimestamp") for each in (home, crd, data))
    assert not live(cluster, first)

    writes.clear()
    foreseen = addon(state="absent", delete_data=True, check_mode=True)
    assert (set(done(foreseen).values()), writes) == ({"deleted"}, [])
    assert done(addon(state="absent", delete_data=True)) == done(foreseen)
    assert not any(live(cluster, each) for each in (home, crd, data))
    assert not record(cluster, name)
    assert not addon(state="absent")["changed"]


def test_an_edit_by_hand_is_undone_and_other_fields_stay(addon, cluster, manifest):
    file = manifest(config_map("edited", colour="green"))
    addon(manifest=file)
    cluster.patch(path("configmaps", "edited", namespace="default"), {"data": {"colour": "red", "theirs": "x"}})
    assert done(addon(manifest=file)) == {"ConfigMap edited": "updated"}
    assert live(cluster, config_map("edited", "default"))["data"] == {"colour": "green", "theirs": "x"}


def test_what_is_not_the_add_ons_is_never_deleted(addon, cluster, manifest, name):
    earlier, replaced, copy = (
        config_map(f"{name}-{each}", "default", a="1") for each in ("earlier", "replaced", "copy")
    )
    create(cluster, earlier)
    assert not addon(manifest=manifest({**earlier, "data": {"a": "2"}}, replaced)).get("failed")
    assert live(cluster, earlier)["data"] == {"a": "2"}
    Api(cluster).delete(live(cluster, replaced))
    create(cluster, replaced)
    # Operators copy labels to what they make.
    create(cluster, {**copy, "metadata": {**copy["metadata"], "labels": {"muster.kube/addon": name}}})

    assert done(addon(manifest=manifest(config_map(name)))) == {f"ConfigMap {name}": "created"}
    assert done(addon(state="absent")) == {f"ConfigMap {name}": "deleted"}
    assert all(live(cluster, each) for each in (earlier, replaced, copy))


def test_an_object_of_another_add_on_is_refused_but_a_namespace_is_shared(addon, manifest, name):
    home = thing("v1", "Namespace", name)
    addon(manifest=manifest(home, config_map("one", name)))
    assert f"belongs to the add-on '{name}'" in refusal(
        addon(name=f"{name}-2", manifest=manifest(config_map("one", name)))
    )
    assert done(addon(name=f"{name}-2", manifest=manifest(home, config_map("two", name)))) == {
        "ConfigMap two": "created"
    }
    assert done(addon(name=f"{name}-2", state="absent")) == {"ConfigMap two": "deleted"}


def test_a_namespace_or_crd_stays_while_it_holds_what_others_made(addon, cluster, manifest, name):
    group = f"{name}.example"
    service = thing("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]})
    addon(manifest=manifest(widget_crd(group), deployment("web"), service), namespace=name, wait=False)
    until(lambda: cluster.list(path("pods", namespace=name)).items, "the Deployment has a pod")
    theirs = create(cluster, widget(group, "theirs", name))

    removed = addon(state="absent")
    assert done(removed) == {
        "Deployment web": "deleted",
        "Service web": "deleted",
        f"Namespace {name}": "kept",
        f"CustomResourceDefinition widgets.{group}": "kept",
    }
    assert all(f"it holds Widget {name}/theirs, which" in warning for warning in removed["warnings"])
    assert not addon(state="absent")["changed"]
    Api(cluster).delete(theirs)
    assert list(done(addon(state="absent", wait=False)).values()) == ["deleted", "deleted"]
    assert not record(cluster, name)


def test_a_secrets_data_is_never_shown_and_a_key_that_left_goes(addon, cluster, manifest, name):
    def secret(**data):
        return thing("v1", "Secret", name, "default", stringData=data)

    results = [addon(manifest=manifest(secret(login=PASSWORD, old="old-" + PASSWORD, pin="42")))]
    copy = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": "earlier-" + PASSWORD[::-1]}}
    cluster.patch(path("secrets", name, namespace="default"), {"metadata": copy})
    file = manifest(secret(login=PASSWORD.upper(), pin="42"))
    results += [addon(manifest=file, check_mode=True), addon(manifest=file), addon(manifest=file)]
    assert [result["changed"] for result in results] == [True, True, True, False]
    assert "login: '******** (new)'\n  pin: '********'" in results[1]["diff"][0]["after"]
    assert set(live(cluster, secret())["data"]) == {"login", "pin"}
    results += [record(cluster, name), addon(manifest=manifest({**secret(), "data": {"a": PASSWORD}}))]
    results.append(addon(state="absent"))
    assert results[-2]["failed"]
    for text in (PASSWORD, PASSWORD.upper(), PASSWORD[::-1]):
        assert text not in text_of(results)
        assert base64.b64encode(text.encode()).decode() not in text_of(results)


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (thing("v1", "ConfigMap", "x", "default", dta={}), ".dta: field not declared in schema"),
        (thing("v1", "ConfigMap", "x", dta={}), 'unknown field "dta"'),
        (thing("v1", "ResourceQuota", "x", "default", spec={"hard": {"cpu": "lots"}}), "quantities must match"),
        (deployment("x", replicas=-1), "must be greater than or equal to 0"),
        (config_map("x", "nowhere"), "the namespace nowhere, which does not exist"),
        (thing("extensions/v1beta1", "Ingress", "x"), "does not serve the apiVersion extensions/v1beta1"),
        (thing("policy/v1beta1", "PodDisruptionBudget", "x"), "Use policy/v1."),
        (thing("../v1?x", "ConfigMap", "x"), "does not serve"),
        (config_map("good", a="2"), "twice"),
    ],
)
def test_a_bad_object_is_refused_before_anything_changes(addon, manifest, name, writes, bad, words):
    message = refusal(addon(manifest=manifest(config_map("good", a="1"), bad), namespace=name))
    assert message.startswith("manifest: ")
    assert words in message
    assert writes == []


def test_the_wait_says_what_is_not_ready_and_ends_once_it_is(addon, cluster, manifest, name):
    file = manifest(deployment(name))
    assert done(addon(manifest=file, wait=False)) == {f"Deployment {name}": "created"}

    def unschedulable():
        pods = cluster.list(path("pods", namespace="default"), labels=f"app={name}").items
        return next((pod for pod in pods if pod["status"].get("conditions")), None)

    pod = until(unschedulable, "the scheduler has tried")["metadata"]["name"]
    late = addon(manifest=file, wait_timeout=1)
    assert f"Deployment default/{name}: 0 of 1 pods are available, and pod {pod} has no node (" in refusal(late)
    assert [each["name"] for each in late["not_ready"]] == [name]

    lines = []
    ready = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}

    def kubelet():
        until(lambda: lines, "the task says that it waits")
        cluster.patch(path("pods", pod, namespace="default", sub="status"), ready)

    thread = threading.Thread(target=kubelet)
    thread.start()
    assert done(addon(manifest=file, lines=lines)) == {}
    thread.join()
    assert lines == [f"add-on '{name}': waiting for Deployment default/{name}"]


def test_a_removal_that_a_finalizer_holds_up_says_so_and_the_next_run_finishes(addon, cluster, manifest, name):
    held = config_map(name, "default")
    held["metadata"]["finalizers"] = ["example.com/hold"]
    addon(manifest=manifest(held))
    stuck = addon(state="absent", wait_timeout=1)
    assert (stuck["failed"], stuck["changed"]) == (True, True)
    assert "finalizers example.com/hold" in stuck["msg"]
    cluster.patch(path("configmaps", name, namespace="default"), {"metadata": {"finalizers": None}})
    assert done(addon(state="absent")) == {}
    assert not record(cluster, name)


class Killed(BaseException):
    pass


def test_a_run_that_is_killed_after_any_write_is_finished_by_the_next(addon, cluster, manifest, name, monkeypatch):
    request, left = Cluster.request, [0]

    def mortal(self, method, url_path, **more):
        reply = request(self, method, url_path, **more)
        if method != "GET" and not (more.get("query") or {}).get("dryRun"):
            left[0] -= 1
            if left[0] == 0:
                raise Killed
        return reply

    def names():
        found = cluster.list(path("configmaps", namespace="default"), labels=f"muster.kube/addon={name}").items
        return {item["metadata"]["name"] for item in found}

    monkeypatch.setattr(Cluster, "request", mortal)
    # The lock, the record, two objects, one pruned, and the record again.
    for writes in range(1, 7):
        addon(manifest=manifest(config_map("old")))
        left[0] = writes
        with pytest.raises(Killed):
            addon(manifest=manifest(config_map("new-1"), config_map("new-2")))
        # The next run need not even have the same manifest.
        done(addon(manifest=manifest(config_map("new-2"), config_map("last"))))
        assert names() == {"new-2", "last"}
        left[0] = min(writes, 4)
        with pytest.raises(Killed):
            addon(state="absent")
        done(addon(state="absent"))
        assert (names(), record(cluster, name)) == (set(), None)


@pytest.mark.parametrize("first_is_done", [False, True], ids=["it holds the lock", "it came and went"])
def test_of_two_runs_at_once_one_waits_and_all_objects_are_the_later_ones(
    addon, cluster, name, tmp_path, monkeypatch, first_is_done
):
    def run(*values, **options):
        objects = (config_map(f"{name}-{number}", who=value) for number, value in enumerate(values))
        return done(addon(manifest=write(tmp_path / f"{''.join(values)}.yml", *objects), **options))

    run("b", "x")
    hold, held, lines, request = threading.Event(), threading.Event(), [], Cluster.request

    def pausing(self, method, url_path, **more):
        """The other thread stops before it takes the lock, or else before it sends its first object."""
        is_real = method == "PATCH" and not (more.get("query") or {}).get("dryRun")
        is_the_place = "/leases/" in url_path if first_is_done else is_real
        if is_the_place and threading.current_thread() is not threading.main_thread() and not held.is_set():
            held.set()
            assert hold.wait(60)
        return request(self, method, url_path, **more)

    monkeypatch.setattr(Cluster, "request", pausing)
    with ThreadPoolExecutor() as threads:
        early = threads.submit(run, *("bb" if first_is_done else "aa"))
        assert held.wait(60)
        if first_is_done:
            run("a", "a")
        else:
            assert "Another run (pid " in refusal(addon(state="absent", wait_timeout=1))
            late = threads.submit(run, "b", "b", lines=lines)
            until(lambda: lines, "the second run waits")
        hold.set()
        early.result()
        assert first_is_done or late.result()
    assert [live(cluster, config_map(f"{name}-{number}", "default"))["data"]["who"] for number in (0, 1)] == ["b", "b"]
    assert not cluster.find(path("leases", f"addon-{name}", namespace="muster-system"))


def test_a_job_with_a_new_template_is_replaced_once_it_has_finished(addon, cluster, manifest, name):
    addon(manifest=manifest(job(name, "1.11.2")), wait=False)
    options = {"manifest": manifest(job(name, "1.12.1")), "wait": False}
    assert "is replaced once it has finished" in refusal(addon(**options))
    old = finish(cluster, job(name, "1.11.2"))
    assert done(addon(**options, check_mode=True)) == {f"Job {name}": "updated"}
    broken = job(name, "1.12.1", parallelism=-1)
    assert "greater than or equal to 0" in refusal(addon(manifest=manifest(broken), wait=False))
    assert live(cluster, old)["metadata"]["uid"] == old["metadata"]["uid"]
    assert done(addon(manifest=manifest(job(name, "1.12.1")), wait=False)) == {f"Job {name}": "updated"}
    assert live(cluster, old)["spec"]["template"]["spec"]["containers"][0]["image"].endswith("1.12.1")
    assert not addon(**options)["changed"]


def test_a_job_that_deleted_itself_runs_again_only_if_it_changed_or_did_not_succeed(addon, cluster, manifest, name):
    def runs(tag, **options):
        body = job(name, tag, ttlSecondsAfterFinished=0)
        result = addon(manifest=manifest(body), **{"wait": False, **options})
        if found := live(cluster, body):
            Api(cluster).delete(found)
        return result["changed"]

    assert [runs("1"), runs("1"), runs("1", wait=True)] == [True, False, False]
    assert [runs("2", wait=True, wait_timeout=1), runs("2"), runs("2")] == [True, True, False]


def test_a_record_of_a_newer_release_is_left_alone(addon, cluster, manifest, name):
    addon(manifest=manifest(config_map(name)))
    cluster.patch(path("configmaps", f"addon-{name}", namespace="muster-system"), {"data": {"format": "99"}})
    assert "Upgrade the muster.kube collection" in refusal(addon(state="absent"))
    assert live(cluster, config_map(name, "default"))


def test_a_url_is_applied_only_with_its_checksum(addon, manifest, name, tmp_path):
    manifest(config_map(name))
    digest = hashlib.sha256((tmp_path / "manifest.yml").read_bytes()).hexdigest()
    with file_server(tmp_path) as server:
        url = server.url.replace("//", f"//me:{PASSWORD}@") + "/manifest.yml?signature=abcdef"
        wrong = refusal(addon(manifest=url, checksum="0" * 64))
        assert f"checksum: {server.url}/manifest.yml has the checksum sha256:{digest}" in wrong
        assert "(HTTP 404)" in refusal(addon(manifest=f"{server.url}/none.yml", checksum=digest))
        assert done(addon(manifest=url, checksum=f"SHA256:{digest.upper()}")) == {f"ConfigMap {name}": "created"}
