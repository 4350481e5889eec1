"""The tutorial, step by step, on two stock container machines."""

import re
import shlex

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab.upstream.catalog import Catalog
from support import ROOT
from support.commands import example
from support.documentation import yaml_blocks

PAGE = "docs/tutorial.md"


@pytest.mark.full
def test_each_step_does_what_the_page_says(lab, upstream, newcomer):
    def typed(command):
        print(output := newcomer.sh(command))
        assert "warning" not in output.lower()
        return output

    upstream.serve(Catalog(lab.spec.cache, lab.spec.suite))
    lab.reset(*lab.workers)
    newcomer.write_the_files(*map(lab.address, lab.workers), containers=("small", "big"), page=PAGE)
    (settings,) = re.findall(r"^```ini\n(.*?)^```", (ROOT / PAGE).read_text(), re.M | re.S)
    newcomer.sh(f"printf %s {shlex.quote(settings)} > ansible.cfg")
    _hosts, _cluster, pool, job, change = yaml_blocks(PAGE)
    site, big = example("docs/tutorial.md", "ansible-playbook -i inventory muster.kube.site"), lab.workers[1]

    assert "TASK [" not in typed(site)
    assert newcomer.kubectl("get", "nodes").count(" Ready ") == 1
    newcomer.add_to_the_inventory(pool)
    typed(site)
    assert newcomer.kubectl("get", "nodes").count(" Ready ") == 2
    newcomer.add_to_the_inventory(job)
    assert "hello | hello from the pool general" in typed(site)

    newcomer.add_to_the_inventory(change)
    plan = typed(example("docs/tutorial.md", "ansible-playbook -i inventory muster.kube.site --check"))
    assert (bool(re.search(r"update +big", plan)), "+maxPods: 150" in plan) == (True, True)
    capacity = ("get", "node", big, "--output=jsonpath={.status.capacity.pods}")
    assert newcomer.kubectl(*capacity) == "110"
    typed(site)
    assert newcomer.kubectl(*capacity) == "150"
    status = typed(example("docs/tutorial.md", "ansible-playbook -i inventory muster.kube.status"))
    assert all(word in status for word in ("small", "general", big, "hello"))
