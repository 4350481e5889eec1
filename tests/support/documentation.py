"""Reads what the collection says about itself: modules' doc blocks, argument specs, and the manual's examples."""

import functools
import importlib
import re
import textwrap
from unittest import mock

import yaml
from ansible.module_utils.basic import AnsibleModule

from support import ROOT

PLUGINS = "ansible_collections.muster.kube.plugins"
MODULES = sorted(file.stem for file in (ROOT / "plugins" / "modules").glob("[a-z]*.py"))
PAGES = sorted(
    str(file.relative_to(ROOT))
    for pattern in ("README.md", "docs/*.md", "examples/*.md", "roles/*/*.md")
    for file in ROOT.glob(pattern)
)


def module(name):
    return importlib.import_module(f"{PLUGINS}.modules.{name}")


@functools.cache
def documented_options(name):
    documentation = yaml.safe_load(module(name).DOCUMENTATION)
    fragments = documentation.get("extends_documentation_fragment", [])
    options = {}
    for fragment in [fragments] if isinstance(fragments, str) else fragments:
        file, _, part = fragment.removeprefix("muster.kube.").partition(".")
        holder = importlib.import_module(f"{PLUGINS}.doc_fragments.{file}").ModuleDocFragment
        options |= yaml.safe_load(getattr(holder, part.upper() or "DOCUMENTATION")).get("options") or {}
    for option, entry in (documentation.get("options") or {}).items():
        options[option] = {**options.get(option, {}), **entry}
    return options


class _Caught(BaseException):
    pass


@functools.cache
def module_arguments(name):
    """What the module's main() hands to AnsibleModule, or None for a file that only documents an action."""

    def catch(_, argument_spec, **more):
        raise _Caught({"argument_spec": argument_spec, **more})

    if not hasattr(module(name), "main"):
        return None
    with mock.patch.object(AnsibleModule, "__init__", catch):
        try:
            module(name).main()
        except _Caught as caught:
            return caught.args[0]
    raise AssertionError(f"{name}.main() made no AnsibleModule")


def yaml_blocks(page):
    fenced = re.findall(r"^( *)```ya?ml\n(.*?)^\1```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)
    return [document for _, block in fenced for document in yaml.safe_load_all(textwrap.dedent(block))]


def write_files(page, directory):
    """Each of the page's YAML blocks whose first line names its file, as in `# hooks/check.yml`."""
    for name, text in re.findall(r"^```yaml\n# (\S+\.yml)\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def mappings_in(value):
    """Every map in a document, at any depth."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from mappings_in(item)
