from __future__ import annotations

import json

from ..module_utils._addon.table import ADDON
from ..module_utils._control_plane.config.variables import VARIABLES
from ..module_utils._job.options import table as job
from ..module_utils._kapsule import table as kapsule
from ..module_utils._pool.options import table as pool
from ..module_utils._reference import documentation


class ModuleDocFragment:
    ADDON = json.dumps({"options": documentation(ADDON)})
    JOB = json.dumps({"options": documentation(job.JOB)})
    JOB_CLEANUP = json.dumps({"options": documentation(job.CLEANUP)})
    JOB_INFO = json.dumps({"options": documentation(job.INFO)})
    JOB_SET = json.dumps({"options": documentation(job.SET)})
    KAPSULE_POOL = json.dumps({"options": documentation(kapsule.POOL)})
    KAPSULE_POOL_INFO = json.dumps({"options": documentation(kapsule.INFO)})
    NODE_POOL = json.dumps({"options": documentation(pool.MODULE, defaults=False)})
    NODE_POOL_INFO = json.dumps({"options": documentation(pool.INFO)})
    VARIABLES = json.dumps({"options": documentation(VARIABLES)})
