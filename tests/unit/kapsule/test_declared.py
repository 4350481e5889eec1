"""Entries of muster_pools are checked without a request. tests/integration/kapsule applies them."""

import pytest
import yaml

from ansible_collections.muster.kube.plugins.module_utils._errors import InputError
from ansible_collections.muster.kube.plugins.module_utils._kapsule.declared import check_declared
from ansible_collections.muster.kube.plugins.module_utils._kapsule.spec import WantedPool
from ansible_collections.muster.kube.plugins.modules import kapsule_pool
from support.documentation import PAGES, mappings_in, yaml_blocks


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"autoscalling": True}, "muster_pools[1]: has the unknown key 'autoscalling'. Did you mean 'autoscaling'?"),
        ({"machines": "all"}, "muster_pools[1]: has the unknown key 'machines'"),
        ({"cluster_id": None}, "muster_pools[1].cluster_id: is missing"),
        ({"node_type": None}, "muster_pools[1].node_type: is missing"),
        ({"taints": ["a"]}, "muster_pools[1].taints[0]: 'a' has no effect"),
        ({"autoscaling": True, "min_size": 2}, "muster_pools[1].size: 1 is below min_size"),
        ({"upgrade_policy": {"max_unavailable": 0}}, "muster_pools[1].upgrade_policy: allows no surge"),
        ({"kubelet_args": {"maxPods": 1}, "kubelet_config": {}}, "muster_pools[1].kubelet_args: is another name"),
        ({"profile": "lost"}, "muster_pools[1].profile: there is no profile 'lost'"),
    ],
    ids=str,
)
def test_a_bad_entry_is_refused_by_its_place_in_the_list(fake, change, words):
    entry = {"name": "web", "provider": "kapsule", "cluster_id": fake.cluster_id, "node_type": "DEV1-M", "size": 1}
    assert check_declared(entry, "muster_pools[1]") == "web"
    with pytest.raises(InputError) as refusal:
        check_declared({**entry, **change}, "muster_pools[1]")
    assert str(refusal.value).startswith(words)
    assert fake.requests == []


def test_every_example_of_a_kapsule_pool_parses():
    found = list(mappings_in([yaml.safe_load(kapsule_pool.EXAMPLES), *map(yaml_blocks, PAGES)]))
    tasks = [WantedPool.parse(each["muster.kube.kapsule_pool"]) for each in found if "muster.kube.kapsule_pool" in each]
    entries = [check_declared(each, "muster_pools") for each in found if each.get("provider") == "kapsule"]
    assert len(tasks) >= 5
    assert "burst" in entries
