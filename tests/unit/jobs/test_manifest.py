import datetime
import json
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._job import names
from ansible_collections.muster.kube.plugins.module_utils._job.manifests import manifest
from ansible_collections.muster.kube.plugins.module_utils._job.manifests.clone import cloned
from ansible_collections.muster.kube.plugins.module_utils._job.manifests.manifest import Setting
from ansible_collections.muster.kube.plugins.module_utils._job.options import containers, matrix, sensitive
from ansible_collections.muster.kube.plugins.module_utils._job.options.spec import JobSpec
from ansible_collections.muster.kube.plugins.module_utils._labels import POOL_LABEL, Taint
from support.jobs import secret

PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
TOKEN_MOUNT = {"name": "kube-api-access-abcde", "mountPath": "/var/run/secrets"}
LIVE_POD = {
    "nodeName": "worker-1",
    "restartPolicy": "Always",
    "serviceAccountName": "shop",
    "serviceAccount": "shop",
    "priority": 0,
    "ephemeralContainers": [{"name": "debug"}],
    "initContainers": [{"name": "init", "image": "init:1", "volumeMounts": [TOKEN_MOUNT]}],
    "containers": [
        {
            "name": "app",
            "image": "shop:1",
            "args": ["serve"],
            "env": [{"name": "A", "valueFrom": {"fieldRef": {}}}, {"name": "B", "value": "clone"}],
            "ports": [{"containerPort": 80, "hostPort": 80}],
            "livenessProbe": {},
            "volumeMounts": [TOKEN_MOUNT, {"name": "data", "mountPath": "/data"}],
        },
        {"name": "proxy", "image": "proxy:1", "readinessProbe": {}},
        {"name": "metrics", "image": "metrics:1"},
    ],
    "volumes": [{"name": "data", "emptyDir": {}}, {"name": TOKEN_MOUNT["name"], "projected": {}}],
}
AWKWARD = st.text("$()'\"\\`;\n é*A", max_size=12)


def parse(**options):
    return JobSpec.parse({"name": "work", "namespace": "space", "image": "busybox:1", **options})


def pod_of(spec, **setting):
    return manifest.build(spec, Setting(**setting))["spec"]["template"]["spec"]


def env_of(container):
    return {item["name"]: item.get("value") for item in container["env"]}


def test_every_job_has_its_labels_variables_and_deadline():
    job = manifest.build(parse(run_id="run-1", pool="builders", start_timeout="1m", timeout=30), Setting())
    labels, pod = job["metadata"]["labels"], job["spec"]["template"]["spec"]
    assert (labels[names.NAME_LABEL], labels[names.RUN_LABEL]) == ("work", "run-1")
    assert job["spec"]["template"]["metadata"]["labels"] == labels
    assert (job["spec"]["activeDeadlineSeconds"], job["spec"]["backoffLimit"], pod["restartPolicy"]) == (90, 0, "Never")
    assert env_of(pod["containers"][0]) == {
        "MUSTER_JOB_NAME": "work",
        "MUSTER_RUN_ID": "run-1",
        "MUSTER_POOL": "builders",
        "MUSTER_NAMESPACE": "space",
        "MUSTER_ISOLATED": "true",
        "MUSTER_OUTPUTS": "/dev/termination-log",
    }


def test_placement_is_added_beside_what_the_pod_had():
    zones = [{"matchExpressions": [zone]} for zone in "ab"]
    given = {
        "nodeSelector": {"disk": "ssd"},
        "tolerations": [{"key": "own"}],
        "affinity": {
            "podAffinity": {PREFERRED: [{"weight": 1}]},
            "nodeAffinity": {REQUIRED: {"nodeSelectorTerms": zones}},
        },
    }
    pod = pod_of(parse(pool="ci", pod_spec=given), taints=[Taint("dedicated", "ci", "NoSchedule")], node="worker-2")
    assert pod["nodeSelector"] == {"disk": "ssd", POOL_LABEL: "ci"}
    assert [item["key"] for item in pod["tolerations"]] == ["own", "dedicated"]
    assert [item["weight"] for item in pod["affinity"]["podAffinity"][PREFERRED]] == [1, 100]
    terms = pod["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"]
    assert [(*term["matchExpressions"], *term["matchFields"][0]["values"]) for term in terms] == [
        ("a", "worker-2"),
        ("b", "worker-2"),
    ]


