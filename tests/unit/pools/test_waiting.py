"""What `status` says that a node waits for."""

from ansible_collections.muster.kube.plugins.module_utils._pool import waiting
from ansible_collections.muster.kube.plugins.module_utils._pool.model import Node


def noted(node, found):
    annotations = node.annotations | waiting.patch(node, found).get("metadata", {}).get("annotations", {})
    return {key: value for key, value in annotations.items() if value is not None}


def test_a_reboot_is_awaited_until_the_node_has_another_boot_id_or_a_patch_finds_no_need():
    node = Node("a", boot_id="1")
    node = Node("a", boot_id="1", annotations=noted(node, waiting.for_a_reboot(node, "a new kernel")))
    assert waiting.reasons(node) == ["waits for a reboot (a new kernel)"]
    assert waiting.reasons(Node("a", boot_id="2", annotations=node.annotations)) == []
    assert waiting.patch(node, {waiting.FOR_A_WINDOW: ""}) == {}, "a run that does not patch cannot tell"
    assert noted(node, waiting.for_a_reboot(node, "")) == {}
