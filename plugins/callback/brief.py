# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
# Ansible's base class for callbacks carries no types.
# mypy: disable-error-code="no-untyped-call"

from __future__ import annotations

DOCUMENTATION = r"""
name: brief
type: stdout
short_description: Shows the plan, progress, jobs' output, each failure once, and a summary
version_added: 0.2.0
author: The muster.kube maintainers (!UNKNOWN)
description:
  - The collection's playbooks print their own plan and progress. This callback leaves out the list of plays and tasks
    around that.
  - Warnings, diffs and the messages of C(debug) tasks are shown. A failure that is rescued or ignored is not.
  - Choose it with C(ANSIBLE_STDOUT_CALLBACK=muster.kube.brief), or C(stdout_callback) in C(ansible.cfg). To see every
    task, use the default callback.
"""

import time
from typing import Any

from ansible import constants, context
from ansible.playbook.block import Block
from ansible.plugins.callback import CallbackBase

from ..module_utils._clock import spoken
from ..module_utils._values import listed


def _is_rescued(task: Any) -> bool:
    inner = task
    while (outer := inner._parent) is not None:
        if isinstance(outer, Block) and outer.rescue:
            later = {each._uuid for each in (*outer.rescue, *outer.always)}
            if inner._uuid not in later:
                return True
        inner = outer
    return False


def _message(result: dict[str, Any]) -> str:
    failed = [item for item in result.get("results") or () if isinstance(item, dict) and item.get("failed")]
    if failed:
        return "\n".join(dict.fromkeys(map(_message, failed)))
    said = (result.get(key) for key in ("censored", "msg", "stderr"))
    return "\n".join(str(each).strip() for each in said if each) or "It gave no reason."


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "muster.kube.brief"

    def __init__(self) -> None:
        super().__init__()
        self._began = time.monotonic()
        self._shown: set[str] = set()
        #: By host: its last failure that a block was to rescue, in case the run fails with nothing else said.
        self._rescued: dict[str, Any] = {}

    def _fail(self, result: Any) -> None:
        message, task = _message(result.result), result.task
        is_ours = str(task.resolved_action).startswith("muster.kube.")
        if is_ours and result.result.get("censored"):
            # The result holds a secret. The message is masked, and Ansible keeps it apart.
            self._shown.add(message)
            self._handle_exception(result.result)
        elif message not in self._shown:
            self._shown.add(message)
            # Our own errors name their subject. Anyone else's need the task to be understood.
            where = "" if is_ours else f" in '{task.get_name()}'"
            self._display.display(f"FAILED on {result.host.get_name()}{where}: {message}", color=constants.COLOR_ERROR)  # type: ignore[attr-defined]

    def v2_runner_on_failed(self, result: Any, ignore_errors: bool = False) -> None:
        self._handle_warnings(result.result)
        if not ignore_errors and _is_rescued(result.task):
            self._rescued[result.host.get_name()] = result
        elif not ignore_errors:
            self._fail(result)

    def v2_runner_on_unreachable(self, result: Any) -> None:
        if not result.task.ignore_unreachable:
            self._fail(result)

    def v2_runner_on_ok(self, result: Any) -> None:
        self._handle_warnings(result.result)
        if result.task.resolved_action == "ansible.builtin.debug":
            for each in result.result.get("results") or [result.result]:
                said = each.get("msg", {key: value for key, value in each.items() if key not in ("changed", "failed")})
                self._display.display("\n".join(map(str, said)) if isinstance(said, list) else str(said))

    def v2_on_file_diff(self, result: Any) -> None:
        for each in result.result.get("results") or [result.result]:
            if each.get("changed") and each.get("diff"):
                self._display.display(self._get_diff(each["diff"]))

    def v2_playbook_on_stats(self, stats: Any) -> None:
        failed = sorted(
            {*stats.failures, *stats.dark}
            - {host for host in stats.failures if not (stats.failures[host] or stats.dark.get(host))}
        )
        for host in failed if not self._shown else ():
            if host in self._rescued:
                self._fail(self._rescued[host])
        took, is_a_check = spoken(time.monotonic() - self._began), context.CLIARGS.get("check")
        if failed:
            summary = f"Failed after {took}, on {listed(failed)}."
        elif any(stats.changed.values()):
            summary = (
                "This was a check: a real run would make changes." if is_a_check else f"Done in {took}, with changes."
            )
        else:
            summary = f"Done in {took}. Nothing had to change."
        self._display.display(summary, color=constants.COLOR_ERROR if failed else constants.COLOR_OK)  # type: ignore[attr-defined]
