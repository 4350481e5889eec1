---
# Internal.
- name: Carry out the plan, and let go of the locks whatever becomes of it
  any_errors_fatal: true
  block:
    - name: Take the steps
      ansible.builtin.import_tasks: steps.yml

    - name: Note that the plan is carried out
      muster.kube.internal_cluster_step:
        step: passed
      run_once: true  # noqa: run-once[task]
  always:
    - name: Unlock the hosts
      muster.kube.internal_node_control_plane:
        step: unlock
      become: true

    - name: Let go of the cluster's lock
      muster.kube.internal_cluster_step:
        step: close
      run_once: true  # noqa: run-once[task]
