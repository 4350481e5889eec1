---
# Internal.
- name: List the host's own snapshots
  muster.kube.internal_node_control_plane:
    step: list_snapshots
  become: true
  any_errors_fatal: true

- name: Fetch the one to restore, if this host has it
  muster.kube.internal_node_control_plane:
    step: fetch_snapshot
  become: true
  any_errors_fatal: true

- name: Check the backup
  muster.kube.internal_cluster_step:
    step: open_backup
  run_once: true  # noqa: run-once[task]
  any_errors_fatal: true
