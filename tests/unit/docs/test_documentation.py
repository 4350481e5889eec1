"""Holds every module's docs, and every example anywhere, to the argument specs."""

import functools
import re

import pytest
import yaml
from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from support import ROOT
from support.documentation import (
    MODULES,
    PAGES,
    documented_options,
    mappings_in,
    module,
    module_arguments,
    yaml_blocks,
)

PUBLIC = [name for name in MODULES if not name.startswith("internal_")]
CONSTRAINTS = ("mutually_exclusive", "required_together", "required_one_of", "required_if", "required_by")
# A pool's options that look like variables of the kubelet role.
MODULE_OPTIONS = {"kubelet_config", "kubelet_args"}
ROLES = {file.parents[1].name: file for file in ROOT.glob("roles/*/meta/argument_specs.yml")}


def outline(options):
    """What docs and an argument spec must agree on. Nested options are left to the table's own parser."""
    return {
        name: {
            "type": option.get("type", "str"),
            "elements": option.get("elements"),
            "required": option.get("required", False),
            "default": option.get("default"),
            "choices": sorted(option.get("choices", ()), key=str),
            "aliases": sorted(option.get("aliases", ())),
        }
        for name, option in options.items()
    }


def spec_from_docs(options):
    return {
        name: {
            **{key: option[key] for key in ("type", "elements", "required", "choices", "aliases") if key in option},
            **(
                {"options": spec_from_docs(inner)} if (inner := option.get("options", option.get("suboptions"))) else {}
            ),
        }
        for name, option in options.items()
    }


@functools.cache
def role_spec(role):
    return spec_from_docs(yaml.safe_load(ROLES[role].read_text())["argument_specs"]["main"].get("options", {}))


def refusals(spec, given, **constraints):
    # What a template gives is known only at run time.
    templated = {name for name, value in given.items() if "{{" in str(value)}
    spec = {name: {"type": "raw"} if name in templated else option for name, option in spec.items()}
    return ArgumentSpecValidator(spec, **constraints).validate(given).error_messages


def problems_in(document):
    """Each task, module default or role variable that an argument spec refuses, and each name that is not ours."""
    defaults = {}
    for mapping in mappings_in(document):
        for target, options in mapping.get("module_defaults", {}).items():
            defaults[target] = options
    for mapping in mappings_in(document):
        for key, given in mapping.items():
            name = str(key).removeprefix("muster.kube.")
            if key in defaults and given is defaults[key]:
                continue
            if name != key and re.fullmatch(r"\w+", name):
                yield from (f"{name}: {problem}" for problem in task_problems(name, given or {}, defaults))
            for role in ROLES:
                if name.startswith(f"{role}_") and name not in MODULE_OPTIONS:
                    spec = {name: role_spec(role)[name]} if name in role_spec(role) else {}
                    yield from (f"{role}: {problem}" for problem in refusals(spec, {name: given}))
            if isinstance(given, str) and (ours := re.fullmatch(r"muster\.kube\.(\w+)", given)):
                places = ("roles/{}", "playbooks/{}.yml", "plugins/inventory/{}.py")
                if not any((ROOT / place.format(ours[1])).exists() for place in places):
                    yield f"{given} does not exist"


def task_problems(name, given, defaults):
    if name not in MODULES:
        return ["there is no such module"]
    groups = yaml.safe_load((ROOT / "meta" / "runtime.yml").read_text())["action_groups"]
    targets = [*(f"group/muster.kube.{group}" for group in groups if name in groups[group]), f"muster.kube.{name}"]
    inherited = {option: value for target in targets for option, value in defaults.get(target, {}).items()}
    arguments = module_arguments(name) or {"argument_spec": spec_from_docs(documented_options(name))}
    constraints = {key: arguments[key] for key in CONSTRAINTS if key in arguments}
    return refusals(arguments["argument_spec"], {**inherited, **given}, **constraints)


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_documentation_matches_its_argument_spec(name):
    assert yaml.safe_load(module(name).DOCUMENTATION)["module"] == name
    assert all(option.get("description") for option in documented_options(name).values())
    if arguments := module_arguments(name):
        assert outline(documented_options(name)) == outline(arguments["argument_spec"])
        assert arguments.get("supports_check_mode")
    else:
        assert (ROOT / "plugins" / "action" / f"{name}.py").exists()


@pytest.mark.parametrize("name", MODULES)
def test_a_modules_examples_fit_the_argument_specs(name):
    examples = list(yaml.safe_load_all(getattr(module(name), "EXAMPLES", "")))
    assert [problem for example in examples for problem in problems_in(example)] == []
    if name in PUBLIC:
        assert any(f"muster.kube.{name}" in mapping for mapping in mappings_in(examples))


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples_fit_the_argument_specs(page):
    assert [problem for block in yaml_blocks(page) for problem in problems_in(block)] == []


def test_every_module_that_needs_credentials_is_in_an_action_group():
    groups = yaml.safe_load((ROOT / "meta" / "runtime.yml").read_text())["action_groups"]
    assert set(PUBLIC) - {"validate"} <= {name for group in groups.values() for name in group}


@pytest.mark.parametrize(
    ("example", "words"),
    [
        ("[{muster.kube.kapsule_pool: {name: a}}]", "missing required arguments: cluster_id"),
        ("[{tasks: [{block: [{muster.kube.kapsule_pool_info: {nam: a}}]}]}]", "nam. Supported parameters"),
        ("[{muster.kube.kapsule: {}}]", "no such module"),
        ("[{import_playbook: muster.kube.sight}]", "muster.kube.sight does not exist"),
        ("{lab_wrokers: 3}", "lab_wrokers"),
        ("{lab_state: gone}", "must be one of"),
    ],
)
def test_a_wrong_example_is_caught(example, words):
    (problem,) = problems_in(yaml.safe_load(example))
    assert words in problem
