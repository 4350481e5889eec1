"""Releases that no package has, built from the Go modules that tests/programs names. Only `full` tests need them."""

import hashlib
import re
import sys

from ansible_collections.muster.kube.plugins.module_utils._lab import packages
from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from ansible_collections.muster.kube.plugins.module_utils._lab.spec import RELEASES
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


def _stamps(name, release):
    """Kubernetes and containerd learn their version from the linker. etcd has it in its source."""
    major, minor, _patch = release.split(".")
    if name.startswith("containerd"):
        return {"github.com/containerd/containerd/v2/version.Version": f"v{release}"}
    values = {"gitVersion": f"v{release}", "gitMajor": major, "gitMinor": minor, "gitTreeState": "clean"}
    stamped = ("k8s.io/component-base/version", "k8s.io/client-go/pkg/version")
    return {f"{package}.{key}": value for package in stamped for key, value in values.items()}


def built(name):
    """The directory that holds the module's programs. Kubernetes takes many minutes, the first time."""
    if name == "addons":
        return _build(name, f"addons-{hashlib.sha256((MODULES / name / 'go.mod').read_bytes()).hexdigest()[:12]}", {})
    if name == "conformance":
        return _build(name, f"{name}-{RELEASES[-1]}", _stamps(name, RELEASES[-1]), test="k8s.io/kubernetes/test/e2e")
    return _build(name, f"{name.rpartition('-')[0]}-{version(name)}", _stamps(name, version(name)))


def _build(name, folder_name, stamps, test=None):
    """`test` is a package whose tests become a program too."""
    directory = packages.default_cache() / "go" / folder_name
    if not (directory / ".complete").exists():
        flags = "-ldflags=-s -w " + " ".join(f"-X {key}={value}" for key, value in stamps.items())
        options, env = ("-C", MODULES / name, _LEAN, flags, "-o", f"{directory}/"), {"CGO_ENABLED": "0"}
        run("go", "build", *options, "tool", env=env, timeout=7200)
        if test:
            run("go", "test", *options, "-c", "-vet=off", test, env=env, timeout=7200)
        for folder, program in (("server", "etcd"), ("cmd", "netpol")):
            if (directory / folder).exists():
                (directory / folder).rename(directory / program)
        (directory / ".complete").touch()
    return directory


if __name__ == "__main__":
    for each in sys.argv[1:] or sorted(path.name for path in MODULES.iterdir()):
        print(built(each), flush=True)
