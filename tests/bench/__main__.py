"""`make bench`: measures each row beside its peer, and prints the table of docs/performance.md.

`make bench ROWS="join matrix"` runs some rows, and ROUNDS sets how many samples each median is of.
"""

import os
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from bench import (
    building,
    checking,
    creating,
    day_two,
    job_files,
    jobs,
    joining,
    labelling,
    networking,
    patching,
    rolling,
)
from bench.measure import HEADER, ROUNDS

from support import ROOT, other_collections
from support.ansible import Run
from support.api_tier import ApiTier
from support.lab import RunningLab


def lab(workers, **variables):
    @contextmanager
    def running(_scratch):
        if os.environ.get("MUSTER_TEST_WORKERS"):
            yield RunningLab()
            return
        Run("muster.kube.lab_down", cwd=ROOT).succeeds()
        try:
            Run("muster.kube.lab_up", variables={"lab_workers": workers, **variables}, cwd=ROOT).wait(1800).succeeds()
            yield RunningLab()
        finally:
            Run("muster.kube.lab_down", cwd=ROOT).succeeds()

    return running


def unthrottled(scratch):
    """With its default rate limits the control plane alone sets the time, and would hide any growth of ours."""
    limits = ["--kube-api-qps=2000", "--kube-api-burst=2000"]
    return ApiTier(scratch, flags={"kube-controller-manager": limits, "kube-scheduler": limits})


ROWS = {
    building.build: lab(1, lab_control_planes=3, lab_blank=True),
    building.grow: lab(1, lab_control_planes=3, lab_blank=True),
    day_two.upgrade: lab(1, lab_control_planes=3, lab_blank=True),
    day_two.rotation: lab(1, lab_control_planes=3, lab_blank=True),
    day_two.backup: lab(1, lab_blank=True),
    patching.patch: lab(4, lab_blank=True),
    checking.checks: lab(4, lab_blank=True),
    networking.network: lab(2, lab_blank=True),
    joining.join: lab(3),
    joining.join_ten: lab(10),
    creating.wake: lab(1, lab_blank=True),
    creating.create_five: lab(5, lab_blank=True),
    job_files.files: lab(1),
    jobs.one_job: ApiTier,
    jobs.twenty_tasks: ApiTier,
    jobs.job_set: ApiTier,
    jobs.matrix: ApiTier,
    labelling.hundred_nodes: ApiTier,
    labelling.thousand_nodes: unthrottled,
    rolling.wave: unthrottled,
    jobs.thousand_jobs: unthrottled,
}


def main(names):
    known = {row.__name__: row for row in ROWS}
    if unknown := set(names) - set(known):
        return f"There is no row {', '.join(unknown)}. Choose from: {' '.join(known)}"
    other_collections.collections_path()
    table = []
    for name in names or known:
        print(f"{name}, {ROUNDS} rounds", flush=True)
        with tempfile.TemporaryDirectory() as scratch, ROWS[known[name]](Path(scratch)) as cluster:
            table += known[name](cluster, Path(scratch))
    print(f"\n{HEADER}", *table, sep="\n")
    return None if all(row.met for row in table) else "A target was missed."


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
