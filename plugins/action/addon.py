from __future__ import annotations

from typing import Any

from ..module_utils._module import Result
from ..modules.addon import MODULE
from ..plugin_utils._action import InProcessAction
from ..plugin_utils._paths import with_located_source


class ActionModule(InProcessAction):
    module = MODULE

    def on_the_controller(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        return super().on_the_controller(with_located_source(args, task_vars), task_vars)

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        result = super().run(tmp, task_vars)
        # A real module echoes its arguments at -vvv, and any of a chart's values may be secret.
        result.pop("invocation", None)
        return result
