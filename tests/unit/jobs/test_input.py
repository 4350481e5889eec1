"""Bad input is refused by name with no cluster at hand, so before anything is created."""

import contextlib

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._job.options import declared, sensitive, sets, table
from ansible_collections.muster.kube.plugins.module_utils._job.options.sets import SetSpec
from ansible_collections.muster.kube.plugins.modules import job, job_set
from support.ansible import call
from support.documentation import PAGES, mappings_in, yaml_blocks
from support.jobs import failed, secret

NO_CLUSTER = {"kubeconfig": "/nonexistent/kubeconfig"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"image": None}, "image: job 'work' has none"),
        ({"name": " "}, "name: is missing"),
        ({"command": "echo built && false"}, "command: no shell runs it, so its '&&'"),
        ({"command": "make; make test"}, "command: no shell runs it, so its ';'"),
        ({"command": "curl http://a/b|sh"}, "command: no shell runs it, so its '|'"),
        ({"args": "dump 2>/dev/null"}, "args: no shell runs it, so its '>'"),
        ({"sidecars": [{"name": "a", "image": "b", "command": "c &"}]}, "sidecars[0].command: no shell runs it"),
        ({"patch": {"spec": {"completions": 3}}, "matrix": [{}] * 2}, "patch: sets completions"),
        ({"artifacts": [{"path": "/out", "dest": "me@nas:/srv"}]}, "artifacts[0].dest: looks like a place on another"),
        ({"name": 1.10}, "name: YAML read this as a decimal"),
        ({"namespace": "My Space"}, "namespace: 'My Space' is not a valid name"),
        ({"timeout": "soon"}, "timeout: 'soon' is not a duration"),
        ({"start_timeout": 0}, "start_timeout: is zero"),
        ({"retries": -1}, "retries: -1 is out of range"),
        ({"resources": {"limits": {"memory": "2GB"}}}, "resources.limits.memory: '2GB' is not a quantity"),
        ({"resources": {"cpu": 1}}, "resources: has the unknown key 'cpu'"),
        ({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": "500m"}}}, "requests.cpu: is above its limit"),
        ({"command": "echo 'open"}, "command: cannot be split"),
        ({"env": {"VERSION": 1.10}}, "env.VERSION: YAML read this as a decimal"),
        ({"env": ["A=hidden"]}, "env[0]: must be a map"),
        ({"env": {"A": "hidden\0"}}, "env.A: holds a NUL"),
        ({"env": {"MUSTER_RUN_ID": "hidden"}}, "env: MUSTER_RUN_ID is set for every job"),
        ({"sidecars": [{"name": "db"}]}, "sidecars[0]: has no image"),
        ({"sidecars": [{"name": "main", "image": "x"}]}, "two containers called 'main'"),
        ({"cache": {"host_path": "/var/../etc"}}, "cache.host_path:"),
        ({"objects": [{"kind": "Pod", "metadata": {"name": "x"}}]}, "objects[0].kind:"),
        ({"objects": [{"kind": "Secret", "metadata": {"name": "x"}, "data": {"a": "hidden!"}}]}, "is not base64"),
        ({"matrix": [{"A": 1}]}, "command: is missing, and a matrix"),
        ({"matrix": [], "command": "x"}, "matrix: is empty"),
        ({"matrix": [{"A;B": 1}], "command": "x"}, "matrix[0]: a shell cannot set"),
        ({"matrix": [{}] * 1001, "command": "x"}, "the limit is 1000"),
        ({"matrix": [{"A": "x" * 1000}] * 200, "command": "x"}, "matrix: is over"),
        ({"parallelism": 2}, "parallelism: applies to a matrix"),
        ({"keep_containers": ["a"]}, "keep_containers: applies to a cloned pod"),
        ({"pod_spec": {"containers": "main"}}, "pod_spec: is not shaped like"),
        ({"patch": {"metadata": {"name": "other"}}}, "patch: changes the Job's name"),
        ({"patch": {"spec": "x"}}, "patch: is not shaped like"),
        ({"state": "gone"}, "state: 'gone' is not allowed"),
    ],
)
def test_a_bad_option_of_a_job_is_named(options, message):
    result = failed(call(job.MODULE, **{**NO_CLUSTER, "name": "work", "image": "busybox:1", **options}), message)
    assert "hidden" not in result["msg"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"jobs": [{"name": "a", "needs": "b"}, {"name": "b", "needs": "a"}]}, "cycle: 'a' needs 'b' needs 'a'"),
        ({"jobs": [{"name": "a", "needs": "a"}]}, "cycle: 'a' needs 'a'"),
        ({"jobs": [{"name": "build"}, {"name": "b", "needs": "biuld"}]}, "jobs[1].needs: 'biuld' is unknown"),
        ({"jobs": [{"name": 1}, {"name": "1"}]}, "jobs[1].name: '1' is a duplicate"),
        ({"jobs": [{"name": "a", "comand": "x"}]}, "Did you mean 'command'?"),
        ({"jobs": [{"name": "a", "wait": False}, {"name": "b", "needs": "a"}]}, "never seen to succeed"),
        ({"jobs": [{"name": "a", "isolated": False}]}, "jobs[0].command: is missing"),
        ({"jobs": [{"name": n, "objects": [secret("s")]} for n in "ab"]}, "it can have one owner"),
        ({"jobs": [{"name": "a"}], "defaults": {"ttl": "soon"}}, "defaults.ttl:"),
        ({"jobs": [{"name": "a"}], "run_id": 1.5}, "run_id: YAML"),
        ({"jobs": [{"name": "a"}], "max_parallel": 0}, "max_parallel: 0 is out of range"),
        ({"jobs": [{"not even": "read"}] * (sets.MOST_JOBS + 1)}, "has 2001 jobs, and the limit is 2000"),
        ({"jobs": [{"name": n, "command": "x", "matrix": [{}] * 1000} for n in range(11)]}, "the limit is 10000"),
    ],
)
def test_a_bad_set_is_refused_as_a_whole(options, message):
    failed(
        call(job_set.MODULE, **{**NO_CLUSTER, "name": "set", "defaults": {"image": "busybox:1"}, **options}), message
    )


