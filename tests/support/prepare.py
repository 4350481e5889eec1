"""molecule's prepare step: makes the workers blank, and writes their inventory to the file named."""

import os
import sys
from pathlib import Path

from support.lab import RunningLab

if __name__ == "__main__":
    lab = RunningLab()
    if not os.environ.get("MUSTER_TEST_WORKERS"):
        lab.as_if_built_elsewhere()
        lab.forget_pools()
    lab.reset()
    lab.write_inventory(Path(sys.argv[1]))
