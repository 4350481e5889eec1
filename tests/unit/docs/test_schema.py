"""The JSON Schema, the parser and the reference all come from one table, and must agree."""

import json
import re
import runpy

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.table import CLUSTER
from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._job.options.table import IN_A_SET
from ansible_collections.muster.kube.plugins.module_utils._kapsule import table as kapsule
from ansible_collections.muster.kube.plugins.module_utils._pool.options import table as pool
from support import ROOT
from support.documentation import PAGES, mappings_in, yaml_blocks

SCHEMA = json.loads((ROOT / "meta/schema.json").read_text())
VALIDATOR = jsonschema.Draft7Validator(SCHEMA)
UUID = "11111111-2222-3333-4444-555555555555"
#: Each table, its variable, and the least that it takes, with an entry in each nested option that needs keys.
TABLES = {
    "cluster": (
        CLUSTER,
        "muster_cluster",
        {"name": "a", "version": "1.34", "control_plane": {"machines": "a", "size": 1}}
        | {"users": [{"name": "a", "role": "view"}], "addons": [{"name": "a"}]}
        | {"oidc": {"issuer_url": "https://a", "client_id": "a"}, "backup": {"encrypt_to": "age1a"}},
    ),
    "pool": (pool.ENTRY, "muster_pools", {"name": "a"}),
    "kapsule": (kapsule.ENTRY, "muster_pools", {"name": "a", "provider": "kapsule", "cluster_id": UUID}),
    "job": (IN_A_SET, "muster_jobs", {"name": "a", "files": [{"src": "a"}], "artifacts": [{"path": "a"}]}),
}
SCALARS = [
    *(None, "", True, False, "yes", "No", 0, 1, 3, 20, 6000, -1, 0.5, 1.3, "3", "20%", "90s", "1h 30m", "soon"),
    *("never", "absent", "Present", "hold", "web", "Web", "two words", "a/b", "/abs", "1.34", "v1.34.3", "10.0.0.5"),
    *("10.9.0.0/16", "a=b", "a=b:NoSchedule", "https://example.com", "@daily", "0 3 * * *", "fr-par-1", UUID, "-"),
]
COLLECTIONS = [[], {}, ["web"], ["web", "db"], [1.3], [["web"]], {"web": "a"}, [{"web": "a"}]]
#: A schema cannot say these: what one option means for another, and the rules within a text or a Kubernetes object.
BEYOND_A_SCHEMA = re.compile(
    r"no node could ever be|is not less than timeout|comes before restart_after|in clear|overlaps|is empty\. Name some"
    r"|cannot be built|newest|is not a size that|Give from 10m|is not a known time zone|is not a subnet"
    r"|^3 is out of range"
)
#: For these, the schema only knows that they are a text, a list or a map. It must never refuse what the parser takes.
FREE_FORM = {
    *("labels", "taints", "startup_taints", "kubelet_config", "seed_images", "packages", "windows", "kubeadm_config"),
    *("kubeadm_binary", "kube_proxy", "storage", "load_balancer", "endpoint", "extra_sans", "image_repository"),
    *("encrypt_to", "command", "args", "env", "resources", "sidecars", "objects", "matrix", "image_pull_secrets"),
    "schedule",
}


def paths(table):
    for key, option in table.options.items():
        yield (key,)
        inner = option.type.table
        yield from ((key, *[0] * bool(option.type.item), *path) for path in (paths(inner) if inner else ()))
    yield ("misspelt",)


def changed(base, path, value):
    if not path:
        return value
    if path[0] == 0:
        return [changed(base[0], path[1:], value)]
    return {**base, path[0]: changed(base.get(path[0]) or {}, path[1:], value)}


def disagreement(name, changes):
    table, variable, written = TABLES[name]
    for path, value in changes:
        written = changed(written, path, value)
    is_valid = VALIDATOR.is_valid({variable: written if name == "cluster" else [written]})
    try:
        table.parse(written, variable)
    except InputError as refusal:
        errors = getattr(refusal, "errors", [refusal])
        plain = [
            e for e in errors if not (BEYOND_A_SCHEMA.search(e.problem) or FREE_FORM & set(re.split(r"\W", e.option)))
        ]
        return f"only the parser refuses {changes}: {plain[0]}" if is_valid and plain else None
    return None if is_valid else f"only the schema refuses {changes}"


@pytest.mark.parametrize("name", TABLES)
def test_the_schema_and_the_parser_give_one_verdict_on_each_option(name):
    cases = [[(path, value)] for path in paths(TABLES[name][0]) for value in (*SCALARS, *COLLECTIONS)]
    assert [found for case in cases if (found := disagreement(name, case))] == []


@settings(max_examples=200)
@given(st.data(), st.sampled_from(list(TABLES)))
def test_they_also_do_on_several_options_at_once(data, name):
    change = st.tuples(st.sampled_from(list(paths(TABLES[name][0]))), st.sampled_from(SCALARS))
    changes = data.draw(st.lists(change, min_size=2, max_size=3, unique_by=lambda each: each[0][0]))
    assert disagreement(name, changes) is None


def test_the_schema_takes_every_example_and_each_site_names_it():
    sites = sorted(ROOT.glob("examples/*/inventory/group_vars/all.yml"))
    documents = [
        *(yaml.safe_load(file.read_text()) for file in sites),
        *(b for page in PAGES for b in yaml_blocks(page)),
    ]
    # A page may show only a part of the cluster.
    errors = [
        e
        for each in mappings_in(documents)
        for e in VALIDATOR.iter_errors(each)
        if "'control_plane'" in str(each) or e.path[0] != "muster_cluster"
    ]
    assert [error.message[:200] for error in errors] == []
    for file in sites:
        assert (file.parent / re.search(r"yaml-language-server: \$schema=(\S+)", file.read_text())[1]).exists()


def test_the_generated_files_are_up_to_date():
    """If not, run `make reference`."""
    for path, text in runpy.run_path(ROOT / "tools/reference.py")["files"]().items():
        assert (ROOT / path).read_text() == text, path
