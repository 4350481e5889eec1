"""The README's example on the real release's binaries, with its worker in a stock VM that has swap.

Emulation is too slow for the control plane, so that is a container. docs/limits.md has the measurement.
"""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab.upstream.catalog import Catalog
from ansible_collections.muster.kube.plugins.module_utils._lab.upstream.programs import CONTAINERD, KUBERNETES, Programs
from support import programs, until
from support.vm import Vm

pytestmark = [pytest.mark.full, pytest.mark.timeout(7200)]


@pytest.fixture
def vm(lab, upstream, newcomer, tmp_path_factory):
    catalog = Catalog(lab.spec.cache, "bookworm", "go")
    catalog.build(Programs(*map(programs.built, ("kubernetes-1.36", "etcd-3.6", "containerd-2.3"))))
    upstream.serve(catalog)
    lab.reset(small := lab.workers[0])
    with Vm(lab, tmp_path_factory.mktemp("big"), name="big") as big:
        newcomer.patience = 3600
        newcomer.write_the_files(lab.address(small), big.address, containers=["small"])
        yield big


def swap_of(vm):
    return vm.sh("swapon --show=NAME --noheadings")


def the_example_ends_in_the_jobs_output_with_no_warning(vm, newcomer):
    assert swap_of(vm) == "/dev/vdb"
    output = newcomer.site()
    assert "hello | hello from the pool general" in output
    assert "warning" not in output.lower(), output
    assert swap_of(vm) == ""
    versions = "{range .items[*].status.nodeInfo}{.kubeletVersion} {.containerRuntimeVersion} {end}"
    runs = [f"v{KUBERNETES}", f"containerd://{CONTAINERD}"]
    assert newcomer.kubectl("get", "nodes", f"--output=jsonpath={versions}").split() == 2 * runs


def a_backup_restores(newcomer):
    newcomer.restores_a_backup()


def after_a_reboot_the_worker_has_no_swap_and_its_pods_work(vm, newcomer):
    vm.reboot()
    assert swap_of(vm) == ""
    # A node that has rebooted is Ready before its kube-proxy has started again.
    until(
        lambda: vm.sh("timeout 10 bash -c ': </dev/tcp/10.96.0.10/53' && echo open", check=False),
        "the DNS Service answers",
        600,
    )
    newcomer.resolves_names()


def test_the_example_runs_on_a_vm_that_then_reboots(vm, newcomer):
    the_example_ends_in_the_jobs_output_with_no_warning(vm, newcomer)
    a_backup_restores(newcomer)
    after_a_reboot_the_worker_has_no_swap_and_its_pods_work(vm, newcomer)
