"""Holds the fake, and then the module, to traffic that Scaleway recorded against its real API."""

import json
import re
from http.client import HTTPConnection
from urllib.parse import urlencode

import pytest

from ansible_collections.muster.kube.plugins.module_utils._locality import UUID
from support.kapsule import SECRET_KEY

SESSIONS = ["basic", "kubelet-args", "labels-taints", "placement-group", "size-zero", "version", "wait"]
# The server makes these up, so only their type can agree.
INVENTED = {"created_at", "updated_at", "security_group_id"}
INVENTED_FOR_NODES = {"id", "name", "conditions", "public_ip_v4", "provider_id"}
# Sent for a few months in 2025, and gone from the API and the SDK since.
WITHDRAWN = {"new_images_enabled"}


def send(fake, method, path, query=None, body=None):
    connection = HTTPConnection(fake.url.removeprefix("http://"), timeout=30)
    target = f"{path}?{urlencode(query or {})}"
    connection.request(method, target, None if body is None else json.dumps(body), {"X-Auth-Token": SECRET_KEY})
    with connection.getresponse() as reply:
        return reply.status, json.load(reply)


def comparable(body, like):
    """The body without what cannot agree. Older recordings lack newer fields, so only those of `like` are kept."""
    if "total_count" in like:
        kind = next(key for key in like if key != "total_count")
        if len(body.get(kind, ())) != len(like[kind]):
            return body
        return {**body, kind: [comparable(*pair) for pair in zip(body[kind], like[kind], strict=True)]}
    if "cni" in like:
        return {key: body.get(key) for key in ("id", "region", "status", "version")}
    invented = INVENTED | (INVENTED_FOR_NODES if "pool_id" in like else set())
    kept = {key: body.get(key, "missing") for key in like.keys() - WITHDRAWN}
    kept.update({key: (type(body.get(key)), bool(body.get(key))) for key in invented & like.keys()})
    return {**kept, "taints": sorted(kept.get("taints", []), key=str)}


def follow_cluster(fake, cluster_id, exchange):
    """Writes to clusters were not recorded, so their effects are given to the fake."""
    cluster = exchange["response_body"]
    if exchange["status"] == 404:
        fake.clusters.pop(cluster_id, None)
    elif cluster_id not in fake.clusters:
        fake.clusters[cluster_id] = dict(cluster)
    elif {cluster["status"], fake.clusters[cluster_id]["status"]} & {"updating", "deleting"}:
        fake.clusters[cluster_id].update(cluster)
    elif cluster.get("type") == "multicloud":
        # Unlike a Kapsule cluster, a Kosmos one is ready without a pool.
        fake.clusters[cluster_id].update(cluster)


def creations(exchanges):
    return [each for each in exchanges if each["method"] == "POST" and each["path"].endswith("/pools")]


def test_every_recording_is_replayed(recordings):
    assert sorted(recordings) == sorted([*SESSIONS, "errors"])


@pytest.mark.parametrize("session", SESSIONS)
def test_the_fake_answers_as_scaleway_did(fake, recordings, session):
    fake.running = False
    ours = {}
    for number, recorded in enumerate(recordings[session]):
        exchange = json.loads(re.sub(UUID, lambda found: ours.get(found[0], found[0]), json.dumps(recorded)))
        method, path, expected = exchange["method"], exchange["path"], exchange["response_body"]
        subject = exchange["query"].get("pool_id") or re.search(UUID, path)[0]
        if re.search(f"clusters/{UUID}$", path):
            follow_cluster(fake, subject, exchange)
        # The recordings say nothing of timing: a read must agree now or after some steps, which are never undone.
        while True:
            status, body = send(fake, method, path, exchange["query"], exchange["request_body"])
            if creations([exchange]):
                ours[expected["id"]] = expected["id"] = body["id"]
            got, wanted = (status, comparable(body, expected)), (exchange["status"], comparable(expected, expected))
            item = fake.pools.get(subject) or fake.clusters.get(subject)
            if got == wanted or method != "GET" or not item or not fake.step(item):
                break
        assert got == wanted, f"exchange {number}: {method} {recorded['path']}"


