import os
import uuid

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab import packages
from ansible_collections.muster.kube.plugins.modules.addon import MODULE
from support.ansible import call
from support.api_tier import ApiTier


@pytest.fixture(scope="package")
def api(tmp_path_factory):
    """A server of their own, since add-ons leave CRDs and cluster roles."""
    # As kubeadm's does, it accepts Calico's DaemonSet. It has no node, so no such pod is ever made.
    flags = {"kube-apiserver": ["--allow-privileged=true"]}
    with ApiTier(tmp_path_factory.mktemp("addons"), flags=flags) as tier:
        yield tier


@pytest.fixture(scope="package")
def cluster(api):
    return api.cluster


@pytest.fixture
def name():
    """For the add-on, and for whatever else of a test must be unique."""
    return f"a{uuid.uuid4().hex[:8]}"


@pytest.fixture
def addon(api, name):
    def run(**options):
        return call(MODULE, **{"kubeconfig": str(api.kubeconfig), "name": name, **options})

    return run


@pytest.fixture(params=["3.19", "4.2"])
def helm(request, monkeypatch, tmp_path):
    """Puts that helm on the PATH, with a home of its own."""
    folder = packages.helm(packages.default_cache(), request.param).fetch().bin
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    for kind in ("CACHE", "CONFIG", "DATA"):
        monkeypatch.setenv(f"HELM_{kind}_HOME", str(tmp_path / "helm" / kind))
    return folder / "helm"
