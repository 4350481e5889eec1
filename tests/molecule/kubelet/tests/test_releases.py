"""The role's tables of removed flags and gates, against the real kubelets."""

import pytest

from ansible_collections.muster.kube.plugins.module_utils import _releases as releases
from ansible_collections.muster.kube.plugins.module_utils._host.kubelet import removals
from ansible_collections.muster.kube.plugins.module_utils._lab.spec import RELEASES
from ansible_collections.muster.kube.plugins.module_utils._values import Version
from support.current_releases import CURRENT, binaries

pytestmark = pytest.mark.full


@pytest.mark.parametrize("release", [*RELEASES, *CURRENT])
def test_a_kubelet_refuses_what_the_tables_say_and_takes_what_goes_next(site, lab, release):
    version = Version.parse(release, "release")
    lab.copy(site.c, binaries(release) / "kubelet" if release in CURRENT else lab.kubelet(release), "/var/tmp/kubelet")

    def refused(names, flag, words):
        # Its config is missing, so it ends once it has read its flags.
        attempt = f"/var/tmp/kubelet --config=/nowhere {flag} 2>&1 | grep -q '{words}'"
        return set(lab.sh(site.c, f"for name in {' '.join(names)}; do ! {attempt} || echo $name; done").split())

    every_flag = removals.flags_gone(releases.NEWEST)
    assert refused(every_flag, "--$name=1", "unknown flag") == removals.flags_gone(version)
    gone, next_to_go = removals.gates_gone(version), removals.gates_gone(Version(1, version.minor + 1))
    assert refused(next_to_go, "--feature-gates=$name=true", "unrecognized feature gate") == gone
