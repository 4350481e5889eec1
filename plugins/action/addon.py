from __future__ import annotations

from typing import Any

from ..module_utils import _values as values
from ..module_utils._errors import InputError
from ..module_utils._module import Result
from ..modules.addon import MODULE
from ..plugin_utils._action import InProcessAction, plain
from ..plugin_utils._paths import with_located_source


class ActionModule(InProcessAction):
    module = MODULE

    def run(self, tmp: str | None = None, task_vars: dict[str, Any] | None = None) -> Result:
        args = plain(self._task.args)
        try:
            # The argument spec would turn these into text without a word: 1.30 into "1.3", a list into its spelling.
            for option in ("name", "namespace", "manifest", "chart", "version"):
                if args.get(option) is not None:
                    values.text(args[option], option)
        except InputError as error:
            return {"changed": False, "failed": True, "msg": str(error)}
        if self._connection.transport.rpartition(".")[2] == "local":
            self._task.args = with_located_source(args, task_vars or {})
        result = super().run(tmp, task_vars)
        # A real module echoes its arguments at -vvv, and any of a chart's values may be secret.
        result.pop("invocation", None)
        return result
