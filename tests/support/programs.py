"""Releases that no package has, built from the Go modules that tests/programs names. Only `full` tests need them."""

import hashlib
import re
import sys

from ansible_collections.muster.kube.plugins.module_utils._lab import packages
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from support import ROOT

MODULES = ROOT / "tests" / "programs"
#: Without debugging information a build takes less time, and a third less space.
_LEAN = "-gcflags=all=-dwarf=false"


def version(name):
    """The release that tests/programs/<name> pins, such as 1.36.3 for kubernetes-1.36."""
    text = (MODULES / name / "go.mod").read_text()
    module = "k8s.io/kubernetes|go.etcd.io/etcd/server/v3|github.com/containerd/containerd/v2"
    wanted = re.escape(name.rpartition("-")[2])
    return re.search(rf"(?:{module}) v({wanted}\.\d+)", text)[1]


def _stamps(name):
    """Kubernetes and containerd learn their version from the linker. etcd has it in its source."""
    release = version(name)
    major, minor, _patch = release.split(".")
    if name.startswith("containerd"):
        return {"github.com/containerd/containerd/v2/version.Version": f"v{release}"}
    values = {"gitVersion": f"v{release}", "gitMajor": major, "gitMinor": minor, "gitTreeState": "clean"}
    stamped = ("k8s.io/component-base/version", "k8s.io/client-go/pkg/version")
    return {f"{package}.{key}": value for package in stamped for key, value in values.items()}


def built_addons():
    """The directory that holds the programs of the built-in add-ons."""
    digest = hashlib.sha256((MODULES / "addons/go.mod").read_bytes()).hexdigest()[:12]
    return _build("addons", packages.default_cache() / "go" / f"addons-{digest}", {})


def built(name):
    """The directory that holds the module's programs. Kubernetes takes many minutes, the first time."""
    if name == "addons":
        return built_addons()
    return _build(name, packages.default_cache() / "go" / f"{name.rpartition('-')[0]}-{version(name)}", _stamps(name))


def _build(name, directory, stamps):
    if not (directory / ".complete").exists():
        flags = "-ldflags=-s -w " + " ".join(f"-X {key}={value}" for key, value in stamps.items())
        command = ("go", "build", "-C", MODULES / name, _LEAN, flags, "-o", f"{directory}/", "tool")
        run(*command, env={"CGO_ENABLED": "0"}, timeout=7200)
        for folder, program in (("server", "etcd"), ("cmd", "netpol")):
            if (directory / folder).exists():
                (directory / folder).rename(directory / program)
        (directory / ".complete").touch()
    return directory


if __name__ == "__main__":
    for each in sys.argv[1:] or sorted(path.name for path in MODULES.iterdir()):
        print(built(each), flush=True)