def test_the_fake_sends_no_field_that_scaleway_did_not(fake, recordings):
    replies = [each["response_body"] for session in SESSIONS for each in recordings[session]]
    pool = fake.add_pool()
    assert pool.keys() <= {key for reply in replies if "node_type" in reply for key in reply}
    assert fake.nodes_of(pool)[0].keys() == {
        key for reply in replies for node in reply.get("nodes", []) for key in node
    }


def test_the_fake_refuses_in_scaleways_words(fake, recordings):
    fake.add_pool("taken")
    path = f"/k8s/v1/regions/fr-par/clusters/{fake.cluster['id']}/pools"
    body = {"name": "new", "node_type": "DEV1-M", "size": 1, "zone": "fr-par-1"}
    known = [(each["status"], each["response_body"]) for each in recordings["errors"]]
    assert send(fake, "POST", path, body={**body, "name": "taken"}) in known
    assert send(fake, "POST", path, body={**body, "kubelet_args": {"node-labels": "a=b"}}) in known


def options_of(creation):
    """What a user would write for the pool that this request created."""
    region, cluster_id = re.search(f"regions/(.*)/clusters/({UUID})", creation["path"]).groups()
    written = {key: value for key, value in creation["request_body"].items() if value != "default_volume_type"}
    return {**written, "cluster_id": f"{region}/{cluster_id}"}


def give_cluster(fake, creation):
    reply = creation["response_body"]
    cluster = {"id": reply["cluster_id"], "name": "test", "status": "ready"}
    fake.clusters[cluster["id"]] = {**cluster, "region": reply["region"], "version": reply["version"]}


@pytest.mark.parametrize("session", SESSIONS)
def test_the_options_that_created_a_recorded_pool_report_no_change(fake, pool, recordings, session):
    fake.running = False
    assert creations(recordings[session])
    for creation in creations(recordings[session]):
        give_cluster(fake, creation)
        fake.pools[creation["response_body"]["id"]] = dict(creation["response_body"])
        result = pool(**options_of(creation), wait_for_pool_ready=False)
        assert (result.get("msg"), result["changed"], fake.writes) == (None, False, [])
        assert result["pool"]["id"] == creation["response_body"]["id"]


@pytest.mark.parametrize("session", SESSIONS)
def test_our_create_request_agrees_with_the_recorded_one(fake, pool, recordings, session):
    def meaning(body):
        """Null, an empty collection and the API's word for its default all say the same as leaving a field out."""
        said = {key: value for key, value in body.items() if value not in (None, [], {}, "default_volume_type")}
        taints = sorted(said.get("taints", []), key=str)
        return {**said, "node_type": said["node_type"].lower(), "taints": taints}

    for creation in creations(recordings[session]):
        give_cluster(fake, creation)
        # The recorded client filled in the bounds itself, and so must we.
        options = {key: value for key, value in options_of(creation).items() if key not in ("min_size", "max_size")}
        assert pool(**options, wait_for_pool_ready=False)["changed"]
        sent = [request for request in fake.requests if request.method == "POST"][-1]
        assert sent.path == creation["path"]
        assert sent.body.pop("upgrade_policy") == creation["response_body"]["upgrade_policy"]
        assert meaning(sent.body) == meaning(creation["request_body"])


def test_every_recorded_error_becomes_plain_words(fake, pool, recordings):
    for error in recordings["errors"]:
        body = error["response_body"]
        fake.faults.clear()
        fake.fail("POST pools", error["status"] or 403, body or b"", times=float("inf"))
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("ansible_collections.muster.kube.plugins.module_utils._clients.scaleway.PATIENCE", 0)
            message = pool(node_type="DEV1-M", size=1, wait_timeout=0)["msg"]
        assert re.fullmatch(r"Scaleway refused to create pool 'web': [^{}\n]+\. [A-Z][^{}\n]+\.", message)
        assert "None" not in message
        assert ("HTTP" in message) == (body is not None and "type" not in body)
