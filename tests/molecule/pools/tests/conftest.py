from pathlib import Path

import pytest
import yaml

from support.pool_lab import Site, documented_account, workloads_in

CONVERGED = yaml.safe_load((Path(__file__).parents[1] / "inventory/hosts.yml").read_text())["all"]["vars"]


@pytest.fixture(scope="session")
def site(lab, tmp_path_factory):
    directory = tmp_path_factory.mktemp("site")
    with documented_account(lab, directory) as kubeconfig:
        yield Site(lab, directory, kubeconfig, CONVERGED["muster_pools"])


@pytest.fixture(scope="session")
def workloads(lab):
    with workloads_in(lab, "test-pools") as made:
        yield made
