"""Upstream's etcd:3.6.4-0 can restore only with the etcdctl of 3.5."""

import contextlib
import json
import subprocess

import pytest

from ansible_collections.muster.kube.plugins.module_utils._lab.shell import run
from support import programs, until
from support.api_tier import free_ports

pytestmark = pytest.mark.full


def test_etcd_3_6_runs_on_its_snapshot_as_the_etcdctl_of_3_5_restores_it(tmp_path):
    old, new = programs.built("etcd-3.5"), programs.built("etcd-3.6")
    client, peer = (f"http://127.0.0.1:{port}" for port in free_ports(2))
    member = ["--name=a", f"--initial-cluster=a={peer}", f"--initial-advertise-peer-urls={peer}"]
    urls = [f"--listen-peer-urls={peer}", f"--listen-client-urls={client}", f"--advertise-client-urls={client}"]

    def ask(*words, check=True):
        return run(new / "etcdctl", f"--endpoints={client}", *words, check=check)

    @contextlib.contextmanager
    def serving(data):
        command = [new / "etcd", f"--data-dir={tmp_path / data}", "--feature-gates=InitialCorruptCheck=true"]
        with subprocess.Popen([*command, *member, *urls], stderr=subprocess.DEVNULL) as server:
            try:
                until(lambda: ask("endpoint", "health", check=False).returncode == 0, "etcd is healthy")
                yield
            finally:
                server.terminate()

    with serving("first"):
        until(lambda: '"storageVersion":"3.6.0"' in ask("endpoint", "status", "-wjson").stdout, "its data is 3.6's")
        ask("put", "before", "kept")
        ask("snapshot", "save", tmp_path / "etcd.db")
    restore = ["snapshot", "restore", tmp_path / "etcd.db", f"--data-dir={tmp_path / 'restored'}", *member]
    run(old / "etcdctl", *restore, "--initial-cluster-token=restored", "--bump-revision=1000000", "--mark-compacted")
    with serving("restored"):
        assert json.loads(ask("put", "after", "too", "-wjson").stdout)["header"]["revision"] > 1000000
    with serving("restored"):
        assert ask("get", "", "--prefix").stdout.split() == ["after", "too", "before", "kept"]
