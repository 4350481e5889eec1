from __future__ import annotations

import json

from ..module_utils._addon.table import ADDON
from ..module_utils._control_plane.config.variables import VARIABLES
from ..module_utils._job.options.table import JOB
from ..module_utils._kapsule import table as kapsule
from ..module_utils._pool.options import table as pool
from ..module_utils._reference import documentation


class ModuleDocFragment:
    ADDON = json.dumps({"options": documentation(ADDON)})
    JOB = json.dumps({"options": documentation(JOB)})
    KAPSULE_POOL = json.dumps({"options": documentation(kapsule.POOL)})
    NODE_POOL = json.dumps({"options": documentation(pool.MODULE, defaults=False)})
    VARIABLES = json.dumps({"options": documentation(VARIABLES)})
