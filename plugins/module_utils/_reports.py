"""What muster_report writes: a run's plan and outcome, or the status, for programs and for pull requests."""

from __future__ import annotations

import difflib
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ._values import listed

Json = dict[str, Any]


@dataclass(frozen=True)
class Planned:
    """One step of a plan."""

    #: Such as "pool web".
    scope: str
    action: str
    hosts: Sequence[str] = ()
    reason: str = ""
    restarts: Sequence[str] = ()
    drains: bool = False

    @property
    def restarts_in_words(self) -> str:
        """To follow the reason."""
        return f" [restarts {listed(self.restarts)}]" if self.restarts else ""


@dataclass(frozen=True)
class Part:
    """Something that the status has looked at."""

    kind: str
    name: str
    state: str
    is_well: bool = True
    #: By the metric's name.
    figures: Mapping[str, float] = field(default_factory=dict)

    @property
    def problem(self) -> str:
        return f"{self.kind} {self.name}: {self.state}"


#: Each is a gauge, with the labels `kind` and `name`.
METRICS = {
    "muster_part_healthy": "1 if this part of the cluster is well.",
    "muster_pool_size": "How many members the pool should have.",
    "muster_pool_ready_nodes": "How many of the pool's members are Ready.",
    "muster_certificate_expiry_timestamp_seconds": "When the first of the host's certificates expires.",
    "muster_etcd_database_bytes": "The size of the member's database.",
    "muster_backup_timestamp_seconds": "When the newest backup on this controller was taken.",
    "muster_job_failed": "1 if the job, or the last run of its schedule, has failed.",
}


def of_the_status(parts: Sequence[Part], now: float) -> Json:
    problems = [part.problem for part in parts if not part.is_well]
    shown = [{"kind": p.kind, "name": p.name, "state": p.state, "healthy": p.is_well, **p.figures} for p in parts]
    return {"healthy": not problems, "problems": problems, "time": int(now), "parts": shown}


def as_metrics(status: Json) -> str:
    def gauge(name: str, about: str, samples: Mapping[str, object]) -> Iterator[str]:
        yield from (f"# HELP {name} {about}", f"# TYPE {name} gauge") if samples else ()
        yield from (f"{name}{labels} {value}" for labels, value in samples.items())

    def labels(part: Json) -> str:
        escaped = {key: re.sub(r'["\\]', r"\\\g<0>", part[key]).replace("\n", r"\n") for key in ("kind", "name")}
        return "{" + ",".join(f'{key}="{value}"' for key, value in escaped.items()) + "}"

    parts = [{**part, "muster_part_healthy": int(part["healthy"])} for part in status["parts"]]
    lines = [
        *gauge("muster_healthy", "1 if nothing is unwell.", {"": int(status["healthy"])}),
        *gauge("muster_problems", "How many things are unwell.", {"": len(status["problems"])}),
        *gauge("muster_status_timestamp_seconds", "When this was written.", {"": status["time"]}),
    ]
    for name, about in METRICS.items():
        lines += gauge(name, about, {labels(part): part[name] for part in parts if name in part})
    return "\n".join(lines) + "\n"


def changed_lines(diff: Mapping[str, Any]) -> list[str]:
    """Of one of Ansible's diffs, in the unified form and without the files' names."""
    if "prepared" in diff:
        return str(diff["prepared"]).splitlines()
    sides = (diff.get(side) or "" for side in ("before", "after"))
    before, after = (each if isinstance(each, str) else json.dumps(each, indent=1, sort_keys=True) for each in sides)
    return list(difflib.unified_diff(before.splitlines(), after.splitlines(), lineterm=""))[2:]


def shown_once(by_host: Mapping[str, Iterable[Mapping[str, str]]]) -> list[dict[str, str]]:
    """Hosts on which the same lines of a file change share one diff, which names them."""
    alike: dict[object, tuple[Mapping[str, str], list[str]]] = {}
    for host, diffs in sorted(by_host.items()):
        for diff in (diff for diff in diffs if "prepared" not in diff):
            edits = tuple(line for line in changed_lines(diff) if line.startswith(("+", "-")))
            alike.setdefault((diff["after_header"], edits), (diff, []))[1].append(host)
    return [
        {**diff, **dict.fromkeys(("before_header", "after_header"), f"{diff['after_header']} on {listed(hosts)}")}
        for diff, hosts in alike.values()
    ]


def _text(value: object) -> str:
    """On one line, and with no meaning in Markdown. Within code, nobody is mentioned and nothing is linked."""
    text = " ".join(str(value).split()).replace("|", r"\|")
    fence = _fence(text, 1)
    return f"{fence} {text} {fence}" if text else ""


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def as_markdown(run: Json) -> str:
    verdict = ("would change" if run["check"] else "changed") if run["changed"] else "nothing to change"
    lines = [f"## muster.kube.{run['playbook']}: {verdict if run['outcome'] == 'succeeded' else run['outcome']}"]
    if run["plan"]:
        lines += ["", "| where | action | hosts | why | restarts | drains |", "|---|---|---|---|---|---|"]
    for step in run["plan"]:
        cells = (step["scope"], step["action"], ", ".join(step["hosts"]), step["reason"], ", ".join(step["restarts"]))
        lines.append(f"| {' | '.join(map(_text, cells))} | {'yes' if step['drains'] else ''} |")
    for key, heading in (("errors", "Errors"), ("warnings", "Warnings"), ("undeclared", "No longer declared")):
        lines += ["", f"### {heading}", "", *(f"- {_text(each)}" for each in run[key])] if run[key] else []
    for diff in run["diffs"]:
        fence = _fence(diff["diff"], 3)
        lines += ["", f"### {_text(diff['of'])}", "", f"{fence}diff", diff["diff"], fence]
    return "\n".join(lines) + "\n"


#: The steps after which each playbook has nothing more to do.
_LAST_STEPS = {
    **dict.fromkeys(("site", "jobs"), ("jobs",)),
    **dict.fromkeys(("cluster", "restore"), ("addons",)),
    **dict.fromkeys(("pools", "patch", "roll", "verify"), ("finish",)),
    "reconcile": ("report",),
    "rotate": ("rotated",),
    "backup": ("plan", "close"),
    "status": ("status",),
    "validate": ("validate",),
}


def of_a_run(events: Sequence[Json]) -> Json:
    """An event is what one task has told. A run that is killed, or that ends in another's task, is `unfinished`."""
    playbook, is_over = "", True
    for event in events:
        playbook = (event.get("playbook") or playbook) if is_over else playbook
        is_over = event["step"] in _LAST_STEPS.get(playbook, ())

    def gathered(key: str) -> list[Any]:
        return [item for event in events for item in event.get(key, ())]

    errors, warnings, undeclared = (list(dict.fromkeys(gathered(key))) for key in ("errors", "warnings", "undeclared"))
    return {
        "changed": any(event["changed"] for event in events),
        "outcome": "failed" if errors else "succeeded" if is_over else "unfinished",
        "playbook": playbook,
        "check": events[0]["check"],
        "plan": gathered("plan"),
        "errors": errors,
        "warnings": warnings,
        "undeclared": undeclared,
        "diffs": gathered("diffs"),
    }
