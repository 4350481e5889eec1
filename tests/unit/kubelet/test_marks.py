from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.kube.plugins.module_utils._host.kubelet.marks import NONE, Marks, drift, kubelet_may_set
from ansible_collections.muster.kube.plugins.module_utils._labels import Taint


def marks(keys):
    pairs = st.dictionaries(st.sampled_from(keys), st.sampled_from("12"))
    return st.builds(
        lambda labels, taints: Marks.of(labels, [Taint(*each, "NoSchedule") for each in taints.items()]), pairs, pairs
    )


def patched(document, patch):
    if not isinstance(patch, dict):
        return patch
    result = {**document, **{key: patched(document.get(key, {}), value) for key, value in patch.items()}}
    return {key: value for key, value in result.items() if value is not None}


def node_with(present):
    return {
        "metadata": {"labels": present.labels},
        "spec": {"taints": [each.as_api() for each in present.taints.values()]},
    }


@given(marks("xy"), st.lists(marks("abc"), min_size=1, max_size=4))
def test_any_series_of_edits_leaves_exactly_ours_and_theirs(theirs, edits):
    node = node_with(theirs)
    for wanted in edits:
        node = patched(node, drift(node, wanted, NONE, NONE.keys).patch or {})
        assert Marks.on(node) == theirs.plus(wanted)
        assert len(node["spec"]["taints"]) == len(theirs.plus(wanted).taints)
        assert drift(node, wanted, NONE, NONE.keys).patch is None


def test_what_a_node_registered_with_can_be_removed_unless_its_pool_has_taken_it():
    registered = Marks.of({"a": "1", "b": "1"}, [Taint("t", "", "NoSchedule")])
    node = node_with(registered)
    pools = Marks.of({"b": "2"}, ())
    assert Marks.on(patched(node, drift(node, NONE, pools, registered.keys).patch)).lines() == ["label b=1"]


def test_only_the_labels_that_a_kubelet_accepts_go_on_its_command_line():
    allowed = [
        "rack",
        "muster.kube/pool",
        "topology.kubernetes.io/zone",
        "a.node.kubernetes.io/x",
        "notkubernetes.io/x",
    ]
    refused = ["node-role.kubernetes.io/x", "node-restriction.kubernetes.io/x", "kubernetes.io/role", "a.k8s.io/x"]
    assert list(filter(kubelet_may_set, allowed + refused)) == allowed


def test_a_host_name_label_that_is_no_longer_set_goes_back_to_the_nodes_name():
    label = "kubernetes.io/hostname"
    node = {"metadata": {"name": "n", "labels": {label: "x", "a": "1"}}, "spec": {}}
    patch = drift(node, NONE, NONE, {"labels": [label, "a"], "taints": []}).patch
    assert patch["metadata"]["labels"] == {label: "n", "a": None}
