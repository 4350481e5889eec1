from __future__ import annotations

import json

from ..module_utils._clients.credentials.kubeconfig import CONNECTION
from ..module_utils._reference import documentation


class ModuleDocFragment:
    DOCUMENTATION = json.dumps(
        {"requirements": ["kubernetes (the Python package), where the task runs"], "options": documentation(CONNECTION)}
    )
