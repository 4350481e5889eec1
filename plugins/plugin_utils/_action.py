"""Runs a module in the controller's own process, which is many times quicker and lets it show progress."""

from __future__ import annotations

import contextlib
import functools
import multiprocessing
import os
import signal
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from ansible.module_utils.errors import UnsupportedError
from ansible.plugins.action import ActionBase
from ansible.plugins.callback import CallbackBase
from ansible.utils.display import Display

from ..module_utils import _values as values
from ..module_utils._errors import InputError
from ..module_utils._module import HOLDS_SECRETS, UNMASKED, Module, Reporter, Result
from ._as_typed import check_as_typed
from ._paths import with_located_credentials

# Ansible loads an action once and then forks for each task, so importing here spares every task the cost.
with contextlib.suppress(ImportError):
    import urllib3  # noqa: F401

display = Display()


def plain(value: Any) -> Any:
    """The value in built-in types, free of Ansible's tags and lazy containers."""
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, Sequence) and not isinstance(value, bytes):
        return [plain(item) for item in value]
    if isinstance(value, bool) or value is None:
        return value
    for kind in (int, float):
        if isinstance(value, kind):
            return kind(value)
    return value


@functools.cache
def end_with_parent() -> None:
    """Kills this worker, and what it has started, once its ansible-playbook is gone. Call it at the top of `run`.

    A worker has a session of its own, so neither `kill -9` nor a closed terminal reaches it. It would work on unseen,
    beside the next run.
    """
    parent = multiprocessing.parent_process()
    if parent is None:
        return

    def end_if_orphaned() -> None:
        if os.getppid() != parent.pid:
            kill = os.killpg if os.getpgrp() == os.getpid() else os.kill
            kill(os.getpid(), signal.SIGKILL)

    def watch() -> None:
        # The parent's sentinel will not do: every worker that was forked later holds it open.
        while True:
            time.sleep(0.05)
            end_if_orphaned()

    end_if_orphaned()
    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def unlogged(connection: Any) -> Iterator[None]:
    """At -vvv ssh prints a module's whole reply, which may hold secrets.

    Only then, because this also hides why a host is unreachable.
    """
    context = connection._play_context
    before = context.no_log
    context.no_log = before or max(display.verbosity, display.log_verbosity) >= 3
    try:
        yield
    finally:
        context.no_log = before


class InProcessAction(ActionBase):
    """Subclasses name their `module`. It runs as a real module whenever the task asks for what only that can give."""

    module: ClassVar[Module]

    _supports_async = True

    @functools.cached_property
    def report(self) -> Reporter:
        return Reporter(None if self._task.no_log else display.display)

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        end_with_parent()
        task_vars = task_vars or {}
        super().run(tmp, task_vars)
        args = plain(self._task.args)
        local = self._connection.transport.rpartition(".")[2] == "local"
        try:
            check_as_typed(self._task.args, "", self._loader)
            args = self.on_the_controller(args, task_vars) if local else args
        except InputError as error:
            return {"changed": False, "failed": True, "msg": str(error)}
        is_real = not local or self._task.async_val or self._connection.become or any(self._task.environment or ())
        result = self._run_as_module(args, task_vars) if is_real else self._run_here(args)
        if result.get(HOLDS_SECRETS) and not self._task.no_log:
            self._hide(result)
        return result

    def _hide(self, result: Result) -> None:
        """Only under no_log does Ansible register a result and not print it. It still prints a failure's message."""
        self._task.no_log = True
        if result.get("changed") and result.get("diff"):
            display.display(CallbackBase()._get_diff(result["diff"]))

    def on_the_controller(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        """The options of a task that runs here, where Ansible's search path gives relative paths their meaning."""
        return with_located_credentials(args, task_vars)

    def _run_as_module(self, args: dict[str, Any], task_vars: dict[str, Any]) -> Result:
        detached = bool(self._task.async_val) and not self._connection.has_native_async
        # The result of a detached module does not come back through this action, so it must be hidden beforehand.
        if detached and self._task.poll and self.module.find_secrets and any(self.module.find_secrets(args)):
            self._task.no_log = True
        args = {**args, UNMASKED: bool(self._task.no_log or not detached)}
        try:
            with unlogged(self._connection):
                return dict(self._execute_module(module_args=args, task_vars=task_vars, wrap_async=detached))
        finally:
            if not detached:
                self._remove_tmp_path(self._connection._shell.tmpdir)  # type: ignore[no-untyped-call]

    def _run_here(self, args: dict[str, Any]) -> Result:
        report = self.report
        try:
            checked = self.module.checked(args)
        except InputError as error:
            report.secrets.add(*self.module.secrets_of(args))
            return {"changed": False, "failed": True, "msg": report.shown(str(error))}
        if checked.error_messages:
            report.secrets.add(*checked._no_log_values, *self.module.secrets_of(args))
            message = checked.error_messages[0]
            unknown = sorted(set(args) & checked.unsupported_parameters)
            if unknown and isinstance(checked.errors[0], UnsupportedError):
                message = (
                    f"{unknown[0]}: there is no such option. {values.suggestion(unknown[0], self.module.argument_spec)}"
                )
            return {"changed": False, "failed": True, "msg": report.shown(message)}
        result = self.module.execute(
            checked.validated_parameters, report, check_mode=bool(self._task.check_mode), diff=bool(self._task.diff)
        )
        for warning in () if self._task.no_log else report.warnings:
            display.warning(warning)
        return report.unmasked or result
