---
# Internal.
- name: Wait until the pod network, new nodes and CoreDNS are ready
  muster.kube.internal_cluster_step:
    step: await_nodes
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true