def test_declared_jobs_are_checked_against_the_pools():
    jobs = [{"name": "a", "image": "x", "pool": "biulders"}]
    declared.check_declared(jobs, None)
    declared.check_declared(None, [])
    with pytest.raises(InputError, match=r"muster_jobs\[0\].pool: .* Did you mean 'builders'"):
        declared.check_declared(jobs, ["builders"])


def test_options_as_an_ini_inventory_delivers_them_mean_the_same():
    clean = {"command": ["make", "-j", "2"], "env": {"A": "1"}, "retries": 2, "timeout": 90, "rerun": True}
    typed = {"command": "make -j 2", "env": "{'A': 1}", "retries": "2", "timeout": "1M 30S", "rerun": "Yes"}
    clean, typed = (declared.parse_declared(str([{"name": "a", "image": "x", **it}])) for it in (clean, typed))
    assert clean == typed


def test_a_jobs_own_options_win_over_the_defaults_and_variables_merge_in_either_form():
    defaults = {"image": "x", "pool": "builders", "env": [{"name": "A", "value": "1"}, {"name": "B", "value": "1"}]}
    jobs = [{"name": "a", "pool": None, "env": {"B": 2}}]
    (parsed,) = SetSpec.parse({"name": "set", "run_id": "run", "defaults": defaults, "jobs": jobs}).jobs
    assert (parsed.pool, parsed.run_id) == (None, "run")
    assert parsed.main["env"] == [{"name": "A", "value": "1"}, {"name": "B", "value": "2"}]


WORDS = ["name", "image", "containers", "env", "value", "spec", "template", "metadata", "kind", "Secret", "data"]
WORDS += ["affinity", "podAffinity", "initContainers", "limits", "key", "stringData", "labels", "resources"]
ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.floats() | st.sampled_from([*WORDS, "", "[", "{}", "[1]"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(WORDS), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=600)
@given(st.sampled_from([*table.JOB.options, "needs", "isolated", *["pod_spec", "patch"] * 5]), ANYTHING)
def test_no_value_of_any_option_gives_a_traceback(option, value):
    jobs = [{"name": "a", "image": "x", "command": "x", option: value}]
    assert isinstance(sensitive.secrets_in({"jobs": jobs}), list)
    with contextlib.suppress(InputError):
        assert len(declared.parse_declared(jobs).jobs) == 1


def test_every_documented_job_is_accepted_by_the_parser():
    parsers = {
        "muster.kube.job": SetSpec.of_one,
        "muster.kube.job_set": SetSpec.parse,
        "muster_jobs": declared.parse_declared,
    }
    documents = [yaml.safe_load(module.EXAMPLES) for module in (job, job_set)]
    documents += [block for page in PAGES for block in yaml_blocks(page)]
    found = [(key, item[key]) for item in mappings_in(documents) for key in parsers if key in item]
    assert {key for key, _ in found} == set(parsers)
    for key, options in found:
        assert parsers[key](options).jobs
