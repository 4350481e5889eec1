from pathlib import Path

import pytest
import yaml

from support.pool_lab import Site, documented_account, workloads_in

CONVERGED = yaml.safe_load((Path(__file__).parents[1] / "inventory/hosts.yml").read_text())["all"]["vars"]


@pytest.fixture
def site(lab, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    with documented_account(lab, directory) as kubeconfig:
        site = Site(lab, directory, kubeconfig, CONVERGED["muster_pools"])
        site.start().succeeds()
        yield site
    lab.forget_pools()
    lab.reset()


@pytest.fixture
def workloads(lab):
    with workloads_in(lab, "test-pools") as made:
        yield made
