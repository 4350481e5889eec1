from __future__ import annotations

from pathlib import Path
from typing import Any

from ._action import InProcessAction
from ._job_paths import with_located_files


class JobAction(InProcessAction):
    def on_the_controller(self, args: dict[str, Any], task_vars: dict[str, Any]) -> dict[str, Any]:
        located = with_located_files(args, task_vars, Path(task_vars.get("playbook_dir") or Path.cwd()))
        return super().on_the_controller(located, task_vars)
