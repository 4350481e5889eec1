"""Builds the images of the scenario `readme` and starts nothing, so it can run while another scenario has the lab."""

import os

from ansible_collections.muster.kube.plugins.module_utils._lab.spec import Lab
from ansible_collections.muster.kube.plugins.module_utils._lab.steps import STEPS
from support import ROOT

lab = Lab.parse(
    {
        "name": "muster",
        "directory": os.environ["MUSTER_LAB_DIR"],
        "cache": f"{os.environ['XDG_CACHE_HOME']}/muster/lab",
        "collection": ROOT,
        "internet": True,
        "workers": 1,
        "suite": "bookworm",
        "kubelets": [],
        "subnet": "10.213.0.0/16",
    }
)
for step in ("image", "upstream"):
    if (work := STEPS[step](lab)).changes:
        work.do()
