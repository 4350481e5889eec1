---
- name: Check the declared cluster
  muster.kube.internal_cluster_step:
    step: declare
    playbook: cluster
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true

- name: Build the control plane
  ansible.builtin.import_tasks: build.yml

- name: Wait for the nodes
  ansible.builtin.import_tasks: await_nodes.yml

- name: Prove the network, and apply the add-ons
  ansible.builtin.import_tasks: finish.yml
