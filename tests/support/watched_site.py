"""A Deployment on a cluster from muster_cluster, and what its clients and its nodes go through during a run."""

import contextlib
import itertools
from dataclasses import dataclass
from types import SimpleNamespace

from ansible_collections.muster.kube.plugins.module_utils._clients.kubernetes import path
from support.pool_lab import Workloads


def workloads(site, client):
    """`client` is the machine that calls the pods."""
    return Workloads(SimpleNamespace(cluster=site.cluster, sh=site.lab.sh, control_plane=client), "default")


@dataclass
class Seen:
    #: How many pods answered, and which nodes were cordoned, at each moment.
    samples: list

    @property
    def fewest_answering(self):
        return min(answering for answering, _cordoned in self.samples)

    @property
    def most_cordoned(self):
        return max(len(cordoned) for _answering, cordoned in self.samples)

    @property
    def drains(self):
        """Each node, as often as it was cordoned."""
        moments = [set(), *(cordoned for _answering, cordoned in self.samples)]
        return [name for before, after in itertools.pairwise(moments) for name in sorted(after - before)]


@contextlib.contextmanager
def watching(apps, pool):
    def measure():
        nodes = apps.cluster.list(path("nodes")).items
        return apps.answering(pool), {node["metadata"]["name"] for node in nodes if node["spec"].get("unschedulable")}

    with apps.watched(measure) as samples:
        yield Seen(samples)
