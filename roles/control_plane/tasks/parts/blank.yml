---
- name: Make the workers blank
  muster.kube.internal_node_recovery:
    step: blank_workers
  become: true

- name: Remove the kubeconfig
  muster.kube.internal_cluster_step:
    step: remove_kubeconfig
  run_once: true  # noqa: run-once[task]

- name: Make the control plane's hosts blank
  muster.kube.internal_node_recovery:
    step: blank_members
  become: true
