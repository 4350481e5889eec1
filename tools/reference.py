"""Writes docs/reference/ and meta/schema.json, from the tables of options and the roles' argument specs."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import yaml

from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.table import CLUSTER
from ansible_collections.muster.kube.plugins.module_utils._control_plane.config.variables import VARIABLES
from ansible_collections.muster.kube.plugins.module_utils._job.options.table import IN_A_SET
from ansible_collections.muster.kube.plugins.module_utils._kapsule import table as kapsule
from ansible_collections.muster.kube.plugins.module_utils._pool.options import table as pool
from ansible_collections.muster.kube.plugins.module_utils._reference import json_schema, rows

ROOT = Path(__file__).resolve().parents[1]
ROLES = ("kubelet", "containerd", "reconciler", "lab")
_NOTE = "`make reference` writes this page. A duration is a number of seconds, or a form such as `90s` or `1h30m`."


def _page(title: str, **sections: Iterable[Sequence[str]]) -> str:
    lines = [f"# {title}", "", _NOTE]
    for heading, table in sections.items():
        lines += ["", f"## {heading}"] if len(sections) > 1 else []
        lines += ["", "| name | type | default | meaning |", "|---|---|---|---|"]
        lines += ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in table]
    return "\n".join(lines) + "\n"


def _variables(role: str) -> Iterator[Sequence[str]]:
    specs = yaml.safe_load((ROOT / "roles" / role / "meta" / "argument_specs.yml").read_text())
    for name, option in specs["argument_specs"]["main"]["options"].items():
        value, about = option.get("default"), option["description"]
        default = "" if value is None else f"`{value if isinstance(value, str) else json.dumps(value)}`"
        meaning = re.sub(r"\b[CEOV]\(([^)]*)\)", r"`\1`", about if isinstance(about, str) else " ".join(about))
        yield f"`{name}`", option.get("type", "str").replace("raw", ""), default, meaning


def files() -> dict[str, str]:
    """By path."""
    variables = json_schema(VARIABLES)["properties"]
    schema = {"$schema": "http://json-schema.org/draft-07/schema#", "title": "muster.kube", "properties": variables}
    return {
        "docs/reference/cluster.md": _page("muster_cluster", all=rows(CLUSTER)),
        "docs/reference/pools.md": _page("muster_pools", Machines=rows(pool.ENTRY), Kapsule=rows(kapsule.ENTRY)),
        "docs/reference/jobs.md": _page("muster_jobs", all=rows(IN_A_SET)),
        "docs/reference/roles.md": _page("The roles' variables", **{role: _variables(role) for role in ROLES}),
        "meta/schema.json": json.dumps(schema, separators=(",", ":")) + "\n",
    }


if __name__ == "__main__":
    (ROOT / "docs" / "reference").mkdir(exist_ok=True)
    for path, text in files().items():
        (ROOT / path).write_text(text)