def test_a_clone_keeps_what_the_work_needs_and_drops_what_belonged_to_the_pod():
    assert cloned(LIVE_POD, parse(from_pod="web", keep_containers="proxy")) == {
        "serviceAccountName": "shop",
        "initContainers": [
            {"name": "init", "image": "init:1"},
            {"name": "proxy", "image": "proxy:1", "restartPolicy": "Always"},
        ],
        "containers": [
            {
                "name": "app",
                "image": "shop:1",
                "args": ["serve"],
                "env": LIVE_POD["containers"][0]["env"],
                "ports": [{"containerPort": 80}],
                "volumeMounts": [{"name": "data", "mountPath": "/data"}],
            }
        ],
        "volumes": [{"name": "data", "emptyDir": {}}],
    }


def test_pod_spec_wins_over_the_clone_the_shorthand_over_both_and_patch_over_all():
    variables = [{"name": name, "value": "pod_spec"} for name in "ACD"]
    last = {"containers": [{"name": "app", "env": [{"name": "D", "value": "patch"}]}]}
    spec = parse(
        image=None,
        from_pod="web",
        command="migrate",
        env={"C": "shorthand", "D": "shorthand"},
        pod_spec={
            "containers": [{"env": variables}],
            "serviceAccountName": None,
            "volumes": [{"name": "data", "nfs": {}}],
        },
        patch={"spec": {"template": {"spec": last}}, "metadata": {"labels": {names.CREATOR_LABEL: None}}},
    )
    job = manifest.build(spec, Setting(cloned(LIVE_POD, spec)))
    pod = job["spec"]["template"]["spec"]
    (main,) = pod["containers"]
    assert [env_of(main)[name] for name in "ABCD"] == ["pod_spec", "clone", "shorthand", "patch"]
    assert (main["image"], "args" in main, "valueFrom" in main["env"][0]) == ("shop:1", False, False)
    assert (pod["volumes"], "serviceAccountName" in pod) == ([{"name": "data", "nfs": {}}], False)
    assert job["metadata"]["labels"][names.CREATOR_LABEL] == names.CREATOR


@given(st.text(min_size=1).filter(lambda key: key.strip() and "\0" not in key))
def test_a_cache_key_never_leaves_the_caches_directory(key):
    path = pod_of(parse(cache={"host_path": "/srv/cache/", "key": key}))["volumes"][0]["hostPath"]["path"]
    assert path.rpartition("/")[0] == "/srv/cache"
    assert "." not in path


def test_a_cache_with_no_key_is_its_namespaces_own_and_the_others_are_where_they_were():
    def directory(namespace, **cache):
        return pod_of(parse(namespace=namespace, cache={"mount_path": "/c", **cache}))["volumes"][0]["hostPath"]["path"]

    assert len({directory("one"), directory("two"), directory("default"), directory("two", key="one")}) == 4
    assert directory("default") == directory("one", key="default") == "/var/cache/muster/default-t3za6pf5sf2c3"


@pytest.mark.parametrize(
    ("options", "has_token"),
    [
        ({}, False),
        ({"service_account": "default"}, True),
        ({"pod_spec": {"serviceAccountName": "shop"}}, True),
        ({"patch": {"spec": {"template": {"spec": {"serviceAccountName": "shop"}}}}}, True),
        ({"pod_spec": {"automountServiceAccountToken": True}}, True),
        ({"from_pod": "web"}, True),
    ],
)
def test_a_pod_has_a_token_only_if_it_asks_for_one(options, has_token):
    assert pod_of(parse(**options)).get("automountServiceAccountToken", True) == has_token


@pytest.mark.parametrize(
    ("typed", "last"),
    [
        ("sh -c 'a && b'", "a && b"),
        ('sh -c "echo \\"a\\" | b"', 'echo "a" | b'),
        (r"find . -exec rm {} \;", ";"),
        ("curl http://a/?b=1&c=2", "http://a/?b=1&c=2"),
        ("pip install a>=1", "a>=1"),
        (["tr", "|"], "|"),
    ],
)
def test_an_operator_that_is_plainly_meant_as_text_stays(typed, last):
    assert parse(command=typed).main["command"][-1] == last


