---
- name: Make the restored records agree with the hosts
  muster.kube.internal_cluster_step:
    step: square
  run_once: true  # noqa: run-once[task]
