import os

import yaml

from ansible_collections.muster.kube.plugins.modules import node_pool
from support import until
from support.ansible import call
from support.api_tier import write_kubeconfig
from support.commands import example, shell
from support.documentation import yaml_blocks


def test_the_pages_commands_give_a_token_that_can_make_a_pool(api, nodes, tmp_path):
    (permissions,) = yaml_blocks("docs/rbac.md")
    (tmp_path / "rbac.yml").write_text(yaml.safe_dump(permissions))
    admin = {"KUBECONFIG": api.kubeconfig, "HOME": tmp_path, "PATH": f"{api.binaries}:{os.environ['PATH']}"}
    shell(example("docs/rbac.md", "kubectl apply"), cwd=tmp_path, **admin)
    token = shell(example("docs/rbac.md", "kubectl create token"), **admin).strip()
    narrow = write_kubeconfig(tmp_path / "config", api.url, api.authority.cert, token=token)

    options = {"kubeconfig": str(narrow), "name": "web", "machines": nodes.add("a"), "size": 1, "adopt": True}
    until(lambda: not call(node_pool.MODULE, **options).get("failed"), "the grants are in force", 20)
    assert nodes["a"].labels["muster.kube/pool"] == "web"
