import yaml

from ansible_collections.muster.kube.plugins.inventory import nodes
from ansible_collections.muster.kube.plugins.module_utils._pool.describe import plan_table, wave_title
from ansible_collections.muster.kube.plugins.module_utils._pool.options.spec import PoolSpec
from ansible_collections.muster.kube.plugins.module_utils._query import compile_query
from ansible_collections.muster.kube.plugins.module_utils._run.declared import parse_declared
from ansible_collections.muster.kube.plugins.modules import node_pool, node_pool_info
from support import ROOT
from support.documentation import mappings_in, yaml_blocks
from support.pool_cluster import Inventory
from support.pool_model import BAD_CONFIG, Rack

EXAMPLES = [
    *yaml_blocks("README.md"),
    *yaml_blocks("docs/tutorial.md"),
    *yaml_blocks("docs/pools.md"),
    *yaml_blocks("docs/day-two.md"),
    *yaml_blocks("docs/autoscaling.md"),
    *yaml_blocks("docs/on-demand.md"),
    *yaml_blocks("docs/maintenance.md"),
    *(yaml.safe_load(plugin.EXAMPLES) for plugin in (node_pool, node_pool_info, nodes)),
]


def examples_of(key):
    found = [mapping[key] for mapping in mappings_in(EXAMPLES) if key in mapping]
    assert found
    return found


def test_every_example_of_a_pool_parses():
    for pools in examples_of("muster_pools"):
        assert parse_declared(pools, Inventory(("big", "big_boxes", "spare_boxes")))
    existing = PoolSpec.parse({"name": "builders", "size": 1})
    for options in examples_of("muster.kube.node_pool"):
        assert PoolSpec.parse(options, current=existing).name == options["name"]


def test_every_example_of_a_query_finds_something():
    pools = [{"name": "a", "current_size": 1, "nodes": [{"name": "n", "status": "not_ready"}]}]
    for options in examples_of("muster.kube.node_pool_info"):
        assert all(compile_query(options.get("query"))(pools).values())


def test_every_example_of_the_inventory_plugin_uses_its_options():
    known = {*yaml.safe_load(nodes.DOCUMENTATION)["options"], "compose", "groups", "keyed_groups"}
    sources = [example for example in EXAMPLES if "plugin" in example]
    assert len(sources) == 2
    assert all(set(source) <= known for source in sources)


def test_the_plan_in_the_guide_is_the_one_that_the_planner_makes():
    pool = {"name": "builders", "size": 3, "upgrade_policy": {"max_surge": 1, "max_unavailable": 0}}
    built = Rack([f"big-{number}" for number in range(1, 5)])
    built.run(pool | {"version": "1.33.4"})
    shown = (ROOT / "docs/day-two.md").read_text().split("```")[1].strip().splitlines()
    made = plan_table(built.plan(pool | {"version": "1.34"}).waves).splitlines()
    assert [line.split()[:4] for line in shown] == [line.split()[:4] for line in made]


def test_the_readmes_stopped_roll_is_what_the_code_says():
    pool, built = {"name": "web", "size": 3}, Rack(["big-1", "big-2", "big-3"])
    built.run(pool)
    waves = built.run(pool | {"kubelet_config": BAD_CONFIG}).waves
    said = [plan_table(waves), wave_title(1, len(waves), waves[0]), f"FAILED on big-1: {built.errors['big-1']}"]
    assert "\n".join(["```", *said, "```"]) in (ROOT / "README.md").read_text()