def test_a_date_in_a_variable_is_its_text():
    assert env_of(pod_of(parse(env={"DAY": datetime.date(2026, 1, 2)}))["containers"][0])["DAY"] == "2026-01-02"


@given(AWKWARD)
def test_a_variables_value_stays_text(value):
    written = env_of(pod_of(parse(env={"V": value}))["containers"][0])["V"]
    assert containers.expanded(written, {"A": "expanded"}) == value


@pytest.mark.parametrize(
    ("typed", "arrives"), [("kill $$", "kill $$"), ("$(A)", "a"), ("$$(A)", "$(A)"), ("$(date) $B", "$(date) $B")]
)
def test_a_command_keeps_kubernetes_references_and_a_shells_own_dollars(typed, arrives):
    assert containers.expanded(parse(command=[typed]).main["command"][0], {"A": "a"}) == arrives


@settings(max_examples=30)
@given(st.lists(AWKWARD, min_size=1, max_size=3))
def test_a_real_shell_gets_each_entry_of_a_matrix_as_text(texts):
    wrapped = matrix.wrapped(["printenv", "V"], [{"V": text} for text in texts])
    command = [containers.expanded(word, {"A": "expanded"}) for word in wrapped]
    for index, text in enumerate(texts):
        environment = {"JOB_COMPLETION_INDEX": str(index), "PATH": "/usr/bin:/bin"}
        assert subprocess.check_output(command, env=environment).decode() == f"{text}\n"


def test_only_what_changes_the_work_changes_the_fingerprint():
    def fingerprint(setting=None, **options):
        return manifest.fingerprint(parse(**{"env": {"A": 1, "B": 2}, **options}), setting or Setting())

    same = [{"timeout": 5}, {"retries": 2}, {"ttl": 9}, {"wait": False}, {"rerun": True}, {"env": {"B": 2, "A": "1"}}]
    same.append({"setting": Setting(taints=[Taint("a", "", "NoSchedule")], node="worker-1")})
    assert {fingerprint(**options) for options in same} == {fingerprint()}
    other = [{}, {"image": "busybox:2"}, {"args": "x"}, {"env": {"A": 2}}, {"pool": "ci"}, {"patch": {"spec": {}}}]
    other += [{"objects": [secret("s", a=value)]} for value in "12"] + [{"matrix": [{"A": value}]} for value in "12"]
    other += [{"setting": Setting(after={"need": "uid"})}, {"setting": Setting(LIVE_POD)}]
    assert len({fingerprint(**options) for options in other}) == len(other)


def test_secrets_are_found_wherever_they_are_given_and_plain_settings_are_left():
    options = {
        "env": {
            "DB_PASSWORD": "in-map",
            "URL": "postgres://shop:in-url@db/shop",
            "TOKEN_FILE": "/plain",
            "PWD": "/plain",
        },
        "sidecars": [{"env": [{"name": "AWS_SECRET_ACCESS_KEY", "value": "in-list"}, {"name": "A", "value": "plain"}]}],
        "matrix": [{"api_key": "in-matrix", "USE_TOKEN": True}],
        "jobs": json.dumps(
            [{"objects": [secret("plain", a="in-text"), {"kind": "Secret", "data": {"a": "aW4tZGF0YQ=="}}]}]
        ),
        "objects": [{"kind": "ConfigMap", "data": {"a": "plain"}}],
    }
    found = {"in-map", "in-url", "in-list", "in-matrix", "in-text", "in-data", "aW4tZGF0YQ=="}
    assert set(sensitive.secrets_in(options)) == found


def test_the_clusters_words_lose_the_values_of_variables():
    job = manifest.build(parse(env={"A": "private value", "B": "busybox"}), Setting())
    said = 'policy denies "private value" for image busybox.example/work'
    assert sensitive.without_variables(said, job) == 'policy denies "********" for image busybox.example/work'
