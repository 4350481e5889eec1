"""What the rows on the API tier share."""

import subprocess

from bench.measure import play

from support import other_collections
from support.ansible import on_localhost


def tasks(api, *task_list):
    env = {"K8S_AUTH_KUBECONFIG": api.kubeconfig, "ANSIBLE_COLLECTIONS_PATH": other_collections.collections_path()}
    return play(on_localhost(*task_list), env=env)


def kubectl(api, *args, stdin=None):
    command = [
        api.binaries / "kubectl",
        f"--kubeconfig={api.kubeconfig}",
        f"--cache-dir={api.directory}/kubectl",
        *args,
    ]
    return subprocess.run(command, input=stdin, text=True, check=True, stdout=subprocess.PIPE, timeout=900).stdout
