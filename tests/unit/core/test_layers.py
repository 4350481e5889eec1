"""Data flows one way: options, to a typed spec, to a pure decision, to a client."""

import ast
import graphlib
import sys

import pytest

from support import ROOT

UTILS = ROOT / "plugins" / "module_utils"
#: From the bottom. A package, or a file beside the packages, imports only from the layers below its own.
LAYERS = [
    "_cache _clock _disruption _errors _lineage _pod_network _secrets _terminal",
    "_certificates _formats _processes _query _spelling _values",
    "_labels _locality _options _releases _reports _schema",
    "_marks _reference",
    "_agent _clients _pool",
    "_cluster _module",
    "_host _job _kapsule _lab",
    "_addon",
    "_run",
    "_control_plane",
]
#: Of each package, the files that are pure. A folder stands for all of its files.
PURE = {
    "": """_disruption _errors _formats _labels _lineage _locality _marks _reference _releases _schema _secrets
        _reports _spelling _terminal _values _pool""",
    "_job": """files/helpers files/options following/diagnose following/patience following/proxies following/startup
        following/views manifests/clone manifests/injected manifests/manifest manifests/merge names options/cautions
        options/containers options/cron options/sensitive options/sets options/spec options/table
        reporting/logtext reporting/outcome reporting/outputs running/graph""",
    "_addon": "changes chart/release objects ownership readiness record sensitive spec table",
    "_control_plane": "config decide declaration operations planning projection snapshot",
    "_agent": "control_plane/quorum",
    "_pod_network": "peers",
    "_kapsule": "plan pool spec table",
    "_lab": "spec",
    "_cluster": "migrations",
    "_run": "waves/recovery waves/wave",
}
FILES = sorted(UTILS.rglob("*.py"))


def imports(file):
    """The files of ours that it imports, anywhere in it, and the top-level names of all else."""
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.ImportFrom):
            base = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            targets = [base / alias.name for alias in node.names] if base.is_dir() else [base]
            yield from (target.with_suffix(".py") for target in targets)


def reach(file):
    """Everything that importing the file brings in."""
    found = [file]
    for each in found:
        if not isinstance(each, str):
            found += set(imports(each)) - set(found)
    return found


def outside_the_standard_library(found):
    return {each for each in found if isinstance(each, str)} - sys.stdlib_module_names


def package_of(file):
    return file.relative_to(UTILS).parts[0].removesuffix(".py")


def own_imports(file):
    return [each for each in imports(file) if not isinstance(each, str)]


def test_every_package_has_a_layer_and_imports_only_from_below_it():
    layer = {package: number for number, packages in enumerate(LAYERS) for package in packages.split()}
    assert set(layer) == set(map(package_of, FILES))
    edges = {(package_of(file), package_of(other)) for file in FILES for other in own_imports(file)}
    assert [(one, other) for one, other in sorted(edges) if one != other and layer[other] >= layer[one]] == []


def test_no_file_imports_itself_through_others():
    files = sorted((ROOT / "plugins").rglob("*.py"))
    graphlib.TopologicalSorter({file: own_imports(file) for file in files}).prepare()


def pure_files():
    named = [UTILS / package / name for package, names in PURE.items() for name in names.split()]
    return [file for each in named for file in (each.rglob("*.py") if each.is_dir() else [each.with_suffix(".py")])]


@pytest.mark.parametrize("file", sorted(pure_files()), ids=lambda file: str(file.relative_to(UTILS)))
def test_a_spec_or_decision_reaches_neither_ansible_nor_a_client(file):
    found = reach(file)
    assert outside_the_standard_library(found) == set()
    assert [each for each in found if "_clients" in str(each) or each in ("subprocess", "socket", "http")] == []


def test_what_runs_on_a_node_needs_only_the_standard_library():
    files = list((UTILS / "_agent").rglob("*.py"))
    assert files
    assert {name for file in files for name in outside_the_standard_library(reach(file))} <= {"ansible"}


def test_the_pod_networks_service_needs_nothing_else_on_a_node():
    found = [each for file in (UTILS / "_pod_network").glob("*.py") for each in reach(file)]
    assert {package_of(each) for each in found if not isinstance(each, str)} == {"_pod_network"}
    assert outside_the_standard_library(found) == set()


@pytest.mark.parametrize("name", ["control_plane", "node_change", "node_facts", "node_packages"])
def test_a_module_for_nodes_carries_no_api_client(name):
    """A node compiles all that a module imports, every time that it runs."""
    found = reach(ROOT / "plugins" / "modules" / f"internal_{name}.py")
    assert [each.stem for each in found if "_clients" in str(each)] == ["sensitive"]


def test_the_check_sees_a_client_behind_another_file():
    found = reach(UTILS / "_cluster" / "placement.py")
    assert UTILS / "_clients" / "credentials" / "kubeconfig.py" in found
    assert {"ansible", "kubernetes"} <= outside_the_standard_library(found)
