import re
from dataclasses import replace

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._host.containerd.spec import ContainerdSpec
from ansible_collections.muster.kube.plugins.module_utils._host.kubelet import binary, schema
from ansible_collections.muster.kube.plugins.module_utils._host.kubelet.spec import KubeletSpec
from ansible_collections.muster.kube.plugins.module_utils._host.parts import Blob
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from support import ROOT, candidates
from support.planning import DEFAULTS

PAGES = {name: (ROOT / f"docs/{name}.md").read_text() for name in ("kubelet", "containerd", "air-gapped", "nixos")}
EXAMPLES = [block for text in PAGES.values() for block in re.findall(r"```yaml\n(.*?)```", text, re.DOTALL)]


@pytest.mark.parametrize("role", ["kubelet", "containerd"])
def test_the_defaults_are_those_of_the_argument_specs(role):
    specs = yaml.safe_load((ROOT / f"roles/{role}/meta/argument_specs.yml").read_text())
    documented = {name: option.get("default") for name, option in specs["argument_specs"]["main"]["options"].items()}
    assert {name: value for name, value in DEFAULTS.items() if name.startswith(role)} == documented


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_example_is_accepted(example):
    document = yaml.safe_load(example)
    variables = document[0]["vars"] if isinstance(document, list) else document
    assert candidates.spec(**variables.pop("muster_cluster", {})).present
    assert set(variables) - set(DEFAULTS) <= {"muster_kubeconfig"}
    ContainerdSpec.parse(variables)
    schema.validate(KubeletSpec.parse(variables, {}).configs["kubelet_config"], "kubelet_config")


def test_the_pages_name_only_variables_that_exist():
    assert set(re.findall(r"\b(?:kubelet|containerd)_[a-z_]*[a-z]\b", "".join(PAGES.values()))) <= set(DEFAULTS)


def test_the_documented_download_is_the_one_that_the_role_asks_for():
    asked = []

    class Offline:
        def versions(self, source):
            return []

        def newest_release(self, series):
            return replace(series, patch=9)

        def binary(self, source, arch):
            asked.append(source)
            return Blob("", "")

        def version_of(self, blob):
            return None

    found = binary.find(KubeletSpec.parse({"kubelet_version": "1.33"}, {}), "arm64", None, Version(1, 34, 3), Offline())
    (documented,) = re.findall(r"https://dl\.k8s\.io/\S+/kubelet", PAGES["air-gapped"])
    url = documented.format(version="1.33.9", arch="arm64")
    assert (asked[0].location, asked[0].checksum, found.certain) == (url, f"sha256:{url}.sha256", False)
