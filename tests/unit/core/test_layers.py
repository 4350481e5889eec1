"""Data flows one way: options, to a typed spec, to a pure decision, to a client."""

import ast
import sys

import pytest

from support import ROOT

UTILS = ROOT / "plugins" / "module_utils"
PURE = {
    "": "_errors _labels _locality _secrets _values",
    "_pool": "choose describe fit fleet marks model members names plan pods policy progress scale spec waves",
    "_job": "clone containers diagnose graph logtext manifest merge names outcome sensitive sets spec views",
    "_kapsule": "plan pool spec",
    "_lab": "spec",
}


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


@pytest.mark.parametrize(
    "name", [f"{package}/{name}".lstrip("/") for package, names in PURE.items() for name in names.split()]
)
def test_a_spec_or_decision_reaches_neither_ansible_nor_a_client(name):
    found = reach(UTILS / f"{name}.py")
    assert outside_the_standard_library(found) == set()
    assert [each for each in found if "_clients" in str(each) or each in ("subprocess", "socket", "http")] == []


def test_what_runs_on_a_node_needs_only_the_standard_library():
    files = list((UTILS / "_agent").glob("*.py"))
    assert files
    assert {name for file in files for name in outside_the_standard_library(reach(file))} <= {"ansible"}


def test_the_check_sees_a_client_behind_another_file():
    found = reach(UTILS / "_cluster" / "placement.py")
    assert UTILS / "_clients" / "kubeconfig.py" in found
    assert {"ansible", "kubernetes"} <= outside_the_standard_library(found)
