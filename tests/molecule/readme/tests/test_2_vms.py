"""The README's example on two VMs with swap, with only the addresses changed, and on the real release's binaries."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab.upstream.catalog import Catalog
from ansible_collections.muster.kube.plugins.module_utils._lab.upstream.programs import CONTAINERD, KUBERNETES, Programs
from support import programs
from support.vm import Vm

pytestmark = [pytest.mark.full, pytest.mark.timeout(7200)]


@pytest.fixture(scope="module")
def vms(lab, upstream, newcomer, tmp_path_factory):
    catalog = Catalog(lab.spec.cache, "bookworm", "go")
    catalog.build(Programs(*map(programs.built, ("kubernetes-1.36", "etcd-3.6", "containerd-2.3"))))
    upstream.serve(catalog)
    with (
        Vm(lab, tmp_path_factory.mktemp("small"), name="small", number=1) as small,
        Vm(lab, tmp_path_factory.mktemp("big"), name="big", number=2) as big,
    ):
        newcomer.patience = 3600
        newcomer.write_the_files(small.address, big.address, in_containers=False)
        yield small, big


def swap_of(vms):
    return [vm.sh("swapon --show=NAME --noheadings") for vm in vms]


def test_the_example_ends_in_the_jobs_output_with_no_warning(vms, newcomer):
    assert swap_of(vms) == ["/dev/vdb", "/dev/vdb"]
    output = newcomer.site()
    assert "hello | hello from the pool general" in output
    assert "warning" not in output.lower(), output
    assert swap_of(vms) == ["", ""]
    versions = "{range .items[*].status.nodeInfo}{.kubeletVersion} {.containerRuntimeVersion} {end}"
    runs = [f"v{KUBERNETES}", f"containerd://{CONTAINERD}"]
    assert newcomer.kubectl("get", "nodes", f"--output=jsonpath={versions}").split() == 2 * runs


def test_a_backup_restores(vms, newcomer):
    newcomer.restores_a_backup()


def test_after_a_reboot_the_worker_has_no_swap_and_its_pods_work(vms, newcomer):
    vms[1].reboot()
    assert swap_of(vms) == ["", ""]
    newcomer.resolves_names()
