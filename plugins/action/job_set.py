from __future__ import annotations

from ..modules.job_set import MODULE
from ..plugin_utils._job_action import JobAction


class ActionModule(JobAction):
    module = MODULE
