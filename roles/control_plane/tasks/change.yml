---
# Internal.
- name: Change the hosts, under their lock
  any_errors_fatal: true
  block:
    - name: Lock the hosts against other runs
      muster.kube.internal_node_control_plane:
        step: lock
      become: true
      throttle: 1

    - name: Do the parts of the plan
      ansible.builtin.include_tasks: parts/{{ __control_plane_part }}.yml
      loop: "{{ __control_plane_plan.parts }}"
      loop_control:
        loop_var: __control_plane_part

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
      register: __control_plane_closed
