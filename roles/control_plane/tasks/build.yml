---
# Internal.
- name: Make the control plane as it is declared
  ansible.builtin.import_tasks: round.yml

- name: Apply the add-ons that come before the pools
  muster.kube.internal_cluster_step:
    step: early_addons
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true
